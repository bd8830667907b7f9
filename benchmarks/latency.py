"""Live latency from `poseclock bench`, and a check of that command's stage timers against a plain clock."""

import json
import statistics
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from footage import DEMO
from measuring import Context, Figure, format_table, measure_poseclock

from poseclock import Engine, Frame, Pose, Stream, analyze_file
from poseclock.sources.video import Video
from poseclock_devices.bench.measurement.stage_timer import StageTimer
from poseclock_devices.throttled_backend import ThrottledBackend

_STAGES = ("decode", "crop", "detector", "landmarks", "classifier", "segmenter", "tracking", "frame")
_KNOWN_DELAY_S = 0.05
_ROUND_COUNT = 15


def _format_delays(result: dict[str, Any], key: str) -> str:
    delays_s = [delay[key] for delay in result["delays"] if delay[key] is not None]
    return f"{statistics.median(delays_s):.2f}, {max(delays_s):.2f} s ({len(delays_s)})" if delays_s else ""


def take_latency_figures(context: Context) -> Figure:
    options: dict[str, list[object]] = {
        "demo clip, rendered": [],
        "demo clip, `--pose-rate 8`": ["--pose-rate", 8],
        "`holds`, real": ["--clips", context.get_data_path("holds/flag1.mp4" if context.is_quick else "holds")],
    }
    results = {
        title: json.loads(measure_poseclock("bench", "--json", "--rounds", 1, *arguments).stdout)
        for title, arguments in options.items()
    }
    demo = next(iter(results.values()))["figures"]
    stage_rows = [
        [
            stage,
            f"{demo[f'{stage}_calls']:.0f}",
            *(f"{demo[f'{stage}_p{percentile}_ms']:.2f}" for percentile in (50, 90, 99)),
            f"{demo[f'{stage}_percent']:.0f}%",
        ]
        for stage in _STAGES
    ]
    live_rows = [
        [
            title,
            *(_format_delays(result, key) for key in ("clock_s", "final_s")),
            f"{result['figures']['age_p90_ms']:.0f} ms",
            f"{result['figures']['dropped_percent']:.0f}%",
        ]
        for title, result in results.items()
    ]
    return Figure(
        f"One round of `poseclock bench`. Unthrottled, the demo clip runs at {demo['fps']:.0f} frames a second in "
        f"{demo['peak_mb']:.0f} MB, with a cold start of {demo['cold_start_s']:.2f} s. Delays are the median and the "
        "maximum, with the number of holds.",
        format_table(("Stage", "Calls", "p50 ms", "p90 ms", "p99 ms", "Time"), stage_rows)
        + "\n\n"
        + format_table(("In real time", "Clock start", "Final time", "Frame age, p90", "Dropped"), live_rows),
    )


def _time_stream_s(engine: Engine, inputs: Sequence[Frame | Pose], timer: StageTimer | None = None) -> float:
    stream = Stream(engine, live=True)
    with timer.patch_stages(engine.load_backend()) if timer else nullcontext():
        start_s = time.perf_counter()
        for item in inputs:
            stream.push(item)
        return time.perf_counter() - start_s


def check_timers(context: Context) -> str:
    engine, ratios, coverages = Engine(), [], []
    with Video.from_file(DEMO) as video:
        frames = list(video)
    _time_stream_s(engine, frames)  # warm-up
    for index in context.limit_items(range(_ROUND_COUNT), 2):
        timer = StageTimer()
        times_s = {key: _time_stream_s(engine, frames, key) for key in ((None, timer) if index % 2 else (timer, None))}
        ratios.append(times_s[timer] / times_s[None])
        coverages.append(sum(map(sum, timer.times_s.values())) / times_s[timer])
    observations = analyze_file(DEMO, engine.with_settings(every_frame=True), record=True).looks
    poses = [observation.pose for observation in observations if observation.pose]
    pose_s = statistics.median(_time_stream_s(engine, poses) for _ in ratios) / len(poses)
    engine.backend, timer = ThrottledBackend(engine.load_backend(), 1 / _KNOWN_DELAY_S), StageTimer()
    _time_stream_s(engine, frames, timer)
    measured_s = sum(statistics.median(timer.times_s[stage]) for stage in ("crop", "landmarks"))
    rows = [
        ("timer overhead, quartiles", ", ".join(f"{ratio - 1:+.1%}" for ratio in statistics.quantiles(ratios))),
        ("the stages' sum", f"{statistics.median(coverages):.1%} of the total"),
        (f"a pose throttled to {1000 * _KNOWN_DELAY_S:g} ms", f"{1000 * measured_s:.2f} ms"),
        ("classification and segmentation of a pose", f"{1000 * pose_s:.3f} ms"),
    ]
    return format_table(("On the demo clip", "Result"), rows)
