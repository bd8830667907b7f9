"""Runs an ONNX model. Import ONNX Runtime through this module alone, which keeps it from reporting usage."""

import os
from importlib import import_module
from types import ModuleType
from typing import Any

from numpy.typing import NDArray

from poseclock.errors import MissingExtraError

_FATAL = 4  # the only severity that is logged; errors are raised anyway


def load_onnxruntime() -> ModuleType:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as the library starts
    try:
        onnxruntime = import_module("onnxruntime")
    except ImportError as error:
        raise MissingExtraError("An ONNX classifier", "onnx") from error
    onnxruntime.disable_telemetry_events()  # for builds that do not read the variable
    onnxruntime.set_default_logger_severity(_FATAL)
    return onnxruntime


class OnnxModel:
    """Has the interface of `litert.Model`, and runs on one thread."""

    def __init__(self, content: bytes) -> None:
        onnxruntime = load_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL
        try:
            self._session = onnxruntime.InferenceSession(
                content, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # its errors share no other base
            raise ValueError(error) from error
        self.inputs = {tuple(tensor.shape): tensor.name for tensor in self._session.get_inputs()}
        self.outputs = {tuple(tensor.shape): index for index, tensor in enumerate(self._session.get_outputs())}
        self._results: list[NDArray[Any]] = []

    def run(self, *arrays: NDArray[Any]) -> None:
        self._results = self._session.run(None, {self.inputs[array.shape]: array for array in arrays})

    def get_output(self, shape: tuple[int, ...]) -> NDArray[Any]:
        return self._results[self.outputs[shape]]
