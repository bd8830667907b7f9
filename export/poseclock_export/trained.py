"""A trained Keras model with the data that its export needs, and the bundle members that store that data."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from poseclock.config import Costs
from poseclock.errors import PoseclockError
from poseclock.formats.bundle import Bundle, Label, Skeleton, open_bundle, read_member
from poseclock.tasks import TASKS, TaskKind
from poseclock.types import LANDMARK_COUNT, Floats, Ints

if TYPE_CHECKING:
    import keras

Inputs = tuple[Floats, Floats]  # (n, K, 33, 4) poses and (n, K) ages

INPUT_NAMES = ("poses", "ages")
VECTORS = "vectors.json"
FOOTAGE_RECALL_KEY = "held_out_footage_recall"  # in the manifest's `measured`
MAX_SOURCE_BYTES = 256 * 2**20
_WEIGHTS_MEMBER = "source/weights/{}.npy"
_EXAMPLE_MEMBERS = (
    "source/calibration/poses.npy",
    "source/calibration/ages.npy",
    "source/held_out/poses.npy",
    "source/held_out/ages.npy",
    "source/held_out/labels.npy",
)


@dataclass(frozen=True)
class TrainedModel:
    """A model with a batch size of 1, and its bundle's metadata."""

    model: "keras.Model"
    labels: Sequence[Label]
    skeleton: Skeleton
    min_gap_s: float
    sample_interval_s: float
    costs: Costs
    calibration: Inputs
    held_out: Inputs
    held_out_labels: Ints
    provenance: Mapping[str, Any]
    measured: Mapping[str, Any]
    kind: TaskKind = "holds"
    delay_s: float = 0.0

    @property
    def pose_count(self) -> int:
        return int(self.held_out[1].shape[1])

    @property
    def is_held_out(self) -> bool:
        """A stroke model with neither held-out files nor synthetic strokes has only its training footage to test on."""
        return self.kind != "strokes" or bool(self.provenance.get("described") or self.provenance.get("held_out"))

    @property
    def held_out_origin(self) -> str:
        """Return a description of the source of the poses in `held_out`."""
        if not self.is_held_out:
            return "poses of the training footage and the body model, since no file was held out"
        if self.provenance.get("described") or not self.provenance.get("held_out"):
            return "held-out poses of the body model"
        return "held-out poses of footage" + (" and the body model" if self.skeleton == "blazepose" else "")

    def create_bundle(self, classifier_name: str, classifier: bytes) -> Bundle:
        """Return the bundle as the runtime would load it, without writing it."""
        spec = (tuple(self.labels), self.skeleton, self.pose_count, self.min_gap_s, self.sample_interval_s, self.costs)
        return Bundle(Path(classifier_name), {}, *spec, classifier_name, classifier, TASKS[self.kind], self.delay_s)

    def serialize_source_members(self) -> dict[str, bytes]:
        arrays = {_WEIGHTS_MEMBER.format(index): array for index, array in enumerate(self.model.get_weights())}
        arrays |= zip(_EXAMPLE_MEMBERS, (*self.calibration, *self.held_out, self.held_out_labels), strict=True)
        return {name: _serialize_array(array) for name, array in arrays.items()}


@dataclass(frozen=True)
class ExportSource:
    """The weights and examples that a bundle stores for another export. Reading them does not need TensorFlow."""

    bundle: Bundle
    weights: Sequence[Floats]
    calibration: Inputs
    held_out: Inputs
    held_out_labels: Ints

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "ExportSource":
        with open_bundle(bundle.path) as archive:
            weight_names = [*takewhile(set(archive.namelist()).__contains__, map(_WEIGHTS_MEMBER.format, count()))]
            if not weight_names:
                raise PoseclockError(f"{bundle.path}: has no source directory, so it cannot be exported again")
            names = [*weight_names, *_EXAMPLE_MEMBERS]
            if sum(archive.getinfo(name).file_size for name in names) > MAX_SOURCE_BYTES:
                raise ValueError(f"its source directory is over the limit of {MAX_SOURCE_BYTES // 2**20} MB")
            *arrays, labels = (np.load(io.BytesIO(read_member(archive, name, bundle.manifest))) for name in names)
            floats = [np.asarray(array, np.float32) for array in arrays]
            calibration, held_out = (floats[-4], floats[-3]), (floats[-2], floats[-1])
            for (poses, ages_s), row_count in ((calibration, len(calibration[0])), (held_out, len(labels))):
                shape = (max(row_count, 1), bundle.pose_count)
                if (poses.shape, ages_s.shape) != ((*shape, LANDMARK_COUNT, 4), shape):
                    raise ValueError("the poses in its source directory do not match its manifest")
            return cls(bundle, floats[:-4], calibration, held_out, labels.reshape(len(labels)))

    def with_model(self, model: "keras.Model") -> TrainedModel:
        bundle = self.bundle
        return TrainedModel(
            model=model,
            labels=bundle.labels,
            skeleton=bundle.skeleton,
            min_gap_s=bundle.min_gap_s,
            sample_interval_s=bundle.look_s,
            costs=bundle.costs,
            calibration=self.calibration,
            held_out=self.held_out,
            held_out_labels=self.held_out_labels,
            provenance=dict(bundle.manifest.get("provenance", {})),
            measured=dict(bundle.manifest.get("measured", {})),
            kind=bundle.task.kind,
            delay_s=bundle.delay_s,
        )


def _serialize_array(array: NDArray[Any]) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()
