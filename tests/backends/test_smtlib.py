"""The SMT-LIB export, checked by Z3."""

import math
import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import z3

import lyapswitch as ls
from lyapswitch.backends.smtlib import export
from lyapswitch.cli import main
from lyapswitch.core.expressions.graph import ONE, PI, ZERO, Op, apply, number, unknown
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof.conditions import Obligation

CUBIC = {"dynamics": {"a": "-a + b - a^3", "b": "-a - b"}}
PLANE = {"states": ["a", "b"], "domain": {"ball": 1}, "exclude": 0.1, "modes": {"cubic": CUBIC}}
BOXED = ls.Problem(
    **PLANE | {"domain": {"box": {"a": [-0.1, 0.3], "b": [-1, 1]}}, "exclude": 0.01, "parameters": {"k": [0.7, 1.1]}}
)
a, b = BOXED.question.system.y


def exported(problem, obligations):
    return export(problem.question.system, obligations, problem.name)


def answers(text):
    context = z3.Context()
    return z3.Z3_eval_smtlib2_string(context.ref(), text).split()


def certificate_for(**keys):
    return ls.certify(ls.Problem(**PLANE | keys), candidate="quadratic", workers=0).certificate


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"domain": {"box": {"a": [-1, 2], "b": [-1, 1]}}},
        {"parameters": {"k": [1, 2]}, "modes": {"only": {"dynamics": {"a": "-k*a + b", "b": "-b"}}}},
        {"time": "discrete", "modes": {"only": {"dynamics": {"a": "b/2", "b": "0.3*a - 0.1*a*b"}}}},
        {
            "modes": {"cubic": CUBIC, "linear": {"A": [[-1, 2], [-1, -1]]}},
            "switching": [{"from": "cubic", "to": "linear", "when": "a >= 0.5", "reset": {"a": "a/3", "b": "b/3"}}],
        },
    ],
    ids=["ball", "box", "range", "discrete", "reset"],
)
def test_z3_proves_a_polynomial_certificate(keys):
    certificate = certificate_for(**keys)
    obligations = certificate.obligations()
    assert certificate.bound == 0
    assert answers(exported(certificate.problem, obligations)) == ["unsat"] * len(obligations)


def test_z3_sees_where_a_certificate_is_broken():
    def failing(certificate):
        obligations = certificate.obligations()
        replies = answers(exported(certificate.problem, obligations))
        return {item.condition for item, reply in zip(obligations, replies, strict=True) if reply == "sat"}

    good = certificate_for()  # no motion leaves this ball, so only a region that may not touch it has an edge
    good = replace(good, touching=False, level=0.998 * np.linalg.eigvalsh(good.family.functions[0].matrix)[0])
    assert not failing(good)
    skewed = good.family._replace(functions=[Quadratic(np.array([[1.0, 0.95], [0.95, 1.0]]))])
    assert failing(replace(good, level=good.level * 1.02)) == {"edge"}
    assert failing(replace(good, inner_level=good.inner_level * 0.9)) == {"hole"}
    assert "decrease" in failing(replace(good, family=skewed))
    assert failing(replace(good, local=skewed)) == {"decrease"}


@pytest.mark.parametrize(
    ("quantity", "place", "supremum"),
    [
        (a, ClosedSet(), Fraction(3, 10)),
        (a, ClosedSet(face=(0, 0)), Fraction(-1, 10)),
        (-a, ClosedSet(face=(0, 1)), Fraction(-3, 10)),
        (b, ClosedSet(outer=number(Fraction(1, 7))), Fraction(1, 7)),
        (-a * a - b * b, ClosedSet(inner=number(Fraction(1, 10))), Fraction(-1, 100)),
        (BOXED.question.system.names["k"] + BOXED.question.system.clock + unknown(), ClosedSet(), Fraction(31, 10)),
        (ONE / BOXED.question.system.names["k"], ClosedSet(), Fraction(10, 7)),
        (apply(Op.ABS, a - 1), ClosedSet(), Fraction(11, 10)),
        ((b * 8) ** Fraction(2, 3), ClosedSet(), Fraction(4)),
        (-(b ** Fraction(1, 2)), ClosedSet(face=(1, 0)), Fraction(0)),
        ((b + 5) ** Fraction(-1, 2), ClosedSet(), Fraction(1, 2)),
    ],
)
def test_a_check_turns_exactly_at_the_supremum(quantity, place, supremum):
    pair = [Obligation("test", "", quantity - supremum - gap, place) for gap in (0, Fraction(1, 10**40))]
    assert answers(exported(BOXED, pair)) == ["sat", "unsat"]


def test_a_punctured_place_lacks_the_origin_alone():
    square = a * a + b * b
    cases = [(-square, ZERO), (-square, None), (Fraction(1, 10**40) - square, ZERO), (-a * a, ZERO)]
    obligations = [Obligation("test", "", quantity, ClosedSet(inner=inner)) for quantity, inner in cases]
    assert answers(exported(BOXED, obligations)) == ["unsat", "sat", "sat", "sat"]


@pytest.mark.parametrize(
    ("term", "value", "named"),
    [
        (apply(Op.TANH, b), math.tanh(0.5), None),
        (apply(Op.SECH2, b), math.cosh(0.5) ** -2, None),
        (
            apply(Op.SIN, b) - 2 * apply(Op.COS, b) * apply(Op.EXP, b),
            math.sin(0.5) - 2 * math.cos(0.5) * math.e**0.5,
            None,
        ),
        (apply(Op.LOG, b), math.log(0.5), math.log(0.5)),
        (b ** Fraction(-37, 100), 0.5**-0.37, math.log(0.5)),
        (PI * b, math.pi / 2, math.pi),
    ],
)
def test_transcendental_terms_mean_what_they_should(term, value, named):
    """Z3 does not decide these, so the text is evaluated at b = 0.5, with `named` for the constant it declares."""
    text = exported(BOXED, [Obligation("test", "", term, ClosedSet())])
    known = {"x0": 0.0, "x1": 0.5, "exp": math.exp, "sin": math.sin, "cos": math.cos}
    known |= {"+": lambda *v: sum(v), "*": lambda *v: math.prod(v), "/": lambda p, q: p / q}
    known |= {"-": lambda p, q=None: -p if q is None else p - q, "ite": lambda c, p, q: p if c else q}
    known |= {"<": float.__lt__, ">": float.__gt__, "<=": float.__le__, "=": lambda p, q: abs(p - q) < 1e-12}
    known |= {"and": lambda *v: all(v), "=>": lambda p, q: q or not p, ">=": lambda p, zero: p, "assert": lambda p: p}

    def evaluate(source):
        stack = [[]]
        for token in re.findall(r"[()]|[^\s()]+", source):
            if token == "(":
                stack.append([])
            elif token == ")":
                function, *args = stack.pop()
                stack[-1].append(function(*args))
            else:
                stack[-1].append(known[token] if token in known else float(token))
        return stack[0][0]

    asserted = []
    for line in text.splitlines():
        if match := re.fullmatch(r"\(declare-const (t\d+) Real\)", line):
            known[match[1]] = named
        elif match := re.fullmatch(r"\(define-fun (t\d+) \(\) Real (.*)\)", line):
            known[match[1]] = evaluate(match[2])
        elif line.startswith("(assert"):
            asserted.append(evaluate(line))
    assert "(set-logic ALL)" in text
    assert all(asserted[:-1])
    assert asserted[-1] == pytest.approx(value)


def test_shared_terms_are_written_once():
    term = b
    for _ in range(60):
        term = term * (term + 1)
    assert len(exported(BOXED, [Obligation("test", "", term, ClosedSet())])) < 6000


def test_names_stay_text():
    name = 'm"|\n(assert false)\r(exit)\u2028é'
    problem = ls.Problem(**PLANE | {"states": ["assert", "x1"], "modes": {"only": {"A": [[-1, 0], [0, -1]]}}})
    problem.name = name
    text = exported(problem, [Obligation("positive", name, a, ClosedSet(), target=name)])
    assert text.isascii()
    assert all(line.startswith(";") for line in text.splitlines() if "false" in line or "exit" in line)
    assert answers(text) == ["sat"]


def test_the_command(tmp_path, capsys):
    certificate = certificate_for()
    certificate.save(tmp_path / "certificate.json")
    assert main(["export", str(tmp_path)]) == 0
    assert main(["export", str(tmp_path / "certificate.json"), "--out", str(tmp_path / "proof.smt2")]) == 0
    text = capsys.readouterr().out
    assert (tmp_path / "proof.smt2").read_text() == text
    assert answers(text) == ["unsat"] * len(certificate.obligations())
    assert main(["export", str(tmp_path), "--split", "--out", str(tmp_path / "parts")]) == 0
    parts = [file.read_text() for file in (tmp_path / "parts").glob("*.smt2")]
    assert [answers(part) for part in parts if "(reset)" not in part] == [["unsat"]] * len(certificate.obligations())
    assert main(["export", str(tmp_path), "--split"]) == 2
    assert main(["export", str(tmp_path / "missing.json")]) == 2
    assert main(["export", str(tmp_path), "--out", str(tmp_path)]) == 2
