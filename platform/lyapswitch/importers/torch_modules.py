"""A controller from a torch module, by following one call of it, so that any `forward` of supported layers will do."""

import itertools
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from lyapswitch.core.documents import Node
from lyapswitch.core.expressions.graph import variable
from lyapswitch.core.model.layers import Layer, outputs
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.importers.layering import SUPPORTED, Layering, Tensor, UnsupportedError, constant

_JOINING = ("cat", "concat", "concatenate", "stack", "hstack", "column_stack")
_REARRANGING = ("view", "reshape", "flatten", "squeeze", "unsqueeze", "transpose", "t", "permute", "expand", "repeat")
_SELECTING = ("getitem", "get", "select", "narrow", "chunk", "split", "unbind", "expand_as", "view_as", "atleast_2d")
_COPYING = ("clone", "contiguous", "detach", "to", "float", "double", "cpu", "type_as", "as_tensor", "dropout")
_OF_THE_SHAPE = ("size", "dim", "len", "numel", "zeros_like", "ones_like", "full_like", "new_zeros", "new_tensor")
_PARAMETERS = {  # after the first
    "linear": ("weight", "bias"),
    "leaky_relu": ("negative_slope",),
    "clamp": ("min", "max"),
    "clip": ("min", "max"),
    "clamp_min": ("min",),
    "clamp_max": ("max",),
    "hardtanh": ("min_val", "max_val"),
    "batch_norm": ("running_mean", "running_var", "weight", "bias", "training", "momentum", "eps"),
}


def _tensors(value: Any) -> list[torch.Tensor]:
    if isinstance(value, list | tuple):
        return [tensor for part in value for tensor in _tensors(part)]
    return [value] if isinstance(value, torch.Tensor) else []


def _values(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().to(torch.float64, copy=True).numpy()


def _memory(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


class _Tracer(torch.overrides.TorchFunctionMode):
    """Sees every torch function that is called. One that reads the states and is no layer is refused."""

    def __init__(self, states: torch.Tensor) -> None:
        super().__init__()
        self.layering = Layering(states.numel())
        self._known = {id(states): (states, Tensor(None, np.arange(states.numel()).reshape(states.shape)), 0)}
        self._writes = Counter[int]()  # into each block of memory, through any tensor that shares it

    def read(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            known = self._known.get(id(value))
            if self._overwritten(value):
                raise UnsupportedError("it reads a tensor of which a part was overwritten")
            return known[1] if known else constant(_values(value))
        return None if value is None else constant(value)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = "item" if func.__name__ == "__float__" else func.__name__.strip("_"), kwargs or {}
        operands = _tensors([args, list(kwargs.values())])
        varies = any(self._overwritten(x) or self._varies(x) for x in operands)
        try:
            neurons = self._neurons(func, name, args, kwargs)
        except (UnsupportedError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
            if varies:
                func(*args, **kwargs)  # torch's own complaint, if it has one, says more
                cause = str(error) if isinstance(error, UnsupportedError) else "it is called in an unknown way"
                raise UnsupportedError(name, cause) from None
            neurons = None
        versions = [x._version for x in operands]
        result = func(*args, **kwargs)
        for x, version in zip(operands, versions, strict=True):
            if x._version != version and (varies or self._holds_neurons(x)):
                self._writes[_memory(x)] += 1
        for tensor, own in itertools.zip_longest(_tensors(result), neurons or ()):
            self._known.pop(id(tensor), None)
            if own is not None and varies and tensor.dtype not in (torch.float32, torch.float64):
                raise UnsupportedError(name, "it rounds to whole numbers or to fewer than 32 bits")
            if own is not None and tensor.is_floating_point():
                value = None if varies else _values(tensor)
                self._known[id(tensor)] = (tensor, Tensor(value, own), self._writes[_memory(tensor)])
        return result

    def _varies(self, x: torch.Tensor) -> bool:
        return id(x) in self._known and self._known[id(x)][1].value is None

    def _overwritten(self, x: torch.Tensor) -> bool:
        return self._writes[_memory(x)] != (self._known[id(x)][2] if id(x) in self._known else 0)

    def _holds_neurons(self, x: torch.Tensor) -> bool:
        return any(_memory(other) == _memory(x) for other, _, _ in self._known.values() if other is not x)

    def _neurons(self, func: Callable[..., Any], name: str, args: Any, kwargs: dict[str, Any]) -> list[np.ndarray]:
        training = kwargs.get("training") or kwargs.get("train") or (name == "dropout" and any(args[2:]))
        if training or kwargs.get("rounding_mode") or kwargs.get("out") is not None:
            raise UnsupportedError("it is in training mode, rounds or has `out`; call .eval() on the policy")
        if name in _OF_THE_SHAPE:
            if any(self.read(x).value is None for x in _tensors([args[1:], list(kwargs.values())])):
                raise UnsupportedError("it copies the states into a new tensor; use torch.cat or torch.stack")
            return []
        if name == "get" and not isinstance(func(*args), torch.Tensor):
            return []
        if name not in (*_JOINING, *_REARRANGING, *_SELECTING, *_COPYING):
            keys = _PARAMETERS.get(name, ("other",))
            neurons = self._layer(name, self.read(args[0]), dict(zip(keys, args[1:], strict=False)) | kwargs)
            if len(args[1:]) > len(keys):
                raise UnsupportedError("it has more arguments than are known; pass them by name")
            return [neurons]
        parts = list(map(self.read, _tensors(args[0])))
        if all(part.neurons is None for part in parts):
            return []
        if name in _COPYING:
            if not isinstance(args[0], torch.Tensor):
                raise UnsupportedError("it copies the states into a new tensor; use torch.cat or torch.stack")
            return [parts[0].neurons]
        numbered = [torch.tensor(self.layering.neurons(part).copy()) for part in parts]
        moved = func(numbered if name in _JOINING else numbered[0], *args[1:], **kwargs)
        return [part.numpy() for part in _tensors(moved)]

    def _layer(self, name: str, x: Tensor, settings: dict[str, Any]) -> np.ndarray:
        def get(key: str, default: Any = None) -> Any:
            return self.read(default if settings.get(key) is None else settings[key])

        layering, alpha = self.layering, float(settings.get("alpha", 1))
        match name:
            case "linear":
                return layering.matmul(x, constant(get("weight").constant.T), get("bias"))
            case "matmul" | "mm":
                return layering.matmul(x, get("other"))
            case "add" | "radd" | "iadd":
                return layering.sum((1.0, x), (alpha, get("other")))
            case "sub" | "isub":
                return layering.sum((1.0, x), (-alpha, get("other")))
            case "rsub":
                return layering.sum((-alpha, x), (1.0, get("other")))
            case "mul" | "rmul" | "imul":
                return layering.multiply(x, get("other"))
            case "div" | "truediv" | "itruediv":
                return layering.divide(x, get("other"))
            case "neg":
                return layering.sum((-1.0, x))
            case "relu" | "tanh" | "sigmoid" | "sin" | "cos":
                return layering.activate(x, name)
            case "leaky_relu" | "abs":
                slope = -1.0 if name == "abs" else float(settings.get("negative_slope", 0.01))
                return layering.activate(x, "leaky_relu", slope=slope)
            case "clamp" | "clip" | "clamp_min" | "clamp_max":
                return layering.clip(x, get("min"), get("max"))
            case "hardtanh" | "relu6":
                low, high = (0, 6) if name == "relu6" else (-1, 1)
                return layering.clip(x, get("min_val", low), get("max_val", high))
            case "min" | "max" | "minimum" | "maximum" if isinstance(settings.get("other"), torch.Tensor):
                return layering.extreme(x, get("other"), name.startswith("max"))
            case "batch_norm":
                statistics = [get("weight", 1), get("bias", 0), get("running_mean"), get("running_var")]
                return layering.normalise(x, statistics, settings["eps"])
            case "bool" | "item" | "numpy" | "tolist" | "gt" | "lt" | "ge" | "le":
                raise UnsupportedError("a policy cannot branch on the states, nor take them out of torch")
        raise UnsupportedError(f"use {SUPPORTED}")


def trace(module: torch.nn.Module, inputs: int, place: Node) -> list[Layer]:
    """The layers of a module that takes rows of that many values. Raises InputError, at `place`, if it cannot."""
    if any(isinstance(part, torch.jit.ScriptModule) for part in module.modules()):
        place.fail("a TorchScript module cannot be read; give the module that it was made from, or an ONNX file")
    stored = [part for part in (*module.parameters(), *module.buffers()) if part.is_floating_point()]
    like = stored[0].detach() if stored else torch.zeros(0)
    states = like.new_zeros(1, inputs)
    tracer = _Tracer(states)
    try:
        with torch.no_grad():
            with tracer:
                result = module(states)
            if not isinstance(result, torch.Tensor):
                raise TypeError(f"it returns a {type(result).__name__}, not one tensor")
            layers = tracer.layering.finish(tracer.read(result))
            agrees = _agrees(module, layers, like, inputs)
    except UnsupportedError as error:
        owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
        owner = [module, *(part for part in owners if isinstance(part, torch.nn.Module))][-1]
        place.fail(f"`{error.args[0]}` in the layer {type(owner).__name__} is not supported: {error.args[-1]}")
    except (RuntimeError, TypeError, ValueError, IndexError, OverflowError) as error:
        place.fail(f"the policy cannot be run on a row of {inputs} values: {str(error)[:200]}")
    if not agrees:
        place.fail(
            "the policy is random, has a memory, depends on the rest of its batch, or writes into part of a tensor, "
            "so no layers stand for it"
        )
    return layers


def _agrees(module: torch.nn.Module, layers: Sequence[Layer], like: torch.Tensor, inputs: int) -> bool:
    """Whether the module gives what the layers do, up to its own rounding, twice alike, and in a batch too."""
    rows = np.random.default_rng(0).standard_normal((12, inputs)) * np.geomspace(0.01, 10, 12)[:, None]
    rows = rows.astype(np.float32).astype(float)

    def theirs() -> np.ndarray:
        return np.array([module(like.new_tensor(row[None])).flatten().tolist() for row in rows])

    first, second = theirs(), theirs()
    if not all(np.isfinite(part).all() for layer in layers for part in (layer.weights, layer.bias) if part is not None):
        raise ValueError("it has a weight that is NaN or infinite")
    ours = Tape(outputs(layers, list(map(variable, range(inputs)))))(rows)
    others = [ours]
    with suppress(Exception):  # it may take only one row at a time
        batch = np.resize(rows, (len(rows) + inputs, inputs))  # so that no other axis has the batch's length
        together = _values(module(like.new_tensor(batch))).reshape(len(batch), first.shape[1])
        others.append(together[: len(rows)])
    tolerance = 1e-3 * np.abs(first).max() + 1e-6
    return np.array_equal(first, second) and all(np.allclose(one, first, rtol=0, atol=tolerance) for one in others)
