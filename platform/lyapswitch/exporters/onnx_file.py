"""A program as an ONNX model."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from lyapswitch.exporters.program import Program, Symbol

OPSET, IR_VERSION = 17, 8  # which runtimes have read since 2022


class _Onnx:
    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.whole = False  # whether the result is a mode's number

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self.emit, name)

    def _name(self, operand: Any) -> str:
        if isinstance(operand, Symbol):
            return operand.content
        integers = isinstance(operand, np.ndarray) and operand.dtype.kind == "i"
        array = operand if integers else np.array(operand, self.dtype)
        self.constants.append(onnx.numpy_helper.from_array(array, f"constant{len(self.constants)}"))
        return self.constants[-1].name

    def emit(self, name: str, *operands: Any, **settings: Any) -> Symbol:
        output = f"block{len(self.nodes)}"
        names = list(map(self._name, operands))
        self.nodes.append(helper.make_node(name[0].upper() + name[1:], names, [output], **settings))
        return Symbol(self.emit, output)

    def take(self, blocks: Sequence[Symbol], columns: np.ndarray) -> Symbol:
        joined = self.emit("Concat", *blocks, axis=1) if len(blocks) > 1 else blocks[0]
        return self.emit("Gather", joined, columns.astype(np.int64), axis=1)

    def linear(self, block: Symbol, weights: np.ndarray, bias: np.ndarray) -> Symbol:
        return self.emit("Gemm", block, weights, bias, transB=1)

    def clip(self, block: Symbol, low: np.ndarray, high: np.ndarray) -> Symbol:
        low, high = low.astype(float), high.astype(float)
        least, most = low.astype(self.dtype), high.astype(self.dtype)  # rounded inward, so that the limits are kept
        least = np.where(least < low, np.nextafter(least, np.inf), least)
        most = np.where(most > high, np.nextafter(most, -np.inf), most)
        return self.emit("Min", self.emit("Max", block, least), most)

    def argmin(self, block: Symbol) -> Symbol:
        return self.emit("ArgMin", block, axis=1)

    def lookup(self, block: Symbol, table: np.ndarray) -> Symbol:
        self.whole, integer = True, onnx.TensorProto.INT64
        return self.emit("Cast", self.emit("Gather", table, self.emit("Cast", block, to=integer)), to=integer)


def model(program: Program, name: str, width: int | None, description: str, dtype: str) -> onnx.ModelProto:
    """From `states`, of shape (N, n), to `name`, of shape (N, width), or (N,) if there is no width."""
    library = _Onnx(np.dtype(dtype))
    result = program.run(library, Symbol(library.emit, "states"))
    if width is None:
        result = library.emit("Squeeze", result, np.array([1], np.int64))
    library.nodes.append(helper.make_node("Identity", [result.content], [name]))
    kind = helper.np_dtype_to_tensor_dtype(library.dtype)
    states = helper.make_tensor_value_info("states", kind, ["N", program.states])
    shape: list[Any] = ["N"] if width is None else ["N", width]
    output = helper.make_tensor_value_info(name, onnx.TensorProto.INT64 if library.whole else kind, shape)
    graph = helper.make_graph(library.nodes, name, [states], [output], library.constants, description)
    versions = [helper.make_opsetid("", OPSET)]
    return helper.make_model(graph, producer_name="lyapswitch", ir_version=IR_VERSION, opset_imports=versions)
