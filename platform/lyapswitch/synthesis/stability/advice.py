"""What to tell the user when the answer is not the one hoped for."""

from dataclasses import replace

import numpy as np

from lyapswitch.checking.session import Session
from lyapswitch.core.expressions.formulas import ALWAYS, both, closure, compare
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, number
from lyapswitch.core.model.homogeneity import inhomogeneity
from lyapswitch.core.model.sets import ClosedSet
from lyapswitch.core.model.system import System
from lyapswitch.core.proof.assignment import FunctionAssignment
from lyapswitch.core.proof.conditions import Obligation
from lyapswitch.core.proof.idle_resets import sampled_states
from lyapswitch.core.proof.prover import Outcome
from lyapswitch.core.questions.checker import Counterexample
from lyapswitch.core.questions.equilibrium import about_true_equilibrium
from lyapswitch.core.questions.stability import Stability
from lyapswitch.falsification import Witness
from lyapswitch.falsification.confirm.kinds import UNSTABLE
from lyapswitch.falsification.rate_witness import VARYING
from lyapswitch.reporting.wording import origin_of
from lyapswitch.synthesis.learners.sampling import Sampler

ASK_FOR_A_SET = "To ask whether motions end up in some set, use `remain`."
FAR = 0.2  # from the equilibrium, as a share of the distance to the edge
LOOK = 10_000  # boxes


def idle_reset(question: Stability, random: np.random.Generator) -> str:
    """If a reset within a mode leaves some state where it is, no V falls at it, and no candidate is worth trying."""
    system = question.system
    if system.discrete or system.average or system.dwell is None or question.regional:
        return ""
    for switch in system.switches:
        if sampled_states(system, switch) and switch.guard == ALWAYS:
            return (
                f"The mode '{switch.source}' may sample again at once, so only quadratics of one form can serve, and "
                "none was found. Give each stay a positive least time, however small, so that others can be tried."
            )
        if switch.reset and switch.source == switch.target and system.stay(switch.source).least is ZERO:
            still = [compare(image - y, "==") for image, y in zip(switch.reset, system.y, strict=True)]
            where = both([system.allowed(switch), closure(system.modes[switch.source].where), *still])
            for place in ClosedSet(inner=question.exclude).cases(where):
                for point in Sampler(system, place, random).draw(200)[:1, : system.n] + system.centre:
                    state = Counterexample("switch", switch.source, point).place(system.states)
                    return (
                        f"The condition 'switch' in mode '{switch.source}' cannot hold at {state}: the reset leaves "
                        "that state as it is, so V cannot fall. Keep such states out of the guard, or give each stay a "
                        "positive least time with `dwell`, however small."
                    )
    return ""


def clock_state(question: Stability) -> str:
    """A state that counts time and is set back never settles, so no candidate is worth trying."""
    system = question.system
    for i, state in enumerate(() if system.discrete else system.states):
        counts = all(mode.field[i] is ONE for mode in system.modes.values())
        if counts and any(switch.reset and not switch.reset[i].free for switch in system.switches):
            return (
                f"The state '{state}' is a clock, so it never settles, and no ultimate bound was found. Take it out "
                "of the states, and give each mode the time that it lasts, as `dwell: [least, most]`."
            )
    return ""


def crossed_side(question: Stability, session: Session, dwell: Expr, hole: float) -> str:
    """Every region holds the hole. If a motion may leave the domain from there, no candidate is worth trying."""
    system = question.system
    if not system.domain.origin_on_a_side:
        return ""
    ends = zip(system.states, system.domain.low, system.domain.high, strict=True)
    sides = ", ".join(state for state, *limits in ends if ZERO in limits)
    for way, parts in FunctionAssignment.shared(system, dwell).departures:
        near = [replace(part, inner=number(hole / 2), outer=number(hole)) for part in parts]
        failures = session.prover.failures((Obligation("edge", way.mode, ONE, part) for part in near), LOOK)
        if any(len(failure.points) for failure in failures):
            return (
                f"The equilibrium is on the domain's side in {sides}, and a motion in mode '{way.mode}' may leave the "
                "domain from right next to it. Widen the domain, so that the equilibrium is inside it."
            )
    return ""


def explain(question: Stability, session: Session, outcome: Outcome | None) -> str:
    """The condition and the place that resisted, and what to try."""
    system, condition = session.system, outcome and outcome.obligation.condition
    if condition == "exit":
        advice = "A motion may get stuck there: allow a switch to a mode that can flow on from that point."
        if system.dwell is not ZERO or system.timed:
            advice += " A dwell time may forbid that switch."
    elif condition == "expiry":
        advice = "The mode's time may be up there, and no switch is allowed: widen a guard."
    elif str(condition).startswith("range of"):
        advice = "What must converge reads that state, or it may escape to infinity, so it must keep within the domain."
    elif condition == "defined":
        advice = "A root's argument touches zero there; write it inside abs(...) or max(0, ...)."
    else:
        tries = _remedies(question, outcome)
        advice = f"Try {', or '.join(tries)}." if tries else ""
    return f"{session.describe(outcome)} {advice}".strip() if outcome else advice


def _remedies(question: Stability, outcome: Outcome | None) -> list[str]:
    """Only what could take the points at which the condition failed out of its set."""
    system = question.system
    points = outcome.points[:, : system.n] if outcome else np.zeros((0, system.n))
    distances, tries = system.norm.lengths(points) / system.inradius, []
    scales_differ = inhomogeneity(system) is not None  # or else what fails at one distance fails at all
    if not question.regional and scales_differ and (distances > FAR).any():
        tries.append("`goal: region`, to find the part of the domain that does converge")
    if len(points) and (distances < FAR).all() and scales_differ:
        tries.append("a larger `exclude`, for an ultimate bound")
    if system.signs and len(system.modes) == 1 and system.rests(system.motions):
        tries.append("a mode for each side of `sign`, with its `where`, so that each can have its own function")
    free = [switch for switch in system.switches if system.modes[switch.source].where == ALWAYS]
    if free and system.dwell is not None and not system.timed:
        tries.append("`dwell: minimize`, to find how slow the switching must be")
    return tries


def after_refutation(question: Stability, witness: Witness) -> str:
    """Which equilibrium is meant, if it is not the one that was typed, and what may still hold."""
    moved = question.system.origin != question.typed.origin
    place = f"The equilibrium meant is the true one, at about {origin_of(question.system)}. " if moved else ""
    return place + _weaker_question(question, witness)


def _weaker_question(question: Stability, witness: Witness) -> str:
    """What may still hold of a system that does not converge."""
    system = question.system
    if witness.kind == VARYING:
        return "It may be stable for narrower ranges. To ask about a parameter that is constant, give it one value."
    switches = any(leg.switch is not None and leg.mode in system.modes for leg in witness.claim.legs)
    if switches and system.dwell is not None and all(mode.where == ALWAYS for mode in system.modes.values()):
        if system.timed:
            return "It may be stable with other limits on the time in each mode."
        return "It may be stable under slower switching: `dwell: minimize` finds how slow."
    if witness.kind == "centre":  # there are such motions in every region
        return f"Some combinations of the states may still converge: list them under `converge`. {ASK_FOR_A_SET}"
    if witness.kind not in UNSTABLE:
        return f"The equilibrium may still attract a smaller region: ask with `goal: region`. {ASK_FOR_A_SET}"
    narrower = "It may be stable for narrower ranges of the parameters. " if witness.parameters else ""
    return f"{narrower}Motions may still stay in a safe set: ask with `unsafe` or `remain`."


def distant_equilibrium(question: Stability) -> str:
    """A typed point that is too far from the true equilibrium gets only a bound."""
    typed = question.typed
    if question.system.origin != typed.origin or question.sliding or typed.projection:
        return ""
    true, _ = about_true_equilibrium(typed, given=False)
    if true.origin == typed.origin:
        return ""
    place = Counterexample("rest", "", true.centre).place(true.states)
    return f"There is an equilibrium at about {place}: give that as `equilibrium` to ask for convergence."


def _is_met(system: System, place: ClosedSet) -> bool:
    """Whether a point of the set is found at once, which is quicker than a search."""
    random = np.random.default_rng(0)
    return bool(Sampler(system, place, random).settle(system.points(random.random((2, system.n))))[1].any())


def idle_guards(session: Session) -> str:
    """A guard that misses the domain is allowed, as the domain may have been shrunk, but may be a slip."""
    system, idle = session.system, []
    for switch in system.switches:
        places = ClosedSet().cases(switch.guard)
        met = switch.guard == ALWAYS or any(_is_met(system, place) for place in places)
        if not (met or session.prover.failures([Obligation("guard", switch.source, ONE, p) for p in places], budget=1)):
            idle.append(switch)
    names = ", ".join(f"from '{switch.source}' to '{switch.target}'" for switch in idle[:5])
    return f"Note: the guard {names} is empty within the domain, so that switch never happens." if idle else ""
