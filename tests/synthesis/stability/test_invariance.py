"""Convergence of some states while the others stay bounded."""

import dataclasses

import pytest

import lyapswitch as ls
from small_models import certify, single


def adaptive(leak=0, rate="-3*e*(e + 1)"):
    dynamics = {"e": "-2*e + gain*(e + 1) + other*r", "gain": f"{rate} + {leak}*gain", "other": "-e*r/2"}
    return single(dynamics, 1, converge=["e"], parameters={"r": [-1, 1]})


def test_an_error_converges_though_the_adaptive_gains_need_not(proved):
    certificate = proved(adaptive())
    assert certificate.method == "invariance" and certificate.claim().endswith("has e tend to zero.")
    assert certificate.ultimate["e"] == pytest.approx((0, 0)) and certificate.ultimate["gain"] == pytest.approx((-1, 1))
    assert certificate.contains("m", [[0.1, 0.1, 0.1], [0, 1, 0]]).tolist() == [True, False]
    assert dataclasses.replace(certificate, level=1.001 * certificate.level).check(workers=0).verdict != "certified"


@pytest.mark.parametrize("changes", [{"leak": 1e-12}, {"rate": "-3*e*(e + 0.999999)"}])
def test_the_terms_in_the_adaptive_gains_must_cancel_exactly(changes, reloaded):
    certificate = certify(adaptive()).certificate
    assert not reloaded(certificate, problem=adaptive(**changes).source).check(workers=0)


def test_a_mode_that_is_active_only_where_the_error_is_zero_must_keep_v_too(reloaded):
    certificate = certify(adaptive()).certificate
    drift = {"dynamics": ["0", "0.001/gain", "0"], "where": "e == 0 and gain >= 0.001"}
    problem = adaptive().replace(modes=adaptive().source["modes"] | {"drift": drift}, switching="arbitrary")
    assert ls.simulate(problem, [0, 0.01, 0], "drift", duration=1000, switching="never").ended == "left domain"
    assert not reloaded(certificate, problem=problem.source).check(workers=0)
