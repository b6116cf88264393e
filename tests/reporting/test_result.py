"""What the objects that carry an answer mean in an `if` or an `assert`."""

import dataclasses
import math

import pytest

import lyapswitch as ls


def test_a_result_is_true_only_if_the_answer_is_yes():
    problem = ls.Problem(states=["x"], domain={"ball": 1}, modes={"only": {"dynamics": {"x": "-x"}}})
    certified = ls.certify(problem, workers=0)
    wrong = dataclasses.replace(certified.certificate, inner_level=2 * certified.certificate.level)
    results = [
        certified,
        ls.verify(problem, {"only": "x^2"}, workers=0),
        wrong.check(workers=0),
        certified.certificate.check(timeout=1e-9, workers=0),
    ]
    truths = {result.verdict: bool(result) for result in results}
    assert truths == {"certified": True, "holds": True, "refuted": False, "undecided": False}


def test_a_rate_is_true_only_if_it_has_an_upper_bound():
    rate = ls.growth_rate(ls.Problem(states=["x"], modes={"only": {"A": [[1]]}}), workers=0)
    assert rate and not dataclasses.replace(rate, upper=math.inf, certificate=None)


def test_only_a_certificate_can_be_checked():
    with pytest.raises(ls.InputError, match=r"Certificate\.load"):
        ls.check("certificate.json")
