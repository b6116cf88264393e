"""Printing proved numbers so that what is printed is proved too."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction


def _rounded(value: float | Fraction, digits: int, rounding: str) -> str:
    shortened = Context(digits, rounding).divide(*map(Decimal, value.as_integer_ratio()))
    return f"{float(shortened):.{digits}g}"


def upward(value: float | Fraction, digits: int = 4) -> str:
    """A decimal of that many digits that is not less than the value."""
    return _rounded(value, digits, ROUND_CEILING)


def downward(value: float | Fraction, digits: int = 4) -> str:
    """A decimal of that many digits that is not more than the value."""
    return _rounded(value, digits, ROUND_FLOOR)
