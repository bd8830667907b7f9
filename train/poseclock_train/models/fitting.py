"""Fitting of the hold classifier's MLP."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from poseclock.types import Floats
from poseclock_train import network
from poseclock_train.data.extraction import ProgressCallback
from poseclock_train.data.feature_store import FeatureStore

MAX_EPOCHS = 20
EARLY_STOPPING_EPOCHS = 5  # consecutive epochs without a lower validation loss
_BATCH_SIZE = 512
_LEARNING_RATE = 4e-3
_EMA_MOMENTUM = 0.99
_LABEL_SMOOTHING = 0.004
_VARIANT_LOSS_WEIGHT = 0.3


def seed_generators(seed: int) -> np.random.Generator:
    """Make Keras and TensorFlow deterministic, and return a new NumPy generator with the same `seed`."""
    keras.utils.set_random_seed(seed)
    tf.config.experimental.enable_op_determinism()
    return np.random.default_rng(seed)


def fit_mlp(
    training: FeatureStore, validation: FeatureStore, label_count: int, progress: ProgressCallback
) -> tuple[keras.Model, int]:
    """Return the MLP at its lowest validation loss, and the number of epochs up to that point."""

    def compute_loss(targets: network.Tensor, logits: network.Tensor) -> network.Tensor:
        smoothed = targets[:, :label_count] * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / label_count
        label_term = ops.sum(smoothed * ops.log_softmax(logits[:, :label_count]), axis=1)
        variant_term = ops.sum(targets[:, label_count:] * ops.log_softmax(logits[:, label_count:]), axis=1)
        return -(label_term + _VARIANT_LOSS_WEIGHT * variant_term)

    mlp, batches = network.build_mlp(training.output_count), training.create_batches(_BATCH_SIZE)
    schedule = keras.optimizers.schedules.CosineDecay(_LEARNING_RATE, MAX_EPOCHS * len(batches))
    # The weights' moving average is validated and kept, so that noise does not trigger early stopping.
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.05, use_ema=True, ema_momentum=_EMA_MOMENTUM)
    mlp.compile(optimizer, compute_loss, steps_per_execution=50)
    early_stopping = keras.callbacks.EarlyStopping(patience=EARLY_STOPPING_EPOCHS, restore_best_weights=True)
    reporter = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: progress(epoch, MAX_EPOCHS, "Training"))
    mlp.fit(
        batches,
        epochs=MAX_EPOCHS,
        verbose=0,
        callbacks=[keras.callbacks.SwapEMAWeights(swap_on_epoch=True), early_stopping, reporter],
        validation_data=validation.create_batches(_BATCH_SIZE),
        shuffle=False,
    )
    return mlp, early_stopping.best_epoch + 1


def add_logit_bias(mlp: keras.Model, bias_nats: Floats) -> None:
    """Add `bias_nats` to the labels' logits."""
    kernel, bias = mlp.layers[-1].get_weights()
    bias[: len(bias_nats)] += bias_nats
    # Softmax is invariant to a common offset, so centring the logits only narrows the range that int8 must cover.
    for weights in (kernel, bias):
        for head in np.split(weights, [len(bias_nats)], axis=-1):
            head -= head.sum(axis=-1, keepdims=True) / max(head.shape[-1], 1)
    mlp.layers[-1].set_weights([kernel, bias])
