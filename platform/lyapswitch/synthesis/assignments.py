"""Choosing which modes share a function."""

from collections.abc import Collection

import numpy as np

from lyapswitch.core.expressions.formulas import ALWAYS, both, closure, compare
from lyapswitch.core.expressions.graph import ZERO, Expr
from lyapswitch.core.expressions.planes import on_planes
from lyapswitch.core.model.sets import ClosedSet, satisfied
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment, locations, may_relax
from lyapswitch.core.proof.crossings import without_return_crossings
from lyapswitch.core.proof.idle_resets import damped_states
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.synthesis.learners.sampling import Sampler, norms
from lyapswitch.synthesis.linearisation import linearisation_of

SETTLED = 5.0  # time constants
MOST_RELAXED = 400  # switches, up to which each piece of a piecewise system may get its own function
MOST_POINTS = 6400  # over all the guards, each of which is tried at every point


def assignments(
    system: System, dwell: Expr, random: np.random.Generator, outer: Expr | None = None
) -> list[FunctionAssignment]:
    """From a common Lyapunov function to the most general assignment that can work within the radius `outer`."""
    all_locations = locations(system, dwell)
    own = {mode: i for i, mode in enumerate(system.modes)}
    groups = own if system.discrete else _chattering(system, system.modes, random, outer)
    choices = [(0,) * len(all_locations), tuple(groups[location.mode] for location in all_locations)]
    if system.discrete and system.switches:
        choices.append(tuple(range(len(all_locations))))
    found = [
        FunctionAssignment(system, dwell, dict(zip(all_locations, choice, strict=True)))
        for choice in dict.fromkeys(choices)
    ]
    if not system.discrete and (dwell is not ZERO or system.timed) and system.switches:
        brief = [mode for mode in system.modes if system.stay(mode, dwell).least is ZERO and not system.average]
        groups = _chattering(system, brief, random, outer)
        serves = {location: groups[location.mode] for location in all_locations}
        found.append(FunctionAssignment(system, dwell, serves, clocked=True, unlimited=_settling(system)))
    return found


def lyapunov_assignments(
    system: System, dwell: Expr, random: np.random.Generator, outer: Expr | None = None
) -> list[FunctionAssignment]:
    """Those and, if it separates more modes, one under the relaxed conditions that only the stability theorem has."""
    found, own = assignments(system, dwell, random, outer), {mode: i for i, mode in enumerate(system.modes)}
    piecewise = any(mode.where != ALWAYS for mode in system.modes.values()) and 0 < len(system.switches) <= MOST_RELAXED
    if piecewise and may_relax(system, dwell) and not has_idle_resets(system, dwell):
        shared = found[-1].count
        apart = _chattering(system, system.modes, random, outer, crossings=True) if shared < len(own) else own
        if system.discrete or len(set(apart.values())) > shared:
            serves = {location: apart[location.mode] for location in locations(system, dwell)}
            found.append(FunctionAssignment(system, dwell, serves, relaxed=True))
    return found


def reads_timers(assignment: FunctionAssignment) -> bool:
    """Whether V depends on the time since a switch: by a clock, or by a function for each count of steps."""
    return assignment.clocked or assignment.count > len(assignment.system.modes)


def has_idle_resets(system: System, dwell: Expr) -> bool:
    """Whether a reset that only damps some states can repeat at once, and may leave a state other than x* as it is."""
    if dwell is not ZERO or system.timed:
        return False
    for switch in system.switches:
        if idle := damped_states(system, switch):
            still = [compare(system.y[i], "==") for i in idle]
            for case in both([system.allowed(switch), closure(system.modes[switch.source].where), *still]):
                if any(y is not ZERO for y in on_planes(list(system.y), case)):
                    return True
    return False


def _settling(system: System) -> list[str]:
    """The modes that die out long before their most. A clock that ran on so long would only be hard to fit."""
    spans = {
        name: mode.stay.most - mode.stay.least for name, mode in system.modes.items() if mode.stay and mode.stay.most
    }
    jacobians = linearisation_of(system).jacobians if spans else {}
    return [
        name
        for name, span in spans.items()
        if np.linalg.eigvals(jacobians[name]).real.max() * approximate(span) < -SETTLED
    ]


def _chattering(
    system: System, among: Collection[str], random: np.random.Generator, outer: Expr | None, crossings: bool = False
) -> dict[str, int]:
    """Modes that can switch round a cycle at one point must share: V cannot fall at every switch of the cycle."""
    index = {mode: i for i, mode in enumerate(system.modes)}
    switches = [switch for switch in system.switches if switch.reset is None and switch.source != switch.target]
    switches = [switch for switch in switches if switch.source in among and switch.target in among]
    if system.arbitrary and switches and not crossings:
        others = [mode for mode in index if mode not in among]
        return {mode: 0 if mode in among else 1 + others.index(mode) for mode in index}
    if not switches:
        return index
    allowed = [both([system.allowed(switch), closure(system.modes[switch.source].where)]) for switch in switches]
    if crossings:
        allowed = [without_return_crossings(system, switch) for switch in switches]
    sites = list(zip(switches, allowed, strict=True))
    if not any(both([here, there]) for a, here in sites for b, there in sites if a.target == b.source):
        return index  # no switch can follow another at the same point
    from scipy.sparse.csgraph import connected_components

    shell, count = ClosedSet(inner=ZERO, outer=outer), int(np.clip(MOST_POINTS // len(switches), 4, 64))
    drawn = [Sampler(system, place, random).draw(count) for cases in allowed for place in shell.cases(cases)]
    points = np.vstack([np.zeros((0, system.width)), *drawn])
    nearness = 1e-6 * norms(points[:, : system.n] / system.domain.scale) ** 2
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
