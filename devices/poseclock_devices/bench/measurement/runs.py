"""The two measurements: throughput, for the time of each stage, and real time, for the latency that an athlete sees.

Each runs in a separate process, which imports little more than `poseclock live` does.
"""

import math
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import cycle, islice, takewhile

import numpy as np

from poseclock.analysis import get_finished_segments
from poseclock.engine import Engine
from poseclock.errors import SourceError
from poseclock.formats.labels import LabelledFile
from poseclock.live import LiveUpdate, run_live_loop
from poseclock.pose import mediapipe_backend
from poseclock.pose.backend import Roi
from poseclock.sources.frame import Frame
from poseclock.sources.live.source import LiveSource, limit_frame_rate, open_live
from poseclock.sources.video import Video
from poseclock.stream import Stream
from poseclock.types import Event, Pose, Segment
from poseclock_devices.bench.measurement.delays import DisplayRecorder
from poseclock_devices.bench.measurement.stage_timer import StageTimer, measure_timer_overhead_s
from poseclock_devices.bench.measurement.worker import ProgressCallback
from poseclock_devices.bench.plan import Plan
from poseclock_devices.throttled_backend import ThrottledBackend

FrameHandler = Callable[[Frame], list[Event]]

CAMERA_ROUND_S, CAMERA_REAL_TIME_S = 4.0, 15.0
_WARM_UP_FRAME_COUNT, _WARM_UP_POSE_COUNT = 10, 2
_MAX_WINDOW_COUNT, _MIN_WINDOW_S = 300, 1.0  # of a real-time run


@dataclass
class ClipRun:
    """The output of one pass over one clip."""

    frame_times_s: "array[float]" = field(default_factory=lambda: array("d"))
    duration_s: float = 0.0
    holds: list[Segment] = field(default_factory=list)


@dataclass
class ThroughputRound:
    """The timings of one pass over all clips. The durations exclude the warm-up."""

    first_result_at_s: float  # on the monotonic clock
    stages_s: dict[str, "array[float]"]
    frames_s: "array[float]" = field(default_factory=lambda: array("d"))
    wall_s: float = 0.0
    cpu_s: float = 0.0
    timer_overhead_s: float = 0.0
    clips: list[ClipRun] = field(default_factory=list)


@dataclass(frozen=True)
class LatencyWindow:
    """The latency in one interval of a real-time run."""

    ended_at_s: float  # on the monotonic clock
    age_p50_ms: float
    age_p90_ms: float
    landmarks_p50_ms: float | None


@dataclass
class RealTimeRun:
    started_at_s: float
    ages_s: "array[float]" = field(default_factory=lambda: array("f"))
    dropped_count: int = 0
    windows: list[LatencyWindow] = field(default_factory=list)
    displays: list[DisplayRecorder] = field(default_factory=list)  # one for each playback of a clip


def measure_throughput(
    plan: Plan, on_progress: ProgressCallback, *, use_stock_mediapipe: bool = False
) -> ThroughputRound:
    """Process every frame as fast as possible, and time each stage.

    Decoding runs on the same thread, so that the stages add up to the total. For a camera it is measured in CPU time,
    which excludes the wait for the next frame.
    """
    engine, timer = Engine(plan.settings), StageTimer()
    result = ThroughputRound(_warm_up(plan, engine, use_stock_mediapipe), timer.times_s)
    decode_timer = StageTimer(time.thread_time) if plan.footage.camera else timer
    result.stages_s["decode"] = decode_timer.times_s["decode"]
    decode_frame = decode_timer.wrap_function("decode", _decode_frame)
    with nullcontext() if use_stock_mediapipe else timer.patch_stages(engine.load_backend()):
        for index, clip in enumerate(clips := plan.footage.clips or [None]):
            stream, run = Stream(engine, live=True), ClipRun()
            push_frame = _create_mediapipe_handler(stream) if use_stock_mediapipe else stream.push
            with _open_frames(plan, clip) as (frames, video):
                expected_s = (video.stated_duration_s or math.inf) if video else CAMERA_ROUND_S
                started_s, started_cpu_s = time.perf_counter(), time.process_time()
                while frame := decode_frame(frames):
                    pushed_s = time.perf_counter()
                    events = push_frame(frame)
                    result.frames_s.append(time.perf_counter() - pushed_s + result.stages_s["decode"][-1])
                    run.frame_times_s.append(frame.time_s)
                    run.holds += get_finished_segments(events)
                    on_progress((index + min(frame.time_s / expected_s, 1)) / len(clips))
                run.duration_s = video.duration_s if video else CAMERA_ROUND_S
                run.holds += get_finished_segments(timer.wrap_function("tracking", stream.close)(run.duration_s))
                result.wall_s += time.perf_counter() - started_s
                result.cpu_s += time.process_time() - started_cpu_s
            result.clips.append(run)
    result.timer_overhead_s = measure_timer_overhead_s()
    return result


def measure_real_time(plan: Plan, durations_s: list[float], on_progress: ProgressCallback) -> RealTimeRun:
    """Run the live loop at the footage's own rate, and record its latency. With `plan.sustain`, the clips repeat."""
    engine, timer, footage = Engine(plan.settings), StageTimer(), plan.footage
    _warm_up(plan, engine, use_stock_mediapipe=False)
    total_s = plan.sustain or (CAMERA_REAL_TIME_S if footage.camera else sum(durations_s))
    limit_s = total_s if plan.sustain or footage.camera else math.inf
    sources = [footage.camera] if footage.camera else [str(clip.path.absolute()) for clip in footage.clips]
    result = RealTimeRun(time.monotonic())
    window_start_s, window_start_index = result.started_at_s, 0

    def record_update(update: LiveUpdate) -> bool:
        """Record one frame's latency, and return whether the measurement is over."""
        nonlocal window_start_s, window_start_index
        if (frame := update.frame) is None:
            display.record_events(None, update.events[source])
            return False
        now_s = time.monotonic()
        result.ages_s.append(age_s := now_s - live_source.arrivals.at_s[frame])
        display.record_frame(frame.time_s + age_s, stream.holds, update.events[source])
        if now_s - window_start_s >= max(_MIN_WINDOW_S, total_s / _MAX_WINDOW_COUNT):
            result.windows.append(_close_window(now_s, result.ages_s[window_start_index:], timer))
            window_start_s, window_start_index = now_s, len(result.ages_s)
        if on_progress(min((now_s - result.started_at_s) / total_s, 1)) or now_s - result.started_at_s >= limit_s:
            display.stopped_s = frame.time_s
        return math.isfinite(display.stopped_s)

    with timer.patch_stages(engine.load_backend()):
        for source in cycle(sources) if plan.sustain else sources:
            stream, display = Stream(engine, live=True), DisplayRecorder()
            live_source = LiveSource(source, frame_rate=plan.settings.frame_rate, max_fps=plan.fps)
            result.displays.append(display)
            run_live_loop(live_source, {source: stream}, record_update)
            result.dropped_count += live_source.dropped
            if math.isfinite(display.stopped_s):
                break
    return result


def _close_window(now_s: float, ages_s: "array[float]", timer: StageTimer) -> LatencyWindow:
    """Summarize the window that ends at `now_s`, and clear `timer` for the next one."""
    landmarks_ms = 1000 * float(np.median(times_s)) if (times_s := timer.times_s["landmarks"]) else None
    timer.clear_times()
    p50_ms, p90_ms = (1000 * np.percentile(ages_s, (50, 90))).tolist()
    return LatencyWindow(now_s, p50_ms, p90_ms, landmarks_ms)


def _warm_up(plan: Plan, engine: Engine, use_stock_mediapipe: bool) -> float:
    """Apply `plan.pose_rate`, process a few frames, and return the monotonic time of the first frame's result."""
    if plan.pose_rate and not use_stock_mediapipe:
        engine.backend = ThrottledBackend(engine.load_backend(), plan.pose_rate)
    stream = Stream(engine, live=True)
    push_frame = _create_mediapipe_handler(stream) if use_stock_mediapipe else stream.push
    with _open_frames(plan, next(iter(plan.footage.clips), None)) as (frames, _):
        push_frame(first_frame := next(frames))
        first_result_at_s = time.monotonic()
        for frame in islice(frames, _WARM_UP_FRAME_COUNT):
            push_frame(frame)
    for _ in range(0 if use_stock_mediapipe else _WARM_UP_POSE_COUNT):  # the frames may have shown nobody
        engine.load_backend().estimate(first_frame, Roi(0, 0, max(first_frame.size_wh)))
    return first_result_at_s


@contextmanager
def _open_frames(plan: Plan, clip: LabelledFile | None) -> Iterator[tuple[Iterator[Frame], Video | None]]:
    """Yield the frames and the video of `clip`. If `clip` is None, yield one round of camera frames and no video."""
    if clip is None:
        with open_live(str(plan.footage.camera)) as frames:
            yield takewhile(lambda frame: frame.time_s < CAMERA_ROUND_S, limit_frame_rate(frames, plan.fps)), None
        return
    with Video.from_file(clip.path, frame_rate=plan.settings.frame_rate) as video:
        yield limit_frame_rate(video, plan.fps), video
    if video.warnings:
        raise SourceError(video.name, video.warnings[0])


def _decode_frame(frames: Iterator[Frame]) -> Frame | None:
    if frame := next(frames, None):
        _ = frame.thumbnail  # it is computed on first access, and counts as decoding
    return frame


def _create_mediapipe_handler(stream: Stream) -> FrameHandler:
    """Return a handler that runs MediaPipe's tracking on every frame, as most programs do, and pushes its pose."""
    solution = mediapipe_backend.create_solution(static_image_mode=False)

    def push_frame(frame: Frame) -> list[Event]:
        width, height = frame.size_wh
        landmarks = mediapipe_backend.estimate_landmarks(solution, frame.to_rgb())
        return [] if landmarks is None else stream.push(Pose(frame.time_s, landmarks * (width, height, width, 1)))

    return push_frame
