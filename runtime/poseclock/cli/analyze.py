"""`poseclock analyze` and `poseclock demo`."""

import json
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poseclock.cli.options import (
    PATH,
    engine_options,
    load_pose_models,
    make_engine,
    openpose_options,
    segmenter_option,
)
from poseclock.cli.terminal import print_error, print_status, show_progress
from poseclock.errors import PoseclockError, SourceError

if TYPE_CHECKING:
    from poseclock.analysis import Analysis, Segmenter
    from poseclock.engine import Engine
    from poseclock.formats.labels import LabelledFile


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each file.")
@click.option("--csv", "as_csv", is_flag=True, help="Print one row of CSV for each hold.")
@click.option("--report", type=PATH, metavar="OUT.html", help="Write a page with the video, holds and timelines.")
@click.option("--labels", type=PATH, metavar="LABELS.csv", help="Show these labels in the report as ground truth.")
@click.option("--video", type=PATH, metavar="OUT.mp4", help="Write the footage with skeleton, skill and clock.")
@click.option("--slow-motion", type=float, metavar="FACTOR", help="Such as 8, for 240 fps saved to play at 30.")
@segmenter_option
@engine_options
@openpose_options
def analyze(
    files: Sequence[str],
    as_json: bool,
    as_csv: bool,
    report: Path | None,
    labels: Path | None,
    video: Path | None,
    segmenter: "Segmenter",
    **options: Any,
) -> None:
    """Time the holds, or count the strokes, in videos, photos or OpenPose's output.

    With several files, each gets its own report or video: OUT-NAME.html, OUT-NAME.mp4.
    """
    from poseclock.analysis import sources_in
    from poseclock.batch import Batch
    from poseclock.formats.openpose import is_openpose
    from poseclock.outputs import text

    if as_json and as_csv:
        raise click.UsageError("--json and --csv are mutually exclusive")
    if labels and not report:
        raise click.UsageError("--labels requires --report; to score against labels, use `poseclock evaluate`")
    engine = make_engine(options)
    reports, videos = (
        _resolve_output_paths(report, (".html", ".htm"), files),
        _resolve_output_paths(video, (".mp4", ".m4v", ".mov"), files),
    )
    for target in filter(None, videos):
        from poseclock.outputs.encode import check_video_overwrite

        check_video_overwrite(target)
    ground_truths = _load_ground_truths(labels, files, engine)
    keypoint_files = dict.fromkeys(file for file in files if is_openpose(Path(file)))
    media_paths = [file for file in files if file not in keypoint_files]
    if keypoint_files and (report or video):
        raise PoseclockError(f"{next(iter(keypoint_files))}: is OpenPose output; --report and --video need footage")
    if media_paths:
        load_pose_models(engine)
    if as_csv:
        click.echo(text.format_csv([text.CSV_COLUMNS]), nl=False)

    has_failed = False
    batch = click.get_current_context().with_resource(Batch(media_paths, engine, segmenter, bool(report or video)))
    for file, report_path, video_path, ground_truth in zip(files, reports, videos, ground_truths, strict=True):
        try:
            for source in sources_in(file):
                with show_progress(Path(file).name) as progress:
                    result = batch.get_analysis(source, progress)
                _print_analysis(result, engine, as_json, as_csv)
        except SourceError as error:
            has_failed = True
            print_error(str(error))
            if as_json:
                click.echo(json.dumps({"source": file, "error": error.cause}))
            continue
        try:
            _write_outputs(result, engine, report_path, video_path, ground_truth)
        except PoseclockError as error:
            has_failed = True
            print_error(str(error))
    if has_failed:
        click.get_current_context().exit(1)


@click.command()
@click.option(
    "--report",
    type=PATH,
    default="poseclock-demo.html",
    show_default=True,
    metavar="OUT.html",
    help="Where to write the report.",
)
@click.option("--video", type=PATH, metavar="OUT.mp4", help="Also write the footage with skeleton, skill and clock.")
@engine_options
@click.pass_context
def demo(context: click.Context, /, **options: Any) -> None:
    """Run the whole pipeline on a bundled, rendered clip."""
    from poseclock.formats.bundle import DEFAULT_MODEL, load_bundle

    bundle = load_bundle(options["model"] or DEFAULT_MODEL)
    labels = bundle.demo_clip.with_suffix(".csv") if bundle.path.parent == bundle.demo_clip.parent else None
    context.invoke(analyze, files=[str(bundle.demo_clip)], labels=labels, **options)


def _resolve_output_paths(
    target: Path | None, suffixes: tuple[str, ...], files: Sequence[str]
) -> Sequence[Path | None]:
    """Return a distinct, validated output path for each input, or None for each if `target` is None."""
    from poseclock.formats.files import check_outputs

    if target is None:
        return [None] * len(files)
    check_outputs([target], suffixes, map(Path, files))
    if len(files) == 1:
        return [target]
    name_counts: Counter[str] = Counter()
    targets = []
    for file in files:
        stem = name = f"{target.stem}-{Path(file).stem}"
        while name_counts[name.casefold()]:
            name_counts[stem.casefold()] += 1
            name = f"{stem}-{name_counts[stem.casefold()]}"
        name_counts[name.casefold()] = 1
        targets.append(target.with_stem(name))
    check_outputs(targets, suffixes, map(Path, files))
    return targets


def _load_ground_truths(labels: Path | None, files: Sequence[str], engine: "Engine") -> "Sequence[LabelledFile | None]":
    """Return each input's rows, and warn of every input that has none or is matched by a path suffix."""
    if labels is None:
        return [None] * len(files)
    from poseclock.formats.labels import Vocabulary, match_labels, read_labels

    labelled = read_labels(labels, Vocabulary(engine.bundle.labels, allow_unknown=True))
    for label in sorted({row.label for item in labelled for row in item.rows} - {*engine.bundle.label_ids}):
        print_error(f"{labels}: the model has no label {label!r}, so the report shows it as it is written")
    ground_truths = match_labels(labelled, [Path(file) for file in files])
    for file, ground_truth in zip(files, ground_truths, strict=True):
        if ground_truth is None:
            print_error(
                f"{labels}: has no row for {file}, so its report shows no truth; "
                "paths are relative to the label file's directory"
            )
        elif not os.path.exists(ground_truth.path):
            print_error(f"{labels}: {ground_truth.path} does not exist, so its rows are used for {file}")
    return ground_truths


def _print_analysis(result: "Analysis", engine: "Engine", as_json: bool, as_csv: bool) -> None:
    from poseclock.outputs import formatters, text

    formatter = formatters.create_formatter(engine.bundle)
    if as_json:
        click.echo(json.dumps(formatter.serialize_analysis(result)))
    elif as_csv:
        click.echo(text.format_csv(text.build_csv_rows(result)), nl=False)
    else:
        click.echo("\n  ".join(formatter.format_analysis(result)))
    for warning in result.warnings:
        print_error(f"{result.source}: {warning}")


def _write_outputs(
    result: "Analysis", engine: "Engine", report: Path | None, video: Path | None, ground_truth: "LabelledFile | None"
) -> None:
    if video:
        from poseclock.outputs.overlay import write_overlay

        with show_progress(video.name) as progress:
            write_overlay(result, engine.bundle, video, progress)
        print_status(f"Wrote {video}")
    if report:
        from poseclock.outputs.report import write_report

        with show_progress(report.name) as progress:
            write_report(result, engine, report, ground_truth, progress)
        print_status(f"Wrote {report}")
