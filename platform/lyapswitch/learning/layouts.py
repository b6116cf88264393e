"""Choosing which modes share a function."""

import numpy as np

from lyapswitch.expressions.conditions import both, closure
from lyapswitch.expressions.graph import ZERO, Expr
from lyapswitch.learning.sampling import Sampler, norms
from lyapswitch.obligations.clauses import Layout, locations
from lyapswitch.obligations.places import Place
from lyapswitch.systems.problem import Problem, satisfied

MOST_POINTS = 6400  # over all the guards, each of which is tried at every point


def layouts(problem: Problem, dwell: Expr, random: np.random.Generator, outer: Expr | None = None) -> list[Layout]:
    """From one function for all to the most general layout that can work within the radius `outer`."""
    places = locations(problem, dwell)
    own = {mode: i for i, mode in enumerate(problem.modes)}
    groups = own if problem.discrete else _chattering(problem, random, outer)
    choices = [(0,) * len(places), tuple(groups[place.mode] for place in places)]
    if problem.discrete and problem.switches:
        choices.append(tuple(range(len(places))))
    found = [Layout(problem, dwell, dict(zip(places, choice, strict=True))) for choice in dict.fromkeys(choices)]
    if not problem.discrete and dwell is not ZERO and problem.switches:
        found.append(Layout(problem, dwell, {place: own[place.mode] for place in places}, clocked=True))
    return found


def _chattering(problem: Problem, random: np.random.Generator, outer: Expr | None) -> dict[str, int]:
    """Modes that can switch round a cycle at one point must share: V cannot fall at every switch of the cycle."""
    index = {mode: i for i, mode in enumerate(problem.modes)}
    switches = [switch for switch in problem.switches if switch.reset is None]
    if problem.arbitrary or not switches:
        return dict.fromkeys(index, 0) if problem.arbitrary else index
    allowed = [both([problem.allowed(switch), closure(problem.modes[switch.source].where)]) for switch in switches]
    sites = list(zip(switches, allowed, strict=True))
    if not any(both([here, there]) for a, here in sites for b, there in sites if a.target == b.source):
        return index  # no switch can follow another at the same point
    from scipy.sparse.csgraph import connected_components

    shell, count = Place(inner=ZERO, outer=outer), int(np.clip(MOST_POINTS // len(switches), 4, 64))
    drawn = [Sampler(problem, place, random).draw(count) for cases in allowed for place in shell.cases(cases)]
    points = np.vstack([np.zeros((0, problem.width)), *drawn])
    nearness = 1e-6 * norms(points[:, : problem.n] / problem.domain.scale) ** 2
    enabled = np.array([satisfied(condition, points, nearness) for condition in allowed]).T
    ends = np.array([(index[switch.source], index[switch.target]) for switch in switches])
    together = np.eye(len(index), dtype=bool)
    for pattern in {row.tobytes(): row for row in enabled[enabled.sum(axis=1) > 1]}.values():
        if together.all():
            break
        graph = np.zeros_like(together)
        graph[tuple(ends[pattern].T)] = True
        labels = connected_components(graph, connection="strong")[1]
        together |= labels == labels[:, None]
    return dict(zip(index, connected_components(together)[1].tolist(), strict=True))
