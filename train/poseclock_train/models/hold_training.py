"""Training of a hold classifier from skill descriptions and labelled footage."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from poseclock.config import Costs
from poseclock.types import NONE
from poseclock_export.trained import FOOTAGE_RECALL_KEY, TrainedModel
from poseclock_train import network
from poseclock_train.data.annotated_clips import AnnotatedClip, LabelSubset, augment_examples
from poseclock_train.data.examples import MIN_GAP_S, MIN_UNAMBIGUOUS_TARGET, Examples
from poseclock_train.data.extraction import ProgressCallback
from poseclock_train.data.feature_store import store_features
from poseclock_train.data.training_dataset import TrainingDataset
from poseclock_train.models.fitting import add_logit_bias, fit_mlp
from poseclock_train.models.training import TrainingConfig, TrainingResult, run_training
from poseclock_train.simulation.skills import hash_skills
from poseclock_train.simulation.synthetic import synthesize_examples

# Near misses of a described skill are far more frequent in the examples than in a gym. This bias, in nats, corrects it.
SKILL_PRIOR = 1.6

# Leaving a skill and returning costs more than 0.5 s of the strongest evidence against it, so an occluded head does not
# split a hold. Evidence against `none` may be stronger, so a hold of 0.5 s is still found.
# An athlete must move between two skills, so a swap costs as much as a path through `none`.
# Confusion of two skills lasts as long as the viewpoint does, so its duration adds little evidence.
COSTS = Costs(
    switch_cost=0.3, swap_cost=0.6, none_cap=2.5, skill_cap=1.1, which_weight=0.4, max_lag_s=3.0, settle_nats=1.15
)
SAMPLE_INTERVAL_S = 0.4  # shorter than the default minimum hold, so that no hold falls between two samples

_CHUNK_SIZE = 10_000
_THREAD_COUNT = 4  # NumPy releases the GIL; each thread uses about 100 MB
_VALIDATION_COUNT, _CALIBRATION_COUNT, _HELD_OUT_COUNT = 10_000, 200, 1000
_VIDEO_FRACTION, _PHOTO_FRACTION = 1 / 500, 1 / 1500  # of all examples, for each described label in one file
_MIN_SUBSET_EXAMPLES = 20  # for each label in a file, at any file count
_RECALL_EXAMPLES = 100  # for each label in a held-out file


def train_hold_bundle(
    dataset: TrainingDataset,
    config: TrainingConfig,
    output: Path,
    settings: Mapping[str, Any],
    progress: ProgressCallback,
) -> TrainingResult:
    """Train a hold classifier and write its bundle to `output`. `settings` are added to its provenance."""
    return run_training(dataset.clips, config, partial(_train_model, dataset, config, settings, progress), output)


def _train_model(
    dataset: TrainingDataset,
    config: TrainingConfig,
    settings: Mapping[str, Any],
    progress: ProgressCallback,
    trained_on: Sequence[AnnotatedClip],
    held_out: Sequence[AnnotatedClip],
    rng: np.random.Generator,
) -> TrainedModel:
    label_ids = dataset.label_set.ids
    validation = Examples.join([*_generate_examples(dataset, held_out, _VALIDATION_COUNT, rng)])
    # Early stopping would favour never predicting a skill that validation lacks, so its training clips are resampled.
    validated_labels = {*dataset.skills, *(label for clip in held_out for label in clip.labels)}
    proxies = [clip for clip in trained_on if clip.labels - validated_labels]
    stopping = _generate_examples(dataset, [*held_out, *proxies], _VALIDATION_COUNT, rng) if proxies else [validation]

    examples = _generate_examples(dataset, trained_on, config.example_count, rng, progress)
    with store_features(examples, rng) as training_store, store_features(stopping, rng) as stopping_store:
        mlp, epoch_count = fit_mlp(training_store, stopping_store, len(label_ids), progress)
    add_logit_bias(mlp, np.array([SKILL_PRIOR * (label != NONE and label in dataset.skills) for label in label_ids]))
    # Weights that are rounded to float16 compress to half the size in the bundle.
    mlp.set_weights([weights.astype(np.float16) for weights in mlp.get_weights()])

    progress(0, 1, "Quantizing")
    recall = _measure_recall(network.build_classifier(mlp, len(label_ids)), dataset, held_out, rng)
    candidates = Examples.join([*_generate_examples(dataset, trained_on, 10 * _CALIBRATION_COUNT, rng)])
    calibration = _subsample_for_bundle(candidates, _CALIBRATION_COUNT, rng)
    unambiguous = validation[np.flatnonzero(validation.targets.max(axis=1) >= MIN_UNAMBIGUOUS_TARGET)]
    test_examples = _subsample_for_bundle(unambiguous, _HELD_OUT_COUNT, rng)
    details = {
        **settings,
        "epochs": epoch_count,
        "hidden": network.HIDDEN_WIDTHS,
        "descriptions": list(dataset.skills),
        "descriptions_sha256": hash_skills(dataset.skills),
    }
    return TrainedModel(
        model=network.build_classifier(mlp, len(label_ids), batch_size=1),
        labels=dataset.label_set.labels,
        skeleton="blazepose",
        min_gap_s=MIN_GAP_S,
        sample_interval_s=SAMPLE_INTERVAL_S,
        costs=COSTS,
        calibration=(calibration.poses, calibration.ages_s),
        held_out=(test_examples.poses, test_examples.ages_s),
        held_out_labels=test_examples.targets.argmax(axis=1),
        provenance=config.create_provenance(details, trained_on, held_out),
        measured={FOOTAGE_RECALL_KEY: recall} if recall else {},
    )


def _generate_examples(
    dataset: TrainingDataset,
    clips: Sequence[AnnotatedClip],
    count: int,
    rng: np.random.Generator,
    progress: ProgressCallback = lambda *_: None,
) -> Iterator[Examples]:
    """Yield about `count` examples in chunks. An undescribed skill gets as many as a described one of weight 1."""
    undescribed_count = len(dataset.label_set.ids) - len(dataset.skills)
    label_fraction = 1 / (sum(skill.weight for skill in dataset.skills.values()) + undescribed_count)
    synthetic_count = round(count * (1 - undescribed_count * label_fraction))
    sizes = [min(_CHUNK_SIZE, synthetic_count - offset) for offset in range(0, synthetic_count, _CHUNK_SIZE)]
    with ThreadPoolExecutor(_THREAD_COUNT) as pool:
        for first in range(0, len(sizes), _THREAD_COUNT):
            progress(first, len(sizes), "Posing the body model")
            job_sizes = sizes[first : first + _THREAD_COUNT]
            yield from pool.map(
                partial(synthesize_examples, dataset.skills, dataset.label_set), job_sizes, rng.spawn(len(job_sizes))
            )

    pending: list[Examples] = []
    fractions = _allocate_examples(dataset, clips, label_fraction)
    for number, (subset, fraction) in enumerate(fractions.items(), 1):
        progress(number, len(fractions), "Augmenting the footage's poses")
        pending.append(
            subset.sample_examples(dataset.label_set, max(round(count * fraction), _MIN_SUBSET_EXAMPLES), rng)
        )
        if number == len(fractions) or sum(map(len, pending)) >= _CHUNK_SIZE:
            yield augment_examples(Examples.join(pending), rng)
            pending = []


def _allocate_examples(
    dataset: TrainingDataset, clips: Sequence[AnnotatedClip], label_fraction: float
) -> dict[LabelSubset, float]:
    """Return the fraction of the examples to draw from each label of each clip.

    The files of an undescribed skill divide `label_fraction`, and the `none` rows of each file get the same again.
    Other footage gets a fixed fraction for each file, scaled down so that the total is at most 1.
    """
    subsets = [subset for clip in clips for subset in clip.subsets]
    file_counts = Counter(subset.label for subset in subsets if subset.label not in dataset.skills)
    scale, fractions = 1 / max(1, len(subsets) * _VIDEO_FRACTION), {}
    for subset in subsets:
        labels = subset.clip.labels if subset.label == NONE else {subset.label}
        if counts := [file_counts[label] for label in labels if label in file_counts]:
            fractions[subset] = label_fraction / min(counts)
        else:
            fractions[subset] = scale * (_VIDEO_FRACTION if subset.clip.recording.duration_s else _PHOTO_FRACTION)
    return fractions


def _measure_recall(
    model: keras.Model, dataset: TrainingDataset, clips: Sequence[AnnotatedClip], rng: np.random.Generator
) -> dict[str, float]:
    recalls: dict[str, list[float]] = {}
    for subset in (subset for clip in clips for subset in clip.subsets):
        examples = subset.sample_examples(dataset.label_set, _RECALL_EXAMPLES, rng)
        predicted = np.argmax(keras.tree.flatten(model.predict_on_batch([examples.poses, examples.ages_s]))[0], axis=1)
        recalls.setdefault(subset.label, []).append(float(np.mean(predicted == examples.targets.argmax(axis=1))))
    return {label: float(np.mean(values)) for label, values in sorted(recalls.items())}


def _subsample_for_bundle(examples: Examples, count: int, rng: np.random.Generator) -> Examples:
    """Return `count` examples, rounded to whole pixels and with unused landmarks zeroed, so that they compress well."""
    examples, used = examples[rng.permutation(len(examples))[:count]], network.USED_LANDMARKS
    poses = np.zeros_like(examples.poses)
    poses[:, :, used, :2] = np.round(examples.poses[:, :, used, :2] * 150 + 400)
    poses[:, 0, used, 3] = np.round(examples.poses[:, 0, used, 3] * 16) / 16
    return replace(examples, poses=poses)
