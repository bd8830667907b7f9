"""Formats hold scores as tables."""

from collections.abc import Mapping

from poseclock.outputs.tables import Table
from poseclock_train.evaluation.scores import Scores

_SHOWN_THRESHOLDS = (0.1, 0.3, 0.7, 0.9)


def build_clip_table(scores: Scores) -> Table:
    rows = [
        (
            clip.name,
            clip.true_skill,
            clip.predicted_skill,
            " ".join(f"{error:+.2f}" for error in clip.hold_time_errors_s),
            clip.false_hold_count,
        )
        for clip in scores.clips
    ]
    return Table("By clip", ("Clip", "Labelled", "Found", "Hold time error (s)", "False holds"), rows)


def build_label_table(scores: Scores) -> Table:
    columns = [round(threshold * (len(scores.thresholds) - 1)) for threshold in _SHOWN_THRESHOLDS]
    titles = [f"SF1@{scores.thresholds[column]:.2f}" for column in columns]
    rows = [
        (name, label.frame_count, label.f1, label.segment_count, *(label.sf1[column] for column in columns), label.asf1)
        for name, label in scores.labels.items()
    ]
    return Table("By label", ("Label", "Frames", "F1", "Segments", *titles, "ASF1"), rows)


def build_summary_table(scores: Scores) -> Table:
    error_s = scores.median_hold_time_error_s
    rows = [
        ("mASF1", scores.masf1),
        ("Frame accuracy", f"{scores.frame_accuracy:.1%} of {scores.frame_count} frames"),
        ("Right skill", f"{scores.correct_skill_count} of {len(scores.clips)} clips"),
        ("Median error in hold time", "no timed holds" if error_s is None else f"{error_s:.2f} s"),
        ("False holds", f"{scores.false_hold_count}, in {scores.clips_with_false_holds} of {len(scores.clips)} clips"),
        ("Counted as none", ", ".join(scores.counted_as_none) or "-"),
    ]
    if scores.variant_count:
        rows.append(
            ("Right variant", f"{scores.correct_variant_count} of {scores.variant_count} found holds that name one")
        )
    return Table("In all", ("Score", "Value"), rows)


def build_segmenter_table(segmenters: Mapping[str, Scores]) -> Table:
    all_scores = list(segmenters.values())
    rows = [
        ("mASF1", *(scores.masf1 for scores in all_scores)),
        *((name, *(scores.labels[name].asf1 for scores in all_scores)) for name in all_scores[0].labels),
    ]
    return Table("ASF1 by segmenter", ("Label", *segmenters), rows)


def build_edge_table(segmenters: Mapping[str, Scores]) -> Table:
    rows = [
        (bands[0].title, bands[0].frame_count, *(band.accuracy for band in bands))
        for bands in zip(*(scores.by_edge_distance for scores in segmenters.values()), strict=True)
    ]
    return Table("Frame accuracy by distance from a segment's edge", ("Distance (s)", "Frames", *segmenters), rows)
