"""A program as one C99 function, which allocates nothing and needs only <math.h>."""

import functools
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lyapswitch.exporters.program import Program, Symbol

MOST_WRITTEN_OUT = 100  # weights; a matrix with more becomes an array and a loop
KEYWORDS = """auto break case char const continue default do double else enum extern float for goto if inline int long
    register restrict return short signed sizeof static struct switch typedef union unsigned void volatile while"""
_FORMS = {
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul": "({} * {})",
    "div": "({} / {})",
    "pow": "pow({}, {})",
    "abs": "fabs({})",
}


def _literal(value: float) -> str:
    return repr(float(value)) if math.isfinite(value) else "HUGE_VAL" if value > 0 else "-HUGE_VAL"


def _listed(entries: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, entries)) + "}"


class _C:
    """A block is a list of C expressions, one a column."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.whole = False  # whether the result is a mode's number

    def __getattr__(self, name: str) -> Any:
        return functools.partial(self.emit, name)

    def _declare(self, kind: str, size: str, entries: Iterable[object]) -> str:
        name = f"v{len(self.lines)}"
        self.lines.append(f"{kind} {name}{size} = {_listed(entries)};")
        return name

    def _array(self, entries: Sequence[str]) -> str:
        """The name of an array of those values, which is declared unless they are one already."""
        name = entries[0].partition("[")[0]
        if list(entries) == [f"{name}[{k}]" for k in range(len(entries))] and name.isidentifier():
            return name
        return self._declare("const double", "[]", entries)

    def _block(self, name: str, width: int) -> Symbol:
        return Symbol(self.emit, [f"{name}[{k}]" for k in range(width)])

    def _stored(self, entries: Sequence[str]) -> Symbol:
        return self._block(self._array(entries), len(entries))

    def emit(self, name: str, *operands: Any) -> Symbol:
        width = max(len(part.content) for part in operands if isinstance(part, Symbol))
        columns = [part.content if isinstance(part, Symbol) else [_literal(part)] * width for part in operands]
        form = _FORMS.get(name, name + "({})")
        return self._stored([form.format(*row) for row in zip(*columns, strict=True)])

    def take(self, blocks: Sequence[Symbol], columns: np.ndarray) -> Symbol:
        joined = [entry for block in blocks for entry in block.content]
        return Symbol(self.emit, [joined[k] for k in columns])

    def linear(self, block: Symbol, weights: np.ndarray, bias: np.ndarray) -> Symbol:
        if np.count_nonzero(weights) <= max(MOST_WRITTEN_OUT, weights.size // 10):
            sums = []
            for row, start in zip(weights, bias, strict=True):
                terms = [f"{_literal(w)} * {x}" for w, x in zip(row, block.content, strict=True) if w]
                sums.append(" + ".join([*terms, _literal(start)] if start or not terms else terms))
            return self._stored([text.replace("+ -", "- ") for text in sums])
        (rows, columns), source = weights.shape, self._array(block.content)
        matrix = self._declare(
            "static const double", f"[][{columns}]", (_listed(map(_literal, row)) for row in weights)
        )
        name = self._declare("double", "[]", map(_literal, bias))
        self.lines.append(f"for (int i = 0; i < {rows}; i++)")
        self.lines.append(f"    for (int j = 0; j < {columns}; j++) {name}[i] += {matrix}[i][j] * {source}[j];")
        return self._block(name, rows)

    def clip(self, block: Symbol, low: np.ndarray, high: np.ndarray) -> Symbol:
        limits = zip(block.content, map(_literal, low), map(_literal, high), strict=True)
        return self._stored([f"fmin(fmax({x}, {least}), {most})" for x, least, most in limits])

    def argmin(self, block: Symbol) -> Symbol:
        values = self._array(block.content)
        self.lines.append("int least = 0;")
        self.lines.append(
            f"for (int i = 1; i < {len(block.content)}; i++) if ({values}[i] < {values}[least]) least = i;"
        )
        return Symbol(self.emit, ["least"])

    def lookup(self, block: Symbol, table: np.ndarray) -> Symbol:
        self.whole, kind = True, "signed char" if table.max() < 128 else "short"
        name = self._declare(f"static const {kind}", "[]", table.tolist())
        return Symbol(self.emit, [f"{name}[(long){block.content[0]}]"])


def source(program: Program, name: str, width: int | None, description: str) -> str:
    """`void name(x, u)`, which fills the array u; or, if there is no width, `name(x)`, which returns its one result."""
    library, states = _C(), f"const double x[{program.states}]"
    results = program.run(library, Symbol(library.emit, [f"x[{k}]" for k in range(program.states)])).content
    if width is None:
        head, ending = f"{'int' if library.whole else 'double'} {name}({states})", [f"return {results[0]};"]
    else:
        head, ending = f"void {name}({states}, double u[{width}])", [f"u[{k}] = {x};" for k, x in enumerate(results)]
    comment = ascii(description)[1:-1].replace("\\'", "'")
    for special in ("*/", "/*", "??"):  # a mode's name must not end the comment, or begin a trigraph
        comment = comment.replace(special, " ".join(special))
    body = [_wrapped(line, "    ", "        ") for line in (*library.lines, *ending)]
    return "\n".join(["#include <math.h>", "", _wrapped(f"/* {comment} */", "", "   "), head, "{", *body, "}", ""])


def _wrapped(line: str, first: str, later: str) -> str:
    return textwrap.fill(
        line, 120, initial_indent=first, subsequent_indent=later, break_long_words=False, break_on_hyphens=False
    )
