"""`poseclock evaluate`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poseclock.cli.options import PATH, engine_options, make_engine, openpose_options, segmenter_option
from poseclock.cli.terminal import print_error, print_status
from poseclock.errors import PoseclockError, SourceError
from poseclock_train.commands.common import analyze_labelled_inputs, check_training_overlap, open_analysis_store

if TYPE_CHECKING:
    from poseclock.analysis import Analysis, Segmenter
    from poseclock.engine import Engine
    from poseclock.types import Pixels
    from poseclock_train.data.labelled_inputs import LabelledInput
    from poseclock_train.evaluation.scores import Clip


@click.command()
@click.argument("input_path", type=PATH, metavar="DIRECTORY")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON, with the SF1 curves.")
@click.option(
    "--report", type=PATH, metavar="OUT.html", help="Write a page with plots, confusions and the worst clips."
)
@segmenter_option
@engine_options
@openpose_options
def evaluate(input_path: Path, as_json: bool, report: Path | None, segmenter: "Segmenter", **options: Any) -> None:
    """Score a model on labelled videos, photos or OpenPose keypoints.

    DIRECTORY contains them and a labels.csv, with the columns video,label,start,end or photo,label, or else a
    subdirectory for each label. It may also be the label file itself, or a table of keypoints.
    """
    from poseclock.formats.files import check_outputs
    from poseclock.outputs.tables import print_tables
    from poseclock_train.evaluation.scores import Clip, score_holds
    from poseclock_train.evaluation.stroke_scores import build_stroke_tables, score_strokes
    from poseclock_train.evaluation.tables import build_clip_table, build_label_table, build_summary_table

    engine = make_engine(options)
    check_outputs([report] if report else [], (".html", ".htm"))
    clips, items, has_failed = list[Clip](), [], False
    analyses = open_analysis_store() if report and len(engine.bundle.task.segmenters) > 1 else None
    for item, analysis in analyze_labelled_inputs(input_path, engine, segmenter):
        if isinstance(analysis, SourceError):
            print_error(f"{analysis}; it is left out of the scores")
            has_failed = True
            continue
        if analyses is not None:
            analyses[str(len(clips))] = analysis
        items.append(item)
        clips.append(replace(Clip.from_analysis(item.labelled, analysis), name=item.name))
    if not clips:
        raise PoseclockError(f"{input_path}: none of its files can be read")
    notes = check_training_overlap(items, engine)
    for note in notes:
        print_error(note)
    if engine.bundle.task.segment_kind == "stroke":
        counts = score_strokes(clips)
        record, tables = counts.to_dict(), build_stroke_tables(counts)
    else:
        scores = score_holds(clips)
        record, tables = (
            scores.to_dict(),
            [build_clip_table(scores), build_label_table(scores), build_summary_table(scores)],
        )
    if as_json:
        click.echo(json.dumps(record))
    else:
        print_tables(*tables)
    if report:
        from poseclock.outputs.pages import BASE_TEMPLATE, write_page

        title = f"{engine.bundle.path.stem} on {input_path.resolve().name}"
        if analyses is None:
            write_page(BASE_TEMPLATE, report, title, notes=notes, tables=tables[::-1], plots={})
        else:
            _write_report(title, notes, clips, items, analyses, engine, segmenter, report)
        print_status(f"Wrote {report}")
    if has_failed:
        click.get_current_context().exit(1)


def _write_report(
    title: str,
    notes: list[str],
    clips: "Sequence[Clip]",
    items: "Sequence[LabelledInput]",
    analyses: "Mapping[str, Analysis]",
    engine: "Engine",
    selected_segmenter: str,
    output_path: Path,
) -> None:
    """Write a report that compares the segmenters. `analyses` is keyed by the clip's index as a string."""
    from poseclock.analysis import SEGMENTERS, segment_analysis
    from poseclock.outputs.overlay import render_frame_at
    from poseclock_train.evaluation import tables
    from poseclock_train.evaluation.report import Report, write_score_report
    from poseclock_train.evaluation.scores import score_holds

    def load_image(index: int, time_s: float) -> "Pixels | None":
        return render_frame_at(analyses[str(index)], time_s) if isinstance(items[index].source, Path) else None

    clips_by_segmenter: dict[str, list[Clip]] = {name: [] for name in SEGMENTERS}
    for index, clip in enumerate(clips):
        analysis = analyses[str(index)]  # each access reads it from disk
        for name in SEGMENTERS:
            clips_by_segmenter[name].append(replace(clip, predicted=segment_analysis(name, analysis, engine)))
    scores = {name: score_holds(segmenter_clips) for name, segmenter_clips in clips_by_segmenter.items()}
    sections = [
        tables.build_summary_table(scores[selected_segmenter]),
        tables.build_label_table(scores[selected_segmenter]),
        tables.build_segmenter_table(scores),
        tables.build_edge_table(scores),
    ]
    write_score_report(
        Report(title, notes, sections, clips_by_segmenter, scores, selected_segmenter), output_path, load_image
    )
