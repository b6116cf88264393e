"""Reading `sign`. Each sign is a variable with the range [−1, 1], which `System.pieces` ties to its argument."""

import itertools
from collections.abc import Iterator

from lyapswitch.core.documents import Node
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, linear_form, number, substitute, variable
from lyapswitch.core.expressions.parser import calls
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import sign_of

MAX_SIGNS = 8


class SignReader:
    """The signs of one document, whose variables are numbered from `first`.

    They are counted before anything is parsed, since the clock and the inputs are numbered after them. Arguments that
    differ by a constant factor share a variable.
    """

    def __init__(self, document: Node, first: int) -> None:
        nodes = [node for key, node in document.mapping().items() if key != "parameters"]
        names = list(dict.fromkeys(name for node in nodes for name in _names(node)))
        if len(names) > MAX_SIGNS:
            document.fail(f"the limit is {MAX_SIGNS} different calls of sign")
        self.variables = {name: variable(first + k) for k, name in enumerate(names)}
        self.mask = ((1 << len(names)) - 1) << first
        self.arguments: dict[str, Expr] = {}  # each after the signs that it reads
        self._end = first + len(names)
        self._known: dict[Expr, Expr] = {}

    def __call__(self, name: str, argument: Expr) -> Expr:
        """What stands for the call with that text."""
        if not argument.free and sign_of(argument):
            return number(sign_of(argument))
        if argument.free >> self._end:
            raise InputError("the argument of sign cannot read an input; put the sign in the `controller`")
        lead = next(iter(linear_form(argument)[1].values()), 1)
        side, key = (1 if lead > 0 else -1), argument / lead
        if key not in self._known:
            if name in self.arguments:
                raise InputError(f"`{name}` means something else in another mode; write its argument differently")
            self.arguments[name], self._known[key] = argument, side * self.variables[name]
        return side * self._known[key]

    def finished(self) -> dict[str, Expr]:
        """The argument of each sign. One whose variable was never needed gets a constant."""
        return self.arguments | {name: ONE for name in self.variables if name not in self.arguments}


def refuse_poles(system: System) -> None:
    """Raise InputError for a divisor that is zero for some values ±1 of its signs, since each is put in."""
    owned = [mode.requirements for mode in system.modes.values()] + [switch.requirements for switch in system.switches]
    for need in itertools.chain(*owned):
        signs = [system.names[name].data for name in system.signs_in((need.expr,))]
        if need.kind != "nonzero" or not signs:
            continue
        for sides in itertools.product((ONE, -ONE), repeat=len(signs)):
            if substitute([need.expr], dict(zip(signs, sides, strict=True)))[0] is ZERO:
                need.node.fail(f"`{need.text}` divides by zero for one value of `sign`; write it another way")


def _names(node: Node) -> Iterator[str]:
    if isinstance(node.value, str):
        yield from calls(node.value, "sign")
    elif node.value:
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _names(child)
