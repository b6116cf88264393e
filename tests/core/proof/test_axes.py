"""A query along other axes holds only if the query itself does."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import Op, apply, number
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.proof import prover
from lyapswitch.core.proof.axes import along, principal_axes
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.coverage import Query, Search
from lyapswitch.core.proof.prover import Status
from lyapswitch.core.proof.searcher import LocalSearcher

SYSTEM = ls.Problem(
    states=["x", "y"], domain={"box": {"x": [-1e-3, 2e-3], "y": [-50, 40]}}, modes={"m": {"A": -np.eye(2)}}
).system
V = Quadratic(np.array([[1e6, 49.0], [49.0, 0.0025]])).value((*SYSTEM.y, SYSTEM.clock))


@pytest.mark.parametrize(("bound", "holds"), [(0.99, False), (1.01, True)])
def test_either_side_of_an_ellipses_reach(bound, holds):
    reach = np.sqrt(0.01 * np.linalg.inv([[1e6, 49.0], [49.0, 0.0025]])[1, 1])
    query = Query(SYSTEM.y[1] ** 2 - number((bound * reach) ** 2), (Atom(V - number(0.01)),), SYSTEM.box[None])
    search = Search(along(query, SYSTEM, principal_axes(SYSTEM, V - number(0.01), query.quantity)))
    LocalSearcher().advance(search, 100_000)
    assert search.proved == holds


def test_the_new_box_holds_every_corner_of_the_old():
    axes = principal_axes(SYSTEM, V - number(0.01), SYSTEM.y[0] ** 2)
    corners = np.array([[x, y] for x in SYSTEM.box[:, 0] for y in SYSTEM.box[:, 1]])
    turned = along(Query(V, (), SYSTEM.box[None]), SYSTEM, axes)
    assert (np.abs(np.linalg.solve(axes, corners.T)) < turned.boxes[0, 1, :2, None]).all()


@pytest.mark.parametrize("axes", [np.ones((2, 2)), np.full((2, 2), np.nan)])
def test_axes_that_are_not_regular_are_refused(axes):
    assert along(Query(V, (), SYSTEM.box[None]), SYSTEM, axes) is None


SIDES = np.array([[-1e-3, 2e-3], [-50, 40], [-1, 1]])
BOX = dict(zip("xyz", SIDES.tolist(), strict=True))
SPACE = ls.Problem(states=list(BOX), domain={"box": BOX}, modes={"m": {"A": -np.eye(3)}}).system
THIN = np.linalg.inv((1.497 * np.eye(3) - 0.497) * np.outer(SIDES[:, 0], SIDES[:, 0]))  # W = 1 reaches each low side
W = Quadratic(THIN).value((*SPACE.y, SPACE.clock))


def failures(quantity, where, monkeypatch):
    """With no first look along the states, and no lemma."""
    monkeypatch.setattr(prover, "FIRST_LOOK", 0)
    judge, obligation = prover.Prover(SPACE, LocalSearcher()), Obligation("test", "", quantity, where, opaque=True)
    assert judge.translator.turned(obligation) is not None
    return judge.failures([obligation], 20_000)


@pytest.mark.parametrize(("state", "side"), [(0, 0), (1, 0), (1, 1), (2, 0)])
@pytest.mark.parametrize("factor", [0.999, 1.001])
def test_either_side_of_the_least_value_on_a_face(state, side, factor, monkeypatch):
    reach = abs(SIDES[state, side] / SIDES[state, 0])
    level = number(factor * reach**2)
    found = failures(level - W, ClosedSet(face=(state, side)), monkeypatch)
    assert [failure.status for failure in found] == [Status.VIOLATED] * (factor > 1)
    for point in found[0].points[:, :3] if found else ():
        assert point[state] == pytest.approx(SIDES[state, side]) and point @ THIN @ point <= factor * reach**2


@pytest.mark.parametrize(("limit", "holds"), [(39.9, False), (40.1, True)])
def test_a_violation_outside_the_domain_is_none(limit, holds, monkeypatch):
    """The level set reaches y = 50, and the domain ends at 40."""
    quantity = apply(Op.TANH, (SPACE.y[1] - number(limit)) / 50)
    found = failures(quantity, ClosedSet((Atom(W - 1),)), monkeypatch)
    assert bool(found) != holds
    for point in found[0].points[:, :3] if found else ():
        assert limit <= point[1] <= 40 and point @ THIN @ point <= 1


def test_a_level_set_that_is_round_or_fills_the_domain_keeps_the_states_axes():
    ball = Quadratic(np.diag(SPACE.domain.scale**-2)).value((*SPACE.y, SPACE.clock))
    assert [principal_axes(SPACE, level, W) for level in (ball - 1, W - 10_000, W + 1)] == [None] * 3
