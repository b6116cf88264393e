"""The user's own candidates: expressions and torch networks."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from lyapswitch import documents
from lyapswitch.candidates.functions import Function, Network, Symbolic
from lyapswitch.errors import InputError
from lyapswitch.expressions.expansion import NoExpansionError
from lyapswitch.expressions.graph import ONE, PI, ZERO, Expr, Op, affine, apply, number
from lyapswitch.expressions.parser import Parser
from lyapswitch.systems.problem import Problem

MAX_WEIGHTS = 250_000
ACTIVATIONS = "Tanh, Sigmoid, Softplus, SiLU, Mish, LogSigmoid, Tanhshrink, GELU"


def adopt(problem: Problem, candidates: Mapping[str, Any]) -> dict[str, Function]:
    """A function for each mode. Modes that are given the same object, or equal expressions, share one."""
    if not isinstance(candidates, Mapping):
        raise InputError(f"candidates must map each mode's name to its function: {list(problem.modes)}")
    given = {problem.mode(name).name: candidate for name, candidate in candidates.items()}
    expressions: dict[Expr, Symbolic] = {}
    networks: dict[int, Function] = {}
    functions: dict[str, Function] = {}
    for name in problem.modes:
        if name not in given:
            raise InputError(f"candidates: the mode '{name}' has none")
        candidate = given[name]
        node = documents.Node(candidate if isinstance(candidate, str) else None, "candidates", name)
        if isinstance(candidate, str):
            function = _from_text(problem, node)
            functions[name] = shared = expressions.setdefault(function.expr, Symbolic(function.expr))
            shared.requirements += function.requirements
        else:
            functions[name] = networks.get(id(candidate)) or _from_torch(problem, candidate, node)
            networks[id(candidate)] = functions[name]
    return functions


def _from_text(problem: Problem, node: documents.Node) -> Symbolic:
    parser = Parser(problem.names, smooth=True)
    expr = parser.expression(node)
    if expr.free >> problem.n:
        node.fail("a candidate cannot depend on a parameter with a range")
    try:
        problem.expansion.origin(expr)
    except NoExpansionError:
        node.fail("the candidate is undefined at the equilibrium")
    return Symbolic(expr, parser.requirements())


def _layers(module: Any) -> list[Any]:
    import torch

    if type(module).forward is not torch.nn.Sequential.forward:
        return [] if type(module) is torch.nn.Identity else [module]
    return [layer for child in module for layer in _layers(child)]


def _from_torch(problem: Problem, module: Any, node: documents.Node) -> Function:
    import torch

    if not isinstance(module, torch.nn.Module):
        node.fail(f"a candidate is an expression as text or a torch.nn.Sequential, not {type(module).__name__}")
    if any(part._forward_hooks or part._forward_pre_hooks for part in module.modules()):
        node.fail("the network has forward hooks, which may change what it computes; remove them")
    if any("forward" in vars(part) or type(part).__call__ is not torch.nn.Module.__call__ for part in module.modules()):
        node.fail("the network's `forward` or `__call__` was replaced, which may change what it computes")
    if any(not part.is_floating_point() or part.is_meta for part in module.parameters()):
        node.fail("the network's weights must be real floating-point numbers")
    layers, size = _layers(module), problem.n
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
        return Network(weights, biases, problem.n, problem.equilibrium if set(problem.equilibrium) != {ZERO} else None)
    signal = [problem.names[state] for state in problem.states]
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
