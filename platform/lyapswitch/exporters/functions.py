"""What a certificate hands over: functions of the states that can be called, and written in other languages."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lyapswitch.core.documents import Node
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr, Op, Vector, affine, apply, substitute
from lyapswitch.core.model.system import System
from lyapswitch.core.taylor.tape import Tape, bounds
from lyapswitch.exporters.program import Finish, Library, Program

if TYPE_CHECKING:
    import torch

NEXT_TO_ZERO = Fraction(1, 2**120)  # which a float still holds
MOST_WRITTEN = 20_000  # terms in LaTeX


class _NumPy:
    """The part of a `Library` that finishes a result."""

    floor, clip = staticmethod(np.floor), staticmethod(np.clip)
    linear = staticmethod(lambda block, weights, bias: block @ weights.T + bias)
    argmin = staticmethod(lambda block: block.argmin(axis=1, keepdims=True))
    lookup = staticmethod(lambda block, table: table[block.astype(int)].astype(int))


class Exportable(ABC):
    """A function of the states, in the user's coordinates. `roots` are expressions in the `system`'s own.

    Attributes:
        name: what the exports call it.
        width: the number of its results, or None if it has one, which is then not in a row of its own.
    """

    name: str
    width: int | None = None

    def __init__(self, system: System, roots: Sequence[Expr], description: str, finish: Finish | None = None) -> None:
        self.system, self.roots, self._finish = system, tuple(roots), finish
        self.description = f"{description} The states are, in order: {', '.join(system.states)}."

    def __repr__(self) -> str:
        return f"<{self.description}>"

    def _repr_latex_(self) -> str | None:
        """For a notebook, which shows the plain text if this is too long."""
        try:
            return f"${self.to_latex()}$"
        except InputError:
            return None

    @cached_property
    def _signs(self) -> dict[int, Expr]:
        """The argument of each `sign`, by its variable, each after those that it holds."""
        return {self.system.names[name].data: argument for name, argument in self.system.signs.items()}

    @cached_property
    def _evaluated(self) -> list[Expr]:
        """The roots, with each `sign` as arithmetic that gives ±1, and 0 at zero."""
        roots = list(self.roots)
        for index, argument in reversed(self._signs.items()):
            roots = substitute(roots, {index: argument / (apply(Op.ABS, argument) + NEXT_TO_ZERO)})
        return roots

    @cached_property
    def _tape(self) -> Tape:
        return Tape(self._evaluated)

    def __call__(self, x: Any) -> np.ndarray:
        """The result for each row of an (N, n) array. Raises InputError for any other shape."""
        values = self._tape(self.system.deviations(x))
        values = self._finish(_NumPy, values) if self._finish else values  # type: ignore[arg-type]
        return values[:, 0] if self.width is None else values

    @cached_property
    def _program(self) -> Program:
        shifts = enumerate(zip(self.system.y, self.system.centre.tolist(), strict=True))
        deviations = {i: affine(np.ones(1), [y], -centre) for i, (y, centre) in shifts if centre}
        return Program(substitute(self._evaluated, deviations), self.system.n, self._finish)

    @abstractmethod
    def _symbolic(self, roots: list[Any]) -> Any:
        """The whole function in SymPy, from its roots."""

    def to_sympy(self) -> Any:
        """The function in the symbols `sympy.Symbol(state)`: an expression, or for a controller a column `Matrix`."""
        import sympy

        from lyapswitch.exporters import symbolic

        pairs = zip(self.system.states, self.system.origin, strict=True)
        deviations = [sympy.Symbol(state) - symbolic.constant(centre) for state, centre in pairs]
        deviations += map(sympy.Symbol, self.system.parameters)
        deviations += [None] * len(self._signs)
        for index, argument in self._signs.items():
            deviations[index] = sympy.sign(symbolic.expression(argument, deviations), evaluate=False)
        return self._symbolic([symbolic.expression(root, deviations) for root in self.roots])

    def to_latex(self, digits: int = 6) -> str:
        """The function as LaTeX, rounded to that many digits. Raises InputError if it is too long to write out."""
        from lyapswitch.exporters import symbolic

        if type(digits) is not int or digits < 1:
            raise InputError(f"digits must be a positive whole number, not {digits!r}")
        if sum(map(symbolic.written_size, self.roots)) > MOST_WRITTEN:
            raise InputError(f"written out, it is past the limit of {MOST_WRITTEN:,} terms; use another export")
        value = self.to_sympy()
        return symbolic.latex(value[0] if self.width == 1 else value, digits)

    def to_torch(self) -> torch.nn.Module:
        """A module that takes a tensor of states, and gives what a call gives."""
        from lyapswitch.exporters.torch_module import Exported

        return Exported(self._program, self.width is None)

    def to_onnx(self, path: str | Path, dtype: str = "float32") -> None:
        """Write an ONNX model, in `float32` or `float64`, whose input `states` has any number of rows.

        Raises:
            OSError: if the file or URI cannot be written.
        """
        from lyapswitch.exporters.onnx_file import model
        from lyapswitch.results.files import write_bytes

        dtype = Node(str(dtype), "dtype").choice(("float32", "float64"))
        write_bytes(path, model(self._program, self.name, self.width, self.description, dtype).SerializeToString())

    def to_c(self, name: str | None = None) -> str:
        """The source of one C99 function, in doubles. Raises InputError if C does not allow the name."""
        from lyapswitch.exporters.c_source import KEYWORDS, source

        name = self.name if name is None else str(name)
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or name in KEYWORDS.split():
            raise InputError(f"'{name}' cannot name a C function; use letters, digits and _, and no keyword")
        return source(self._program, name, self.width, self.description)


class LyapunovFunction(Exportable):
    """V, from rows of states to numbers."""

    name = "lyapunov"

    def __init__(self, system: System, value: Expr, mode: str, level: float) -> None:
        caveat = "That alone is no test of the region, which also keeps to the domain and the mode's `where`."
        super().__init__(system, [value], f"V in the mode '{mode}', whose level is {level!r}. {caveat}")

    def _symbolic(self, roots: list[Any]) -> Any:
        return roots[0]


@dataclass(frozen=True)
class _Clip:
    low: np.ndarray
    high: np.ndarray

    def __call__(self, library: Library, block: Any) -> Any:
        return library.clip(block, self.low, self.high)


class Controller(Exportable):
    """From rows of states to rows of the inputs that are applied, in the order of `inputs`."""

    name = "controller"

    def __init__(self, system: System, mode: str) -> None:
        """`system` is in the user's coordinates."""
        if not system.laws:
            raise InputError("the problem has no `inputs`, so there is no controller")
        laws = system.laws[mode]
        self.inputs, self.width, self._limits = tuple(laws), len(laws), [limits for _, limits in laws.values()]
        ends = [(bounds(own[0])[1], bounds(own[1])[0]) if own else (-np.inf, np.inf) for own in self._limits]
        description = f"The inputs {', '.join(laws)} in the mode '{mode}'."
        super().__init__(system, [law for law, _ in laws.values()], description, _Clip(*np.array(ends).T.copy()))

    def _symbolic(self, roots: list[Any]) -> Any:
        import sympy

        from lyapswitch.exporters.symbolic import constant

        def applied(law: Any, limits: Vector) -> Any:
            low, high = map(constant, limits)
            return sympy.Min(sympy.Max(law, low, evaluate=False), high, evaluate=False)

        pairs = zip(roots, self._limits, strict=True)
        return sympy.ImmutableMatrix([applied(law, limits) if limits else law for law, limits in pairs])
