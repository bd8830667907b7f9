"""The segment metrics of Furnari et al., as Finocchiaro et al. use them. A clip is an array of frame labels."""

from collections.abc import Sequence

import numpy as np

from poseclock.types import Floats, Ints

IOU_THRESHOLDS = np.linspace(0, 1, 100)


def find_spans(frames: Ints, label: int) -> Ints:
    """Return the (n, 2) runs of `label`: the index of the first frame of each, and the index after its last."""
    return np.flatnonzero(np.diff(frames == label, prepend=False, append=False)).reshape(-1, 2)


def match_spans(true: Ints, predicted: Ints) -> tuple[Ints, Ints, Floats]:
    """Match spans one to one for the highest total IoU, and return the true indices, predicted indices and IoUs.

    Each side's spans are sorted and disjoint. In time order, an overlapping pair therefore conflicts only with the
    pairs just before it that have the same true or predicted span, and dynamic programming solves the assignment in
    one pass. A tie goes to the earlier pair.
    """
    firsts, afters = np.searchsorted(predicted[:, 1], true[:, 0], "right"), np.searchsorted(predicted[:, 0], true[:, 1])
    pairs = [(row, column) for row in range(len(true)) for column in range(firsts[row], afters[row])]
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    ious = _compute_iou(true[rows], predicted[columns])
    first_conflicts = np.minimum(np.searchsorted(rows, rows), np.searchsorted(columns, columns))
    best_totals, selected = [0.0], list[int]()  # best_totals[n] is the optimum for the first n pairs
    for iou, first_conflict in zip(ious, first_conflicts, strict=True):
        best_totals.append(max(best_totals[-1], best_totals[first_conflict] + iou))
    pair_count = len(pairs)
    while pair_count:
        if is_selected := best_totals[pair_count] > best_totals[pair_count - 1]:
            selected.append(pair_count - 1)
        pair_count = first_conflicts[pair_count - 1] if is_selected else pair_count - 1
    return rows[selected[::-1]], columns[selected[::-1]], ious[selected[::-1]]


def compute_sf1(truth: Sequence[Ints], prediction: Sequence[Ints], label: int) -> Floats:
    """Return the segment F1 of `label` at each of IOU_THRESHOLDS, pooled over all clips. ASF1 is its mean."""
    ious: list[float] = []
    true_count = predicted_count = 0
    for true_frames, predicted_frames in zip(truth, prediction, strict=True):
        true, predicted = find_spans(true_frames, label), find_spans(predicted_frames, label)
        ious.extend(match_spans(true, predicted)[2])
        true_count, predicted_count = true_count + len(true), predicted_count + len(predicted)
    # Pairs that do not overlap still match at a threshold of 0.
    ious += [0.0] * (min(true_count, predicted_count) - len(ious))
    matched = (np.array(ious)[:, None] >= IOU_THRESHOLDS - 1e-9).sum(axis=0)
    return np.asarray(2 * matched / max(true_count + predicted_count, 1))


def _compute_iou(true: Ints, predicted: Ints) -> Floats:
    starts, ends = (true[..., 0], predicted[..., 0]), (true[..., 1], predicted[..., 1])
    return np.asarray((np.minimum(*ends) - np.maximum(*starts)).clip(0) / (np.maximum(*ends) - np.minimum(*starts)))
