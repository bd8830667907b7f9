"""Options and helpers that several commands use."""

import logging
import os
import tempfile
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poseclock.cli.options import Command, combine_options, load_pose_models
from poseclock.cli.terminal import print_error, show_progress
from poseclock.errors import MissingExtraError, SourceError

if TYPE_CHECKING:
    from poseclock.analysis import Analysis, Segmenter
    from poseclock.engine import Engine, Settings
    from poseclock_train.data.extraction import Extractor
    from poseclock_train.data.labelled_inputs import LabelledInput

workers_option = click.option(
    "--workers", type=click.IntRange(1, 256), metavar="N", help="Files to process in parallel.  [default: one per core]"
)
extraction_options = combine_options(
    workers_option,
    click.option(
        "--scheduler", metavar="ADDRESS", help="Extract the poses on this Dask cluster, such as tcp://host:8786."
    ),
)


def create_seed_option(default: int) -> Callable[[Command], Command]:
    return click.option(
        "--seed",
        type=click.IntRange(0, 2**31 - 1),
        default=default,
        metavar="N",
        show_default=True,
        help="The same seed gives the same model.",
    )


def make_extractor(
    output_directory: Path | None,
    settings: "Settings",
    worker_count: int | None,
    scheduler_address: str | None,
    files: Sequence[Path],
    strokes: bool = False,
) -> "Extractor":
    from poseclock.engine import Engine
    from poseclock.pose.store import get_cache_directory
    from poseclock_train.data.extraction import Extractor

    if worker_count and scheduler_address:
        raise click.UsageError("give --workers or --scheduler, not both")
    if files and not scheduler_address:
        load_pose_models(Engine(settings))  # download them once, with a progress bar, before the workers start
    return Extractor(
        output_directory or get_cache_directory() / "poses", settings, worker_count, scheduler_address, strokes
    )


def analyze_labelled_inputs(
    path: Path, engine: "Engine", segmenter: "Segmenter" = "viterbi"
) -> "Iterator[tuple[LabelledInput, Analysis | SourceError]]":
    """Yield each labelled input at `path` with its recorded analysis, under one progress bar."""
    from poseclock.batch import Batch
    from poseclock.formats.labels import Vocabulary
    from poseclock_train.data.labelled_inputs import read_labelled_inputs

    items = read_labelled_inputs(
        path,
        Vocabulary(engine.bundle.labels, "For other labels, name their model with --model"),
        engine.settings.openpose_fps,
    )
    if footage := [item.source for item in items if isinstance(item.source, Path)]:
        load_pose_models(engine)
    with Batch(footage, engine, segmenter, record=True) as batch, show_progress("Scoring") as progress:
        for index, item in enumerate(items):

            def report_progress(done_s: float, total_s: float | None, index: int = index) -> None:
                title = f"{index + 1}/{len(items)} {items[index].name}"
                progress(index + min(done_s / total_s if total_s else 0, 1), len(items), title)

            try:
                report_progress(0, None)
                analysis = batch.get_analysis(item.source, report_progress)
            except SourceError as error:
                yield item, error
                continue
            for warning in analysis.warnings:
                print_error(f"{analysis.source}: {warning}")
            yield item, analysis


def open_analysis_store() -> MutableMapping[str, Any]:
    """Return an on-disk mapping that lasts until the command ends, so that recorded analyses do not fill memory."""
    import dbm.dumb
    import shelve

    context = click.get_current_context()
    directory = context.with_resource(tempfile.TemporaryDirectory(prefix="poseclock-"))
    store: Any = dbm.dumb.open(Path(directory, "analyses"))  # noqa: SIM115  # dbm.dumb is the same on every platform
    return context.with_resource(shelve.Shelf(store))


def check_training_overlap(items: "Sequence[LabelledInput]", engine: "Engine") -> list[str]:
    """Return a warning if the model was trained on any of `items`, and otherwise an empty list."""
    trained_on = {file.get("sha256") for file in engine.bundle.manifest.get("provenance", {}).get("trained_on", ())}
    count = sum(item.compute_sha256() in trained_on for item in items) if trained_on else 0
    return [f"The model was trained on {count} of {len(items)} inputs, so the scores are optimistic."] if count else []


def require_tensorflow(feature: str) -> None:
    if not (find_spec("tensorflow") and find_spec("keras")):
        raise MissingExtraError(feature, "train")


def load_tensorflow() -> None:
    """Import TensorFlow with its logging suppressed. This takes seconds, so commands validate their inputs first."""
    from poseclock.pose.litert import suppress_native_stderr

    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with suppress_native_stderr():
        import keras  # noqa: F401
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
