"""The twin spatio-temporal network of Martin et al., with the paper's three options."""

import keras
from keras import layers, ops

from poseclock_train.network import Tensor
from poseclock_train.stroke_paper.presets import NetworkSize, RunConfig
from poseclock_train.stroke_paper.signals import POSENET_INDICES

_LEARNING_RATE, _MOMENTUM, _WEIGHT_DECAY = 1e-3, 0.5, 0.005
_POSE_FILTERS = (30, 60, 80)  # the paper gives none, so these are the published values of the video branches


def build_model(size: NetworkSize, run_config: RunConfig, class_count: int, flow: str) -> keras.Model:
    """Return an untrained model that outputs logits. Its name records the size and the flow method."""
    inputs = {"rgb": keras.Input((size.frame_count, size.side_px, size.side_px, 3), name="rgb")}
    if run_config.flow:
        inputs["flow"] = keras.Input((size.frame_count, size.side_px, size.side_px, 2), name="flow")
    rgb, *others = (_build_video_branch(video, size) for video in inputs.values())
    if run_config.pose:
        inputs["pose"] = keras.Input((size.frame_count, 2 * len(POSENET_INDICES)), name="pose")
        others.append(_build_pose_branch(inputs["pose"], size, run_config.separable))
    # A bilinear layer is a dense layer applied to the outer product.
    products = ops.expand_dims(rgb, 2) * ops.expand_dims(ops.concatenate(others, axis=1), 1)
    logits = layers.Dense(class_count, name="bilinear")(layers.Flatten()(products))
    return keras.Model(
        inputs, logits, name=f"sstcnn_{size.name}_{flow if run_config.flow or not run_config.pose else 'no_flow'}"
    )


def create_optimizer(size: NetworkSize) -> keras.optimizers.Optimizer:
    """Return the published SGD, or AdamW for the small size, in whose few epochs SGD barely changes the weights."""
    if size.name == "published":
        return keras.optimizers.SGD(_LEARNING_RATE, _MOMENTUM, nesterov=True, weight_decay=_WEIGHT_DECAY)
    return keras.optimizers.AdamW(_LEARNING_RATE, _WEIGHT_DECAY)


def _build_video_branch(values: Tensor, size: NetworkSize) -> Tensor:
    for filters in size.filters:
        values = layers.MaxPooling3D(2)(layers.Conv3D(filters, 3, padding="same", activation="relu")(values))
    return layers.Dense(size.units, "relu")(layers.Flatten()(values))


def _build_pose_branch(values: Tensor, size: NetworkSize, separable: bool) -> Tensor:
    for filters in _POSE_FILTERS:
        # With the default initializer, a separable layer passes a third of its signal, and three pass almost none.
        initializers = {"depthwise_initializer": "he_normal", "pointwise_initializer": "he_normal"} if separable else {}
        convolution = layers.SeparableConv1D if separable else layers.Conv1D
        values = layers.MaxPooling1D(2)(
            convolution(filters, 3, padding="same", activation="relu", **initializers)(values)
        )
    return layers.Dense(size.units, "relu")(layers.Flatten()(values))
