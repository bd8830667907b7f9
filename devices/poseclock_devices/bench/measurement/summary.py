"""Reduce raw timings to named metrics."""

import statistics
from collections.abc import Sequence
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike

from poseclock.types import Segment
from poseclock_devices.bench.measurement.delays import Delay
from poseclock_devices.bench.measurement.runs import ClipRun, RealTimeRun, ThroughputRound
from poseclock_devices.bench.measurement.worker import WorkerResult
from poseclock_devices.bench.metric_names import PERCENTILES, STAGES
from poseclock_devices.bench.plan import Footage
from poseclock_devices.bench.result import Metrics
from poseclock_train.evaluation.scores import Clip, score_holds


def summarize_rounds(results: Sequence[WorkerResult[ThroughputRound]], footage: Footage) -> Metrics:
    """Return the throughput metrics. Percentiles are computed over the pooled calls of all rounds."""
    runs = [result.value for result in results]
    frames_s = np.concatenate([run.frames_s for run in runs])
    stages_s = {stage: np.concatenate([run.stages_s[stage] for run in runs]) for stage in STAGES}
    # With a camera, most of the wall time is spent waiting for frames.
    total_s = frames_s.sum() if footage.camera else sum(run.wall_s for run in runs)
    metrics = {"frame_calls": len(frames_s) / len(runs), **_compute_percentiles("frame", frames_s)}
    for stage, times_s in stages_s.items():
        metrics |= {
            f"{stage}_calls": len(times_s) / len(runs),
            f"{stage}_percent": 100 * times_s.sum() / total_s,
            **_compute_percentiles(stage, times_s),
        }
    metrics |= {
        "frame_percent": sum(metrics[f"{stage}_percent"] for stage in STAGES),
        "timers_percent": 100 * sum(map(len, stages_s.values())) * runs[0].timer_overhead_s / total_s,
        "fps": len(frames_s) / total_s,
        "cpu_percent": 100
        * sum(run.cpu_s for run in runs)
        / sum(clip.duration_s for run in runs for clip in run.clips),
        "peak_mb": max(result.peak_mb for result in results),
        "cold_start_s": statistics.median(result.value.first_result_at_s - result.started_at_s for result in results),
    }
    if footage.is_labelled:
        clips = [
            Clip("", np.array(clip.frame_times_s), clip.duration_s, _get_truth(footage, index, clip) or [], clip.holds)
            for index, clip in enumerate(runs[0].clips)
        ]
        metrics["masf1"] = score_holds(clips).masf1
    return _round_metrics(metrics)


def collect_delays(run: RealTimeRun, footage: Footage, clips: Sequence[ClipRun]) -> list[Delay]:
    truths = cycle(_get_truth(footage, index, clip) for index, clip in enumerate(clips))
    return [
        delay for display, truth in zip(run.displays, truths, strict=False) for delay in display.compute_delays(truth)
    ]


def summarize_real_time(run: RealTimeRun, delays: Sequence[Delay], footage: Footage) -> Metrics:
    """Return the latency metrics. `clock_start_s` and `final_time_s` are the maxima over `delays`."""
    metrics = {
        **_compute_percentiles("age", run.ages_s),
        "dropped_percent": 100 * run.dropped_count / (run.dropped_count + len(run.ages_s)),
        "clock_start_s": max((delay.clock_s for delay in delays if delay.clock_s is not None), default=None),
        "final_time_s": max((delay.final_s for delay in delays if delay.final_s is not None), default=None),
        "holds_missed": sum(delay.clock_s is None for delay in delays) if footage.is_labelled else None,
    }
    return _round_metrics({name: value for name, value in metrics.items() if value is not None})


def _get_truth(footage: Footage, index: int, clip: ClipRun) -> list[Segment] | None:
    return footage.clips[index].to_segments(clip.duration_s, clip.frame_times_s[-1]) if footage.is_labelled else None


def _compute_percentiles(name: str, times_s: ArrayLike) -> Metrics:
    percents = PERCENTILES if np.size(times_s) else ()
    return {f"{name}_p{percent}_ms": 1000 * np.percentile(np.asarray(times_s), percent) for percent in percents}


def _round_metrics(metrics: Metrics) -> Metrics:
    return {name: float(f"{value:.5g}") for name, value in metrics.items()}
