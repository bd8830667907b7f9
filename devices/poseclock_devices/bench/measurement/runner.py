"""Run a plan on this device."""

import statistics
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.util import find_spec

from poseclock.engine import Engine
from poseclock.errors import MissingExtraError
from poseclock_devices.bench import sweep
from poseclock_devices.bench.measurement.runs import ThroughputRound, measure_real_time, measure_throughput
from poseclock_devices.bench.measurement.summary import collect_delays, summarize_real_time, summarize_rounds
from poseclock_devices.bench.measurement.worker import ProgressCallback, Value, WorkerResult, run_in_new_process
from poseclock_devices.bench.metric_names import STAGES
from poseclock_devices.bench.plan import Plan, format_options
from poseclock_devices.bench.result import Result, TimelineSample, Trial
from poseclock_devices.device import Device, SensorReading, describe_throttling, get_library_versions

ProgressReporter = Callable[[float, float, str], None]  # takes the completed amount, the total and a description

_MAX_ROUND_COUNT, _ROUNDS_BUDGET_S = 5, 13.0  # both apply only without --rounds
_SENSOR_INTERVAL_S = 1.0
_MIN_SLOWDOWN_RATIO = 1.2  # of the last quarter of a sustained run to the first
_STAGE_METRIC_PREFIXES = (*STAGES, "frame_percent", "timers")  # stock MediaPipe's stages cannot be timed


class _MonitoredRunner:
    """Runs each measurement in a worker process, and reads the sensors in the meantime."""

    def __init__(self, report_progress: ProgressReporter) -> None:
        self.readings, self.reading_times_s = [SensorReading.from_sensors()], [time.monotonic()]
        self._report_progress = report_progress

    def run_task(
        self, title: str, task: Callable[[ProgressCallback], Value], can_stop_early: bool = False
    ) -> WorkerResult[Value]:
        def on_progress(fraction: float) -> None:
            self._report_progress(fraction, 1, title)
            if time.monotonic() - self.reading_times_s[-1] >= _SENSOR_INTERVAL_S:
                self.read_sensors()

        return run_in_new_process(task, on_progress, can_stop_early=can_stop_early)

    def run_rounds(self, plan: Plan) -> list[WorkerResult[ThroughputRound]]:
        rounds: list[WorkerResult[ThroughputRound]] = []
        for number in range(1, (plan.rounds or _MAX_ROUND_COUNT) + 1):
            rounds.append(self.run_task(f"Timing the stages, round {number}", partial(measure_throughput, plan)))
            if not plan.rounds and (time.monotonic() - rounds[0].started_at_s) * (1 + 1 / number) > _ROUNDS_BUDGET_S:
                break  # one more round would exceed the budget
        return rounds

    def read_sensors(self) -> None:
        self.readings.append(SensorReading.from_sensors())
        self.reading_times_s.append(time.monotonic())


def run_plan(plan: Plan, report_progress: ProgressReporter) -> Result:
    if plan.mediapipe and not find_spec("mediapipe"):
        raise MissingExtraError("--mediapipe (Python 3.11 or 3.12)", "mediapipe")
    device, footage, options, warnings = Device.from_host(), plan.footage, [*format_options(plan.settings)], list[str]()
    alternatives = list(sweep.generate_settings(plan, device.cores, warnings)) if plan.sweep else []
    litert_settings = [settings for settings in (plan.settings, *alternatives) if settings.backend == "litert"]
    for settings in {settings.pose_models: settings for settings in litert_settings}.values():
        Engine(settings).load_backend(lambda done, total: report_progress(done, total, "Fetching the pose models"))

    runner = _MonitoredRunner(report_progress)
    rounds = runner.run_rounds(plan)
    metrics, clips = summarize_rounds(rounds, footage), rounds[0].value.clips
    trials = [Trial(options, metrics)] if plan.sweep or plan.mediapipe else []
    for number, settings in enumerate(alternatives, 1):
        task = partial(measure_throughput, replace(plan, settings=settings))
        trial_round = runner.run_task(f"Trying setting {number} of {len(alternatives)}", task)
        trials.append(Trial([*format_options(settings)], summarize_rounds([trial_round], footage)))
    if plan.mediapipe:
        trial_round = runner.run_task("Stock MediaPipe", partial(measure_throughput, plan, use_stock_mediapipe=True))
        items = summarize_rounds([trial_round], footage).items()
        trials.append(Trial(None, {key: value for key, value in items if not key.startswith(_STAGE_METRIC_PREFIXES)}))

    playback = partial(measure_real_time, plan, [clip.duration_s for clip in clips])
    real_time = runner.run_task("Playing in real time", playback, can_stop_early=bool(plan.sustain)).value
    runner.read_sensors()
    delays = collect_delays(real_time, footage, clips)
    timeline = [
        TimelineSample(
            window.ended_at_s - real_time.started_at_s,
            window.age_p50_ms,
            window.age_p90_ms,
            window.landmarks_p50_ms,
            runner.readings[bisect_left(runner.reading_times_s, window.ended_at_s)],
        )
        for window in real_time.windows
    ]
    warnings += describe_throttling(runner.readings, device) or (describe_slowdown(timeline) if plan.sustain else [])
    if not metrics["classifier_calls"]:
        warnings.append("Nobody was in view, so these are the figures of an empty room.")
    return Result(
        taken_at=datetime.now(UTC).isoformat(timespec="seconds"),
        device=device,
        libraries=get_library_versions(),
        footage=footage.title,
        is_labelled=footage.is_labelled,
        options=options,
        fps=plan.fps,
        pose_rate=plan.pose_rate,
        figures=metrics | summarize_real_time(real_time, delays, footage),
        rounds=[summarize_rounds([single_round], footage) for single_round in rounds],
        delays=delays,
        timeline=timeline,
        trials=trials,
        best=sweep.select_best_trial(trials, plan.fps, footage) if plan.sweep and plan.fps else None,
        warnings=warnings,
    )


def describe_slowdown(timeline: Sequence[TimelineSample]) -> list[str]:
    """Return a warning if the pose model slowed during the run. It serves devices that have no throttle flags."""
    samples = [sample for sample in timeline if sample.landmarks_p50_ms]
    if (quarter_size := len(samples) // 4) < 3:
        return []
    quarters = samples[:quarter_size], samples[-quarter_size:]
    early_ms, late_ms = (statistics.median(sample.landmarks_p50_ms or 0 for sample in quarter) for quarter in quarters)
    if late_ms < early_ms * _MIN_SLOWDOWN_RATIO:
        return []
    early_c, late_c = (max(sample.sensors.temperature_c or 0 for sample in quarter) for quarter in quarters)
    cause = f"heat, from {early_c:.0f} to {late_c:.0f} °C" if late_c > early_c else "heat, or another program"
    return [f"The pose model slowed from {early_ms:.1f} to {late_ms:.1f} ms over the run. The likely cause is {cause}."]
