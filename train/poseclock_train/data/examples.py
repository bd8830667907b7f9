"""Training examples: the classifier's input, with the probability of each label as its target."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from poseclock.formats.bundle import Label, list_variants
from poseclock.types import Floats, Ints

POSE_COUNT = 6
MIN_GAP_S = 0.09  # so that a window spans at least the oldest age that the network's features use
MIN_UNAMBIGUOUS_TARGET = 0.9  # an example with a lower target is on a label's boundary, and cannot test accuracy
_PHOTO_FRACTION = 0.12


@dataclass(frozen=True)
class LabelSet:
    """The labels that a classifier distinguishes. `none` is the first."""

    labels: tuple[Label, ...]

    @cached_property
    def ids(self) -> list[str]:
        return [label.id for label in self.labels]

    @cached_property
    def variants(self) -> list[str]:
        return list_variants(self.labels)


@dataclass(frozen=True)
class Examples:
    poses: Floats  # (n, poses, 33, 4), newest first
    ages_s: Floats  # (n, poses)
    targets: Floats  # (n, labels)
    variants: Floats  # (n, variants), all 0 where the variant is absent or unknown

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: slice | Ints) -> "Examples":
        return Examples(self.poses[rows], self.ages_s[rows], self.targets[rows], self.variants[rows])

    @classmethod
    def join(cls, chunks: Sequence["Examples"]) -> "Examples":
        return cls(*(np.concatenate([getattr(chunk, field.name) for chunk in chunks]) for field in fields(cls)))


def sample_pose_ages(rng: np.random.Generator, size: int) -> Floats:
    """Return `size` rows of pose ages, spaced as by the sampler: dense, sparse or mixed, some with little history."""
    max_gap_s = rng.choice([0.14, 0.45], (size, 1))
    gaps_s = rng.uniform(MIN_GAP_S, max_gap_s, (size, POSE_COUNT))
    gaps_s[:, 0] = 0
    gaps_s[:, 1] = rng.uniform(0.02, max_gap_s[:, 0])
    known_counts = rng.choice([1, 2, 3, POSE_COUNT], (size, 1), p=[_PHOTO_FRACTION, 0.02, 0.02, 0.96 - _PHOTO_FRACTION])
    ages_s: Floats = np.cumsum(gaps_s * (np.arange(POSE_COUNT) < known_counts), axis=1, dtype=np.float32)
    return ages_s
