"""The dynamics of a python-control system."""

import numbers
import operator
import re
from collections.abc import Callable, Collection, Sequence
from typing import Any, NoReturn

import numpy as np
import sympy

from lyapswitch.core.documents import Node


def require_state_space(node: Node) -> None:
    if not hasattr(node.original, "updfcn"):
        node.fail("stability under switching depends on the choice of states; give a state-space system, as ss() makes")
    if not node.original.nstates:
        node.fail("the system has no states; say how many it has, as in nlsys(f, states=2)")


def labels(names: Sequence[str]) -> list[str]:
    """python-control's labels as names: x[0] becomes x0."""
    return [re.sub(r"\W", "_", re.sub(r"[\[\]]", "", name)) for name in names]


def matched(own: Sequence[str], given: Sequence[str], kind: str, node: Node) -> list[str]:
    """The problem's name for each of the system's signals: by name if the names are the same, or else in order."""
    if len(own) != len(given):
        node.fail(f"the system has {len(own)} {kind}, and the problem has {len(given)}")
    own = labels(own)
    if set(own) == set(given):
        return own
    if any(name in given and name != other for name, other in zip(own, given, strict=True)):
        node.fail(f"the system's {kind} {own} and the problem's {list(given)} disagree in order; name them alike")
    return list(given)


def traced(node: Node, states: Sequence[str], inputs: Sequence[str], parameters: Collection[str]) -> list[sympy.Expr]:
    """A nonlinear system's update function, called on symbols. With no `inputs`, they are zero.

    Those of its `params` that the problem lists among its `parameters` are the problem's.
    """
    system, time = node.original, sympy.Dummy("t")
    own = system.params | {name: _Traced(sympy.Symbol(name)) for name in parameters}

    def called() -> list[sympy.Expr]:
        x, u = (np.array([_Traced(sympy.Symbol(name)) for name in names], object) for names in (states, inputs))
        values = system.updfcn(_Traced(time), x, u if inputs else np.zeros(system.ninputs or 0), own)
        return [_expression(value) for value in np.ravel(np.array(values, object))]

    try:
        field, again = called(), called()
    except Exception as error:  # it is the user's code
        node.fail(
            f"the update function cannot be read ({type(error).__name__}: {error}); it may use arithmetic and NumPy's "
            "elementary functions, but no comparisons. Give SymPy expressions instead"
        )
    if len(field) != len(states):
        node.fail(f"the update function returns {len(field)} values for {len(states)} states")
    if field != again:
        node.fail("the update function is random, or has a memory; give the term a parameter with a range")
    if any(part.has(time) for part in field):
        node.fail("the update function depends on time; make time a state, or give the term a parameter with a range")
    return field


def _expression(value: Any) -> sympy.Expr:
    """A float is its shortest decimal, so that SymPy's arithmetic rounds nothing."""
    if isinstance(value, _Traced):
        return value.expression
    return sympy.Integer(value) if isinstance(value, numbers.Integral) else sympy.Rational(repr(float(value)))


def _method(function: Callable[..., sympy.Expr]) -> Callable[..., Any]:
    def method(*arguments: Any) -> Any:
        if any(isinstance(argument, np.ndarray) for argument in arguments):
            return NotImplemented  # NumPy then applies it to each entry
        return _Traced(function(*map(_expression, arguments)))

    return method


class _Traced:
    """A number that records what is done to it. NumPy's sin(x) calls x.sin(). A branch on it is refused."""

    def __init__(self, expression: sympy.Expr) -> None:
        self.expression = expression

    def _branch(self, *_: object) -> NoReturn:
        raise TypeError("it compares a state or converts one to a number")

    __bool__ = __float__ = __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _branch


for _name in ("add", "sub", "mul", "truediv", "pow"):
    _operation = getattr(operator, _name)
    setattr(_Traced, f"__{_name}__", _method(_operation))
    setattr(_Traced, f"__r{_name}__", _method(lambda a, b, operation=_operation: operation(b, a)))
for _name in ("neg", "pos", "abs"):
    setattr(_Traced, f"__{_name}__", _method(getattr(operator, _name)))
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "exp", "log", "sqrt", "arcsin", "arccos", "arctan"):
    setattr(_Traced, _name, _method(getattr(sympy, _name.replace("arc", "a"))))
