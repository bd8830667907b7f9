"""Outlier removal for int8 calibration. One degenerate pose would otherwise widen the ranges for all inputs."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from poseclock.errors import PoseclockError
from poseclock_export.tflite import list_activation_indices, suppress_output
from poseclock_export.trained import Inputs

_TYPICAL_QUANTILE = 0.9  # of the poses' peak activations
_MAX_PEAK_RATIO = 3  # relative to the typical peak; the built-in model's valid poses stay under 2


def remove_outliers(float32_model: bytes, calibration: Inputs) -> Inputs:
    """Remove the poses that make any layer's activations non-finite, or far larger than is typical."""
    with suppress_output():
        interpreter = Interpreter(model_content=float32_model, experimental_preserve_all_tensors=True)
        interpreter.allocate_tensors()
    inputs_by_rank = {len(detail["shape"]): detail["index"] for detail in interpreter.get_input_details()}
    activation_indices, rows = list_activation_indices(float32_model), []
    for example in zip(*calibration, strict=True):
        for value in example:
            interpreter.set_tensor(inputs_by_rank[value.ndim + 1], value[None])
        interpreter.invoke()
        rows.append([abs(interpreter.get_tensor(index)).max() for index in activation_indices])
    peaks = np.array(rows)
    is_valid = np.logical_and.reduce(
        [np.isfinite(array).reshape(len(array), -1).all(axis=1) for array in (peaks, *calibration)]
    )
    if not is_valid.any():
        raise PoseclockError("the model gives no finite result for any calibration pose")
    is_valid &= (peaks <= _MAX_PEAK_RATIO * np.quantile(peaks[is_valid], _TYPICAL_QUANTILE, axis=0)).all(axis=1)
    return calibration[0][is_valid], calibration[1][is_valid]
