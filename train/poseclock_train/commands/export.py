"""`poseclock export`."""

import json
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poseclock.cli.options import CLASSIFIER, PATH, make_engine, openpose_options, pose_options
from poseclock.cli.terminal import print_error, print_status, show_progress
from poseclock.errors import MissingExtraError, PoseclockError, SourceError
from poseclock.formats.classifier_names import CLASSIFIERS
from poseclock_train.commands.common import (
    analyze_labelled_inputs,
    check_training_overlap,
    load_tensorflow,
    open_analysis_store,
    require_tensorflow,
)

if TYPE_CHECKING:
    from poseclock.analysis import Analysis
    from poseclock.engine import Engine
    from poseclock_export.classifiers import CheckedClassifier
    from poseclock_train.evaluation.scores import Clip

    Footage = Mapping[str, tuple[Clip, Analysis]]

MAX_MASF1_LOSS = 0.01
_ACCURACY_WARNING_MARGIN = 0.02  # a Keras file this much less accurate than the --like bundle causes a warning


@click.command()
@click.argument("model", metavar="NAME|BUNDLE|MODEL.keras")
@click.option("-o", "--output", type=PATH, required=True, metavar="DIRECTORY", help="Where to write the files.")
@click.option("--data", type=PATH, metavar="DIRECTORY", help="Labelled footage, as for evaluate, to score each on.")
@click.option("--only", type=CLASSIFIER, multiple=True, help="Make this classifier instead of all six. Repeatable.")
@click.option("--like", metavar="NAME|BUNDLE", help="The bundle that a Keras file matches.  [default: calisthenics]")
@click.option("--json", "as_json", is_flag=True, help="Print the table as JSON.")
@pose_options
@openpose_options
def export(
    model: str, output: Path, data: Path | None, only: Sequence[str], like: str | None, as_json: bool, **options: Any
) -> None:
    """Convert a model to TFLite and ONNX, and check each file against Keras.

    Nothing is written unless every one agrees with Keras on 99% of the bundle's poses and, with --data, loses no more
    than 0.01 mASF1.
    """
    from poseclock.formats.bundle import MANIFEST, SUFFIX, create_zip, get_classifier_member_name
    from poseclock_export.output_directory import KERAS_FILE, check_output_directory, write_output_directory
    from poseclock_export.trained import VECTORS, ExportSource

    names = [name for name in CLASSIFIERS if name in only or not only]
    keras_file = Path(model) if model.lower().endswith(".keras") else None
    if like and not keras_file:
        raise click.UsageError("--like requires a Keras file")
    if not any(name.endswith(".tflite") for name in names):
        raise click.UsageError("--only must name a TFLite classifier too, since the plain install runs no other")
    if names[-1].endswith(".onnx") and not all(map(find_spec, ("onnx", "onnxruntime", "tf2onnx"))):
        raise MissingExtraError("Exporting to ONNX", "export")
    require_tensorflow("Exporting")
    if keras_file and not zipfile.is_zipfile(keras_file):
        raise PoseclockError(
            f"{keras_file}: {'damaged, or not a Keras file' if keras_file.exists() else 'no such file'}"
        )
    engine = make_engine({**options, "model": like if keras_file else model, "every_frame": True})
    source, bundle_name = ExportSource.from_bundle(engine.bundle), (keras_file or engine.bundle.path).stem + SUFFIX
    unpacked_members = [*map(get_classifier_member_name, names), MANIFEST, VECTORS]
    check_output_directory(output, [bundle_name, KERAS_FILE, *unpacked_members])
    original_classifier, footage = engine.classifier, _analyze_footage(data, engine) if data else {}

    load_tensorflow()
    from poseclock_export.bundle import build_members
    from poseclock_train.models.rebuild import load_keras_file, rebuild_from_bundle

    exporter = load_keras_file(keras_file, source) if keras_file else rebuild_from_bundle(source)
    results, scores = [exporter.reference], {}
    with show_progress("Converting") as progress:
        for index, name in enumerate(names):
            progress(index, len(names), f"Converting to {name}")
            results.append(exporter.convert_model(name))
        for index, result in enumerate(results if footage else ()):
            progress(index, len(results), f"Scoring {result.name}")
            engine.classifier = result.classifier
            scores[result.name] = _score_footage(footage, engine)
    rows = [_build_row(result, scores.get(result.name, {})) for result in results]
    _print_rows(rows, f"Against Keras, on {len(source.held_out_labels)} {exporter.trained.held_out_origin}", as_json)
    if failures := _check_masf1_losses(scores) | {result.name: result.failure for result in results if result.failure}:
        passing = " ".join(f"--only {name}" for name in names if name not in failures)
        hint = f". To make the others, add {passing}" if ".tflite" in passing else ""
        raise PoseclockError(f"nothing is written: {'; '.join(failures.values())}{hint}")
    accuracy = exporter.reference.accuracy
    baseline = exporter.check_classifier(original_classifier, []).accuracy if keras_file else None
    if accuracy is not None and baseline is not None and accuracy < baseline - _ACCURACY_WARNING_MARGIN:
        print_error(
            f"{keras_file}: has a held-out accuracy of {accuracy:.1%}, and {engine.bundle.path.stem} has {baseline:.1%}"
        )

    members = build_members(exporter.trained, results[1:], scores)
    with tempfile.TemporaryDirectory(prefix="poseclock-") as directory:
        exporter.trained.model.save(saved_path := Path(directory, KERAS_FILE))
        files = {bundle_name: create_zip(members), KERAS_FILE: saved_path.read_bytes()}
    write_output_directory(output, files | {name: members[name] for name in unpacked_members})
    print_status(f"Wrote {output / bundle_name}, which runs {names[0]} by default, and each file beside it")


def _analyze_footage(path: Path, engine: "Engine") -> "Footage":
    """Estimate the poses once, so that the scores differ only in the classifier."""
    from poseclock_train.evaluation.scores import Clip

    footage, items = open_analysis_store(), []
    for item, analysis in analyze_labelled_inputs(path, engine):
        if isinstance(analysis, SourceError):
            raise analysis
        items.append(item)
        footage[str(len(items))] = Clip.from_analysis(item.labelled, analysis), analysis
    for warning in check_training_overlap(items, engine):
        print_error(warning)
    return footage


def _score_footage(footage: "Footage", engine: "Engine") -> dict[str, float]:
    from poseclock.analysis import reclassify
    from poseclock_train.evaluation.scores import score_holds

    scores = score_holds([replace(clip, predicted=reclassify(analysis, engine)) for clip, analysis in footage.values()])
    return {"frame_accuracy": scores.frame_accuracy, "masf1": scores.masf1}


def _check_masf1_losses(scores: Mapping[str, Mapping[str, float]]) -> dict[str, str]:
    """Return an error message for each classifier that loses more than MAX_MASF1_LOSS against Keras."""
    from poseclock_export.classifiers import KERAS

    return {
        name: f"{name} loses {loss:.3f} mASF1, over {MAX_MASF1_LOSS}"
        for name, metrics in scores.items()
        if (loss := scores[KERAS]["masf1"] - metrics["masf1"]) > MAX_MASF1_LOSS
    }


def _build_row(result: "CheckedClassifier", scores: Mapping[str, float]) -> dict[str, Any]:
    return {
        "classifier": result.name,
        "size_bytes": len(result.content) or None,
        "latency_ms": result.latency_s * 1000,
        "agreement_with_keras": result.agreement,
        "largest_error": result.largest_error if result.largest_error <= 1 else None,
        "held_out_accuracy": result.accuracy,
        **scores,
        "float_layers": result.float_layers,
    }


def _print_rows(rows: Sequence[Mapping[str, Any]], title: str, as_json: bool) -> None:
    from poseclock.outputs.tables import Table, print_tables

    if as_json:
        click.echo(json.dumps(rows))
        return
    columns: dict[str, tuple[str, Callable[[Any], str]]] = {
        "classifier": ("Classifier", str),
        "size_bytes": ("kB", lambda size: f"{size / 1000:.0f}"),
        "latency_ms": ("ms", "{:.3f}".format),
        "agreement_with_keras": ("Agrees", "{:.1%}".format),
        "largest_error": ("Largest error", "{:.3f}".format),
        "held_out_accuracy": ("Held out", "{:.1%}".format),
        "frame_accuracy": ("Frames", "{:.1%}".format),
        "masf1": ("mASF1", "{:.3f}".format),
        "float_layers": (
            "In float32",
            lambda layers: "all" if layers == rows[0]["float_layers"] else ", ".join(layers),
        ),
    }
    cells = [["-" if value is None else columns[key][1](value) for key, value in row.items()] for row in rows]
    print_tables(Table(title, [columns[key][0] for key in rows[0]], cells))
