"""Training of a stroke classifier from labelled footage and the body model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from poseclock.config import Costs
from poseclock.errors import PoseclockError
from poseclock.formats.bundle import Label
from poseclock.types import LANDMARK_COUNT, Floats, Ints
from poseclock_export.trained import Inputs, TrainedModel
from poseclock_train.data.annotated_clips import MAX_SINGLE_STROKE_S, AnnotatedClip
from poseclock_train.data.examples import MIN_UNAMBIGUOUS_TARGET
from poseclock_train.data.extraction import ProgressCallback
from poseclock_train.data.motions import (
    FPS,
    JOINTS,
    Motion,
    extract_motions,
    join_motions,
    simulate_lost_track,
    synthesize_motion,
)
from poseclock_train.data.windows import DELAY_S, MIN_GAP_S, Windows, WindowSampler
from poseclock_train.models.fitting import seed_generators
from poseclock_train.models.stroke_hyperparameters import DEFAULT_EAGERNESS, StrokeHyperparameters
from poseclock_train.models.training import TrainingConfig
from poseclock_train.network import Tensor
from poseclock_train.simulation import rallies
from poseclock_train.strokes import network

# The classifier outputs a pulse of about 0.35 s for each stroke. Two samples of it outweigh the cost of entering and
# leaving, as do three samples of the rest between two strokes. The class has little weight, so doubt splits no stroke.
COSTS = Costs(switch_cost=0.09, swap_cost=0.4, none_cap=2.5, skill_cap=1.5, which_weight=0.1, max_lag_s=1.0)
SAMPLE_INTERVAL_S = 0.06  # every second frame at 30 fps

_GROUP_WEIGHTS = {
    "footage": 0.35,
    "joined footage": 0.25,
    "synthetic rallies": 0.25,
    "idle footage": 0.15,
    "synthetic idle": 0.2,
    "lost tracks": 0.05,
}
_BATCH_SIZE, _CHUNK_SIZE = 128, 2048
_LEARNING_RATE = 1e-2
_DETECTION_LOSS_WEIGHT = 2  # relative to the class loss
_LABEL_SMOOTHING = 0.05
_WINDOWS_PER_MOTION, _MAX_SYNTHETIC_COUNT = 400, 2000
_IDLE_DURATION_S = 4.0
_STORED_SYNTHETIC_COUNT = 20  # the motions of each group from which the bundle's stored poses are sampled
_CALIBRATION_COUNT, _HELD_OUT_COUNT = 100, 200


@dataclass(frozen=True)
class StrokeDataset:
    labels: Sequence[Label]  # `none` is the first
    trained_on: Sequence[AnnotatedClip]
    held_out: Sequence[AnnotatedClip]
    use_built_in: bool
    hyperparameters: StrokeHyperparameters

    @property
    def has_synthetic_strokes(self) -> bool:
        """The body model's strokes are added only if the labels are exactly its two strokes."""
        return self.use_built_in and tuple(self.stroke_ids) == rallies.SIMULATED_STROKES

    @property
    def stroke_ids(self) -> list[str]:
        return [label.id for label in self.labels[1:]]

    def create_sampler(
        self, motions: Sequence[Motion], synthetic_count: int, rng: np.random.Generator
    ) -> WindowSampler:
        """Return a sampler of `motions` and of about `synthetic_count` motions in each generated group."""
        footage = [motion for motion in motions if motion.strokes]
        single_strokes = [motion for motion in footage if len(motion.points) <= MAX_SINGLE_STROKE_S * FPS]
        synthetic_rallies = (
            rallies.generate_rally(rng.choice(rallies.SIMULATED_STROKES, 4).tolist(), rng)
            for _ in range(synthetic_count * self.has_synthetic_strokes)
        )
        synthetic_idle = [
            synthesize_motion(rallies.generate_non_stroke_motion(rng, _IDLE_DURATION_S), _IDLE_DURATION_S, rng)
            for _ in range(synthetic_count)
        ]
        groups: dict[str, Sequence[Motion]] = {
            "footage": footage,
            "joined footage": [
                join_motions(single_strokes, 4, rng) for _ in range(synthetic_count if single_strokes else 0)
            ],
            "synthetic rallies": [synthesize_motion(rally, rally.duration_s, rng) for rally in synthetic_rallies],
            "idle footage": [motion for motion in motions if not motion.strokes],
            "synthetic idle": synthetic_idle,
            "lost tracks": [simulate_lost_track(first, second, rng) for first, second in pairwise(synthetic_idle)],
        }
        return WindowSampler({name: group for name, group in groups.items() if group}, _GROUP_WEIGHTS, self.stroke_ids)


def train_stroke_model(
    dataset: StrokeDataset, config: TrainingConfig, settings: Mapping[str, Any], progress: ProgressCallback
) -> TrainedModel:
    """Train a stroke classifier. `settings` are added to its provenance."""
    rng, hyperparameters = seed_generators(config.seed), dataset.hyperparameters
    progress(0, 1, "Posing the body model")
    synthetic_count = min(config.example_count // _WINDOWS_PER_MOTION, _MAX_SYNTHETIC_COUNT)
    sampler = dataset.create_sampler(_extract_training_motions(dataset.trained_on), synthetic_count, rng)
    weights = _fit_network(sampler, len(dataset.stroke_ids), hyperparameters, config.example_count, rng, progress)
    default_bias = 0.0 if dataset.has_synthetic_strokes else DEFAULT_EAGERNESS
    weights[-1][0] += default_bias if hyperparameters.eagerness is None else hyperparameters.eagerness

    progress(0, 1, "Quantizing")
    if dataset.has_synthetic_strokes:  # the bundle stores these poses, and so contains none of a real person
        sampler = test_sampler = dataset.create_sampler([], _STORED_SYNTHETIC_COUNT, rng)
    else:
        motions = [motion for clip in dataset.held_out for motion in extract_motions(clip)]
        test_sampler = dataset.create_sampler(motions, _STORED_SYNTHETIC_COUNT, rng) if dataset.held_out else sampler
    test_windows = test_sampler.sample_windows(4 * _HELD_OUT_COUNT, rng, None)
    rows = np.flatnonzero(abs(2 * test_windows.targets[:, 0] - 1) >= MIN_UNAMBIGUOUS_TARGET)[:_HELD_OUT_COUNT]
    calibration = sampler.sample_windows(_CALIBRATION_COUNT, rng, hyperparameters.turn_deg)
    details = {
        "turn_deg": hyperparameters.turn_deg,
        "eagerness": hyperparameters.eagerness,
        "depth": hyperparameters.depth,
        "weight_decay": hyperparameters.weight_decay,
        **settings,
        "described": dataset.has_synthetic_strokes,
    }
    return TrainedModel(
        model=network.build_classifier([array.astype(np.float16) for array in weights]),
        labels=dataset.labels,
        skeleton="blazepose",
        min_gap_s=MIN_GAP_S,
        sample_interval_s=SAMPLE_INTERVAL_S,
        costs=COSTS,
        calibration=_convert_for_bundle(calibration, slice(None), hyperparameters.depth),
        held_out=_convert_for_bundle(test_windows, rows, hyperparameters.depth),
        held_out_labels=(1 + test_windows.targets[rows, 1:].argmax(axis=1)) * (test_windows.targets[rows, 0] > 0.5),
        provenance=config.create_provenance(details, dataset.trained_on, dataset.held_out),
        measured={},
        kind="strokes",
        delay_s=DELAY_S,
    )


def _extract_training_motions(clips: Sequence[AnnotatedClip]) -> list[Motion]:
    """Return the clips' motions. Each of their labels must have a stroke there, even if the body model adds some."""
    motions = [motion for clip in clips for motion in extract_motions(clip)]
    tracked_labels = {stroke.label for motion in motions for stroke in motion.strokes}
    if missing := sorted({segment.label for clip in clips for segment in clip.segments} - tracked_labels):
        raise PoseclockError(
            f"{missing[0]}: no player was tracked for long enough in any of its footage, which must be video"
        )
    return motions


def _fit_network(
    sampler: WindowSampler,
    stroke_count: int,
    hyperparameters: StrokeHyperparameters,
    example_count: int,
    rng: np.random.Generator,
    progress: ProgressCallback,
) -> list[Floats]:
    """Return the trained weights. No window is used twice, so there are no epochs and no early stopping."""

    def compute_loss(targets: Tensor, logits: Tensor) -> Tensor:
        classes = targets[:, 1:]
        classes = classes + _LABEL_SMOOTHING * (ops.mean(classes, axis=1, keepdims=True) - classes)
        detection_loss = ops.binary_crossentropy(targets[:, 0], logits[:, 0, 0], from_logits=True)
        return _DETECTION_LOSS_WEIGHT * detection_loss - ops.sum(classes * ops.log_softmax(logits[:, 0, 1:]), axis=1)

    axis_count = 3 if hyperparameters.depth else 2
    model = network.build_convolutions(stroke_count, axis_count, for_training=True)
    step_count = example_count // _CHUNK_SIZE * (_CHUNK_SIZE // _BATCH_SIZE)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, step_count - step_count // 20, warmup_target=_LEARNING_RATE, warmup_steps=step_count // 20
    )
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=hyperparameters.weight_decay)
    optimizer.build(model.trainable_variables)

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def train_on_chunk(points: Tensor, ages_s: Tensor, targets: Tensor) -> None:
        features = network.compute_features(points, ages_s, axis_count)

        def train_on_batch(offset: Tensor) -> list[Tensor]:
            rows = tf.range(_BATCH_SIZE) + offset
            with tf.GradientTape() as tape:
                loss = ops.mean(compute_loss(tf.gather(targets, rows), model(tf.gather(features, rows), training=True)))
            optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
            return [offset + _BATCH_SIZE]

        tf.while_loop(lambda offset: offset < _CHUNK_SIZE, train_on_batch, [0], parallel_iterations=1)

    for completed_count in range(0, step_count * _BATCH_SIZE, _CHUNK_SIZE):
        progress(completed_count, example_count, "Training")
        windows = sampler.sample_windows(_CHUNK_SIZE, rng, hyperparameters.turn_deg)
        train_on_chunk(windows.points, windows.ages_s, windows.targets)
    return network.merge_batch_normalization(model)


def _convert_for_bundle(windows: Windows, rows: Ints | slice, has_depth: bool) -> Inputs:
    """Return poses that are rounded to whole pixels and have unused values zeroed, so that they compress well."""
    points = np.round(windows.points[rows] * (40, 40, 40, 8) + (400, 300, 0, 0)) * (1, 1, has_depth, 1 / 8)
    poses = np.zeros((*points.shape[:2], LANDMARK_COUNT, 4), np.float32)
    poses[:, :, JOINTS] = points
    return poses, windows.ages_s[rows]
