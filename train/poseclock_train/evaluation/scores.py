"""Scores predicted holds against labelled ones. The keys of `Scores.to_dict` are a published format."""

import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poseclock.analysis import Analysis
from poseclock.formats.labels import END_TOLERANCE_S, LabelledFile
from poseclock.types import NONE, Floats, Ints, Segment
from poseclock_train.evaluation.metrics import IOU_THRESHOLDS, compute_sf1, find_spans, match_spans

# The paper has no classes for these skills, and its clips label them as `none`.
LABELS_NOT_IN_PAPER = ("handstand", "l_sit")
_EDGE_BANDS_S = (0, 0.1, 0.2, 0.4, 0.8, 1.6)


@dataclass(frozen=True)
class Clip:
    name: str
    frame_times_s: Floats
    duration_s: float
    truth: Sequence[Segment]
    predicted: Sequence[Segment]

    @classmethod
    def from_analysis(cls, labelled: LabelledFile, analysis: Analysis) -> "Clip":
        times_s = np.array(analysis.frame_times_s)
        truth = labelled.to_segments(analysis.duration, times_s[-1])
        return cls(labelled.path.name, times_s, analysis.duration, truth, analysis.segments)

    def to_frame_labels(self, segments: Sequence[Segment], labels: list[str]) -> Ints:
        """Return each frame's index in `labels`. Where holds overlap, the one with the higher confidence is used."""
        frame_labels, times_s = np.zeros(len(self.frame_times_s), int), self.frame_times_s + END_TOLERANCE_S
        for segment in sorted(segments, key=lambda segment: segment.confidence):
            first, after = np.searchsorted(times_s, (segment.start, segment.end))
            if segment.label in labels:
                frame_labels[first : after if self.duration_s else None] = labels.index(segment.label)
        return frame_labels

    def measure_durations_s(self, frame_spans: Ints) -> Floats:
        return np.diff(np.append(self.frame_times_s, self.duration_s)[frame_spans]).ravel()


@dataclass(frozen=True)
class ClipScore:
    name: str
    true_skill: str  # the skill with the most frames
    predicted_skill: str
    # Each is the predicted minus the true duration of a true hold. A missed hold has a predicted duration of 0.
    hold_time_errors_s: list[float]
    false_hold_count: int  # predicted holds that overlap no true hold of their skill
    frame_accuracy: float

    def to_dict(self) -> dict[str, object]:
        return {
            "name": self.name,
            "true_skill": self.true_skill,
            "found_skill": self.predicted_skill,
            "hold_time_errors_s": self.hold_time_errors_s,
            "false_holds": self.false_hold_count,
            "frame_accuracy": self.frame_accuracy,
        }


@dataclass(frozen=True)
class LabelScore:
    segment_count: int
    asf1: float
    sf1: list[float]  # at each of `Scores.thresholds`
    frame_count: int
    precision: float  # precision, recall and f1 are per frame
    recall: float
    f1: float

    def to_dict(self) -> dict[str, object]:
        return {
            "segments": self.segment_count,
            "asf1": self.asf1,
            "sf1": self.sf1,
            "frames": self.frame_count,
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
        }


@dataclass(frozen=True)
class EdgeBand:
    """The frames within one range of distances from the nearest change of the true label."""

    from_s: float
    to_s: float | None
    frame_count: int
    accuracy: float

    @property
    def title(self) -> str:
        return f"{self.from_s:g}+" if self.to_s is None else f"{self.from_s:g}-{self.to_s:g}"

    def to_dict(self) -> dict[str, object]:
        return {"from_s": self.from_s, "to_s": self.to_s, "frames": self.frame_count, "accuracy": self.accuracy}


@dataclass(frozen=True)
class Scores:
    frame_count: int
    frame_accuracy: float
    masf1: float
    correct_skill_count: int
    median_hold_time_error_s: float | None
    false_hold_count: int
    clips_with_false_holds: int
    counted_as_none: list[str]
    thresholds: list[float]
    labels: dict[str, LabelScore]
    clips: list[ClipScore]
    confusion_labels: list[str]
    confusion: list[list[int]]  # frame counts, with a row for each true label
    by_edge_distance: list[EdgeBand]
    variant_count: int  # true holds that name a variant, and whose skill was predicted
    correct_variant_count: int

    def to_dict(self) -> dict[str, object]:
        return {
            "frames": self.frame_count,
            "frame_accuracy": self.frame_accuracy,
            "masf1": self.masf1,
            "right_skill": self.correct_skill_count,
            "median_hold_time_error_s": self.median_hold_time_error_s,
            "false_holds": self.false_hold_count,
            "clips_with_false_holds": self.clips_with_false_holds,
            "counted_as_none": self.counted_as_none,
            "thresholds": self.thresholds,
            "labels": {name: label.to_dict() for name, label in self.labels.items()},
            "clips": [clip.to_dict() for clip in self.clips],
            "confusion_labels": self.confusion_labels,
            "confusion": self.confusion,
            "by_edge_distance": [band.to_dict() for band in self.by_edge_distance],
            "variants": self.variant_count,
            "right_variants": self.correct_variant_count,
        }


def score_holds(clips: Sequence[Clip], as_none: Collection[str] | None = None) -> Scores:
    """Score `clips`, counting the labels in `as_none` as `none`.

    By default those are the skills that the paper lacks, except any that occur in the ground truth.
    """
    true_labels = {segment.label for clip in clips for segment in clip.truth}
    if as_none is None:
        as_none = set(LABELS_NOT_IN_PAPER) - true_labels
    predicted_labels = {segment.label for clip in clips for segment in clip.predicted}
    labels = [NONE, *sorted((true_labels | predicted_labels) - {NONE, *as_none})]
    truth = [clip.to_frame_labels(clip.truth, labels) for clip in clips]
    predicted = [clip.to_frame_labels(clip.predicted, labels) for clip in clips]
    confusion = np.zeros((len(labels), len(labels)), int)
    np.add.at(confusion, (np.concatenate(truth), np.concatenate(predicted)), 1)
    by_label = {}
    for index, label in enumerate(labels):
        if count := sum(len(find_spans(frames, index)) for frames in truth):
            curve = compute_sf1(truth, predicted, index)
            correct_count, true_count, predicted_count = (
                int(part.sum()) for part in (confusion[index, index], confusion[index], confusion[:, index])
            )
            frame_scores = (
                true_count,
                correct_count / max(predicted_count, 1),
                correct_count / true_count,
                2 * correct_count / (true_count + predicted_count),
            )
            by_label[label] = LabelScore(count, float(curve.mean()), curve.tolist(), *frame_scores)
    by_clip = [_score_clip(*row, labels) for row in zip(clips, truth, predicted, strict=True)]
    errors_s = [abs(error) for clip in by_clip for error in clip.hold_time_errors_s]
    variant_results = [is_correct for clip in clips for is_correct in _check_variants(clip)]
    return Scores(
        frame_count=sum(map(len, truth)),
        frame_accuracy=float(confusion.trace() / confusion.sum()),
        masf1=statistics.mean(label.asf1 for label in by_label.values()),
        correct_skill_count=sum(clip.true_skill == clip.predicted_skill for clip in by_clip),
        median_hold_time_error_s=statistics.median(errors_s) if errors_s else None,
        false_hold_count=sum(clip.false_hold_count for clip in by_clip),
        clips_with_false_holds=sum(clip.false_hold_count > 0 for clip in by_clip),
        counted_as_none=sorted(as_none),
        thresholds=IOU_THRESHOLDS.tolist(),
        labels=by_label,
        clips=by_clip,
        confusion_labels=labels,
        confusion=confusion.tolist(),
        by_edge_distance=_score_by_edge_distance(clips, truth, predicted),
        variant_count=len(variant_results),
        correct_variant_count=sum(variant_results),
    )


def _score_by_edge_distance(clips: Sequence[Clip], truth: Sequence[Ints], predicted: Sequence[Ints]) -> list[EdgeBand]:
    """Return the accuracy in each band. An edge is midway between two differing frames; clips with none are skipped."""
    frame_counts, correct_counts = np.zeros((2, len(_EDGE_BANDS_S)), int)
    for clip, true_labels, predicted_labels in zip(clips, truth, predicted, strict=True):
        times_s = clip.frame_times_s
        if len(edges_s := ((times_s[1:] + times_s[:-1]) / 2)[np.diff(true_labels) != 0]):
            after = np.searchsorted(edges_s, times_s)
            distances_s = np.minimum(*(abs(times_s - edges_s.take(side, mode="clip")) for side in (after - 1, after)))
            bands = np.digitize(distances_s, _EDGE_BANDS_S) - 1
            np.add.at(frame_counts, bands, 1)
            np.add.at(correct_counts, bands, true_labels == predicted_labels)
    rows = zip(_EDGE_BANDS_S, (*_EDGE_BANDS_S[1:], None), frame_counts.tolist(), correct_counts.tolist(), strict=True)
    return [EdgeBand(from_s, to_s, count, hits / count) for from_s, to_s, count, hits in rows if count]


def _check_variants(clip: Clip) -> Iterator[bool]:
    starts_s, ends_s = np.reshape([(hold.start, hold.end) for hold in clip.predicted], (-1, 2)).T
    for true in (hold for hold in clip.truth if hold.variant):
        overlaps_s = np.minimum(true.end, ends_s) - np.maximum(true.start, starts_s)
        if same_label_rows := [
            row for row in np.flatnonzero(overlaps_s >= 0).tolist() if clip.predicted[row].label == true.label
        ]:
            yield clip.predicted[max(same_label_rows, key=overlaps_s.item)].variant == true.variant


def _score_clip(clip: Clip, truth: Ints, predicted: Ints, labels: list[str]) -> ClipScore:
    errors_s: list[float] = []
    false_hold_count = 0
    for index in range(1, len(labels)):
        true_spans, predicted_spans = find_spans(truth, index), find_spans(predicted, index)
        rows, columns, _ = match_spans(true_spans, predicted_spans)
        error_s = -clip.measure_durations_s(true_spans)
        error_s[rows] += clip.measure_durations_s(predicted_spans)[columns]
        errors_s += error_s.tolist() if clip.duration_s else []
        false_hold_count += sum(index not in truth[first:after] for first, after in predicted_spans)
    skills = _find_longest_skill(truth, labels), _find_longest_skill(predicted, labels)
    return ClipScore(clip.name, *skills, errors_s, false_hold_count, float(np.mean(truth == predicted)))


def _find_longest_skill(frames: Ints, labels: list[str]) -> str:
    longest = Counter(frames[frames > 0].tolist()).most_common(1)
    return labels[longest[0][0]] if longest else NONE
