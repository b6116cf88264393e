"""The user's own candidates: expressions and torch networks."""

import math
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch.core import documents
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.expansion import NoExpansionError
from lyapswitch.core.expressions.graph import ONE, PI, ZERO, Expr, Op, affine, apply, fold, number, rebuild, substitute
from lyapswitch.core.expressions.parser import Parser
from lyapswitch.core.functions.function import Function
from lyapswitch.core.functions.network import Network
from lyapswitch.core.functions.storage import MAX_WEIGHTS
from lyapswitch.core.functions.symbolic import Symbolic
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, Location
from lyapswitch.core.proof.family import Family
from lyapswitch.importers import is_instance

ACTIVATIONS = "Tanh, Sigmoid, Softplus, SiLU, Mish, LogSigmoid, Tanhshrink, GELU"


def adopt(system: System, candidates: Mapping[str, Any]) -> dict[str, Function]:
    """A function for each mode. Modes that are given the same object, or equal expressions, share one."""
    if not isinstance(candidates, Mapping):
        raise InputError(f"candidates must map each mode's name to its function: {list(system.modes)}")
    given = {system.mode(name).name: candidate for name, candidate in candidates.items()}
    expressions: dict[Expr, Symbolic] = {}
    networks: dict[int, Function] = {}
    functions: dict[str, Function] = {}
    for name in system.modes:
        if name not in given:
            raise InputError(f"candidates: the mode '{name}' has none")
        candidate = given[name]
        if is_instance(candidate, "sympy", "Basic"):
            from lyapswitch.importers.sympy_text import to_text

            candidate = to_text(candidate, documents.Node(None, "candidates", name), system.names)
        node = documents.Node(candidate if isinstance(candidate, str) else None, "candidates", name)
        if isinstance(candidate, str):
            function = _from_text(system, node)
            functions[name] = shared = expressions.setdefault(function.expr, Symbolic(function.expr))
            shared.requirements += function.requirements
        else:
            functions[name] = networks.get(id(candidate)) or _from_torch(system, candidate, node)
            networks[id(candidate)] = functions[name]
    return functions


def given_family(system: System, dwell: Expr, candidates: Mapping[str, Any]) -> Family:
    """The candidates as multiple Lyapunov functions."""
    given = adopt(system, candidates)
    functions = list(dict.fromkeys(given.values()))
    serves = {Location(mode): functions.index(function) for mode, function in given.items()}
    return Family(FunctionAssignment(system, dwell, serves), functions)


def storable(system: System, function: Function) -> Function:
    """The function as a certificate can hold it. That moves it by the rounding of the equilibrium, at most."""
    if isinstance(function, Network):
        first = function.biases[0] + function.weights[0] @ system.centre
        return Network(function.weights, [first, *function.biases[1:]], system.n)
    assert isinstance(function, Symbolic)
    (expr,) = fold(
        [function.expr], lambda node, args: number(0.5) if node.op is Op.UNKNOWN else rebuild(node.op, args, node.data)
    )
    return Symbolic(expr)


def _from_text(system: System, node: documents.Node) -> Symbolic:
    names = dict(system.names)
    if part := system.projection:  # the candidate is read with the states that do not matter at their equilibrium
        states = substitute(part.inverse, {i: y + system.origin[i] for i, y in enumerate(system.y)})
        constants = {name: value for name, value in part.whole.names.items() if not value.free}
        names = constants | dict(zip(part.whole.states, states, strict=True))
    parser = Parser(names, smooth=True)
    for name, text in (part.whole if part else system).definitions.items():
        with suppress(InputError):  # one that has a kink, or reads an input, stays unknown
            parser.define(name, documents.wrap(text, name))
        parser.requirements()
    expr = parser.expression(node)
    if expr.free >> system.n:
        node.fail("a candidate cannot depend on a parameter with a range")
    try:
        system.expansion.origin(expr)
    except NoExpansionError:
        node.fail("the candidate is undefined at the equilibrium")
    return Symbolic(expr, parser.requirements())


def _layers(module: Any) -> list[Any]:
    import torch

    if type(module).forward is not torch.nn.Sequential.forward:
        return [] if type(module) is torch.nn.Identity else [module]
    return [layer for child in module for layer in _layers(child)]


def _from_torch(system: System, module: Any, node: documents.Node) -> Function:
    import torch

    if not isinstance(module, torch.nn.Module):
        node.fail(
            f"a candidate is an expression (SymPy, or as text) or a torch.nn.Sequential, not {type(module).__name__}"
        )
    if any(part._forward_hooks or part._forward_pre_hooks for part in module.modules()):
        node.fail("the network has forward hooks, which may change what it computes; remove them")
    if any("forward" in vars(part) or type(part).__call__ is not torch.nn.Module.__call__ for part in module.modules()):
        node.fail("the network's `forward` or `__call__` was replaced, which may change what it computes")
    if any(not part.is_floating_point() or part.is_meta for part in module.parameters()):
        node.fail("the network's weights must be real floating-point numbers")
    layers, size = _layers(module), system.n
    linear = [type(layer).forward is torch.nn.Linear.forward for layer in layers]
    weights, biases = [], []
    for layer in (layer for layer, is_linear in zip(layers, linear, strict=True) if is_linear):
        weights.append(layer.weight.detach().cpu().to(torch.float64, copy=True).numpy())
        if weights[-1].shape[1] != size or not weights[-1].size:
            node.fail(f"a Linear layer takes {weights[-1].shape[1]} inputs where {size} arrive")
        size = len(weights[-1])
        biases.append(np.zeros(size) if layer.bias is None else np.array(layer.bias.tolist(), float))
    if size != 1:
        node.fail(f"the network must have one output, not {size}")
    if sum(w.size for w in weights) > MAX_WEIGHTS:
        node.fail(f"the network is past the limit of {MAX_WEIGHTS:,} weights")
    if not all(np.isfinite(part).all() for part in weights + biases):
        node.fail("the network has a weight that is NaN or infinite")
    plain = len(layers) == 2 * len(weights) - 1 > 1 and all(type(layer) is torch.nn.Tanh for layer in layers[1::2])
    if plain:
        return Network(weights, biases, system.n, system.origin if set(system.origin) != {ZERO} else None)
    signal = [y + centre for y, centre in zip(system.y, system.origin, strict=True)]
    for layer, is_linear in zip(layers, linear, strict=True):
        if is_linear:
            signal = [
                affine(row, signal, bias) for row, bias in zip(weights.pop(0), biases.pop(0).tolist(), strict=True)
            ]
        else:
            signal = [_activation(layer, z, node) for z in signal]
    return Symbolic(signal[0])


def _activation(layer: Any, z: Expr, node: documents.Node) -> Expr:
    """The mathematical function that the layer stands for."""

    def softplus(x: Expr) -> Expr:
        return apply(Op.LOG, ONE + apply(Op.EXP, x))

    def step(x: Expr) -> Expr:
        return (ONE + apply(Op.TANH, x)) / 2

    match type(layer).__name__ if type(layer).__module__.startswith("torch.nn.") else None:
        case "Tanh":
            return apply(Op.TANH, z)
        case "Sigmoid":
            return step(z / 2)
        case "Softplus":
            if not (0 < layer.beta < math.inf and layer.threshold >= 20):
                node.fail("Softplus needs a positive `beta`, and a `threshold` of 20 or more: torch's jumps there")
            return softplus(z * Fraction(layer.beta)) / Fraction(layer.beta)
        case "SiLU":
            return z * step(z / 2)
        case "Mish":
            return z * apply(Op.TANH, softplus(z))
        case "LogSigmoid":
            return -softplus(-z)
        case "Tanhshrink":
            return z - apply(Op.TANH, z)
        case "GELU" if layer.approximate == "tanh":
            return z * step((PI / 2) ** Fraction(-1, 2) * (z + Fraction("0.044715") * z**3))
        case "GELU" if layer.approximate == "none":
            return z * (ONE + apply(Op.ERF, z * number(2) ** Fraction(-1, 2))) / 2
    node.fail(f"{type(layer).__name__} is not supported; use Linear layers and these smooth ones: {ACTIVATIONS}")
