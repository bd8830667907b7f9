"""Write a result as one HTML page."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from poseclock.errors import escape_unprintable
from poseclock.outputs.pages import BASE_TEMPLATE, render_plot, write_page
from poseclock_devices.bench import tables
from poseclock_devices.bench.metric_names import PERCENTILES, STAGES
from poseclock_devices.bench.result import Result, TimelineSample

_Series = Mapping[str, Callable[[TimelineSample], float | None]]  # the getter of each line, by its legend label


def write_report(result: Result, before: Result | None, output_path: Path) -> None:
    plots = {"Time for each call": render_plot(partial(_plot_stages, result, before))}
    if result.timeline:
        plots["Latency over time"] = render_plot(partial(_plot_latency, result))
    sensors: _Series = {
        "Temperature, °C": lambda sample: sample.sensors.temperature_c,
        "Clock speed, MHz": lambda sample: sample.sensors.clock_mhz,
    }
    missing_sensors = []
    for title, get_value in sensors.items():
        if any(get_value(sample) is not None for sample in result.timeline):
            plots[title] = render_plot(partial(_plot_timeline, result, {"": get_value}, title))
        else:
            missing_sensors.append(title.partition(",")[0].lower())
    if all(sample.sensors.throttled is None for sample in result.timeline):
        missing_sensors.append("throttle flags")
    if result.trials:
        plots["By setting"] = render_plot(partial(_plot_trials, result))
    title, *notes = tables.format_heading(result)
    write_page(
        BASE_TEMPLATE,
        output_path,
        title,
        notes=notes + ([f"This device gave no {' or '.join(missing_sensors)}."] if missing_sensors else []),
        findings=tables.format_conclusions(result, before),
        tables=tables.build_tables(result, before),
        plots=plots,
        plots_first=True,
    )


def _plot_stages(result: Result, before: Result | None, axes: Axes) -> None:
    names = [*STAGES, "frame"]
    series = [(f"p{percent}", result, percent, "o") for percent in PERCENTILES]
    for label, source, percent, marker in series + ([("p50 before", before, 50, "x")] if before else []):
        axes.plot([source.figures.get(f"{name}_p{percent}_ms", np.nan) for name in names], names, marker, label=label)
    axes.set(xlabel="Milliseconds", xscale="log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()


def _plot_latency(result: Result, axes: Axes) -> None:
    series: _Series = {
        "age p50": lambda sample: sample.age_p50_ms,
        "age p90": lambda sample: sample.age_p90_ms,
        "landmarks p50": lambda sample: sample.landmarks_p50_ms,
    }
    _plot_timeline(result, series, "Milliseconds", axes)
    axes.set_ylim(0)


def _plot_timeline(result: Result, series: _Series, unit: str, axes: Axes) -> None:
    """Plot `series` against time, and shade each interval in which the Pi set a throttle flag."""
    times_s = [sample.time_s for sample in result.timeline]
    for label, get_value in series.items():
        axes.plot(times_s, np.array([*map(get_value, result.timeline)], float), ".-", markersize=3, label=label or None)
    flags = [",\n".join(sample.sensors.flags) for sample in result.timeline]
    for flag in sorted({*flags} - {""}):
        is_set = [sample_flags == flag for sample_flags in flags]
        axes.fill_between(
            times_s, is_set, label=flag, step="mid", alpha=0.2, linewidth=0, transform=axes.get_xaxis_transform()
        )
    axes.set(xlabel="Seconds of the run in real time", ylabel=unit)


def _plot_trials(result: Result, axes: Axes) -> None:
    rows = range(len(result.trials))
    colours = ["#12924a" if row == result.best else "#9aa4b2" for row in rows]
    bars = axes.barh(rows, [trial.figures.get("fps", 0) for trial in result.trials], color=colours)
    if result.is_labelled:
        labels = [f" mASF1 {tables.format_number(trial.figures.get('masf1'))}" for trial in result.trials]
        axes.bar_label(bars, labels, fontsize=7)
    if result.fps:
        axes.axvline(result.fps, color="#11151b", linestyle=":")
        axes.set_title(f"The dotted line is {result.fps:g} fps", fontsize=8)
    axes.set(xlabel="Frames a second, flat out", xmargin=0.45)
    names = [escape_unprintable(tables.describe_trial(trial, result)) for trial in result.trials]
    axes.set_yticks(rows, names, fontsize=6)
    axes.invert_yaxis()
