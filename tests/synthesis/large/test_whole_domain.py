"""`goal: domain` in many states: a proof by structure must then hold on all the domain."""

import json

import pytest

import lyapswitch as ls
from lyapswitch.checking.certificate import decode


def ring(n, domain, term="", **keys):
    """Undisturbed, it also rests where every state is 1."""
    field = {f"x{i}": f"-x{i} + x{(i + 1) % n}^2{term}" for i in range(n)}
    domain = {"box": dict.fromkeys(field, (-domain, domain))} if isinstance(domain, float) else domain
    return ls.Problem(states=list(field), domain=domain, modes={"only": {"dynamics": field}}, **keys)


@pytest.mark.parametrize("domain", [0.7, {"ball": 0.7}])
@pytest.mark.parametrize("keys", [{}, {"term": " + d", "parameters": {"d": [-1e-4, 1e-4]}}])
def test_sectors_that_span_the_domain_are_proved(domain, keys):
    result = ls.certify(ring(33, domain, goal="domain", **keys), workers=0)
    assert result.certificate.everywhere and not result.reason and result.certificate.check(workers=0)


def test_a_second_equilibrium_in_the_domain_allows_only_a_region():
    result = ls.certify(ring(33, 1.01, goal="domain"), workers=0)
    assert result.verdict != "certified" and "`goal: region`" in result.reason


@pytest.mark.parametrize("candidate", ["auto", "quadratic"])
def test_a_region_is_not_checked_as_the_whole_domain(candidate):
    result = ls.certify(ring(13, 2.0, goal="region"), workers=0, candidate=candidate)
    data = json.loads(result.certificate.to_json())
    assert decode(data).check(workers=0)
    data["problem"]["goal"] = "domain"
    assert "'domain'" in decode(data).check(workers=0).reason
