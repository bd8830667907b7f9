"""Loading of the Keras model to export, from a bundle's stored weights or from a Keras file."""

from dataclasses import replace
from pathlib import Path

import keras
import numpy as np

from poseclock.classification.classifier import Classifier, get_tensor_shapes
from poseclock.errors import PoseclockError, get_first_line
from poseclock.formats.bundle import list_variants
from poseclock.formats.files import hash_file
from poseclock_export.classifiers import Exporter
from poseclock_export.tflite import suppress_output
from poseclock_export.trained import ExportSource
from poseclock_train import network
from poseclock_train.paper import mlp as paper
from poseclock_train.paper.published import ACTIVATION
from poseclock_train.strokes import network as stroke_network

_MIN_REBUILT_AGREEMENT = 0.95  # with the bundle's classifier; other weights score far lower


def rebuild_from_bundle(source: ExportSource) -> Exporter:
    bundle, weights = source.bundle, list(source.weights)
    message = f"{bundle.path}: its weights do not match any poseclock network; export it from its Keras file"
    try:
        if bundle.task.kind == "strokes":
            model = stroke_network.build_classifier(weights)
        elif bundle.skeleton == "openpose":
            model = paper.build_classifier(paper.build_model(ACTIVATION))
        else:
            if bundle.manifest["format"] == 1:  # format 1 has no features for the ankles' visibility
                weights[0] = np.insert(weights[0], [-1, -1], 0, axis=0)
            output_count = len(bundle.labels) + len(list_variants(bundle.labels))
            mlp = network.build_mlp(output_count, [len(biases) for biases in weights[1:-1:2]])
            model = network.build_classifier(mlp, len(bundle.labels), batch_size=1)
        model.set_weights(weights)
    except (ValueError, TypeError, IndexError) as error:
        raise PoseclockError(message) from error
    exporter = Exporter(source.with_model(model))
    if exporter.check_classifier(Classifier(bundle), []).agreement < _MIN_REBUILT_AGREEMENT:
        raise PoseclockError(message)
    return exporter


def load_keras_file(path: Path, template: ExportSource) -> Exporter:
    """Load the model at `path`. The labels, costs, and calibration and held-out poses come from `template`."""
    try:
        with suppress_output():
            loaded = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
        shapes = [[(1, *tensor.shape[1:]) for tensor in tensors] for tensors in (loaded.inputs, loaded.outputs)]
    except Exception as error:  # a damaged file can make Keras raise any exception
        cause = get_first_line(error)
        raise PoseclockError(f"{path}: damaged, or not a Keras model that loads in safe mode ({cause})") from error
    input_shapes, output_shapes = get_tensor_shapes(template.bundle)
    if shapes != [input_shapes, output_shapes]:
        raise PoseclockError(
            f"{path}: has inputs {shapes[0]} and outputs {shapes[1]}, but {template.bundle.path.stem} has inputs "
            f"{input_shapes} and outputs {output_shapes}; name a matching bundle with --like"
        )
    inputs = network.create_input_tensors(template.bundle.pose_count)
    trained = template.with_model(keras.Model(inputs, keras.tree.flatten(loaded(inputs))))
    provenance = {**trained.provenance, "keras_file": {"name": path.name, "sha256": hash_file(path)}}
    return Exporter(replace(trained, provenance=provenance, measured={}))
