"""The published learner."""

from functools import partial

import numpy as np
import pytest
import torch

import lyapswitch as ls
from lyapswitch.core.deadline import OutOfTimeError, until
from lyapswitch.core.expressions.graph import ZERO
from lyapswitch.core.functions.network import Network
from lyapswitch.core.questions.stability import decay
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.synthesis.assignments import assignments
from lyapswitch.synthesis.learners import adam
from lyapswitch.synthesis.learners.learner import Task

EASY = {"states": ["a", "b"], "domain": {"ball": 1}, "exclude": 0.3, "modes": {"only": {"A": [[-1, 1], [-1, -1]]}}}


def learner_for(problem, hidden=(8,), seed=0):
    random = np.random.default_rng(seed)
    assignment = assignments(problem.question.system, problem.question.system.dwell or ZERO, random)[-1]
    return adam.AdamLearner(Task(assignment, decay(assignment, problem.question.exclude), list, None, random), hidden)


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(adam, "SAMPLES", 150)
    monkeypatch.setattr(adam, "ROUND", 100)


@pytest.mark.parametrize(
    "problem",
    [ls.load("pendulum_uncertain"), ls.load("three_modes"), ls.load("impulsive").replace(dwell=2)],
    ids=["ranges", "discrete", "clock"],
)
def test_it_trains_on_the_quantities_that_are_verified(problem):
    learner = learner_for(problem, (5, 4))
    with torch.no_grad():
        for k, layers in enumerate(learner.networks):
            layers[0][0].mul_(1 + k / 10)
    for condition, examples in learner.examples.items():
        points = examples.sampler.draw(20)
        expected = Tape([condition.obligation(learner.attempt()).quantity])(points)[:, 0]
        assert learner._values(examples.rows(points))().tolist() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("verifier", ["native", "dreal"])
def test_it_certifies_with_a_network(verifier, request):
    if verifier == "dreal":
        request.getfixturevalue("needs_dreal")
    problem = ls.Problem(states=["a"], domain={"ball": 1}, exclude=0.2, modes={"only": {"dynamics": {"a": "-sin(a)"}}})
    certificate = ls.certify(problem, learner="adam", verifier=verifier, workers=0).certificate
    assert isinstance(certificate.family.functions[0], Network)
    assert certificate.check(workers=0).verdict == "certified"


def test_counterexamples_and_nothing_else_join_the_samples():
    learner = learner_for(ls.Problem(**EASY))
    before = {condition: len(rows.scale) for condition, rows in learner.samples.items()}
    condition = next(condition for condition in before if condition.name == "decrease")
    learner.propose()
    points = learner.examples[condition].sampler.draw(3000)
    quantity = Tape([condition.obligation(learner.attempt()).quantity])
    worst = points[np.argsort(-quantity(points)[:, 0])[:3]]
    learner.learn(condition, worst)
    assert (Tape([condition.obligation(learner.propose()).quantity])(worst) < 0).all()
    assert {c: len(rows.scale) for c, rows in learner.samples.items()} == before | {condition: before[condition] + 3}


def test_a_seed_fixes_the_result_and_torch_is_left_as_it_was(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    state = torch.get_rng_state()
    with torch.no_grad():
        first, second = (learner_for(ls.Problem(**EASY)).propose()[0] for _ in range(2))
    assert all(map(np.array_equal, first.weights, second.weights, strict=True))
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == 2


def test_it_gives_up_on_an_unstable_system(monkeypatch):
    monkeypatch.setattr(adam, "WINDOW", 100)
    learner = learner_for(ls.Problem(states=["a"], domain={"ball": 1}, modes={"only": {"A": [[1]]}}))
    assert learner.propose() is None
    assert learner.steps < adam.MOST_STEPS


def test_it_heeds_the_clock():
    learner = learner_for(ls.Problem(**EASY))
    with pytest.raises(OutOfTimeError), until(0.0):
        learner.propose()


@pytest.mark.parametrize(
    ("keys", "candidate", "cause"),
    [
        ({"goal": "region"}, "auto", "no `goal: region`"),
        ({"unsafe": "x >= 0.5"}, "auto", "no such question"),
        ({"inputs": {"u": "free"}}, "auto", "designs no controller"),
        ({}, "quadratic", "trains networks"),
    ],
)
def test_the_published_method_refuses_what_it_cannot_do(keys, candidate, cause):
    problem = ls.Problem(states=["x"], domain={"ball": 1}, modes={"only": {"A": [[-1]]}}, **keys)
    with pytest.raises(ls.InputError, match=f"the learner 'adam' .*{cause}"):
        ls.certify(problem, candidate=candidate, learner="adam", workers=0)
