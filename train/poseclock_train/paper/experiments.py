"""The paper's eight training runs, and its three segmenters applied to the first run."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from zipfile import BadZipFile

import keras
import numpy as np

from poseclock.config import Costs
from poseclock.formats.files import write_atomically
from poseclock.formats.openpose import TABLE_FPS
from poseclock.pose.openpose import to_padded_landmarks
from poseclock.segmentation.baselines import convert_path_to_segments
from poseclock.segmentation.heuristic import apply_heuristic
from poseclock.segmentation.viterbi import decode_viterbi
from poseclock.types import Floats, Ints
from poseclock_export.bundle import write_bundle
from poseclock_export.classifiers import CheckedClassifier
from poseclock_export.trained import TrainedModel
from poseclock_train.data.extraction import ProgressCallback
from poseclock_train.evaluation.scores import Clip
from poseclock_train.paper import mlp
from poseclock_train.paper.published import ACTIVATION, OPTIMIZER
from poseclock_train.paper.table import LABEL_IDS, LABELS, Split

MAIN_RUN = (OPTIMIZER, ACTIVATION)
RUNS = list(
    dict.fromkeys([*((name, ACTIVATION) for name in mlp.OPTIMIZERS), *((OPTIMIZER, name) for name in mlp.ACTIVATIONS)])
)
COSTS = Costs.from_transition_probability(0.001, len(LABELS), TABLE_FPS)  # the paper gives no value for epsilon
_BUNDLED_POSE_COUNT = 1000  # from each split


@dataclass(frozen=True)
class Run:
    model: keras.Model
    training_loss: float  # the cross-entropy after training, without the weight decay
    probabilities: Floats  # for the test split


@dataclass(frozen=True)
class Study:
    training: Split
    test: Split
    table_sha256: str
    epochs: int
    seed: int
    output_directory: Path

    def load_or_train(self, optimizer: str, activation: str, progress: ProgressCallback) -> Run:
        """Train one run, or load its weights from `output_directory`, so that an interrupted study resumes."""
        name = f"{optimizer}-{activation}-{self.epochs}-{self.seed}-{self.table_sha256[:12]}.npz"
        path, model = self.output_directory / "runs" / name, None
        with suppress(OSError, BadZipFile, EOFError, ValueError), np.load(path) as weights:
            (restored := mlp.build_model(activation)).set_weights(list(weights.values()))
            model = restored
        if model is None:
            title = f"Training with {optimizer} and {activation}"
            model = mlp.fit_model(
                self.training,
                optimizer,
                activation,
                self.epochs,
                self.seed,
                lambda done: progress(done, self.epochs, title),
            )
            with write_atomically(path) as temporary_path:
                np.savez(temporary_path, *model.get_weights())
        labels = self.training.labels
        true_probabilities = mlp.predict_probabilities(model, self.training.features)[np.arange(len(labels)), labels]
        return Run(
            model,
            float(-np.log(true_probabilities.clip(1e-12)).mean()),
            mlp.predict_probabilities(model, self.test.features),
        )

    def segment_clips(self, run: Run, segmenter: str) -> list[Clip]:
        """Return the test clips with the predictions of `segmenter`. As in the paper, there is no minimum duration."""
        clips = []
        ends = np.cumsum([len(clip.frame_times_s) for clip in self.test.clips])
        for clip, probabilities in zip(self.test.clips, np.split(run.probabilities, ends[:-1]), strict=True):
            path: Ints = (
                decode_viterbi(clip.frame_times_s, probabilities, COSTS)
                if segmenter == "viterbi"
                else probabilities.argmax(axis=1)
            )
            if segmenter == "heuristic":
                path = np.array(apply_heuristic(path.tolist()))
            edges_s = np.append(clip.frame_times_s, clip.duration_s)
            clips.append(replace(clip, predicted=convert_path_to_segments(edges_s, path, probabilities, LABEL_IDS, 0)))
        return clips

    def export_bundle(self, run: Run, output_path: Path) -> CheckedClassifier:
        rng = np.random.default_rng(self.seed)
        (calibration, _), (held_out, labels) = (_sample_poses(split, rng) for split in (self.training, self.test))
        provenance: dict[str, object] = {
            "seed": self.seed,
            "epochs": self.epochs,
            "hidden": mlp.WIDTHS[1:-1],
            "table_sha256": self.table_sha256,
            "held_out": [{"name": clip.name} for clip in self.test.clips],
        }
        step_s = 1 / TABLE_FPS
        model = mlp.build_classifier(run.model)
        return write_bundle(
            TrainedModel(
                model, LABELS, "openpose", step_s, step_s, COSTS, calibration, held_out, labels, provenance, {}
            ),
            output_path,
        )


def _sample_poses(split: Split, rng: np.random.Generator) -> tuple[tuple[Floats, Floats], Ints]:
    rows = rng.permutation(len(split.labels))[:_BUNDLED_POSE_COUNT]
    poses = to_padded_landmarks(split.features[rows].reshape(len(rows), -1, 3))[0][:, None]
    return (poses, np.zeros((len(rows), 1), np.float32)), split.labels[rows]
