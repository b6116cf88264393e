"""A certificate's functions and controllers as MathML, which a browser shows with no script or font from elsewhere."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import sympy

from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import Expr
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.exporters.functions import Controller, LyapunovFunction
from lyapswitch.exporters.symbolic import latex, rounded, written_size
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.safety import SafeRegion

DIGITS = 6
MOST_TERMS = 600
MOST_FORMULAS = 12


class Formula(NamedTuple):
    """`terms` are the MathML of each term of a sum, so that a line can break between them; none if it is too long."""

    name: str
    modes: list[str]
    terms: list[str]
    latex: str
    part: int | None = None  # its number, if V is the largest of several functions


def formulas(certificate: Region) -> list[Formula]:
    """Each different V, and then each different law of an input."""
    found: list[Formula] = []
    with suppress(InputError):  # some certificates have no formula
        for values, modes in _shared({mode: _parts(certificate, mode) for mode in certificate.system.modes}):
            for k, value in enumerate(values, 1):
                function = LyapunovFunction(certificate.system, value, modes[0], certificate.level)
                formula = _formula("V", modes, function.to_sympy() if _is_short(value) else None)
                found.append(formula._replace(part=k if len(values) > 1 else None))
    system = certificate.question.statement.system
    for _, modes in _shared({mode: tuple(laws.values()) for mode, laws in system.laws.items()}):
        controller = Controller(system, modes[0])
        laws = controller.to_sympy() if _is_short(*controller.roots) else [None] * len(controller.inputs)
        found += [_formula(name, modes, law) for name, law in zip(controller.inputs, laws, strict=True)]
    return found


def level_of(certificate: Region | None, functions: list[Formula]) -> float | None:
    """The level of V that bounds the region, if V is shown and nothing else bounds it."""
    if not certificate or certificate.system.is_global or certificate.question.name == GrowthRate.name:
        return None
    return certificate.level if any(formula.name == "V" for formula in functions) else None


def _parts(certificate: Region, mode: str) -> tuple[Expr, ...]:
    """The functions of which V is the largest."""
    return tuple(certificate._bounding(mode)) if isinstance(certificate, SafeRegion) else (certificate._value(mode),)


def _shared(by_mode: dict[str, Any]) -> Iterator[tuple[Any, list[str]]]:
    groups: dict[Hashable, list[str]] = {}
    for mode, value in by_mode.items():
        groups.setdefault(value, []).append(mode)
    yield from list(groups.items())[:MOST_FORMULAS]


def _is_short(*roots: Expr) -> bool:
    return sum(map(written_size, roots)) <= MOST_TERMS


def _formula(name: str, modes: list[str], value: Any) -> Formula:
    if value is None:
        return Formula(name, modes, [], "")
    terms: list[str] = []
    for term in rounded(value, DIGITS).as_ordered_terms():
        first, *others = sympy.Mul.make_args(term)
        if minus := first.is_Number and first < 0:
            factors = [factor for factor in (-first, *others) if factor is not sympy.S.One]
            term = sympy.Mul(*factors, evaluate=False)
        text = sympy.mathml(term, printer="presentation")  # which escapes names
        text = text.replace("<mo>-</mo>", "<mo>−</mo>").replace("<mn>-", "<mn>−")
        text = f"<mo>(</mo>{text}<mo>)</mo>" if term.is_Add else text
        terms.append(('<mo form="infix">−</mo>' if minus else '<mo form="infix">+</mo>' if terms else "") + text)
    return Formula(name, modes, terms, latex(value, DIGITS))
