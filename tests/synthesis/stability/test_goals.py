"""The default goal, the user's own functions, and the size of a region."""

import dataclasses

import numpy as np
import pytest
import torch

import lyapswitch as ls
from lyapswitch.cli import main
from lyapswitch.core.questions.problem import EXAMPLES
from lyapswitch.synthesis.stability import solver
from small_models import certify, single


def test_volume_and_extent_of_a_tiny_ellipsoid(proved):
    certificate = proved(single({state: f"-{state}" for state in "wxyz"}))
    small = dataclasses.replace(certificate, level=1e-4)
    assert small.volume == pytest.approx(np.pi**2 / 2 * 1e-8, rel=0.03)
    assert small.share == pytest.approx(1e-8, rel=0.03)
    assert np.array(list(small.extent.values())) == pytest.approx(np.tile([-0.01, 0.01], (4, 1)), rel=0.03)


def test_your_own_functions_give_a_whole_certificate(proved, tmp_path, capsys):
    pendulum = single({"s": "v", "v": "0.3 - sin(s) - v"}, 1, equilibrium=[0.3, 0])
    energy = "v^2/2 - cos(s) - 0.3*s + 0.3*v*(s - 0.30469)"
    assert proved(pendulum, candidate={"m": energy}).bound == 0
    assert "Your functions" in certify(pendulum, candidate={"m": "s^2 - v^2"}).reason
    network = torch.nn.Sequential(torch.nn.Linear(1, 2), torch.nn.Softplus(), torch.nn.Linear(2, 1))
    network[0].weight.data, network[0].bias.data = torch.tensor([[1.0], [-1.0]]), torch.tensor([-2.0, 2.0])
    network[2].weight.data = torch.ones(1, 2)
    assert proved(single({"x": "2 - x"}, equilibrium=[2]), candidate={"m": network}).bound == 0
    arguments = ["certify", "fossil_nonpoly0", "--workers", "0", "--out", str(tmp_path / "out"), "--function"]
    assert main([*arguments, " + ".join(f"{state}^2" for state in ls.load("fossil_nonpoly0").states)]) == 0
    assert "given function" in capsys.readouterr().out


def test_a_small_region_is_grown_unless_the_goal_is_the_domain(proved, reloaded, monkeypatch):
    stages = solver.region_stages
    monkeypatch.setattr(solver, "region_stages", lambda choices, _: stages(choices, "quadratic"))  # to be quick
    problem = ls.load(EXAMPLES / "textbook/congestion.yaml")
    plain, grown = proved(problem.replace(goal="domain")), proved(problem)
    assert grown.share > 1.1 * plain.share
    with pytest.raises(ls.InputError, match="asks for the whole domain"):
        reloaded(plain, regional=True)


def test_with_no_goal_a_region_will_do_if_no_function_serves_the_domain(proved, monkeypatch):
    monkeypatch.setattr(solver.schedule, "ladder", lambda *arguments: [])
    problem = single({"x": "-x - x^3"})
    assert "region alone" in certify(problem).reason and proved(problem).bound == 0
    assert certify(problem.replace(goal="domain")).verdict == "undecided"
    assert certify(single({"x": "-x + 4*x^3"})).verdict == "refuted"
