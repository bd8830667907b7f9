"""The paper's two baselines, raw and heuristic, over the recorded observations of a finished run."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from poseclock.segmentation.events import is_long_enough
from poseclock.segmentation.heuristic import FPS, apply_heuristic
from poseclock.types import Floats, Ints, Observation, Segment


def group_by_track(observations: Iterable[Observation]) -> dict[int, list[Observation]]:
    tracks = defaultdict(list)
    for observation in observations:
        tracks[observation.track].append(observation)
    return tracks


def segment_with_baseline(
    method: Literal["raw", "heuristic"], observations: Iterable[Observation], labels: Sequence[str], min_hold_s: float
) -> list[Segment]:
    """Return a baseline's holds. Each track's last observation, which has no pose, marks its end."""
    segments = []
    for track, track_observations in group_by_track(observations).items():
        edges_s = np.array([observation.time_s for observation in track_observations])
        probabilities = np.array([observation.probabilities for observation in track_observations[:-1]])
        path: Ints = probabilities.argmax(axis=1)
        if method == "heuristic":
            grid_s = np.arange(edges_s[0], edges_s[-1], 1 / FPS)
            indices = np.searchsorted(edges_s[:-1], grid_s + 1e-3, "right") - 1
            path = np.array(apply_heuristic(path[indices].tolist()))
            edges_s, probabilities = np.append(grid_s, edges_s[-1]), probabilities[indices]
        segments += convert_path_to_segments(edges_s, path, probabilities, labels, track)
    return sorted((segment for segment in segments if is_long_enough(segment, min_hold_s)), key=lambda kept: kept.start)


def convert_path_to_segments(
    edges_s: Floats, path: Ints, probabilities: Floats, labels: Sequence[str], track: int
) -> list[Segment]:
    starts = np.flatnonzero(np.diff(path, prepend=-1))
    segments = []
    for first, after in zip(starts, [*starts[1:], len(path)], strict=False):
        if label := int(path[first]):
            weights = np.diff(edges_s[first : after + 1]) + 1e-9
            confidence = float(np.average(probabilities[first:after, label], weights=weights))
            segments.append(Segment(labels[label], float(edges_s[first]), float(edges_s[after]), confidence, track))
    return segments
