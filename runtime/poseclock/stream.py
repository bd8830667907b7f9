"""`Stream`, the public entry to the pipeline."""

import math
from dataclasses import replace
from itertools import count

from poseclock.config import MAX_GAP_S
from poseclock.engine import Engine
from poseclock.errors import PoseclockError
from poseclock.pipeline import FramePipeline, ObservationCallback, PosePipeline
from poseclock.sampling.scene_cuts import SceneCutDetector
from poseclock.segmentation.track_segmenter import TrackSegmenter
from poseclock.sources.frame import Frame
from poseclock.sources.resolution import ResolutionNormalizer
from poseclock.sources.validation import TimeUnitValidator, check_pose_units, is_empty_pose
from poseclock.types import Event, Observation, Pose, Segment

MAX_LIVE_STEP_S = 1 / 30  # the longest that a live stream's last frame lasts; longer steps are dropped frames


class Stream:
    """Takes either frames or one person's poses, in time order, and returns events.

    `on_observation` is called with every classified pose. With `live`, events come sooner, at the cost of more poses.
    """

    _time_s: float

    def __init__(
        self, engine: Engine | None = None, on_observation: ObservationCallback = lambda _: None, *, live: bool = False
    ) -> None:
        self._engine = engine or Engine()
        self._on_observation = on_observation
        self._is_live = live
        self._track_ids = count()
        self._frames: FramePipeline | None = None
        self._poses: PosePipeline | None = None
        self._cut_detector = SceneCutDetector(self._engine.motion)
        self._reset_input_state()

    @property
    def looks(self) -> list[Observation]:
        """The latest observation of each person."""
        return [segmenter.observation for segmenter in self._segmenters if segmenter.observation]

    @property
    def holds(self) -> list[Segment]:
        """The provisional holds, extended to the newest input, for a live clock."""
        return [
            replace(hold, end=max(hold.start, segmenter.get_clock_time_s(self._time_s)))
            for segmenter in self._segmenters
            if (hold := segmenter.emitter.current)
        ]

    @property
    def unfinished_holds(self) -> list[Segment]:
        """Every hold that has had a `start` event and no `end` or `withdraw`, with its provisional times."""
        return [*(hold for segmenter in self._segmenters for hold in segmenter.emitter.ending), *self.holds]

    def push(self, item: Frame | Pose) -> list[Event]:
        self._check_input(item)
        is_gap = item.time_s - self._time_s > MAX_GAP_S
        events = self._end_scene() if is_gap else []
        if isinstance(item, Pose) and is_empty_pose(item):
            return events
        if not is_gap:
            self._step_s = min(item.time_s - self._time_s, MAX_LIVE_STEP_S if self._is_live else math.inf)
        self._time_s = item.time_s
        if isinstance(item, Pose):
            self._poses = self._poses or PosePipeline(
                self._engine, next(self._track_ids), self._on_observation, self._is_live
            )
            return events + self._poses.push_pose(item.time_s, item)
        frame = self._resolution.normalize_frame(item)
        if self._frames and self._cut_detector.is_cut(self._frames.sampler.frames[-1], frame):
            events += self._end_scene(frame.time_s)
        self._frames = self._frames or FramePipeline(self._engine, self._track_ids, self._on_observation, self._is_live)
        return [*events, *self._frames.push_frame(frame)]

    def close(self, end_s: float | None = None) -> list[Event]:
        """End every hold, at `end_s` or else one step after the last input. The stream can then restart at any time."""
        if end_s is not None and not math.isfinite(end_s):
            raise PoseclockError(f"end_s must be finite, got {end_s}")
        events = self._end_scene(None if end_s is None or end_s - self._time_s > MAX_GAP_S else end_s)
        self._reset_input_state()
        return events

    def set_min_hold(self, min_hold: float) -> None:
        """Change the minimum hold, in seconds. Holds in progress continue, and the new minimum applies to them."""
        self._engine = self._engine.with_settings(min_hold=min_hold)
        for segmenter in self._segmenters:
            segmenter.min_hold_s = min_hold
        if self._frames:
            self._frames.engine, self._frames.sampler.options = self._engine, self._engine.sampling_options

    @property
    def _segmenters(self) -> list[TrackSegmenter]:
        people = [*(self._frames.people.values() if self._frames else ()), self._poses]
        return [person.segmenter for person in people if person]

    def _reset_input_state(self) -> None:
        self._time_s = -math.inf
        self._step_s = 0.0
        self._time_unit = TimeUnitValidator()
        self._resolution: ResolutionNormalizer = ResolutionNormalizer()

    def _check_input(self, item: Frame | Pose) -> None:
        if not isinstance(item, Frame | Pose):
            raise PoseclockError(f"a stream takes a Frame or a Pose, not {type(item).__name__}; see Frame.from_rgb")
        if not (math.isfinite(item.time_s) and item.time_s > self._time_s):
            raise PoseclockError(f"times must increase, but {item.time_s} s came after {self._time_s} s")
        if isinstance(item, Pose) and is_empty_pose(item):
            return
        if isinstance(item, Pose) and self._engine.bundle.skeleton == "blazepose":
            check_pose_units(item)
        if isinstance(item, Pose) or item.index is None:  # the built-in sources' times are known to be seconds
            self._time_unit.check_step(item.time_s - self._time_s)

    def _end_scene(self, end_s: float | None = None) -> list[Event]:
        end_s = self._time_s + self._step_s if end_s is None else end_s
        events = [*self._frames.close(end_s)] if self._frames else []
        events += self._poses.segmenter.close(end_s) if self._poses else []
        self._frames = self._poses = None
        self._cut_detector = SceneCutDetector(self._engine.motion)
        return events
