"""A controller from an ONNX file. The file is data: only the standard operators listed here are ever evaluated."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from lyapswitch.core.documents import Node
from lyapswitch.core.model.layers import Layer
from lyapswitch.importers.layering import SUPPORTED, Layering, Tensor, UnsupportedError, constant

MAX_BYTES = 64_000_000
_ACTIVATIONS = ("Relu", "Tanh", "Sigmoid", "Sin", "Cos")
_ARITHMETIC = ("Gemm", "MatMul", "Add", "Sub", "Mul", "Div", "Neg", "Abs", "LeakyRelu", "Clip", "Min", "Max")
_LAYERS = (*_ACTIVATIONS, *_ARITHMETIC, "BatchNormalization", "Cast", "CastLike", "Dropout")
_REARRANGING = ("Identity", "Flatten", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile")
_SELECTING = ("Concat", "Slice", "Gather", "Split")
_ON_CONSTANTS = ("Constant", "ConstantOfShape", "Sqrt", "Exp", "Pow", "Reciprocal", "Equal", "Where")
_KNOWN = (*_LAYERS, *_REARRANGING, *_SELECTING, *_ON_CONSTANTS, "Shape")
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE)


def read_onnx(path: Path, inputs: int, place: Node) -> list[Layer]:
    """The layers of the file's network, which takes that many values. Raises InputError, at `place`, if it cannot."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        place.fail(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        model = onnx.load(path, format="protobuf")
        values = {part.name: constant(onnx.numpy_helper.to_array(part)) for part in model.graph.initializer}
    except OSError as error:
        place.fail(f"{error.filename or path} cannot be read: {error.strerror}")
    except onnx.checker.ValidationError as error:
        place.fail(f"the weights that {path} keeps in another file cannot be read: {error}")
    except Exception:  # protobuf's or NumPy's, for a damaged file
        place.fail(f"{path} is not an ONNX file; export the policy with torch.onnx.export")
    graph, layering = model.graph, Layering(inputs)
    given = [part for part in graph.input if part.name not in values]
    if len(given) != 1 or len(graph.output) != 1:
        place.fail(f"the network must have one input and one output, not {len(given)} and {len(graph.output)}")
    values[given[0].name] = Tensor(None, np.arange(inputs).reshape(_shape(given[0], inputs, place)))
    versions = {entry.domain: entry.version for entry in model.opset_import}
    versions = {"": versions.get("", versions.get("ai.onnx", 1))}
    for node in graph.node:
        name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
        if name not in _KNOWN:
            place.fail(f"the layer {name[:60]} is not supported; use {SUPPORTED}")
        try:
            operands = [values[key] if key else None for key in node.input]
            values |= zip(node.output, _results(layering, node, operands, versions), strict=False)
        except UnsupportedError as error:
            place.fail(f"the layer {name} is not supported here: {error}")
        except (ValueError, TypeError, LookupError, RuntimeError, AttributeError) as error:
            place.fail(f"the layer {name} is malformed, or does not fit the one before it: {str(error)[:200]}")
    try:
        return layering.finish(values[graph.output[0].name])
    except KeyError, UnsupportedError:
        place.fail("no layer of a size within the limits computes the network's output")


def _shape(given: Any, inputs: int, place: Node) -> list[int]:
    """The input's shape for a batch of one."""
    if given.type.tensor_type.elem_type not in _FLOATS:
        place.fail("the network's input must be of 32-bit or 64-bit floating-point numbers")
    shape = [dimension.dim_value or 1 for dimension in given.type.tensor_type.shape.dim] or [1, inputs]
    if np.prod(shape) != inputs and np.prod(shape[1:]) == inputs and len(shape) > 1:
        shape[0] = 1
    if np.prod(shape) != inputs:
        place.fail(f"the network takes an input of shape {shape}, but {inputs} values are fed to it")
    return shape


def _results(layering: Layering, node: Any, operands: list[Any], versions: dict[str, int]) -> list[Tensor]:
    def run(arrays: list[Any]) -> list[np.ndarray]:
        names = [f"input{k}" if key else "" for k, key in enumerate(node.input)]
        alone = onnx.helper.make_node(node.op_type, names, [key for key in node.output if key])
        alone.attribute.extend(node.attribute)
        ends = [
            [onnx.helper.make_empty_tensor_value_info(key) for key in keys if key] for keys in (names, alone.output)
        ]
        evaluator = ReferenceEvaluator(onnx.helper.make_graph([alone], "node", ends[0], ends[1]), opsets=versions)
        feeds = {key: array for key, array in zip(names, arrays, strict=True) if key}
        return list(map(np.asarray, evaluator.run(None, feeds)))

    kind, present = node.op_type, [x for x in operands if x is not None]
    if kind == "Shape":
        return [constant(run([np.zeros(present[0].shape)])[0])]
    varies = any(x.value is None for x in present)
    values: list[Any] = [None] * len(node.output) if varies else run([x and x.value for x in operands])
    if not varies and (kind in _ON_CONSTANTS or values[0].dtype.kind != "f"):
        return list(map(constant, values))
    try:
        if kind == "BatchNormalization" and any(node.output[1:]):  # how older versions of ONNX say so
            raise UnsupportedError("it is in training mode")
        if kind in _LAYERS:
            settings = {entry.name: onnx.helper.get_attribute_value(entry) for entry in node.attribute}
            return [Tensor(values[0], _layer(layering, kind, [*operands, None, None], settings))]
        data = len(operands) if kind == "Concat" else 1
        if kind in _ON_CONSTANTS or any(x.value is None for x in present[data:]):
            raise UnsupportedError(f"it reads a value that depends on the states; use {SUPPORTED}")
        if all(x.neurons is None for x in operands[:data]):
            return list(map(constant, values))
        moved = run([*map(layering.neurons, operands[:data]), *(x and x.value for x in operands[data:])])
        return list(map(Tensor, values, moved, strict=True))
    except UnsupportedError:
        if varies:
            raise
        return list(map(constant, values))


def _layer(layering: Layering, kind: str, operands: list[Any], settings: dict[str, Any]) -> np.ndarray:
    a, b, c, *_ = operands
    if settings.get("axis") is not None or settings.get("training_mode"):
        raise UnsupportedError("it is in training mode, or from a very old version of ONNX")
    match kind:
        case "Gemm":
            a, b = (_transposed(x) if settings.get(key) else x for x, key in ((a, "transA"), (b, "transB")))
            alpha, beta = settings.get("alpha", 1.0), settings.get("beta", 1.0)
            if alpha == beta == 1:
                return layering.matmul(a, b, c)
            return layering.sum((alpha, Tensor(None, layering.matmul(a, b))), (beta, c or constant(0.0)))
        case "MatMul":
            return layering.matmul(a, b)
        case "Add" | "Sub":
            return layering.sum((1.0, a), (1.0 if kind == "Add" else -1.0, b))
        case "Mul":
            return layering.multiply(a, b)
        case "Div":
            return layering.divide(a, b)
        case "Neg":
            return layering.sum((-1.0, a))
        case "Abs" | "LeakyRelu":
            slope = -1.0 if kind == "Abs" else settings.get("alpha", float(np.float32(0.01)))
            return layering.activate(a, "leaky_relu", slope=slope)
        case "Clip":
            ends = (constant(settings[key]) if key in settings else end for key, end in (("min", b), ("max", c)))
            return layering.clip(a, *ends)
        case "Min" | "Max":
            for other in filter(None, operands[1:]):
                a = Tensor(None, layering.extreme(a, other, kind == "Max"))
            return layering.neurons(a)
        case "BatchNormalization":
            return layering.normalise(a, operands[1:5], settings.get("epsilon", 1e-5))
        case "Cast" | "CastLike" | "Dropout":
            if kind == "Dropout" and c is not None and c.constant.any():
                raise UnsupportedError("it is in training mode")
            narrow = kind == "CastLike" and b.value is not None and b.value.dtype not in (np.float32, np.float64)
            if narrow or settings.get("to", _FLOATS[0]) not in _FLOATS:
                raise UnsupportedError("it rounds to whole numbers or to fewer than 32 bits")
            if a.neurons is None:
                raise UnsupportedError("it is a plain constant")
            return a.neurons
    return layering.activate(a, kind.lower())


def _transposed(x: Tensor) -> Tensor:
    return Tensor(*(None if part is None else part.T for part in x))
