"""The stroke classifier in Keras: poses resampled in time, their features, then separable 1-D convolutions."""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from poseclock.pose import joints
from poseclock.types import Floats
from poseclock_train.data.annotated_clips import DEPTH_GAIN
from poseclock_train.data.motions import FLIP, HANDS, JOINTS, MIRRORED, TRUNK
from poseclock_train.data.windows import POSE_COUNT
from poseclock_train.network import Tensor, compute_interpolation_weights, create_input_tensors

STEP_COUNT, STEP_S = 24, 1 / 16
STEM_WIDTH = 64
BLOCKS = ((64, 5, 2), (96, 5, 2), (128, 3, 1), (128, 6, 6))  # filters, kernel size and stride

_ARM_BONES = [*zip(joints.SHOULDERS, joints.ELBOWS, strict=True), *zip(joints.ELBOWS, joints.WRISTS, strict=True)]
_HAND_BONES = [*zip(joints.WRISTS, joints.INDEXES, strict=True), *zip(joints.PINKIES, joints.THUMBS, strict=True)]
_BONES = [joints.SHOULDERS, joints.HIPS, joints.WRISTS, *_ARM_BONES, *_HAND_BONES]
_BONE_STARTS, _BONE_ENDS = ([JOINTS.index(bone[end]) for bone in _BONES] for end in (0, 1))
_VISIBILITY_JOINTS = [JOINTS.index(index) for index in (*joints.ELBOWS, *joints.WRISTS)]  # to identify the nearer arm
_FEATURE_LIMIT = 3.0  # no feature exceeds it, so no outlier widens the int8 range
_POSITION_GAIN, _VELOCITY_GAIN, _TRUNK_VELOCITY_GAIN = 0.22, 0.8, 3.0

# In trunk radii. The direction of a shorter bone is mostly noise, so it is attenuated.
_SHORT_BONES = np.array([[0.15 if bone in _HAND_BONES else 0.4] for bone in _BONES], np.float32)


def count_features(axis_count: int) -> int:
    return axis_count * (2 * HANDS.start + len(_BONES) + 1) + len(_VISIBILITY_JOINTS)


def compute_features(points: Tensor, ages_s: Tensor, axis_count: int) -> Tensor:
    """Map (n, POSE_COUNT, joints, 4) `points` and (n, POSE_COUNT) `ages_s` to (n, STEP_COUNT, features).

    The features are invariant to frame rate, position and scale.
    """
    flat = ops.reshape(points, (-1, POSE_COUNT, 4 * len(JOINTS)))
    weights = compute_interpolation_weights(ages_s, STEP_S * np.arange(STEP_COUNT + 1, dtype=np.float32))
    resampled = ops.reshape(
        flat[:, :1] + ops.matmul(weights, flat[:, 1:] - flat[:, :-1]), (-1, STEP_COUNT + 1, len(JOINTS), 4)
    )

    positions = resampled[..., :axis_count] * np.array([1, 1, DEPTH_GAIN], np.float32)[:axis_count]
    trunk = ops.take(positions, TRUNK, axis=2)
    centres = ops.mean(trunk, axis=2, keepdims=True)
    radius = ops.sqrt(2 * ops.mean(ops.square(trunk - centres)[..., :2], axis=(1, 2, 3), keepdims=True) + 1e-12)
    positions = (positions - centres) / radius
    current, previous = positions[:, :-1, : HANDS.start], positions[:, 1:, : HANDS.start]
    trunk_velocity = (centres[:, :-1] - centres[:, 1:]) / radius
    motion = ops.tanh(
        ops.concatenate(
            [_POSITION_GAIN * current, _VELOCITY_GAIN * (current - previous), _TRUNK_VELOCITY_GAIN * trunk_velocity],
            axis=2,
        )
    )
    bones = (ops.take(positions, _BONE_ENDS, axis=2) - ops.take(positions, _BONE_STARTS, axis=2))[:, :-1]
    directions = bones / ops.sqrt(ops.sum(bones * bones, 3, keepdims=True) + _SHORT_BONES**2)
    spatial = ops.reshape(
        ops.concatenate([motion, directions], axis=2),
        (-1, STEP_COUNT, count_features(axis_count) - len(_VISIBILITY_JOINTS)),
    )
    occlusion = ops.clip(1 - ops.take(resampled[:, :-1, :, 3], _VISIBILITY_JOINTS, axis=2), 0, 1)
    return _FEATURE_LIMIT * ops.concatenate([spatial, occlusion], axis=2)


def build_convolutions(stroke_count: int, axis_count: int, *, for_training: bool) -> keras.Model:
    """Return a model from the features to the logit of any stroke, followed by one logit for each class.

    Batch normalization and dropout are present only `for_training`.
    """
    stack = [keras.Input((STEP_COUNT, count_features(axis_count)))]
    factories = [partial(layers.Dense, STEM_WIDTH, name="stem")] + [
        partial(layers.SeparableConv1D, *block, "same", name=f"separable_{number}")
        for number, block in enumerate(BLOCKS, 1)
    ]
    for create_layer in factories:
        stack += (
            [create_layer(), layers.BatchNormalization(momentum=0.95), layers.ReLU()]
            if for_training
            else [create_layer(activation="relu")]
        )
    dropout = [layers.Dropout(0.25)] if for_training else []
    return keras.Sequential([*stack, *dropout, layers.Dense(1 + stroke_count, name="logits")])


def merge_batch_normalization(model: keras.Model) -> list[Floats]:
    """Return the weights of `model` with each batch normalization folded into the layer before it."""
    weights: list[Floats] = []
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            gamma, beta, mean, variance = layer.get_weights()
            scale = gamma / np.sqrt(variance + layer.epsilon)
            weights[-2:] = weights[-2] * scale, (weights[-1] - mean) * scale + beta
        else:
            weights += layer.get_weights()
    return weights


def build_classifier(weights: list[Floats]) -> keras.Model:
    """Return a model from landmarks to label probabilities. It averages both mirrorings, to cover either hand."""
    axis_count, stroke_count = 2 if len(weights[0]) == count_features(2) else 3, len(weights[-1]) - 1
    inputs = create_input_tensors(POSE_COUNT)
    logits = MirroredFeatures(axis_count, name="features")(inputs)
    for layer in build_convolutions(stroke_count, axis_count, for_training=False).layers:
        logits = layer(logits)
    model = keras.Model(inputs, [MirrorAveragedProbabilities(name="probabilities")(logits)])
    model.set_weights(weights)
    return model


# Exported Keras files store the registered names and the config key `axes`.
@keras.saving.register_keras_serializable("poseclock", "BothWays")
class MirroredFeatures(layers.Layer):  # type: ignore[misc]
    """Computes the features of a batch, followed by those of its mirror image."""

    def __init__(self, axes: int, **options: object) -> None:
        super().__init__(**options)
        self.axis_count = axes

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "axes": self.axis_count}

    def call(self, inputs: list[Tensor]) -> Tensor:
        poses, ages_s = inputs
        mirrored = ops.take(poses, [JOINTS[index] for index in MIRRORED], axis=2) * FLIP
        points = ops.concatenate([ops.take(poses, JOINTS, axis=2), mirrored])
        return compute_features(points, ops.concatenate([ages_s, ages_s]), self.axis_count)


@keras.saving.register_keras_serializable("poseclock", "Vote")
class MirrorAveragedProbabilities(layers.Layer):  # type: ignore[misc]
    """Averages the logits of a batch and its mirror image, and converts them to label probabilities."""

    def call(self, paired_logits: Tensor) -> Tensor:
        logits = ops.mean(ops.reshape(paired_logits, (2, -1, paired_logits.shape[-1])), axis=0)
        any_stroke = ops.sigmoid(logits[:, :1])
        return ops.concatenate([1 - any_stroke, any_stroke * ops.softmax(logits[:, 1:])], axis=1)
