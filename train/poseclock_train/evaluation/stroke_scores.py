"""Scores predicted strokes against labelled ones. The keys of `StrokeScores.to_dict` are a published format."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from poseclock.analysis import get_finished_segments
from poseclock.config import TIME_TOLERANCE_S
from poseclock.engine import Engine
from poseclock.outputs.tables import Table
from poseclock.stream import Stream
from poseclock.types import NONE, Pose, Segment
from poseclock_train.data.annotated_clips import MAX_SINGLE_STROKE_S, AnnotatedClip
from poseclock_train.evaluation.scores import Clip

MATCH_TOLERANCE_S = 0.25  # how far the midpoint of a stroke may lie outside its label


@dataclass(frozen=True)
class ClipCount:
    name: str
    labelled_count: int | None  # None if one label covers several strokes
    predicted_count: int
    correct_count: int  # labels whose class was predicted correctly

    def to_dict(self) -> dict[str, object]:
        return {
            "name": self.name,
            "labelled": self.labelled_count,
            "counted": self.predicted_count,
            "named_right": self.correct_count,
        }


@dataclass(frozen=True)
class StrokeScores:
    """A label covers one stroke, a run of strokes of one class, or a whole clip with no stroke."""

    label_count: int
    accuracy: float
    labelled_strokes: int  # this and the next two cover only the clips whose stroke count is known
    counted_strokes: int
    missed_count: int
    false_strokes: int  # outside every label
    false_per_minute: float
    confusion_labels: list[str]
    confusion: list[list[int]]  # with a row for each true label
    clips: list[ClipCount]

    def to_dict(self) -> dict[str, object]:
        return {
            "labels": self.label_count,
            "accuracy": self.accuracy,
            "labelled_strokes": self.labelled_strokes,
            "counted_strokes": self.counted_strokes,
            "missed": self.missed_count,
            "false_strokes": self.false_strokes,
            "false_per_minute": self.false_per_minute,
            "confusion_labels": self.confusion_labels,
            "confusion": self.confusion,
            "clips": [clip.to_dict() for clip in self.clips],
        }


def replay_clip(annotated_clip: AnnotatedClip, engine: Engine) -> Clip:
    """Return the clip with the strokes predicted from its recorded poses, subsampled at the sampler's interval."""
    recording, strokes = annotated_clip.recording, []
    for track, rows in annotated_clip.rows_by_track.items():
        stream, events, sampled_s = Stream(engine), [], -np.inf
        for row in rows:
            if (time_s := float(recording.times_s[row])) - sampled_s >= engine.bundle.look_s - TIME_TOLERANCE_S:
                events += stream.push(Pose(sampled_s := time_s, recording.landmarks[row]))
        strokes += [replace(stroke, track=track) for stroke in get_finished_segments(events + stream.close())]
    strokes.sort(key=lambda stroke: stroke.start)
    return Clip(annotated_clip.name, recording.frame_times_s, recording.duration_s, annotated_clip.segments, strokes)


def score_strokes(clips: Sequence[Clip]) -> StrokeScores:
    pairs, by_clip, false_strokes, missed_count = list[tuple[str, str]](), [], 0, 0
    for clip in clips:
        strokes_by_label = _group_strokes_by_label(clip)
        clip_pairs = [*_predict_labels(clip, strokes_by_label)]
        is_count_known = all(true.duration <= MAX_SINGLE_STROKE_S for true in clip.truth)
        correct_count = sum(true == predicted for true, predicted in clip_pairs)
        by_clip.append(
            ClipCount(clip.name, len(clip.truth) if is_count_known else None, len(clip.predicted), correct_count)
        )
        pairs += clip_pairs
        missed_count += is_count_known * sum(true != NONE == predicted for true, predicted in clip_pairs)
        false_strokes += len(strokes_by_label[None])
    names = [NONE, *sorted({label for pair in pairs for label in pair} - {NONE})]
    pair_counts, countable_clips = Counter(pairs), [clip for clip in by_clip if clip.labelled_count is not None]
    return StrokeScores(
        label_count=len(pairs),
        accuracy=sum(true == predicted for true, predicted in pairs) / len(pairs),
        labelled_strokes=sum(clip.labelled_count or 0 for clip in countable_clips),
        counted_strokes=sum(clip.predicted_count for clip in countable_clips),
        missed_count=missed_count,
        false_strokes=false_strokes,
        false_per_minute=60 * false_strokes / (sum(clip.duration_s for clip in clips) or 1),
        confusion_labels=names,
        confusion=[[pair_counts[true, predicted] for predicted in names] for true in names],
        clips=by_clip,
    )


def build_stroke_tables(scores: StrokeScores) -> list[Table]:
    """Return the per-clip table, the confusion matrix and the totals."""
    clips = [
        (
            clip.name,
            "several" if clip.labelled_count is None else clip.labelled_count,
            clip.predicted_count,
            clip.correct_count,
        )
        for clip in scores.clips
    ]
    totals = [
        ("Named right", f"{scores.accuracy:.1%} of {scores.label_count} labels"),
        ("Counted", f"{scores.counted_strokes}, against {scores.labelled_strokes} labelled"),
        ("Missed", scores.missed_count),
        ("Outside every label", f"{scores.false_strokes}, or {scores.false_per_minute:.1f} a minute"),
    ]
    return [
        Table("By clip", ("Clip", "Labelled", "Counted", "Labels named right"), clips),
        build_confusion_table(scores.confusion_labels, scores.confusion),
        Table("In all", ("Score", "Value"), totals),
    ]


def build_confusion_table(labels: Sequence[str], counts: Sequence[Sequence[int]]) -> Table:
    rows = [(label, *row) for label, row in zip(labels, counts, strict=True) if any(row)]
    return Table("Confusions: each row is a label, and each column what was found", ("", *labels), rows)


def _group_strokes_by_label(clip: Clip) -> dict[int | None, list[Segment]]:
    """Group the predicted strokes by the index of their nearest label, or by None if no label is within tolerance."""
    starts_s, ends_s = np.reshape([(true.start, true.end) for true in clip.truth], (-1, 2)).T
    strokes_by_label: dict[int | None, list[Segment]] = defaultdict(list)
    for stroke in clip.predicted:
        outside_s = np.maximum(starts_s - stroke.middle, stroke.middle - ends_s)
        strokes_by_label[int(outside_s.argmin()) if (outside_s <= MATCH_TOLERANCE_S).any() else None].append(stroke)
    return strokes_by_label


def _predict_labels(clip: Clip, strokes_by_label: dict[int | None, list[Segment]]) -> Iterator[tuple[str, str]]:
    """Yield each true label and its prediction: the class with the largest sum of duration times confidence."""
    for index, label in enumerate(true.label for true in clip.truth) if clip.truth else [(None, NONE)]:
        weights: dict[str, float] = defaultdict(float)
        for stroke in strokes_by_label[index]:
            weights[stroke.label] += stroke.duration * stroke.confidence
        yield label, max(weights, key=weights.__getitem__, default=NONE)
