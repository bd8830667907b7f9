"""Conversion of a Keras model to each classifier format, with a parity check against that model."""

import re
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from poseclock.classification.classifier import Classifier
from poseclock.errors import PoseclockError, get_first_line
from poseclock.types import Floats
from poseclock_export import tflite
from poseclock_export.calibration import remove_outliers
from poseclock_export.trained import Inputs, TrainedModel

KERAS = "keras"
MIN_AGREEMENT = 0.99
_NO_OP_LAYERS = (keras.Model, keras.layers.InputLayer, keras.layers.Dropout)


@dataclass(frozen=True)
class CheckedClassifier:
    """A classifier and its metrics on the held-out poses. Accuracy and agreement compare the top label."""

    classifier: Classifier
    float_layers: list[str]
    probabilities: Floats
    accuracy: float | None  # None if the model was trained on those poses
    agreement: float
    largest_error: float  # in any probability
    latency_s: float  # the median

    @property
    def name(self) -> str:
        return self.classifier.bundle.classifier_name

    @property
    def content(self) -> bytes:
        return self.classifier.bundle.classifier

    @property
    def failure(self) -> str | None:
        """Return the reason why the parity check failed, or None if it passed."""
        if not np.isfinite(self.largest_error):
            return f"{self.name} gives a non-finite result for some of the bundle's poses"
        if self.agreement < MIN_AGREEMENT:
            return f"{self.name} agrees with Keras on {self.agreement:.1%} of the poses, under {MIN_AGREEMENT:.0%}"
        return None


class Exporter:
    def __init__(self, trained: TrainedModel) -> None:
        self.trained = trained
        self._layer_names = sorted(
            layer.name for layer in trained.model._flatten_layers() if not isinstance(layer, _NO_OP_LAYERS)
        )

    @cached_property
    def reference(self) -> CheckedClassifier:
        """Return the metrics of the Keras model itself."""
        classifier = Classifier(self.trained.create_bundle(KERAS, b""), _KerasModel(self.trained.model))
        return self.check_classifier(classifier, self._layer_names)

    def convert_model(self, name: str) -> CheckedClassifier:
        """Convert and check the model. `name` is one of `classifier_names.CLASSIFIERS`."""
        try:
            content, operators = (
                self._convert_to_onnx(name) if name.endswith(".onnx") else self._convert_to_tflite(name)
            )
        except Exception as error:  # the converters' errors have no other common base class
            raise PoseclockError(f"conversion to {name} failed: {get_first_line(error)}") from error
        quantized_scopes = {scope for operator in operators for scope in re.split("[/;]", operator)}
        float_layers = [layer for layer in self._layer_names if layer not in quantized_scopes]
        return self.check_classifier(Classifier(self.trained.create_bundle(name, content)), float_layers)

    def check_classifier(self, classifier: Classifier, float_layers: list[str]) -> CheckedClassifier:
        rows, latencies_s = [], []
        for example in zip(*self.trained.held_out, strict=True):
            started_s = time.perf_counter()
            rows.append(classifier(*example))
            latencies_s.append(time.perf_counter() - started_s)
        actual = np.array(rows)
        expected = actual if classifier.bundle.classifier_name == KERAS else self.reference.probabilities
        is_correct = actual.argmax(axis=1) == self.trained.held_out_labels
        return CheckedClassifier(
            classifier,
            float_layers,
            actual,
            accuracy=float(is_correct.mean()) if self.trained.is_held_out else None,
            agreement=float(np.mean(actual.argmax(axis=1) == expected.argmax(axis=1))),
            largest_error=float(abs(actual - expected).max()),
            latency_s=float(np.median(latencies_s)),
        )

    def _convert_to_tflite(self, name: str) -> tuple[bytes, list[str]]:
        content = {
            "float32.tflite": lambda: self._float32_tflite,
            "float16.tflite": lambda: tflite.to_float16(self._float32_tflite),
            "dynamic.tflite": lambda: tflite.to_dynamic(self.trained.model),
            "int8.tflite": lambda: tflite.to_int8(self.trained.model, self.calibration),
        }[name]()
        return content, tflite.list_quantized_operators(content)

    def _convert_to_onnx(self, name: str) -> tuple[bytes, list[str]]:
        from poseclock_export import onnx

        content = onnx.to_int8(self._float32_onnx, self.calibration) if name == "int8.onnx" else self._float32_onnx
        return content, onnx.list_quantized_operators(content)

    @cached_property
    def calibration(self) -> Inputs:
        return remove_outliers(self._float32_tflite, self.trained.calibration)

    @cached_property
    def _float32_tflite(self) -> bytes:
        return tflite.to_float32(self.trained.model)

    @cached_property
    def _float32_onnx(self) -> bytes:
        from poseclock_export import onnx

        return onnx.to_float32(self.trained.model)


class _KerasModel:
    """Adapts a Keras model to the runtime's model protocol."""

    def __init__(self, model: keras.Model) -> None:
        self.inputs = [tuple(tensor.shape) for tensor in model.inputs]
        self.outputs = [tuple(tensor.shape) for tensor in model.outputs]
        self._call = tf.function(lambda *arrays: keras.tree.flatten(model(list(arrays))), autograph=False)
        self._results: list[Any] = []

    def run(self, *arrays: NDArray[Any]) -> None:
        self._results = self._call(*arrays)

    def get_output(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return np.asarray(self._results[self.outputs.index(shape)])
