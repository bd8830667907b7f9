"""The bundle's classifier, and the window of poses that it takes."""

from collections import deque
from collections.abc import Collection
from typing import Protocol

import numpy as np

from poseclock.classification.onnx_model import OnnxModel
from poseclock.errors import PoseclockError
from poseclock.formats.bundle import Bundle, list_variants
from poseclock.pose.litert import Model
from poseclock.types import LANDMARK_COUNT, Floats, Pose

Shape = tuple[int, ...]


class PoseHistory:
    """One person's past poses, spaced so that they cover the same time at any frame rate."""

    def __init__(self, pose_count: int, min_gap_s: float) -> None:
        self._pose_count = pose_count
        self._min_gap_s = min_gap_s
        self._past: deque[Pose] = deque(maxlen=pose_count - 1)

    def add(self, pose: Pose) -> None:
        if not self._past or pose.time_s - self._past[0].time_s >= self._min_gap_s:
            self._past.appendleft(pose)

    def build_window(self, pose: Pose) -> tuple[Floats, Floats]:
        """Return the classifier's input for `pose`: landmarks and ages, newest first, padded with the oldest."""
        poses = [pose, *self._past]
        poses += poses[-1:] * (self._pose_count - len(poses))
        ages_s = np.array([pose.time_s - past.time_s for past in poses], np.float32)
        return np.array([past.landmarks for past in poses]), ages_s


class ModelRunner(Protocol):
    """A model on any inference library. Tensors are identified by their shapes."""

    @property
    def inputs(self) -> Collection[Shape]: ...

    @property
    def outputs(self) -> Collection[Shape]: ...

    def run(self, *arrays: Floats) -> None: ...

    def get_output(self, shape: Shape) -> Floats: ...


def get_tensor_shapes(bundle: Bundle) -> tuple[list[Shape], list[Shape]]:
    """Return the input shapes (poses and ages), and the output shapes (labels, and variants if there are any)."""
    variants = len(list_variants(bundle.labels))
    outputs = [(1, len(bundle.labels)), (1, 1, variants)]
    return [(1, bundle.pose_count, LANDMARK_COUNT, 4), (1, bundle.pose_count)], outputs[: 2 if variants else 1]


class Classifier:
    def __init__(self, bundle: Bundle, model: ModelRunner | None = None) -> None:
        self.bundle = bundle
        self._variants = list_variants(bundle.labels)
        inputs, outputs = get_tensor_shapes(bundle)
        self._output, self._variant_output = outputs[0], outputs[-1]
        try:
            self._model = model or (OnnxModel if bundle.classifier_name.endswith(".onnx") else Model)(bundle.classifier)
        except (ValueError, RuntimeError) as error:
            raise PoseclockError(f"{bundle.path}: its classifier cannot be loaded") from error
        if set(self._model.inputs) != set(inputs) or not set(outputs) <= set(self._model.outputs):
            raise PoseclockError(f"{bundle.path}: its classifier does not match its manifest")

    def __call__(self, landmarks: Floats, ages_s: Floats) -> Floats:
        try:
            self._model.run(landmarks[None], ages_s[None])
        except (ValueError, RuntimeError) as error:
            raise PoseclockError(f"{self.bundle.path}: its classifier is damaged, and does not run") from error
        probabilities: Floats = self._model.get_output(self._output)[0]
        return probabilities

    def predict_variant_probabilities(self, landmarks: Floats, ages_s: Floats) -> Floats:
        """Return the probability of each of `list_variants`."""
        self(landmarks, ages_s)
        return self._model.get_output(self._variant_output).ravel()[: len(self._variants)]

    def build_rest_window(self, landmarks: Floats) -> tuple[Floats, Floats]:
        """Return the input that one pose would give if it were kept still."""
        poses = self.bundle.pose_count
        return np.array([landmarks] * poses), np.arange(poses, dtype=np.float32) * self.bundle.min_gap_s

    def predict_variant(self, label: int, poses: Floats) -> str | None:
        """Return the label's most probable variant, over (n, 33, 4) poses."""
        label_variants = self.bundle.labels[label].variants
        if not label_variants:
            return None
        votes = np.zeros(len(self._variants))
        for landmarks in poses:
            votes += self.predict_variant_probabilities(*self.build_rest_window(landmarks))
        return max(label_variants, key=lambda predict_variant: votes[self._variants.index(predict_variant)])
