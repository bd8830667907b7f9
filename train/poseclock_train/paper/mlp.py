"""The paper's MLP. The authors used PyTorch, so its defaults apply wherever they differ from Keras's."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import keras
import numpy as np
from keras import ops

from poseclock.pose.openpose import BODY_25B
from poseclock.types import Floats
from poseclock_train.models.fitting import seed_generators
from poseclock_train.network import Tensor, create_input_tensors
from poseclock_train.paper.published import ACTIVATION, OPTIMIZER
from poseclock_train.paper.table import LABELS, Split

WIDTHS = (3 * len(BODY_25B), 512, 512, 512, len(LABELS))
BATCH_SIZE = 512
_LEARNING_RATE = 1e-4
_WEIGHT_DECAY = 1e-4  # added to the gradient of every weight and bias


@keras.saving.register_keras_serializable("poseclock", "leaky_relu")  # type: ignore[untyped-decorator]
def _apply_leaky_relu(values: Tensor) -> Tensor:
    return ops.leaky_relu(values, negative_slope=0.01)


ACTIVATIONS = {
    ACTIVATION: _apply_leaky_relu,
    "ReLU": ops.relu,
    "Sigmoid": ops.sigmoid,
    "Tanh": ops.tanh,
    "SiLU": ops.silu,
}
OPTIMIZERS = {
    OPTIMIZER: partial(keras.optimizers.Adam, epsilon=1e-8),
    "RMSProp": partial(keras.optimizers.RMSprop, rho=0.99, epsilon=1e-16),  # Keras adds epsilon inside the square root
    "Adagrad": partial(keras.optimizers.Adagrad, initial_accumulator_value=0.0, epsilon=1e-20),
    "SGD": partial(keras.optimizers.SGD, momentum=0.9),
}


def build_model(activation: str) -> keras.Model:
    """Return an untrained model that maps 75 features to logits."""
    layers = [keras.Input(WIDTHS[:1])]
    for number, (inputs, units) in enumerate(pairwise(WIDTHS), 2):
        create_initializer = partial(keras.initializers.RandomUniform, -(inputs**-0.5), inputs**-0.5)
        decay = keras.regularizers.L2(_WEIGHT_DECAY / 2)
        function = ACTIVATIONS[activation] if number < len(WIDTHS) else None
        layers.append(
            keras.layers.Dense(
                units,
                function,
                True,
                create_initializer(),
                create_initializer(),
                decay,
                decay,
                name=f"dense_{number - 1}",
            )
        )
    return keras.Sequential(layers)


def fit_model(
    split: Split, optimizer: str, activation: str, epochs: int, seed: int, on_epoch: Callable[[int], None]
) -> keras.Model:
    seed_generators(seed)
    model = build_model(activation)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(OPTIMIZERS[optimizer](_LEARNING_RATE), loss, steps_per_execution=50)
    epoch_callback = keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: on_epoch(epoch))
    model.fit(split.features, split.labels, BATCH_SIZE, epochs, verbose=0, callbacks=[epoch_callback])
    return model


def predict_probabilities(model: keras.Model, features: Floats) -> Floats:
    return np.asarray(ops.softmax(model.predict(features, 8 * BATCH_SIZE, verbose=0)))


def build_classifier(model: keras.Model) -> keras.Model:
    """Wrap `model` with the inputs and the output of a bundle."""
    inputs = create_input_tensors(1)
    logits = keras.layers.Lambda(_extract_features, WIDTHS[:1], name="features")(inputs)
    for layer in model.layers:
        logits = layer(logits)
    return keras.Model(inputs, [keras.layers.Softmax(name="probabilities")(logits)])


@keras.saving.register_keras_serializable("poseclock", "paper_features")  # type: ignore[untyped-decorator]
def _extract_features(inputs: list[Tensor]) -> Tensor:
    """Return the 75 features. The age is always 0; adding it keeps that input in the graph and the gathers in float."""
    poses, ages_s = inputs
    poses = poses + ops.reshape(ages_s, (-1, 1, 1, 1))
    points = ops.take(ops.take(poses, list(range(len(BODY_25B))), axis=2), [0, 1, 3], axis=3)
    return ops.reshape(points, (-1, WIDTHS[0]))
