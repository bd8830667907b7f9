"""Running a TFLite model."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray

_STDERR_LOCK = threading.RLock()  # otherwise a second thread could save, and later restore, the null descriptor


class Model:
    """A TFLite model. Tensors are identified by shape, because conversion changes their names and order."""

    def __init__(self, content: bytes, threads: int = 1) -> None:
        self._interpreter = Interpreter(model_content=content, num_threads=threads)
        with suppress_native_stderr():
            self._interpreter.allocate_tensors()
        self.inputs = _map_shapes_to_indices(self._interpreter.get_input_details())
        self.outputs = _map_shapes_to_indices(self._interpreter.get_output_details())

    def run(self, *arrays: NDArray[Any]) -> None:
        for array in arrays:
            self._interpreter.set_tensor(self.inputs[array.shape], array)
        self._interpreter.invoke()

    def get_input_view(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """Return a writable view of the input tensor, which avoids the copy in `run`.

        LiteRT refuses to run while a view exists. Never bind it to a variable: a profiler, such as Dask's, keeps stack
        frames alive.
        """
        return self._interpreter.tensor(self.inputs[shape])()  # type: ignore[no-any-return]

    def get_output(self, shape: tuple[int, ...]) -> NDArray[Any]:
        """Return a copy of the output tensor."""
        return self._interpreter.get_tensor(self.outputs[shape])  # type: ignore[no-any-return]


def _map_shapes_to_indices(details: list[dict[str, Any]]) -> dict[tuple[int, ...], int]:
    return {tuple(detail["shape"].tolist()): detail["index"] for detail in details}


@contextmanager
def suppress_native_stderr() -> Iterator[None]:
    """Redirect file descriptor 2 to the null device. No setting disables all of LiteRT's and TensorFlow's logs."""
    if sys.stderr is None:  # a program with no console
        yield
        return
    with _STDERR_LOCK:
        sys.stderr.flush()
        saved_descriptor, null_descriptor = os.dup(2), os.open(os.devnull, os.O_WRONLY)
        try:
            os.dup2(null_descriptor, 2)
            yield
        finally:
            os.dup2(saved_descriptor, 2)
            os.close(saved_descriptor)
            os.close(null_descriptor)
