"""Conversion from Keras to ONNX, through tf2onnx."""

import tempfile
from pathlib import Path

import keras
import onnx
import tensorflow as tf

from poseclock.classification.onnx_model import load_onnxruntime
from poseclock.types import Floats
from poseclock_export.tflite import suppress_output
from poseclock_export.trained import INPUT_NAMES, Inputs

OPSET = 17
_OUTPUT_NAMES = ("probabilities", "variants")
_WEIGHTED_OPERATORS = ["Conv", "Gemm", "MatMul"]


def to_float32(model: keras.Model) -> bytes:
    load_onnxruntime()  # this disables telemetry, so it must run before tf2onnx imports onnxruntime
    signature = [
        tf.TensorSpec(tensor.shape, tf.float32, name) for tensor, name in zip(model.inputs, INPUT_NAMES, strict=True)
    ]

    def call_with_named_outputs(poses: tf.Tensor, ages_s: tf.Tensor) -> dict[str, tf.Tensor]:
        return dict(zip(_OUTPUT_NAMES, keras.tree.flatten(model([poses, ages_s])), strict=False))

    with suppress_output():
        import tf2onnx

        # `from_keras` does not support Keras 3.
        converted, _ = tf2onnx.convert.from_function(
            tf.function(call_with_named_outputs, autograph=False), signature, opset=OPSET
        )
    if unsupported := sorted({node.op_type for node in converted.graph.node if not onnx.defs.has(node.op_type)}):
        raise ValueError(f"ONNX has no operator for {', '.join(unsupported)}")
    return bytes(converted.SerializeToString())


def to_int8(float32_model: bytes, calibration: Inputs) -> bytes:
    """Quantize the dense layers and convolutions. Weights use 7 bits, because x86 without VNNI saturates on 8."""
    load_onnxruntime()
    from onnxruntime import quantization

    rows = zip(*calibration, strict=True)
    feeds = ({name: value[None] for name, value in zip(INPUT_NAMES, row, strict=True)} for row in rows)

    class CalibrationReader:
        def get_next(self) -> dict[str, Floats] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory(prefix="poseclock-") as directory, suppress_output():
        source, target = Path(directory, "float32.onnx"), Path(directory, "int8.onnx")
        source.write_bytes(float32_model)
        quantization.quantize_static(
            source,
            target,
            CalibrationReader(),
            op_types_to_quantize=_WEIGHTED_OPERATORS,
            per_channel=True,
            reduce_range=True,
            extra_options={"MatMulConstBOnly": True},
        )
        return target.read_bytes()


def list_quantized_operators(content: bytes) -> list[str]:
    """Return the names of the operators whose weights are stored in int8."""
    graph = onnx.load_from_string(content).graph
    int8_initializers = {tensor.name for tensor in graph.initializer if tensor.data_type == onnx.TensorProto.INT8}
    weights = {node.output[0] for node in graph.node if int8_initializers.intersection(node.input[:1])}
    return [node.name for node in graph.node if weights.intersection(node.input)]
