"""Regions that touch the domain's walls."""

import pytest

from small_models import certify, model, single


def test_an_equilibrium_in_a_corner_attracts_the_whole_box(proved):
    certificate = proved(model("epidemic"))
    assert certificate.bound == 0 and certificate.contains("term", [[0, 0], [1, 1], [0, 1]]).all()


@pytest.mark.parametrize("time", ["continuous", "discrete"])
@pytest.mark.parametrize("leak", [1e-9, -1e-9])
def test_a_wall_limits_the_region_only_if_a_motion_crosses_it(time, leak):
    own = "0.5" if time == "discrete" else "-1"
    problem = single({"x": f"{own}*x + {leak}*y", "y": f"{own}*y"}, {"x": [0, 1], "y": [0, 1]}, time=time)
    certificate = certify(problem, candidate="quadratic").certificate
    assert bool(certificate and certificate.contains("m", [[0, 0.5]])[0]) == (leak > 0)


@pytest.mark.parametrize(("leak", "verdict"), [(0, "certified"), (0.01, "undecided")])
def test_agents_that_keep_to_their_box_agree(leak, verdict):
    fields = {"a": f"b - a + b^2 - a^2 - {leak}", "b": f"a - b + a^2 - b^2 - {leak}"}
    problem = single(fields, {"a": [0.1, 0.9], "b": [0.1, 0.9]}, converge=["a - b"], equilibrium=[0.5, 0.5])
    assert certify(problem).verdict == verdict


@pytest.mark.parametrize("low", [-1, 0])
def test_a_network_is_trained_where_no_wall_can_be_crossed(low):
    problem = single({"x": "-x"}).replace(domain={"box": {"x": [low, 1]}})
    assert certify(problem, candidate="neural").certificate.bound == 0
