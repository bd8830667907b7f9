"""Pruning a TFLite model to a subset of its outputs."""

from collections.abc import Collection

import flatbuffers
from ai_edge_litert import schema_py_generated as schema


def prune_to_outputs(content: bytes, input_shape: tuple[int, ...], output_shapes: Collection[tuple[int, ...]]) -> bytes:
    """Keep only the outputs with `output_shapes` and their operators. Raise ValueError if the shapes differ."""
    if not schema.Model.ModelBufferHasIdentifier(content, 0):
        raise ValueError("not a TFLite file")
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    graph = model.subgraphs[0]
    graph.outputs = [index for index in graph.outputs if tuple(graph.tensors[index].shape) in output_shapes]
    if len(graph.outputs) != len(output_shapes) or tuple(graph.tensors[graph.inputs[0]].shape) != input_shape:
        raise ValueError("its inputs and outputs are not BlazePose's")
    prune_model(model)
    return serialize_model(model)


def prune_model(model: schema.ModelT) -> None:
    """Drop the operators and weights that no output needs."""
    graph = model.subgraphs[0]
    needed, operators = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            needed.update(operator.inputs, operator.outputs)
            operators.append(operator)
    graph.operators = operators[::-1]

    for index, tensor in enumerate(graph.tensors):
        if index not in needed:
            tensor.buffer, tensor.sparsity = 0, None
    used = {tensor.buffer for tensor in graph.tensors}
    for index, buffer in enumerate(model.buffers):
        if index not in used:
            buffer.data = None
    model.metadata = model.metadataBuffer = model.signatureDefs = None


def serialize_model(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder(2**20)
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
