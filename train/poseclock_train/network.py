"""The hold classifier in Keras: features from raw landmarks, then a small MLP. No other code computes the features."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from poseclock.pose import joints
from poseclock.types import LANDMARK_COUNT
from poseclock_export.trained import INPUT_NAMES
from poseclock_train.data.examples import POSE_COUNT

Tensor = Any

INPUT_DROPOUT = 0.1  # real poses have errors that synthetic ones lack, so the MLP must not depend on a single joint
HIDDEN_WIDTHS = (320, 160, 96)
MOTION_AGES_S = (0.15, 0.35)

_PAIRS = (
    joints.EARS,
    joints.SHOULDERS,
    joints.ELBOWS,
    joints.WRISTS,
    joints.HIPS,
    joints.KNEES,
    joints.ANKLES,
    joints.HEELS,
    joints.TOES,
)
USED_LANDMARKS = [joints.NOSE, *(index for pair in _PAIRS for index in pair)]
_BODY = [USED_LANDMARKS.index(index) for index in joints.BODY]
_BONES = [*joints.BONES, *((ear, joints.NOSE) for ear in joints.EARS), *zip(joints.HEELS, joints.TOES, strict=True)]
_BONE_STARTS, _BONE_ENDS = ([USED_LANDMARKS.index(bone[end]) for bone in _BONES] for end in (0, 1))
_MOTION_PAIRS = (joints.SHOULDERS, joints.WRISTS, joints.HIPS, joints.KNEES, joints.ANKLES)
_LEFT, _RIGHT = ([USED_LANDMARKS.index(pair[side]) for pair in _MOTION_PAIRS] for side in (0, 1))
_VISIBILITY_JOINTS = [USED_LANDMARKS.index(index) for index in (*joints.ELBOWS, *joints.KNEES, *joints.ANKLES)]
_SHORT_BONE = 0.1  # in body radii; the direction of a foreshortened bone is mostly noise, so it is attenuated
_DISPLACEMENT_COUNT = len(MOTION_AGES_S) * len(_MOTION_PAIRS)  # each gives a vertical component and a magnitude
_MOTION_GAIN = 2.0
_FEATURE_LIMIT = 2.3  # in body radii; every feature spans it and none exceeds it, so no outlier widens the int8 range
FEATURE_COUNT = 2 * (len(USED_LANDMARKS) + len(_BONES) + _DISPLACEMENT_COUNT) + len(_VISIBILITY_JOINTS) + 1


def compute_features(poses: Tensor, ages_s: Tensor, *, mirrored: bool = False) -> Tensor:
    """Map (n, poses, 33, 4) `poses` and (n, poses) `ages_s` to features that are invariant to position and scale."""
    used = ops.take(poses, [joints.MIRRORED[index] for index in USED_LANDMARKS] if mirrored else USED_LANDMARKS, axis=2)
    xy = used[..., :2]
    occlusion = _FEATURE_LIMIT * ops.clip(1 - ops.take(used[:, 0, :, 3], _VISIBILITY_JOINTS, axis=1), 0, 1)
    if mirrored:
        xy = xy * np.array([-1, 1], np.float32)
    xy = xy - ops.mean(ops.take(xy, _BODY, axis=2), axis=2, keepdims=True)
    radius = ops.sqrt(2 * ops.mean(ops.square(ops.take(xy, _BODY, axis=2)), axis=(2, 3), keepdims=True) + 1e-12)
    xy = ops.clip(xy / radius, -_FEATURE_LIMIT, _FEATURE_LIMIT)

    newest = xy[:, 0]
    bones = ops.take(newest, _BONE_ENDS, axis=1) - ops.take(newest, _BONE_STARTS, axis=1)
    directions = _FEATURE_LIMIT * bones / ops.sqrt(ops.sum(ops.square(bones), axis=2, keepdims=True) + _SHORT_BONE**2)

    # A pair of joints is described by its midpoint and separation, which are invariant to BlazePose's left-right swaps.
    left, right = ops.take(xy, _LEFT, axis=2), ops.take(xy, _RIGHT, axis=2)
    separation = ops.sqrt(ops.sum(ops.square(left - right), axis=3, keepdims=True) + _SHORT_BONE**2)
    pairs = ops.reshape(ops.concatenate([left + right, separation], axis=3), (-1, POSE_COUNT, 3 * len(_MOTION_PAIRS)))
    weights = compute_interpolation_weights(ages_s, np.array(MOTION_AGES_S, np.float32))
    steps = ops.expand_dims(pairs[:, 1:] - pairs[:, :-1], 1)
    displacements = ops.reshape(ops.sum(ops.expand_dims(weights, 3) * steps, axis=2), (-1, _DISPLACEMENT_COUNT, 3))
    magnitudes = ops.sqrt(ops.sum(ops.square(displacements), axis=2, keepdims=True) + 1e-8)
    motion = _FEATURE_LIMIT * ops.tanh(_MOTION_GAIN * ops.concatenate([displacements[..., 1:2], magnitudes], axis=2))
    has_history = ops.minimum(ages_s[:, -1:] / MOTION_AGES_S[0], 1)

    flat = [ops.reshape(group, (-1, group.shape[1] * group.shape[2])) for group in (newest, directions, motion)]
    return ops.concatenate([*flat, occlusion, has_history], axis=1)


def compute_interpolation_weights(ages_s: Tensor, target_ages_s: Tensor) -> Tensor:
    """Return (n, targets, poses - 1): the fraction of each step between poses that is newer than each target age."""
    newer_s, older_s = ops.expand_dims(ages_s[:, :-1], 1), ops.expand_dims(ages_s[:, 1:], 1)
    return ops.clip((target_ages_s[:, None] - newer_s) / (older_s - newer_s + 1e-4), 0, 1)


def create_input_tensors(pose_count: int, batch_size: int | None = 1) -> list[Tensor]:
    """Return the inputs of every bundle's classifier: the poses and their ages."""
    shapes = ((pose_count, LANDMARK_COUNT, 4), (pose_count,))
    return [keras.Input(shape, batch_size, name=name) for shape, name in zip(shapes, INPUT_NAMES, strict=True)]


def build_mlp(output_count: int, widths: Sequence[int] = HIDDEN_WIDTHS) -> keras.Model:
    """Return a model from the features to the label logits, followed by the variant logits."""
    return keras.Sequential(
        [
            keras.Input((FEATURE_COUNT,)),
            keras.layers.Dropout(INPUT_DROPOUT),
            *(keras.layers.Dense(units, "relu", name=f"dense_{number}") for number, units in enumerate(widths, 1)),
            keras.layers.Dense(output_count, name="logits"),
        ]
    )


def build_classifier(mlp: keras.Model, label_count: int, batch_size: int | None = None) -> keras.Model:
    """Return a model from landmarks to label and variant probabilities. It averages the logits of both mirrorings."""
    inputs = create_input_tensors(POSE_COUNT, batch_size)
    logits = keras.layers.Lambda(_stack_mirrored_features, (2, FEATURE_COUNT), name="features")(inputs)
    for layer in mlp.layers[1:]:
        logits = layer(logits)
    logits = keras.layers.GlobalAveragePooling1D(keepdims=True, name="vote")(logits)
    outputs = [keras.layers.Softmax(name="probabilities")(logits[:, 0, :label_count])]
    if logits.shape[-1] > label_count:
        outputs.append(keras.layers.Softmax(name="variants")(logits[:, :, label_count:]))
    return keras.Model(inputs, outputs)


# Exported Keras files store the registered name.
@keras.saving.register_keras_serializable("poseclock", "features")  # type: ignore[untyped-decorator]
def _stack_mirrored_features(inputs: list[Tensor]) -> Tensor:
    return ops.stack([compute_features(*inputs), compute_features(*inputs, mirrored=True)], axis=1)
