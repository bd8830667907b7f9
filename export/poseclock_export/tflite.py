"""Conversion from Keras to TFLite. Inputs and outputs stay float32, with a batch size of 1, as LiteRT.js requires."""

import contextlib
import copy
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from poseclock.errors import PoseclockError
from poseclock.pose.litert import suppress_native_stderr
from poseclock.pose.pruning import serialize_model
from poseclock.types import Floats
from poseclock_export.trained import Inputs

_OPERATOR_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
_WEIGHTED_OPERATORS = {"FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"}
_FLOAT16_DEQUANTIZE_VERSION = 3  # the first version of DEQUANTIZE that accepts float16


def to_float32(model: keras.Model) -> bytes:
    with suppress_output():
        return bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())


def to_float16(float32_model: bytes) -> bytes:
    """Convert only the layers' weights to float16. The converter would also round each division's epsilon to 0."""
    model = schema.ModelT.InitFromPackedBuf(float32_model, 0)
    graph, code = model.subgraphs[0], schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.DEQUANTIZE
    code.version = _FLOAT16_DEQUANTIZE_VERSION
    model.operatorCodes.append(code)
    original_data: dict[int, Any] = {}  # by buffer index, because equal weights use one buffer
    for index in sorted({operator.inputs[1] for operator in _find_weighted_operators(model)}):
        tensor32, tensor16 = graph.tensors[index], copy.copy(graph.tensors[index])
        if (data := original_data.setdefault(tensor32.buffer, model.buffers[tensor32.buffer].data)) is None:
            continue
        model.buffers[tensor32.buffer].data = data.view(np.float32).astype(np.float16).view(np.uint8)
        tensor16.type, tensor16.name, tensor32.buffer = schema.TensorType.FLOAT16, tensor32.name + b"_float16", 0
        dequantize = schema.OperatorT()
        dequantize.opcodeIndex, dequantize.inputs, dequantize.outputs = (
            len(model.operatorCodes) - 1,
            [len(graph.tensors)],
            [index],
        )
        graph.tensors.append(tensor16)
        graph.operators.insert(0, dequantize)
    return serialize_model(model)


def to_dynamic(model: keras.Model) -> bytes:
    """Apply dynamic-range quantization: the weights are int8, and the activations are scaled at run time."""
    with suppress_output():
        converter = _create_quantizing_converter(model)
        # Per-channel scales would need a newer operator than tflite-runtime 2.14 has.
        converter._experimental_disable_per_channel_quantization_for_dense_layers = True
        return bytes(converter.convert())


def to_int8(model: keras.Model, calibration: Inputs) -> bytes:
    """Quantize only the dense layers and convolutions, because int8 would clip the raw coordinates."""

    def iter_examples() -> Iterator[dict[str, Floats]]:
        for row in zip(*calibration, strict=True):
            yield {tensor.name: value[None] for tensor, value in zip(model.inputs, row, strict=True)}

    with suppress_output():
        converter = _create_quantizing_converter(model)
        converter.representative_dataset = iter_examples
        options = tf.lite.experimental.QuantizationDebugOptions(
            denylisted_ops=[name for name in _OPERATOR_NAMES.values() if name not in _WEIGHTED_OPERATORS]
        )
        quantizer = tf.lite.experimental.QuantizationDebugger(
            converter=converter, debug_dataset=iter_examples, debug_options=options
        )
        content = bytes(quantizer.get_nondebug_quantized_model())
    if unexpected := list_int8_operator_types(content) - {"QUANTIZE", *_WEIGHTED_OPERATORS}:
        raise PoseclockError(f"the converter also quantized {', '.join(sorted(unexpected))}, which must stay in float")
    return content


@contextlib.contextmanager
def suppress_output() -> Iterator[None]:
    """Suppress the converters' standard output, warnings and logging."""
    logging.disable()
    try:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            suppress_native_stderr(),
            warnings.catch_warnings(action="ignore"),
        ):
            yield
    finally:
        logging.disable(logging.NOTSET)


def list_int8_operator_types(content: bytes) -> set[str]:
    """Return the types of the operators that have an int8 output."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[0]
    return {
        _get_operator_type(model, operator)
        for operator in graph.operators
        if graph.tensors[operator.outputs[0]].type == schema.TensorType.INT8
    }


def list_quantized_operators(content: bytes) -> list[str]:
    """Return the output names of the operators whose weights are stored in fewer than 32 bits."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    tensors, operators = model.subgraphs[0].tensors, model.subgraphs[0].operators
    weights = {
        index
        for index, tensor in enumerate(tensors)
        if tensor.type in (schema.TensorType.INT8, schema.TensorType.FLOAT16)
        and model.buffers[tensor.buffer].data is not None
    }
    weights |= {operator.outputs[0] for operator in operators if operator.inputs[0] in weights}
    return [tensors[operator.outputs[0]].name.decode() for operator in operators if weights & {*operator.inputs[1:]}]


def list_activation_indices(content: bytes) -> list[int]:
    """Return the tensor indices of the inputs and outputs of the dense layers and convolutions."""
    operators = _find_weighted_operators(schema.ModelT.InitFromPackedBuf(content, 0))
    return sorted({int(index) for operator in operators for index in (operator.inputs[0], operator.outputs[0])})


def _create_quantizing_converter(model: keras.Model) -> Any:
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    return converter


def _find_weighted_operators(model: Any) -> list[Any]:
    return [
        operator
        for operator in model.subgraphs[0].operators
        if _get_operator_type(model, operator) in _WEIGHTED_OPERATORS
    ]


def _get_operator_type(model: Any, operator: Any) -> str:
    return str(_OPERATOR_NAMES[model.operatorCodes[operator.opcodeIndex].builtinCode])
