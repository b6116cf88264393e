"""What a text means, what is refused, and that nothing but InputError comes out."""

import random
from fractions import Fraction

import pytest

from lyapswitch.core.documents import wrap
from lyapswitch.core.errors import InputError
from lyapswitch.core.expressions.graph import number, substitute, variable
from lyapswitch.core.expressions.parser import Parser

NAMES = {"x": variable(0), "y": variable(1), "e": number(7), "sin": number(5)}


def parse(text):
    return Parser(NAMES).expression(wrap(text, "test"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("0.1", "1/10"),
        ("1e-3 + 1E+2 + .5 + 2.", "102.501"),
        ("010", 10),
        ("-x^2", -9),
        ("-2**2", -4),
        ("2^3^2", 512),
        ("2^-1*x", "3/2"),
        ("x - y - 1", 4),
        ("x/y/2", "-3/4"),
        ("1/2*x", "3/2"),
        ("x − 2×y·1", 7),
        ("2*e-3", 11),
        ("sin*sin(pi/2) + cos(π)", 4),
        ("sin(3*pi/2) + 2*cos(5*pi/2) + 4*cos(-2*pi)", 3),
        ("abs(y) + min(x, y, 0) + max(0,x)", 3),
        ("sqrt(0.25) + 4^-1.5 + log(1) + exp(0) + tan(0) + tanh(0)", "13/8"),
    ],
)
def test_meaning(text, value):
    assert substitute([parse(text)], {0: number(3), 1: number(-2)})[0].rational == Fraction(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2x", "write 2*x"),
        ("2(x + 1)", "operator is missing"),
        ("1 000", "operator is missing"),
        ("1_000", "operator is missing"),
        ("0,5*x", "decimal comma"),
        ("sin(0,5)", "decimal comma"),
        ("max(x, 0,5)", "decimal comma"),
        ("5%", "0.05"),
        ("X", "did you mean 'x'"),
        ("p", "expected one of"),
        ("sin(t)", "varies in time"),
        ("x if x > 0 else 0", "give each case a mode"),
        (".inf", "finite"),
        ("x²", "write a power with ^"),
        ("ln(x)", "write log(...)"),
        ("cos^2(x)", "with brackets"),
        ("(x + 1", "bracket"),
        ("x = 1", "`==`"),
        ("not x > 1", "reverse the comparison"),
        ("x > 1", "found a comparison"),
        ("(x > 1)*2", "where a number is needed"),
        ("1/(x - x)", "undefined"),
        ("(-8)^(1/3)", "undefined"),
        ("0^-1", "undefined"),
        ("__import__('os')", "unknown function"),
        ("x.real", "operator is missing"),
    ],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(InputError) as caught:
        parse(text)
    assert message in str(caught.value)


WIDE = "(" + " + ".join(f"sin({k}*x)" for k in range(1, 300)) + ")"
TOO_BIG = {
    "length": "x + " * 30_000 + "x",
    "brackets": "(" * 5000 + "x" + ")" * 5000,
    "signs": "-" * 5000 + "x",
    "calls": "sin(" * 200 + "x" + ")" * 200,
    "exponent": "x^1000",
    "tower": "9^9^9^9",
    "digits": "1e999999999",
    "size": "(10^100)^100",
    "precision": "(0.12345^100)^100",
    "degree": "(((x + 2)^100)^100)^100",
    "hidden degree": "0*log(((x + 2)^100)^100)",
    "constant's degree": "(sqrt(0.5)^100)^100",
    "chain": "*".join("x" * 5000),
    "cases": " and ".join(f"(sin({k}*x) > 0 or sin({k}*y) > 0)" for k in range(1, 40)),
    "comparisons": " and ".join(f"x < {k}" for k in range(2000)),
}


@pytest.mark.parametrize("name", TOO_BIG)
def test_limits(name):
    with pytest.raises(InputError, match="limit"):
        parse(TOO_BIG[name])


def test_the_terms_of_all_texts_count_together(monkeypatch):
    monkeypatch.setattr("lyapswitch.core.expressions.parser.MAX_TERMS", 2500)
    parser = Parser(NAMES)
    assert len(parser.expression(wrap(WIDE, "test")).args) == 299
    with pytest.raises(InputError, match="terms in all"):
        parser.expression(wrap(WIDE + "*2/2", "test"))


def test_fuzz():
    rng, read = random.Random(0), 0
    values = ["x", "y", "0", "1", "0.5", "1e300", "1e-400", "100", "pi", "(x - x)", "e", "٣", "\0", "\ud800", "."]
    openers = ["", "", "", "", "", "-", "(", "sqrt(", "log(", "tan(", "abs(", "max(0, ", "exp("]
    joins = [*"+-*/^^/", "**", "<", ">=", "==", " and ", " or ", ",", ")", ""]
    for _ in range(4000):
        terms = [rng.choice(openers) + rng.choice(values[: rng.choice([11, 11, 15])]) for _ in range(rng.randint(1, 4))]
        text = "".join(term + rng.choice(joins) for term in terms[1:]) + terms[0]
        try:
            parse(text + ")" * (text.count("(") - text.count(")")))
            read += 1
        except InputError as error:
            assert str(error).startswith("test: ")
    assert 1000 < read < 3000
