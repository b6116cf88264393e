"""Reading a plant's inputs and its controllers, and closing the loop."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from lyapswitch.core.documents import Node, suggestion
from lyapswitch.core.expressions.graph import ZERO, Expr, Vector
from lyapswitch.core.expressions.parser import Parser, Requirement, checked_name, normal
from lyapswitch.core.model.layers import outputs, read_layers
from lyapswitch.core.model.system import Limits, System

MAX_INPUTS = 32
MAX_READS = 256
NETWORK_KEYS = ("network", "reads", "centred", "onnx")


class Controller(NamedTuple):
    """An expression for each input, before it is clipped, and what they need in order to be defined."""

    laws: Vector
    requirements: tuple[Requirement, ...] = ()


def read_inputs(node: Node, taken: Collection[str], interval: Callable[[Node], tuple[Expr, Expr]]) -> dict[str, Limits]:
    """The value of `inputs`: each one's range, or None if it is free. It may have none of the names `taken`."""
    if not 1 <= len(node.mapping()) <= MAX_INPUTS:
        node.fail(f"there must be at least one input, and the limit is {MAX_INPUTS}")
    inputs: dict[str, Limits] = {}
    for key, child in node.mapping().items():
        if (name := checked_name(key, child)) in (*taken, *inputs, *NETWORK_KEYS):
            child.fail(f"'{name}' is already the name of a state, a parameter or a key of `controller`; rename it")
        inputs[name] = _limits(child, interval)
    return inputs


def _limits(node: Node, interval: Callable[[Node], tuple[Expr, Expr]]) -> Limits:
    if isinstance(node.value, list):
        if any(end.text().strip().lower().lstrip("+-.") in ("inf", "infinity", "∞") for end in node.items()):
            node.fail("a range must be finite; write `free` for no limits, or a large number for one side")
        return interval(node)
    if node.text().strip().lower() != "free":
        node.fail(f"expected [low, high] or `free`, found '{node.text()[:60]}'")
    return None


def close_loop(system: System, keys: Mapping[str, Node], parser: Parser, arguments: Mapping[str, Expr]) -> System:
    """The system with the document's controllers in place of its inputs. It stays open if the document gives none.

    `arguments` are those of the signs, to which the parser adds as it reads.
    """
    modes = {name: node.mapping() for name, node in keys["modes"].mapping().items()}
    nodes = {name: node for name, own in modes.items() if (node := own.get("controller", keys.get("controller")))}
    given = {id(node): node for node in filter(None, [keys.get("controller"), *nodes.values()])}
    _only_in_dynamics(system, keys)
    if not given:
        return system
    read = {key: _controller(system, node, parser, arguments) for key, node in given.items()}
    controllers = {name: read[id(node)] for name, node in nodes.items()}
    for name in system.modes.keys() - nodes.keys():
        if any(_reads_input(system, part) for part in system.modes[name].field):
            keys["modes"].mapping()[name].fail("'controller' is missing; give every mode one, or none to design them")
        controllers[name] = Controller((ZERO,) * len(system.inputs))
    modes_with_needs = {
        name: replace(mode, requirements=mode.requirements + controllers[name].requirements)
        for name, mode in system.modes.items()
    }
    return replace(system, modes=modes_with_needs).closed({name: own.laws for name, own in controllers.items()})


def _reads_input(system: System, expr: Expr) -> bool:
    return bool(expr.free >> system.width)


def _only_in_dynamics(system: System, keys: Mapping[str, Node]) -> None:
    for k, switch in enumerate(system.switches):
        parts = [*(switch.reset or ()), *(atom.expr for case in switch.guard for atom in case)]
        if any(_reads_input(system, part) for part in [*parts, *(need.expr for need in switch.requirements)]):
            keys["switching"].fail(f"switch {k + 1} reads an input, and inputs may appear only in the dynamics")
    for need in system.requirements:
        if _reads_input(system, need.expr):
            need.node.fail(f"`{need.text}` reads an input, and inputs may appear only in the dynamics")


def _controller(system: System, node: Node, outer: Parser, arguments: Mapping[str, Expr]) -> Controller:
    if isinstance(node.value, str):
        node.fail(f"write `{{{next(iter(system.inputs))}: EXPRESSION}}`, or `{{onnx: FILE}}` for a network")
    keys = {normal(key): child for key, child in node.mapping().items()}
    for key, child in keys.items():
        if key not in system.inputs and key not in NETWORK_KEYS:
            child.fail(f"unknown input '{key}'; {suggestion(key, [*system.inputs, *NETWORK_KEYS])}")
        if key == "onnx":
            child.fail("a file is read only from a problem; here the network must be embedded, under `network`")
        if key in NETWORK_KEYS and "network" not in keys:
            child.fail("goes only with a network")
    names = dict(system.names)
    parser = Parser(names)
    parser.definitions, parser.sign = outer.definitions, outer.sign
    signs = sum(value.free for name, value in system.names.items() if name.startswith("sign("))

    def measured(text: Node) -> Expr:
        value, known = parser.expression(text), replace(system, signs=arguments)
        parts = [value, *(arguments[name] for name in known.signs_in((value,)))]
        if any((part.free & ~signs) >> system.n for part in parts):
            text.fail("a controller reads only the states, and not an input or a parameter with a range")
        return value

    if "network" in keys:
        reads = system.y
        if "reads" in keys:
            if not 1 <= len(keys["reads"].items()) <= MAX_READS:
                keys["reads"].fail(f"a network must read at least one value, and the limit is {MAX_READS}")
            reads = tuple(map(measured, keys["reads"].items()))
        layers = read_layers(keys["network"], len(reads))
        values = outputs(layers, reads)
        if "centred" in keys and keys["centred"].choice(("true", "false")) == "true":
            values = tuple(a - b for a, b in zip(values, outputs(layers, [ZERO] * len(reads)), strict=True))
        if not keys.keys() & system.inputs.keys():
            if len(values) != len(system.inputs):
                keys["network"].fail(f"the network has {len(values)} outputs for {len(system.inputs)} inputs")
            return Controller(values, parser.requirements())
        for k, value in enumerate(values, 1):
            if f"output{k}" in names | parser.definitions:
                keys["network"].fail(f"'output{k}' is the name of the network's output; rename the problem's own")
            names[f"output{k}"] = value
    for name in system.inputs:
        if name not in keys:
            node.fail(f"the input '{name}' is missing; add a line `{name}: ...`")
    return Controller(tuple(measured(keys[name]) for name in system.inputs), parser.requirements())
