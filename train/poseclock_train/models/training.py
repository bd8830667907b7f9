"""The training path of both holds and strokes: seed, split, train, and write a checked bundle.

Only the model's training differs. `hold_training` fits an MLP to stored examples with early stopping, and
`stroke_training` fits a convolutional network to a stream of new windows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poseclock_export.bundle import write_bundle
from poseclock_export.classifiers import CheckedClassifier
from poseclock_export.trained import TrainedModel
from poseclock_train.data.annotated_clips import AnnotatedClip, split_clips
from poseclock_train.models.fitting import seed_generators

# The first two arguments are the training clips and the held-out clips.
ModelTrainer = Callable[[Sequence[AnnotatedClip], Sequence[AnnotatedClip], np.random.Generator], TrainedModel]


@dataclass(frozen=True)
class TrainingConfig:
    seed: int
    example_count: int
    held_out_fraction: float

    def create_provenance(
        self, details: Mapping[str, Any], trained_on: Sequence[AnnotatedClip], held_out: Sequence[AnnotatedClip]
    ) -> dict[str, Any]:
        """Return the manifest's `provenance`, including the keys in `details`."""
        return {
            "seed": self.seed,
            "examples": self.example_count,
            "held_out_share": self.held_out_fraction,
            **details,
            "trained_on": [{"name": clip.name, "sha256": clip.sha256} for clip in trained_on],
            "held_out": [{"name": clip.name, "sha256": clip.sha256} for clip in held_out],
        }


@dataclass(frozen=True)
class TrainingResult:
    trained: TrainedModel
    classifier: CheckedClassifier  # the one in the bundle
    trained_on: Sequence[AnnotatedClip]
    held_out: Sequence[AnnotatedClip]


def run_training(
    clips: Sequence[AnnotatedClip], config: TrainingConfig, train_model: ModelTrainer, output: Path
) -> TrainingResult:
    rng = seed_generators(config.seed)
    trained_on, held_out = split_clips(clips, config.held_out_fraction, rng)
    trained = train_model(trained_on, held_out, rng)
    return TrainingResult(trained, write_bundle(trained, output), trained_on, held_out)
