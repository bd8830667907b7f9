"""Computes the network inputs of each stroke in parallel, and caches them in a directory."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from poseclock.engine import Engine, Settings
from poseclock.errors import SourceError
from poseclock.formats.bundle import STROKE_MODEL
from poseclock.formats.files import make_directory, write_atomically
from poseclock.sources.frame import Frame
from poseclock.sources.video import Video
from poseclock.stream import Stream
from poseclock.types import Floats, Observation, Pixels, Pose
from poseclock.workers import count_cpus, defer_sigterm
from poseclock_train.data.extraction import ProgressCallback, start_local_workers
from poseclock_train.data.motions import measure_wrist_travel_px
from poseclock_train.stroke_paper import signals
from poseclock_train.stroke_paper.actions import Action
from poseclock_train.stroke_paper.presets import NetworkSize, RunConfig

TIMED_STAGES = ("decoding", "poses", "flow")  # the order of `cpu_s` in a cached file
_FLOW_SCALE = 127  # the flow is stored as int8


@dataclass(frozen=True)
class InputCache:
    directory: Path
    size: NetworkSize
    flow: str
    settings: Settings

    def prepare_inputs(self, actions: Sequence[Action], worker_count: int | None, progress: ProgressCallback) -> None:
        make_directory(self.directory)
        by_video = defaultdict(list)
        for action in actions:
            if not self.get_path(action).exists():
                by_video[action.video].append(action)
        with start_local_workers(worker_count or count_cpus()) as executor:
            jobs = [executor.submit(self._process_video, video_actions) for video_actions in by_video.values()]
            for done, future in enumerate(as_completed(jobs), 1):
                future.result()
                progress(done, len(by_video), "Extracting poses and flow")

    def get_path(self, action: Action) -> Path:
        file_stat, size, zone = action.video.stat(), self.size, self.settings.zone
        parameters = (
            action.video.name,
            file_stat.st_size,
            file_stat.st_mtime_ns,
            action.begin,
            action.end,
            size.frame_count,
            size.side_px,
        )
        key = repr((parameters, self.flow, (zone.x0, zone.y0, zone.x1, zone.y1), self.settings.pose_models))
        return self.directory / f"{hashlib.sha256(key.encode()).hexdigest()[:24]}.npz"

    def load_batch(self, actions: Sequence[Action], run_config: RunConfig) -> dict[str, Floats]:
        """Return a batch of inputs by name. The baseline has no pose, so its crops are centred on the flow."""
        scales = {"rgb": 1 / 255, **({"flow": 1 / _FLOW_SCALE} if run_config.flow else {})}
        batch = defaultdict(list)
        for action in actions:
            with np.load(self.get_path(action)) as file:
                for name, scale in scales.items():
                    batch[name].append(file[f"{name}_by_{'pose' if run_config.pose else 'flow'}"] * np.float32(scale))
                batch["pose"] += [file["pose"]]
        return {name: np.array(arrays) for name, arrays in batch.items() if name != "pose" or run_config.pose}

    def compute_mean_cpu_s(self, actions: Sequence[Action]) -> dict[str, float]:
        """Return the mean CPU time per stroke of each of TIMED_STAGES."""
        means_s = np.mean([np.load(self.get_path(action))["cpu_s"] for action in actions], axis=0)
        return dict(zip(TIMED_STAGES, means_s.tolist(), strict=True))

    def _process_video(self, actions: list[Action]) -> None:
        """Cache the inputs of one video's `actions` in a single pass, buffering only the strokes in progress."""
        pending, active = sorted(actions, key=lambda action: -action.begin), list[_StrokeBuffer]()
        engine = _load_engine(replace(self.settings, model=STROKE_MODEL, every_frame=True))
        with Video.from_file(actions[0].video) as video:
            read_s = time.process_time()
            for index, frame in enumerate(video):
                decoding_s = time.process_time() - read_s
                while pending and pending[-1].begin == index:
                    active.append(_StrokeBuffer(pending.pop(), self.size, engine))
                for stroke in active:
                    stroke.add_frame(frame, decoding_s)
                    if stroke.action.end == index + 1:
                        with defer_sigterm(), write_atomically(self.get_path(stroke.action)) as temporary_path:
                            np.savez(temporary_path, allow_pickle=False, **stroke.compute_arrays(self.flow))
                active = [stroke for stroke in active if stroke.action.end > index + 1]
                if not (pending or active):
                    return
                read_s = time.process_time()
        raise SourceError(video.name, "the file is damaged: some frames of its labelled strokes cannot be decoded")


@cache
def _load_engine(settings: Settings) -> Engine:
    engine = Engine(settings)
    engine.load_backend()
    return engine


class _StrokeBuffer:
    """Buffers one stroke. It is subsampled if longer than the network's input, and zero-padded if shorter."""

    def __init__(self, action: Action, size: NetworkSize, engine: Engine) -> None:
        self.action, self._size = action, size
        length = action.end - action.begin
        self._sampled_indices: list[int] = (
            np.linspace(0, length - 1, min(length, size.frame_count)).round().astype(int).tolist()
        )
        self._frames: list[Pixels] = []
        self._observations: list[Observation] = []
        self._rows: dict[float, int] = {}  # the row of each sampled frame, by its time
        self._stream = Stream(engine, self._observations.append)
        self._scale = np.ones(2)
        self._cpu_s = dict.fromkeys(TIMED_STAGES, 0.0)

    def add_frame(self, frame: Frame, decoding_s: float) -> None:
        started_s = time.process_time()
        self._frames.append(frame.to_rgb(signals.FRAME_WH))
        scaled_s = time.process_time()
        if len(self._frames) - 1 in self._sampled_indices:
            self._rows[frame.time_s], self._scale = len(self._rows), np.divide(signals.FRAME_WH, frame.size_wh)
            self._stream.push(frame)
        self._cpu_s["decoding"] += decoding_s + scaled_s - started_s
        self._cpu_s["poses"] += time.process_time() - scaled_s

    def compute_arrays(self, method: str) -> dict[str, Floats]:
        size, xy_px, started_s = self._size, self._select_player_keypoints(), time.process_time()
        flows = signals.normalize_flows(signals.compute_masked_flows(self._frames, self._sampled_indices, method))
        self._cpu_s["flow"] = time.process_time() - started_s
        inputs = {
            "pose": signals.compute_pose_series(xy_px, size.frame_count),
            "cpu_s": np.array([*self._cpu_s.values()]),
        }
        padding = ((0, size.frame_count - len(flows)), (0, 0), (0, 0), (0, 0))
        for centre_source, centres in (
            ("pose", signals.compute_pose_centres(xy_px)),
            ("flow", signals.compute_flow_centres(flows)),
        ):
            rgb = signals.crop_images([self._frames[index] for index in self._sampled_indices], centres, size.side_px)
            flow = (_FLOW_SCALE * signals.crop_images(flows, centres, size.side_px)).round().astype(np.int8)
            inputs |= {
                f"rgb_by_{centre_source}": np.pad(rgb, padding),
                f"flow_by_{centre_source}": np.pad(flow, padding),
            }
        return inputs

    def _select_player_keypoints(self) -> Floats:
        tracks = defaultdict(list)
        for observation in self._observations:
            if observation.pose:
                tracks[observation.track].append(observation.pose)
        xy_px = np.full((len(self._sampled_indices), len(signals.POSENET_INDICES), 2), np.nan)

        def measure_travel_px(poses: list[Pose]) -> float:
            return measure_wrist_travel_px(
                np.array([pose.time_s for pose in poses]), np.array([pose.landmarks for pose in poses])
            )

        for pose in max(tracks.values(), key=measure_travel_px, default=[]):
            xy_px[self._rows[pose.time_s]] = pose.xy_px[signals.POSENET_INDICES] * self._scale
        return xy_px
