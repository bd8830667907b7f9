"""Run benchmarks by name. With no name, take every figure that the docs state. See benchmarks/README.md."""

import pkgutil
import platform
import re
import sys
import tempfile
import time
import traceback
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
from measuring import ROOT, Context, Figure

from poseclock.cli import limit_threads
from poseclock.cli.terminal import print_status
from poseclock.formats.files import write_atomically
from poseclock.workers import count_cpus

# A module is imported only when its benchmark runs, so that most benchmarks need only the plain install.
FIGURE_GROUPS = {  # in the order of the README's headline figures
    "accuracy": "accuracy:take_hold_figures",
    "false-holds": "accuracy:take_false_hold_figures",
    "angles": "accuracy:take_angle_figures",
    "mediapipe": "against_mediapipe:take_hold_figures",
    "workout": "against_mediapipe:take_workout_figures",
    "interfaces": "interfaces:take_interface_figures",
    "training": "interfaces:take_training_figures",
    "latency": "latency:take_latency_figures",
    "station": "station:take_station_figures",
    "phone": "phone:take_phone_figures",
    "strokes": "strokes:take_counting_figures",
    "stroke-folds": "strokes:take_fold_figures",
}
TRIALS = {
    "clips": "against_mediapipe:compare_clips",
    "long-workout": "against_mediapipe:compare_long_workout",
    "large-inputs": "interfaces:measure_large_inputs",
    "timers": "latency:check_timers",
    "cases": "field_cases:score_field_cases",
    "ablations": "ablations:run_ablations",
    "stroke-sets": "strokes:cross_validate_tennis_sets",
    "stroke-model": "strokes:train_shipped_model",
    "station-kills": "station:count_holds_lost_to_kills",
    "station-day": "station:measure_day_memory",
    "station-empty": "station:measure_idle_cpu",
    "station-slow": "station:compare_throttled_holds",
    "station-viewers": "station:measure_viewer_latency",
    "station-million": "station:measure_large_database",
    "phone-agreement": "phone:compare_with_python",
    "phone-download": "phone:measure_download",
    "phone-live": "phone:compare_live_holds",
    "phone-speed": "phone:compare_with_mediapipe",
    "phone-memory": "phone:measure_memory",
}
BENCHMARKS = FIGURE_GROUPS | TRIALS
PAGES = ("README.md", "benchmarks/README.md", "docs/measurements.md", "docs/model-card.md", "docs/strokes.md")
_DIRECTORY = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)


def describe_hardware() -> str:
    """Return the processor, its int8 instructions, and the versions that a figure depends on."""
    cpu_info = path.read_text() if (path := Path("/proc/cpuinfo")).exists() else ""
    name = re.search(r"^model name\s*: (.+)", cpu_info, re.MULTILINE)
    int8_support = "with" if re.search(r"vnni|asimddp", cpu_info) else "without"
    features = f", {int8_support} int8 dot products" if cpu_info else ""
    return (
        f"{count_cpus()} cores of {name[1] if name else platform.processor()} ({platform.machine()}{features}), "
        f"Python {platform.python_version()}, LiteRT {version('ai-edge-litert')}"
    )


def find_block(root: Path, name: str) -> tuple[Path, re.Match[str]]:
    """Return the page that has the block `name`, and a match whose group 1 is the text between its markers."""
    pattern = re.compile(rf"<!-- figures:{re.escape(name)} -->\n((?:(?!<!-- figures:).)*?)<!-- /figures -->", re.DOTALL)
    for page in PAGES:
        if match := pattern.search((root / page).read_text(encoding="utf-8")):
            return root / page, match
    raise click.ClickException(f"no page has <!-- figures:{name} --> followed by <!-- /figures -->")


def replace_block(root: Path, name: str, text: str) -> None:
    page, match = find_block(root, name)
    with write_atomically(page) as temporary_path:
        content = f"{match.string[: match.start(1)]}{text}\n{match.string[match.end(1) :]}"
        temporary_path.write_text(content, encoding="utf-8")


def write_figure(root: Path, group: str, figure: Figure, hardware: str) -> None:
    """Replace the block of `group`, and its line in the headline block. Other groups' lines are kept."""
    replace_block(root, group, f"{figure.method}\n\n{figure.tables}\n\n*Group `{group}`, on {hardware}.*")
    if figure.headline:
        lines = re.findall(r"^- (.*) <!-- (\S+) -->$", find_block(root, "headline")[1][1], re.MULTILINE)
        headlines = {name: text for text, name in lines} | {group: figure.headline}
        text = "\n".join(f"- {headlines[name]} <!-- {name} -->" for name in FIGURE_GROUPS if name in headlines)
        replace_block(root, "headline", text)


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice([*BENCHMARKS]))
@click.option("--data", type=_DIRECTORY, help="The real footage.")
@click.option("--clips", type=_DIRECTORY, help="Videos for the trials that otherwise use the demo clip.")
@click.option("--model", help="The bundle that `accuracy` and `false-holds` score. The docs are not changed.")
@click.option("--peer-python", default=sys.executable, help="A Python that has mediapipe 0.10.21.")
@click.option(
    "--quick", "is_quick", is_flag=True, help="Check the benchmarks on tiny inputs. The docs are not changed."
)
def main(names: tuple[str, ...], **options: Any) -> None:
    sys.path.insert(0, str(ROOT / "tests"))  # for the station, phone and field-case helpers
    failed_names = []
    for name in names or FIGURE_GROUPS:
        print_status(f"Running {name}")
        start_s = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as scratch:
                context = Context(Path(scratch), **options)
                result = pkgutil.resolve_name(BENCHMARKS[name])(context)
            click.echo(f"{result}\n")
            if isinstance(result, Figure) and not (context.is_quick or context.model):
                write_figure(ROOT, name, result, describe_hardware())
        except Exception:
            traceback.print_exc()
            failed_names.append(name)
        print_status(f"{name} took {time.monotonic() - start_s:.0f} s")
    if failed_names:
        raise click.ClickException(f"these benchmarks failed: {' '.join(failed_names)}")


if __name__ == "__main__":
    limit_threads()
    main()
