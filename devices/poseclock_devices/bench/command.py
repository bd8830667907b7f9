"""The `poseclock bench` command."""

import json
import math
import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poseclock.cli.options import PATH, engine_options, make_settings
from poseclock.cli.terminal import print_error, print_status, show_progress
from poseclock.errors import PoseclockError, escape_unprintable
from poseclock_devices.bench.metric_names import METRIC_NAMES

if TYPE_CHECKING:
    from poseclock_devices.bench.plan import Plan
    from poseclock_devices.bench.result import Result

OVER_BUDGET_EXIT_CODE = 3
DEFAULT_SWEEP_FPS = 30
_OUTPUT_OPTIONS = ("as_json", "output", "report", "load", "compare", "budget")  # these go with --load


class _NumberRange(click.FloatRange):
    """A range of floats that also rejects NaN."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        with suppress(ValueError):
            if not math.isnan(float(value)):
                return super().convert(value, param, ctx)
        raise click.BadParameter(f"{value!r} is not a number; leave out any unit", ctx, param)


def _parse_budget(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> dict[str, float]:
    budget = {}
    for name, _, limit in (text.partition("=") for text in texts):
        if (name := name.strip().lower()) not in METRIC_NAMES:
            raise click.BadParameter(
                f"expected NAME=LIMIT, such as frame_p90_ms=20, got the name {name!r}. "
                f"The names are {', '.join(METRIC_NAMES)}"
            )
        if name in budget:
            raise click.BadParameter(f"{name} is given twice")
        budget[name] = _NumberRange(0).convert(limit, option, context)
    return budget


@click.command()
@click.option("--clips", type=PATH, metavar="DIRECTORY|FILE", help="Measure on these videos, and their labels.csv.")
@click.option("--camera", metavar="SOURCE", help="Measure on a camera's index, picamera, or an rtsp:// address.")
@click.option("--device", metavar="ssh://USER@HOST", help="Install on this board, and measure there.")
@click.option("--sweep", is_flag=True, help="Try other pose models, threads and classifiers, and name the best.")
@click.option(
    "--fps", type=_NumberRange(1, 1000), metavar="N", help="The target frame rate.  [default with --sweep: 30]"
)
@click.option("--sustain", type=_NumberRange(1, 86_400), metavar="SECONDS", help="Play in real time for this long.")
@click.option("--pose-rate", type=_NumberRange(1, 1000), metavar="N", help="Slow the pose models to N runs a second.")
@click.option("--rounds", type=click.IntRange(1, 100), metavar="N", help="Throughput rounds.  [default: up to 13 s]")
@click.option("--mediapipe", is_flag=True, help="Add a row for stock MediaPipe, which may report usage to Google.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("-o", "--output", type=PATH, metavar="OUT.json", help="Save the result.")
@click.option("--report", type=PATH, metavar="OUT.html", help="Write a page with plots.")
@click.option("--load", type=PATH, metavar="RESULT.json", help="Show a saved result, and measure nothing.")
@click.option("--compare", type=PATH, metavar="BEFORE.json", help="Compare with this earlier result.")
@click.option(
    "--budget",
    multiple=True,
    callback=_parse_budget,
    metavar="NAME=LIMIT",
    help=f"Exit with status {OVER_BUDGET_EXIT_CODE} past this limit, such as frame_p90_ms=20. Repeatable.",
)
@engine_options
@click.pass_context
def bench(
    context: click.Context,
    /,
    device: str | None,
    as_json: bool,
    output: Path | None,
    report: Path | None,
    load: Path | None,
    compare: Path | None,
    budget: dict[str, float],
    **options: Any,
) -> None:
    """Measure latency on this device, or on a board over ssh.

    With no options it runs the bundled clip for about 30 s: first at full speed, to time each stage, and then in real
    time, to measure the latency that an athlete sees.
    """
    from poseclock.formats.files import check_outputs, write_atomically
    from poseclock_devices.bench.comparison import find_budget_violations
    from poseclock_devices.bench.result import read_result

    given_options = (
        name for name in context.params if context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    )
    if load and (conflicts := {*given_options} - {*_OUTPUT_OPTIONS}):
        raise click.UsageError(f"--load measures nothing, so --{min(conflicts).replace('_', '-')} does not go with it")
    if platform.system() == "Windows" and not load and device is None:
        raise PoseclockError("bench cannot measure on Windows; use WSL, or --device or --load")
    check_outputs([output] if output else [], (".json",), [path for path in (load, compare) if path])
    check_outputs([report] if report else [], (".html", ".htm"))
    before = read_result(compare) if compare else None
    result = read_result(load) if load else _run_plan(_create_plan(**options), device)

    _print_result(result, before, as_json)
    if output:
        with write_atomically(output) as temporary_path:
            temporary_path.write_text(result.to_json() + "\n")
        print_status(f"Wrote {output}")
    if report:
        from poseclock_devices.bench.report import write_report

        write_report(result, before, report)
        print_status(f"Wrote {report}")
    if violations := find_budget_violations(result, budget):
        print_error(f"over budget: {'; '.join(violations)}")
        context.exit(OVER_BUDGET_EXIT_CODE)


def _create_plan(clips: Path | None, camera: str | None, **options: Any) -> "Plan":
    from poseclock.formats.bundle import load_bundle
    from poseclock.pose.store import find_pose_models
    from poseclock.sources.live.source import is_camera
    from poseclock_devices.bench.plan import Footage, Plan

    if clips and camera:
        raise click.UsageError("--clips and --camera cannot be used together")
    if camera is not None and not is_camera(camera):
        raise click.UsageError("--camera must be an index, picamera or an address; for a file, use --clips")
    plan_options = {key: options.pop(key) for key in ("fps", "pose_rate", "rounds", "sustain", "sweep", "mediapipe")}
    settings = make_settings(options)
    bundle = load_bundle(settings.model, settings.classifier)
    if settings.pose_models and not Path(settings.pose_models).exists():
        raise PoseclockError(f"{settings.pose_models}: no such file or directory")
    footage = (
        Footage.from_camera(camera)
        if camera
        else Footage.from_path(clips, bundle)
        if clips
        else Footage.from_demo(bundle)
    )
    plan = Plan(settings, footage, **plan_options)
    if not plan.sweep:
        return plan
    model_paths = [*map(str, find_pose_models(Path(settings.pose_models)))] if settings.pose_models else []
    settings = replace(settings, pose_models=model_paths[0]) if model_paths else settings
    return replace(plan, settings=settings, fps=plan.fps or DEFAULT_SWEEP_FPS, other_pose_models=tuple(model_paths[1:]))


def _run_plan(plan: "Plan", device: str | None) -> "Result":
    from poseclock_devices.bench.measurement.runner import run_plan
    from poseclock_devices.bench.remote import run_remote_plan

    with show_progress("Measuring", announce=True) as progress:
        return run_plan(plan, progress) if device is None else run_remote_plan(device, plan, progress)


def _print_result(result: "Result", before: "Result | None", as_json: bool) -> None:
    from poseclock.outputs.tables import print_tables
    from poseclock_devices.bench import tables
    from poseclock_devices.bench.comparison import compare_results

    if as_json:
        changes = {"changes": [change.to_dict() for change in compare_results(before, result)]} if before else {}
        click.echo(json.dumps(result.to_dict() | changes))
    else:
        click.echo("\n".join(map(escape_unprintable, tables.format_heading(result))) + "\n")
        print_tables(*tables.build_tables(result, before))
    for line in tables.format_conclusions(result, before):
        click.echo(escape_unprintable(line), err=as_json)
