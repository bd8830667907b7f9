"""Runs the pipeline over a whole file."""

from array import array
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from poseclock.engine import Engine, Settings
from poseclock.errors import PoseclockError, SourceError
from poseclock.formats.openpose import Keypoints, is_openpose, read_openpose
from poseclock.metrics.form import measure_form
from poseclock.metrics.framing import NO_PERSON_WARNING, FramingMonitor
from poseclock.pipeline import FramePipeline, PosePipeline
from poseclock.segmentation.baselines import group_by_track, segment_with_baseline
from poseclock.sources.keypoints import convert_keypoints
from poseclock.sources.prefetch import FramePrefetcher
from poseclock.sources.video import Video
from poseclock.stream import Stream
from poseclock.types import Event, Observation, Pose, Segment, Zone
from poseclock.workers import count_cpus

Segmenter = Literal["viterbi", "heuristic", "raw"]
SEGMENTERS: tuple[Segmenter, ...] = ("raw", "heuristic", "viterbi")
Progress = Callable[[float, float | None], None]  # seconds done, and in all if known


@dataclass(frozen=True)
class Analysis:
    """`looks` and `frame_times_s` are empty without `record=True`, so that memory use is constant."""

    source: str
    duration: float
    segments: list[Segment]
    warnings: list[str]
    is_photo: bool
    size_wh: tuple[int, int]
    viterbi_segments: list[Segment]
    looks: Sequence[Observation]
    frame_times_s: Sequence[float]
    slow_motion: float = 1.0
    frame_rate: float | None = None

    def open_video(self) -> Video:
        """Open the source again, with the same timing."""
        return Video.from_file(self.source, self.slow_motion, self.frame_rate).use_cpus(count_cpus())


def analyze(path: str | Path, *, segmenter: Segmenter = "viterbi", **settings: Any) -> list[Segment]:
    """Return the segments of a video, a photo or OpenPose's output. The keywords are the fields of `Settings`."""
    return analyze_file(path, Engine(Settings(**settings)), segmenter=segmenter).segments


def analyze_file(
    path: str | Path | Keypoints,
    engine: Engine,
    *,
    segmenter: Segmenter = "viterbi",
    record: bool = False,
    progress: Progress | None = None,
) -> Analysis:
    if segmenter not in (task := engine.bundle.task).segmenters:
        raise PoseclockError(f"for {task.kind}, segmenter must be {' or '.join(task.segmenters)}, got {segmenter!r}")
    source, *others = sources_in(path)
    if others:
        raise SourceError(str(path), f"holds {1 + len(others)} videos; analyze each of poseclock.sources_in(path)")
    observations: list[Observation] = []
    stream = Stream(engine, observations.append) if record or segmenter != "viterbi" else Stream(engine)
    if isinstance(source, Keypoints):
        analysis = _analyze_keypoints(source, engine, stream, observations)
    else:
        analysis = _analyze_footage(source, engine, stream, observations, record, progress)
    return replace(analysis, segments=segment_analysis(segmenter, analysis, engine))


def sources_in(path: str | Path | Keypoints) -> Sequence[str | Path | Keypoints]:
    """Return the sources in `path`: each video of OpenPose's output, or else the file itself."""
    return [path] if isinstance(path, Keypoints) or not is_openpose(Path(path)) else read_openpose(Path(path))


def segment_analysis(segmenter: Segmenter, analysis: Analysis, engine: Engine) -> list[Segment]:
    """Return the holds that `segmenter` finds in the recorded observations."""
    if segmenter == "viterbi" or analysis.is_photo:
        return analysis.viterbi_segments
    tracks = group_by_track(analysis.looks)
    holds = segment_with_baseline(segmenter, analysis.looks, engine.bundle.label_ids, engine.settings.min_hold)
    return [measure_form(hold, tracks[hold.track], engine.classifier) for hold in holds]


def reclassify(analysis: Analysis, engine: Engine) -> list[Segment]:
    """Return the holds that the engine's classifier finds in the poses that `analysis` recorded."""
    holds, photo_observations = [], []
    for track, observations in group_by_track(analysis.looks).items():
        pipeline = PosePipeline(engine, track)
        if analysis.is_photo:
            photo_observations += [
                pipeline.classifier.classify(observation.time_s, observation.pose, observation.flaw)
                for observation in observations
            ]
            continue
        *seen, last = observations
        for observation in seen:
            holds += get_finished_segments(pipeline.push_pose(observation.time_s, observation.pose, observation.flaw))
        holds += get_finished_segments(pipeline.segmenter.close(last.time_s))
    return holds + _get_photo_segments(photo_observations, engine)


def get_finished_segments(events: list[Event]) -> list[Segment]:
    return [event.segment for event in events if event.kind == "end"]


def _analyze_footage(
    path: str | Path,
    engine: Engine,
    stream: Stream,
    observations: list[Observation],
    record: bool,
    progress: Progress | None,
) -> Analysis:
    framing, times_s = FramingMonitor(), array("d")
    holds: list[Segment] = []
    options = engine.sampling_options
    step_s = 0 if options.every_frame else engine.config.sampler.max_frame_step_factor * options.interval_s
    with (
        Video.from_file(path, engine.settings.slow_motion, engine.settings.frame_rate).use_cpus(count_cpus()) as video,
        FramePrefetcher(
            video.iter_frames(step_s, times_s.append) if record else video.iter_frames(step_s)
        ) as prefetcher,
    ):
        total_s, frames = video.stated_duration_s, iter(prefetcher)
        first_frames = deque(islice(frames, 2))
        frame = first_frames[0]
        if len(first_frames) == 1 and not engine.bundle.task.accepts_photos:
            raise SourceError(str(path), "is a photo, and strokes are counted in video")
        if len(first_frames) == 1:
            observations, times_s = FramePipeline(engine, count()).push_photo(frame), array("d", [0])
            framing.add_observations(0, observations)
            holds = _get_photo_segments(observations, engine)
        else:
            for frame in chain((first_frames.popleft() for _ in range(2)), frames):
                holds += get_finished_segments(stream.push(frame))
                framing.add_observations(frame.time_s, stream.looks)
                if progress:
                    progress(frame.time_s, total_s)
    holds = sorted(holds + get_finished_segments(stream.close(video.duration_s)), key=lambda hold: hold.start)
    warnings = video.warnings + framing.get_warnings(engine.settings.zone)
    analysis = Analysis(
        str(path), video.duration_s, holds, warnings, video.is_photo, frame.size_wh, holds, observations, times_s
    )
    return replace(analysis, slow_motion=video.slow_motion, frame_rate=engine.settings.frame_rate)


def _analyze_keypoints(
    keypoints: Keypoints, engine: Engine, stream: Stream, observations: list[Observation]
) -> Analysis:
    if engine.settings.zone != Zone():
        raise SourceError(keypoints.source, "a zone does not apply to OpenPose's output")
    if engine.settings.slow_motion not in (None, 1):
        raise SourceError(keypoints.source, "slow motion does not apply to OpenPose's output; give its true frame rate")
    clip = convert_keypoints(
        keypoints, engine.bundle.skeleton, engine.settings.openpose_fps, engine.settings.openpose_size
    )
    seen = np.flatnonzero(clip.usable)
    holds = [
        hold
        for row in seen
        for hold in get_finished_segments(stream.push(Pose(float(clip.times_s[row]), clip.landmarks[row])))
    ]
    if is_photo := not clip.duration_s:
        holds = _get_photo_segments(stream.looks, engine)
    elif len(seen):
        holds += get_finished_segments(stream.close(float(np.append(clip.times_s, clip.duration_s)[seen[-1] + 1])))
    warnings, times_s = [] if len(seen) else [NO_PERSON_WARNING], clip.times_s.tolist()
    return Analysis(
        keypoints.source, clip.duration_s, holds, warnings, is_photo, clip.size_wh, holds, observations, times_s
    )


def _get_photo_segments(observations: list[Observation], engine: Engine) -> list[Segment]:
    best = max(
        (observation for observation in observations if observation.label),
        key=lambda observation: observation.probabilities.max(),
        default=None,
    )
    if best is None:
        return []
    skill = Segment(engine.bundle.label_ids[best.label], 0, 0, float(best.probabilities.max()), best.track)
    return [measure_form(skill, [best], engine.classifier)]
