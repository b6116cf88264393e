"""A query along other axes holds only if the query itself does."""

import numpy as np
import pytest

import lyapswitch as ls
from lyapswitch.core.expressions.formulas import Atom
from lyapswitch.core.expressions.graph import number
from lyapswitch.core.functions.polynomial import Quadratic
from lyapswitch.core.proof.axes import along, principal_axes
from lyapswitch.core.proof.coverage import Query, Search
from lyapswitch.core.proof.searcher import LocalSearcher

SYSTEM = ls.Problem(
    states=["x", "y"], domain={"box": {"x": [-1e-3, 2e-3], "y": [-50, 40]}}, modes={"m": {"A": -np.eye(2)}}
).system
V = Quadratic(np.array([[1e6, 49.0], [49.0, 0.0025]])).value((*SYSTEM.y, SYSTEM.clock))


@pytest.mark.parametrize(("bound", "holds"), [(0.99, False), (1.01, True)])
def test_either_side_of_an_ellipses_reach(bound, holds):
    reach = np.sqrt(0.01 * np.linalg.inv([[1e6, 49.0], [49.0, 0.0025]])[1, 1])
    query = Query(SYSTEM.y[1] ** 2 - number((bound * reach) ** 2), (Atom(V - number(0.01)),), SYSTEM.box[None])
    search = Search(along(query, SYSTEM, principal_axes(SYSTEM, V, query.quantity)))
    LocalSearcher().advance(search, 100_000)
    assert search.proved == holds


def test_the_cube_holds_every_corner_of_the_box():
    axes = principal_axes(SYSTEM, V, SYSTEM.y[0] ** 2)
    corners = np.array([[x, y] for x in SYSTEM.box[:, 0] for y in SYSTEM.box[:, 1]])
    turned = along(Query(V, (), SYSTEM.box[None]), SYSTEM, axes)
    assert (np.abs(np.linalg.solve(axes, corners.T)) < turned.boxes[0, 1, 0]).all()


@pytest.mark.parametrize("axes", [np.ones((2, 2)), np.full((2, 2), np.nan)])
def test_axes_that_are_not_regular_are_refused(axes):
    assert along(Query(V, (), SYSTEM.box[None]), SYSTEM, axes) is None
