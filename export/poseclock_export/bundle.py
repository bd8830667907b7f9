"""Writing of a bundle, after its classifiers have been checked against Keras."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras
import numpy as np

from poseclock.errors import PoseclockError
from poseclock.formats.bundle import MANIFEST, create_zip, get_classifier_member_name
from poseclock.formats.files import write_atomically
from poseclock.tasks import TASKS
from poseclock_export.classifiers import CheckedClassifier, Exporter
from poseclock_export.trained import FOOTAGE_RECALL_KEY, VECTORS, TrainedModel

_VECTOR_PROBABILITY = 0.7  # the top probability at which a test vector is most sensitive to an error in a port


def write_bundle(trained: TrainedModel, path: Path) -> CheckedClassifier:
    """Write a bundle with an int8 classifier. If int8 fails its check, use float32, so that the training is kept."""
    exporter, checked = Exporter(trained), None
    with suppress(PoseclockError):
        checked = exporter.convert_model("int8.tflite")
    if checked is None or checked.failure:
        checked = exporter.convert_model("float32.tflite")
    if checked.failure:
        raise PoseclockError(f"{path}: not written: {checked.failure}")
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(create_zip(build_members(trained, [checked], {})))
    return checked


def build_members(
    trained: TrainedModel, classifiers: Sequence[CheckedClassifier], scores: Mapping[str, Any]
) -> dict[str, bytes]:
    """Return a bundle's members. The first classifier is the default. `scores` has more metrics, by classifier name."""
    default = classifiers[0]
    contents = {
        **{get_classifier_member_name(checked.name): checked.content for checked in classifiers},
        VECTORS: json.dumps([*_select_test_vectors(trained, classifiers)]).encode(),
        **trained.serialize_source_members(),
    }
    metrics = {
        checked.name: {
            "held_out_accuracy": checked.accuracy,
            "agreement_with_keras": checked.agreement,
            **scores.get(checked.name, {}),
        }
        for checked in classifiers
    }
    manifest = {
        "format": TASKS[trained.kind].bundle_format,
        "kind": trained.kind,
        "labels": [
            {"id": label.id, "name": label.name, "aliases": label.aliases, "variants": label.variants}
            for label in trained.labels
        ],
        "input": {
            "skeleton": trained.skeleton,
            "poses": trained.pose_count,
            "min_gap_s": trained.min_gap_s,
            "delay_s": trained.delay_s,
        },
        "scheduler": {"look_s": trained.sample_interval_s},
        "segmenter": trained.costs.to_manifest(),
        "classifier": get_classifier_member_name(default.name),
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()},
        "provenance": {"poseclock": version("poseclock"), "keras": keras.__version__, **trained.provenance},
        "measured": {
            **{key: value for key, value in trained.measured.items() if key == FOOTAGE_RECALL_KEY},
            **metrics[default.name],
            "classifiers": metrics,
        },
    }
    return {MANIFEST: json.dumps(manifest, indent=2).encode(), **contents}


def _select_test_vectors(trained: TrainedModel, classifiers: Sequence[CheckedClassifier]) -> Iterator[dict[str, Any]]:
    """Yield one held-out example of each predicted label."""
    default = classifiers[0]
    predicted = default.probabilities.argmax(axis=1)
    for label in np.unique(predicted):
        row = np.where(
            predicted == label, abs(default.probabilities.max(axis=1) - _VECTOR_PROBABILITY), np.inf
        ).argmin()
        poses, ages_s = (array[row] for array in trained.held_out)
        yield {
            "poses": poses.tolist(),
            "ages": ages_s.tolist(),
            "probabilities": default.probabilities[row].tolist(),
            "variants": default.classifier.predict_variant_probabilities(poses, ages_s).tolist(),
            "by_classifier": {checked.name: checked.probabilities[row].tolist() for checked in classifiers},
        }
