"""Quantizing the landmark model's backbone to int8. Only weights are used, so every machine gets the same model.

Integer sums are exact on every processor. No float is quantized again after them, so the phone runtime agrees.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

from poseclock.pose.pruning import prune_model, serialize_model

Doubles = NDArray[np.float64]
Op, Type = schema.BuiltinOperator, schema.TensorType

_CHANNEL_AXES = {Op.CONV_2D: 0, Op.DEPTHWISE_CONV_2D: 3}  # of each operator's weight tensor
_RELU6 = 6.0
_TYPICAL_ACTIVATION = 0.4  # the usual output of a ReLU6 layer
_RANGE_IN_WEIGHT_NORMS = 8.0  # a linear layer's maximum deviation from its typical output
_MIN_WEIGHT_STEP = 1e-6  # so that a dead channel's bias fits in 32 bits


@dataclass(frozen=True)
class _QuantizedTensor:
    """The int8 form of a float tensor. A linear layer's channel means differ widely, so `shift` is subtracted."""

    index: int
    step: float
    shift: Doubles | None


def quantize_backbone(content: bytes) -> bytes:
    """Quantize the pruned full model. The input stays float, as do the heads, which are cheap and sensitive."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    _BackboneQuantizer(model).rewrite_graph()
    prune_model(model)
    return serialize_model(model)


class _BackboneQuantizer:
    def __init__(self, model: schema.ModelT) -> None:
        self._model, self._graph = model, model.subgraphs[0]
        dequantizers = (op for op in self._graph.operators if self._get_opcode(op) == Op.DEQUANTIZE)
        self._weights = {op.outputs[0]: self._read_float16(op.inputs[0]) for op in dequantizers}
        self._quantized_tensors: dict[int, _QuantizedTensor] = {}

    def rewrite_graph(self) -> None:
        graph = self._graph
        first, second, *_ = (op for op in graph.operators if self._get_opcode(op) in _CHANNEL_AXES)
        self._rescale_first_layer(first, second)
        operators = [
            self._create_operator(
                Op.QUANTIZE, [graph.inputs[0]], self._add_quantized_tensor(graph.inputs[0], 1 / 255, None)
            )
        ]
        kinds = [self._get_opcode(operator) for operator in graph.operators]
        last_block = max(index for index in range(kinds.index(Op.RESIZE_BILINEAR)) if kinds[index] == Op.ADD)
        for index, operator in enumerate(graph.operators):
            operators.append(operator)
            if index <= last_block and self._is_backbone(operator):
                output = operator.outputs[0]
                self._quantize_operator(operator)
                operators += self._create_dequantizers(output)  # pruned unless it is read
        graph.operators = operators

    def _rescale_first_layer(self, first: schema.OperatorT, depthwise: schema.OperatorT) -> None:
        """Scale up the first layer's channels, and divide the next layer's weights by the same gain.

        One channel never exceeds 0.03, which is a single quantization step.
        """
        kernel, bias = (self._weights[index] for index in first.inputs[1:])
        max_activation = bias + kernel.clip(0).sum(axis=(1, 2, 3))
        gain = _RELU6 / np.where(max_activation > 0, np.minimum(max_activation, _RELU6), _RELU6)
        kernel *= gain[:, None, None, None]
        bias *= gain
        self._weights[depthwise.inputs[1]] /= gain

    def _is_backbone(self, operator: schema.OperatorT) -> bool:
        kind = self._get_opcode(operator)
        return (
            kind in (*_CHANNEL_AXES, Op.ADD, Op.PAD)
            and all(index in self._quantized_tensors for index in operator.inputs[: 2 if kind == Op.ADD else 1])
            and (
                kind != Op.DEPTHWISE_CONV_2D or self._quantized_tensors[operator.inputs[0]].shift is None
            )  # it pads with zeros
        )

    def _quantize_operator(self, operator: schema.OperatorT) -> None:
        kind, source, others = (
            self._get_opcode(operator),
            self._quantized_tensors[operator.inputs[0]],
            operator.inputs[1:],
        )
        step, shift = source.step, source.shift
        if kind == Op.ADD:
            other = self._quantized_tensors[others[0]]
            assert shift is not None and other.shift is not None
            step, shift, others = math.hypot(step, other.step), shift + other.shift, [other.index]
        elif kind in _CHANNEL_AXES:
            kernel, bias = (self._weights[index] for index in others)
            step, shift = _RELU6 / 255, None
            if source.shift is not None:
                bias = bias + (kernel * source.shift).sum(axis=(1, 2, 3))
            if operator.builtinOptions.fusedActivationFunction == schema.ActivationFunctionType.NONE:
                step = _RANGE_IN_WEIGHT_NORMS * math.sqrt(np.square(kernel).sum() / len(bias)) / 127
                shift = bias + _TYPICAL_ACTIVATION * kernel.sum(axis=(1, 2, 3))
                bias = bias - shift
            others = self._quantize_filter(kernel, bias, _CHANNEL_AXES[kind], source)
        operator.inputs = [source.index, *others]
        operator.outputs = [self._add_quantized_tensor(operator.outputs[0], step, shift)]

    def _quantize_filter(self, kernel: Doubles, bias: Doubles, axis: int, source: _QuantizedTensor) -> list[int]:
        """Add the quantized weight and bias tensors, and return their indices."""
        by_channel = np.moveaxis(kernel, axis, 0)
        rows = by_channel.reshape(len(bias), -1)
        steps = np.maximum(abs(rows).max(axis=1) / 127, _MIN_WEIGHT_STEP)
        integers = _round_preserving_sum(rows / steps[:, None])
        rounding_bias = (integers.sum(axis=1) * steps - rows.sum(axis=1)) * (
            _TYPICAL_ACTIVATION if source.shift is None else 0
        )
        integer_bias = np.round((bias - rounding_bias) / (steps * source.step))
        return [
            self._add_constant(np.moveaxis(integers.reshape(by_channel.shape), 0, axis), Type.INT8, steps, axis),
            self._add_constant(integer_bias, Type.INT32, steps * source.step),
        ]

    def _create_dequantizers(self, index: int) -> list[schema.OperatorT]:
        quantized = self._quantized_tensors[index]
        if quantized.shift is None:
            return [self._create_operator(Op.DEQUANTIZE, [quantized.index], index)]
        centred = self._add_tensor(self._graph.tensors[index].shape, Type.FLOAT32)
        add = self._create_operator(Op.ADD, [centred, self._add_constant(quantized.shift, Type.FLOAT32)], index)
        add.builtinOptionsType, add.builtinOptions = schema.BuiltinOptions.AddOptions, schema.AddOptionsT()
        return [self._create_operator(Op.DEQUANTIZE, [quantized.index], centred), add]

    def _add_quantized_tensor(self, index: int, step: float, shift: Doubles | None) -> int:
        scale = schema.QuantizationParametersT(scale=[step], zeroPoint=[-128 if shift is None else 0])
        quantized = self._quantized_tensors[index] = _QuantizedTensor(
            self._add_tensor(self._graph.tensors[index].shape, Type.INT8, scale), step, shift
        )
        return quantized.index

    def _add_constant(self, values: Doubles, kind: int, steps: Doubles | None = None, axis: int = 0) -> int:
        stored = values.astype({Type.INT8: np.int8, Type.INT32: np.int32, Type.FLOAT32: np.float32}[kind])
        self._model.buffers.append(schema.BufferT(np.frombuffer(stored.tobytes(), np.uint8)))
        scale = (
            None
            if steps is None
            else schema.QuantizationParametersT(
                scale=steps.tolist(), zeroPoint=[0] * len(steps), quantizedDimension=axis
            )
        )
        return self._add_tensor(values.shape, kind, scale, len(self._model.buffers) - 1)

    def _add_tensor(self, shape: Any, kind: int, scale: Any = None, buffer: int = 0) -> int:
        self._graph.tensors.append(schema.TensorT(shape=list(shape), type=kind, buffer=buffer, quantization=scale))
        return len(self._graph.tensors) - 1

    def _create_operator(self, kind: int, sources: list[int], target: int) -> schema.OperatorT:
        codes = self._model.operatorCodes
        codes.append(schema.OperatorCodeT(deprecatedBuiltinCode=kind, builtinCode=kind, version=2))
        return schema.OperatorT(opcodeIndex=len(codes) - 1, inputs=sources, outputs=[target])

    def _get_opcode(self, operator: schema.OperatorT) -> int:
        return int(self._model.operatorCodes[operator.opcodeIndex].deprecatedBuiltinCode)

    def _read_float16(self, index: int) -> Doubles:
        tensor = self._graph.tensors[index]
        return np.frombuffer(self._model.buffers[tensor.buffer].data, np.float16).reshape(tensor.shape).astype(float)


def _round_preserving_sum(rows: Doubles) -> Doubles:
    """Round `rows` so that each keeps its sum. Inputs share an offset, so a wrong sum would create a false edge."""
    floors = np.floor(rows)
    ranks = np.argsort(np.argsort(floors - rows, kind="stable"))
    return np.asarray(floors + (ranks < np.round((rows - floors).sum(axis=1, keepdims=True)))).clip(-127, 127)
