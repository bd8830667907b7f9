"""The three-step heuristic of Finocchiaro et al., section 4.2.1. It counts in frames, and was tuned at 24 fps."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

FPS = 24
_MULTIPLIER = 32
_REWARD, _PENALTY = 0.14, -0.11
_STRIDE = 3  # the paper's name for the overlap of one window with the next


class Candidate(NamedTuple):
    label: int
    first: int
    last: int


def apply_heuristic(frames: Sequence[int]) -> list[int]:
    """Return a smoothed label for each frame.

    The paper leaves open who gets the frames between two segments, or in both: here a segment lasts until the next
    one starts, and the first one starts at frame 0.
    """
    segments = merge_candidates(filter_noise(find_window_modes(frames)))
    cleaned: list[int] = []
    for segment, end in zip(segments, [*(after.first for after in segments[1:]), len(frames)], strict=False):
        cleaned += [segment.label] * (end - len(cleaned))
    return cleaned


def compute_base_window(frames: Sequence[int]) -> int:
    steadiness = 0.5 + sum(_REWARD if a == b else _PENALTY for a, b in pairwise(frames)) / max(len(frames), 1)
    return math.floor((1 - steadiness) * _MULTIPLIER)


def find_window_modes(frames: Sequence[int]) -> list[Candidate]:
    """Step 1: each window's mode, with where it first and last appears. A tied window grows until it has one mode."""
    size, candidates, start = compute_base_window(frames), [], 0
    while start < len(frames):
        end = min(start + size, len(frames))
        counts = Counter(frames[start:end])
        while _find_mode(counts) is None and end < len(frames):
            counts[frames[end]] += 1
            end += 1
        label = counts.most_common(1)[0][0]
        indices = [index for index in range(start, end) if frames[index] == label]
        candidates.append(Candidate(label, indices[0], indices[-1]))
        start = end - _STRIDE if end < len(frames) else end
    return candidates


def filter_noise(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Step 2: each candidate takes the mode of the five around it, the ends repeated. On a tie it keeps its label."""
    filtered = []
    for index, candidate in enumerate(candidates):
        near = (candidates[min(max(other, 0), len(candidates) - 1)].label for other in range(index - 2, index + 3))
        mode = _find_mode(Counter(near))
        filtered.append(candidate if mode is None else candidate._replace(label=mode))
    return filtered


def merge_candidates(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Step 3: neighbours with one label become one segment."""
    groups = (list(group) for _, group in groupby(candidates, lambda candidate: candidate.label))
    return [group[0]._replace(last=group[-1].last) for group in groups]


def _find_mode(counts: Counter[int]) -> int | None:
    top = counts.most_common(2)
    return None if len(top) == 2 and top[0][1] == top[1][1] else top[0][0]
