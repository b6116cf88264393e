"""Writing a model from other tools into a problem's document: matrix files, python-control systems and SymPy."""

import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lyapswitch.core import documents
from lyapswitch.core.documents import Node
from lyapswitch.core.expressions.parser import NAME, normal
from lyapswitch.importers import is_instance
from lyapswitch.importers.matrix_files import SUFFIXES, names_file, read_matrix

Keys = dict[str, Node]


def embed_models(document: Node, folder: Path) -> Node:
    """The document with every such model as text. Files are named relative to `folder`."""
    if not isinstance(document.value, dict) or not (modes := _entries(document.value, "modes")):
        return document  # the reader says what is wrong with it
    keys = dict(document.value)
    modes = {
        name: replace(m, value={"dynamics": m}, original=None) if _is_system(m) else m for name, m in modes.items()
    }
    systems = [node for name in modes for node in _entries(modes, name).values() if _is_system(node)]
    if systems:
        keys = _with_states_and_time(keys, systems)
    keys["modes"] = replace(keys["modes"], value=modes)
    keys = _without_sympy(keys)
    if "equilibrium" in keys and names_file(keys["equilibrium"]):
        keys["equilibrium"] = _placed(read_matrix(keys["equilibrium"], folder).ravel(), keys["equilibrium"])
    modes = {name: _mode(mode, keys, folder) for name, mode in keys["modes"].mapping().items()}
    return replace(document, value=keys | {"modes": replace(keys["modes"], value=modes)})


def _entries(keys: Keys, key: str) -> Keys:
    return value if key in keys and isinstance(value := keys[key].value, dict) else {}


def _is_system(node: Node) -> bool:
    return is_instance(node.original, "control", "InputOutputSystem")


def _placed(data: Any, at: Node) -> Node:
    return replace(at, value=documents.wrap(data, f"{at.source}, {at.key}").value, original=None)


def _is_discrete(keys: Keys) -> bool:
    return "time" in keys and keys["time"].choice(("continuous", "discrete")) == "discrete"


def _with_states_and_time(keys: Keys, systems: list[Node]) -> Keys:
    """python-control's systems give `states` and `time` where the problem does not, and must agree with it."""
    from lyapswitch.importers import control_systems

    for node in systems:
        control_systems.require_state_space(node)
    first, timed = systems[0], [node for node in systems if node.original.dt is not None]
    keys = {"states": _placed(control_systems.labels(first.original.state_labels), first)} | keys
    if timed and timed[0].original.dt:
        keys = {"time": _placed("discrete", first)} | keys
    periods = [node.original.dt for node in timed if node.original.dt is not True]
    for node in timed:
        if bool(period := node.original.dt) != _is_discrete(keys):
            node.fail(f"the system is in {'discrete' if period else 'continuous'} time, and the problem is not")
        if period is not True and period != periods[0]:
            node.fail(f"its sampling period is {period}, and another mode's is {periods[0]}; resample one")
    return keys


def _mode(mode: Node, keys: Keys, folder: Path) -> Node:
    if not isinstance(mode.value, dict) or "states" not in keys:
        return mode
    own = dict(mode.value)
    for key in own.keys() & {"A", "B"}:
        if _is_system(own[key]):
            own[key].fail("give the system as the mode itself, or as its `dynamics`")
        if not isinstance(own[key].value, list) and not names_file(own[key]):
            own[key].fail(f"expected rows such as [[0, 1], [-2, -3]], or a file that ends in {', '.join(SUFFIXES)}")
        if names_file(own[key]):
            if (matrix := read_matrix(own[key], folder)).ndim > 2:
                own[key].fail(f"expected a matrix, found an array of shape {matrix.shape}; save each matrix by itself")
            own[key] = _placed(matrix if matrix.ndim == 2 else matrix.reshape(-1, 1), own[key])
    if "dynamics" in own and _is_system(own["dynamics"]):
        if own.keys() & {"A", "B"}:
            mode.fail("give either `dynamics` or `A`")
        own |= _from_system(own.pop("dynamics"), keys)
    if "B" in own:
        if "A" not in own or "dynamics" in own or not _entries(keys, "inputs"):
            own["B"].fail("`B` needs `A` beside it, and the problem's `inputs`, such as `inputs: {u: [-1, 1]}`")
        own["dynamics"] = _affine(own.pop("A"), own.pop("B"), keys)
    return replace(mode, value=own)


def _states(keys: Keys) -> list[str]:
    return [normal(item.text()) for item in keys["states"].items()]


def _from_system(node: Node, keys: Keys) -> Keys:
    """A mode's keys for a python-control system. Its inputs are the problem's, or zero if the problem has none."""
    from lyapswitch.importers import control_systems
    from lyapswitch.importers.sympy_text import to_text

    system, states, inputs = node.original, _states(keys), list(map(normal, _entries(keys, "inputs")))
    x = control_systems.matched(system.state_labels, states, "states", node)
    u = control_systems.matched(system.input_labels, inputs, "inputs", node) if inputs else []
    rows, columns = [x.index(name) for name in states], [u.index(name) for name in inputs]
    if is_instance(node.original, "control", "StateSpace"):
        matrices = {"A": system.A[rows][:, rows]} | ({"B": system.B[rows][:, columns]} if inputs else {})
        return {key: _placed(matrix, node) for key, matrix in matrices.items()}
    field = control_systems.traced(node, x, u, _entries(keys, "parameters"))
    return {"dynamics": _placed([to_text(field[row], node, _names(keys)) for row in rows], node)}


def _affine(a: Node, b: Node, keys: Keys) -> Node:
    """A·x + B·u, as `dynamics`."""
    states, sums = _states(keys), list[list[str]]()
    for matrix, names in ((a, states), (b, list(_entries(keys, "inputs")))):
        rows = [row.items() if isinstance(row.value, list) else [row] for row in matrix.items()]
        if [len(row) for row in rows] != [len(names)] * len(states):
            found = f"found rows of {[*map(len, rows[:40])]}; put commas between numbers, and brackets round each row"
            matrix.fail(f"expected {len(states)} rows of {len(names)} numbers, {found}")
        sums.append([" + ".join(filter(None, map(_term, row, names, strict=True))) for row in rows])
    return _placed([" + ".join(filter(None, parts)) or "0" for parts in zip(*sums, strict=True)], a)


def _term(entry: Node, name: str) -> str:
    text = entry.text().strip()
    if text in ("0", "0.0"):
        return ""
    is_plain = NAME.fullmatch(text) or text.lstrip("-").replace(".", "").isdigit()
    return f"{text}*{name}" if is_plain else f"({text})*{name}"


def _names(keys: Keys) -> set[str]:
    return {*_states(keys), *(normal(name) for key in ("parameters", "inputs", "let") for name in _entries(keys, key))}


def _without_sympy(keys: Keys) -> Keys:
    if "sympy" not in sys.modules or "states" not in keys or not isinstance(keys["states"].value, list):
        return keys
    from lyapswitch.importers.sympy_text import name_of, to_text

    def is_sympy(node: Node) -> bool:
        return is_instance(node.original, "sympy", "Basic")

    states = [state.items()[0] if _is_column(state) else state for state in keys["states"].items()]
    renamed = {state.text(): name_of(state.original) for state in states if is_sympy(state)}
    states = [_placed(renamed[state.text()], state) if is_sympy(state) else state for state in states]
    keys = keys | {"states": replace(keys["states"], value=states)}
    names, continuous = _names(keys), not _is_discrete(keys)
    parameters = set(map(normal, _entries(keys, "parameters")))

    def converted(node: Node, may_jump: bool) -> Node:
        def written(leaf: Node) -> Node:
            return _placed(to_text(leaf.original, leaf, names, may_jump, parameters), leaf) if is_sympy(leaf) else leaf

        return _rewritten(node, renamed, written)

    return {key: converted(node, continuous and key == "modes") for key, node in keys.items()}


def _is_column(node: Node) -> bool:
    return isinstance(node.value, list) and len(node.value) == 1


def _rewritten(node: Node, renamed: dict[str, str], leaf: Callable[[Node], Node], key: str = "") -> Node:
    """The tree with its leaves and keys changed. A column, such as a SymPy Matrix, may stand for a list by state."""
    if isinstance(node.value, dict):
        value = {renamed.get(name, name): _rewritten(child, renamed, leaf, name) for name, child in node.value.items()}
        return replace(node, value=value)
    if not isinstance(node.value, list):
        return leaf(node)
    items = node.value
    if key in ("dynamics", "reset") and all(map(_is_column, items)):
        items = [item.items()[0] for item in items]
    return replace(node, value=[_rewritten(item, renamed, leaf) for item in items])
