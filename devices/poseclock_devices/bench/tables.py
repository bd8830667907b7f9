"""Format a result as text and tables, for the terminal and for the report."""

import shlex
from pathlib import PurePath

from poseclock.outputs.tables import Table
from poseclock_devices.bench.comparison import compare_results, describe_setup_differences
from poseclock_devices.bench.metric_names import PERCENTILES, STAGES
from poseclock_devices.bench.result import Result, Trial

_MAX_HOLD_ROWS = 20


def format_heading(result: Result) -> list[str]:
    device = result.device
    conditions = [
        f"On {result.footage}",
        *([f"up to {result.fps:g} frames a second"] if result.fps else []),
        *([f"the pose models slowed to {result.pose_rate:g} runs a second"] if result.pose_rate else []),
        shlex.join(result.options) or "default settings",
    ]
    return [
        f"{device.name}, {device.cores} {device.machine} cores, {device.system}",
        ", ".join(f"{name} {version}" for name, version in result.libraries.items()),
        f"{', '.join(conditions)}; {result.taken_at}",
        *(["These times are an emulator's, and say nothing about any real device."] if device.emulated else []),
    ]


def build_tables(result: Result, before: Result | None) -> list[Table]:
    """Return the tables that have at least one row."""
    tables = [
        _build_stage_table(result),
        _build_summary_table(result),
        _build_delay_table(result),
        _build_trial_table(result),
        before and _build_change_table(before, result),
    ]
    return [table for table in tables if table and table.rows]


def format_conclusions(result: Result, before: Result | None) -> list[str]:
    lines = []
    if result.best is not None:
        options = shlex.join(result.trials[result.best].options or ())
        lines.append(f"The best setting that holds {result.fps:g} fps: {options or 'the default, with no options'}")
    elif result.fps and sum(trial.options is not None for trial in result.trials) > 1:
        lines.append(f"No setting holds {result.fps:g} fps. `live` then drops frames to stay current.")
    if before:
        lines.append("Noise is a change that is small, or no larger than those between rounds. Untested had one run.")
        lines += [f"Not alike in {difference}" for difference in describe_setup_differences(before, result)]
        lines += [f"Of the earlier result: {warning}" for warning in before.warnings]
        if min(len(before.rounds), len(result.rounds)) < 3:
            lines.append("Telling change from noise takes --rounds 3 or more, in both results.")
    return lines + result.warnings


def describe_trial(trial: Trial, result: Result) -> str:
    """Return the options in which `trial` differs from the first trial, with paths reduced to file names."""
    if trial.options is None:
        return "stock MediaPipe"
    changed = [item for item in trial.option_values.items() if item not in result.trials[0].option_values.items()]
    return " ".join(f"{name} {PurePath(value).name}" for name, value in changed) or "as given"


def format_number(value: float | None) -> str:
    """Format `value` with three significant digits, or as an integer if it is whole or has more digits."""
    if value is None:
        return "-"
    return f"{value:.0f}" if abs(value) >= 99.5 or value == round(value) else f"{value:#.3g}"


def _build_stage_table(result: Result) -> Table:
    columns = ["calls", *(f"p{percent}_ms" for percent in PERCENTILES), "percent"]
    rows = [
        [
            "whole frame" if stage == "frame" else stage,
            *(format_number(result.figures.get(f"{stage}_{column}")) for column in columns),
        ]
        for stage in (*STAGES, "frame")
    ]
    header = ("Stage", "Calls", *(f"p{percent} ms" for percent in PERCENTILES), "% of the run")
    return Table(f"Flat out, after warm-up (rounds: {len(result.rounds)})", header, rows)


def _build_summary_table(result: Result) -> Table:
    titles = (
        ("fps", "Frames a second, flat out"),
        ("cpu_percent", "CPU, in % of one core at the footage's pace"),
        ("peak_mb", "Peak memory, MB"),
        ("cold_start_s", "Cold start to the first result, s"),
        ("timers_percent", "The timers' own cost, % of the run"),
        ("masf1", "mASF1"),
        *((f"age_p{percent}_ms", f"Age of a frame at its result, p{percent} ms") for percent in PERCENTILES),
        ("dropped_percent", "Frames dropped in real time, %"),
        ("clock_start_s", "Longest wait for the clock to start, s"),
        ("final_time_s", "Longest wait for the final time, s"),
        ("holds_missed", "Holds missed"),
    )
    rows = [(title, format_number(result.figures[name]), name) for name, title in titles if name in result.figures]
    return Table("In all", ("Figure", "Value", "Name"), rows)


def _build_delay_table(result: Result) -> Table:
    rows = [
        (
            delay.label,
            f"{delay.start_s:.2f}",
            *("-" if delay_s is None else f"{delay_s:+.2f}" for delay_s in (delay.clock_s, delay.final_s)),
        )
        for delay in result.delays[:_MAX_HOLD_ROWS]
    ]
    title = f"In real time, from each hold's {'labelled' if result.is_labelled else 'found'} start and end"
    suffix = f" (the first {_MAX_HOLD_ROWS} of {len(result.delays)})" if len(result.delays) > _MAX_HOLD_ROWS else ""
    return Table(title + suffix, ("Hold", "Starts at s", "Clock starts s", "Final time s"), rows)


def _build_trial_table(result: Result) -> Table:
    names = ("fps", "cpu_percent", "frame_p90_ms", "landmarks_p50_ms", "classifier_p50_ms", "peak_mb", "masf1")
    rows = [
        (
            describe_trial(trial, result) + (" (best)" if index == result.best else ""),
            *(format_number(trial.figures.get(name)) for name in names),
        )
        for index, trial in enumerate(result.trials)
    ]
    header = ("Setting", "fps", "CPU %", "Frame p90 ms", "Landmarks ms", "Classifier ms", "Peak MB", "mASF1")
    return Table("By setting", header, rows)


def _build_change_table(before: Result, after: Result) -> Table:
    rows = [
        (
            change.name,
            format_number(change.before),
            format_number(change.after),
            f"{change.after / change.before - 1:+.0%}" if change.before > 0 else "-",
            change.verdict,
        )
        for change in compare_results(before, after)
    ]
    return Table(
        f"Against {before.device.name} at {before.taken_at}", ("Figure", "Before", "Now", "Change", "Verdict"), rows
    )
