"""The theorem behind a certificate, and what it assumes of the system, in words."""

from collections import Counter

from lyapswitch.core.expressions.formulas import ALWAYS
from lyapswitch.core.model.system import System
from lyapswitch.reporting.region import Region

THEOREMS = {  # by the parts of the question's title
    "stability": (
        "Give each mode a Lyapunov function V. Suppose that, away from the equilibrium, V is positive, decreases along "
        "the mode's motion and does not rise at a switch, and that no motion can leave the domain, or come to an end, "
        "where V is at most the level. Then that sublevel set is invariant, and every motion from it approaches the "
        "equilibrium to within the ultimate bound. If the conditions, for V or for local functions, hold right up to "
        "the equilibrium, then it is asymptotically stable and the set lies in its region of attraction."
    ),
    "safety": (
        "Give each mode a barrier function. Suppose that the set where it is at most the level holds the initial "
        "states and no unsafe state, and that no flow, step or switch leads out of it. Then that set is invariant, and "
        "every motion from it is safe."
    ),
    "growth rate": (
        "Suppose that a norm, or a positive homogeneous function of the state, grows along every motion no faster "
        "than the rate allows. Then no motion outgrows a constant times that rate. A motion that is shown to grow at "
        "some rate gives the lower bound."
    ),
    "reach": (
        "Suppose that no motion leaves the region, and that until the target a positive ranking function falls at an "
        "exponential rate. It is bounded below there, so every motion reaches the target within a bounded time."
    ),
    "remain": (
        "Suppose that every motion from the region arrives in a set that lies within `remain`, and that no flow, step "
        "or switch leads out of that set. Then every motion ends up in `remain` for good."
    ),
}
TIMED = (
    "Under dwell times the functions also read a timer, so that the decrease during a stay can pay for a rise at a "
    "switch."
)
GLOBAL = "The system is homogeneous, so what is proved near the origin holds at every scale."
PROJECTED = "All this is applied to the smaller system that the expressions of `converge` obey."
MEANINGS = {
    "order of the radii and levels": "the inner sets lie within the outer ones",
    "order of the levels": "the inner level lies under the outer one",
    "the rate and the time": "the ranking function's rate and the time bound are in range",
    "no step lengthens the norm": "with the rate divided out, each step maps the unit ball into itself",
    "trap": "no step or reset leaves the inner level set",
    "positive": "V is positive",
    "decrease": "V decreases along the motion",
    "switch": "V does not rise at a switch",
    "edge": "no flow leaves the domain from the region",
    "stay": "no step or reset leaves the domain from the region",
    "hole": "V is small near the equilibrium",
    "bound": "the inner level set lies within the ultimate bound",
    "rest": "the equilibrium stays at rest",
    "defined": "each term of the problem is defined",
    "exit": "a motion can go on at the boundary of a mode's invariant",
    "step": "no step leads out of the region",
    "reach": "the region keeps within the bounds that sectors or neighbours assume",
    "domain": "the conditions hold on all the domain",
    "flowpipe": "the sets that hold the motions, step after step, miss the unsafe set",
    "cover": "some sequence of modes costs less than the terminal cost",
    "start": "a hold starts no higher than its sequence's cost",
    "duty": "no duty ratio is negative in the region",
    "the table": "from each cell, one hold of its mode meets every demand",
    "expiry": "a switch is possible when a stay must end",
    "attraction": "each mode pushes towards the sliding surface",
    "initial": "the region holds the initial states",
    "unsafe": "the region holds no unsafe state",
    "barrier": "no motion crosses the region's boundary outward",
    "progress": "the ranking function falls at its rate",
    "time": "the ranking function starts low enough for the time bound",
    "arrival": "a motion that meets the target is in the inner invariant set",
    "remain": "a motion that has arrived stays in `remain`",
    "growth": "V grows no faster than the rate allows",
    "floor": "V is at least a multiple of a power of |x − x*|",
    "overshoot": "V starts at most at a multiple of that power",
    "limits": "the bounds on the reachable states lie within the limits that they assume",
    "approach": "every motion comes into the region of attraction",
    "sector": "each nonlinear term lies in its sector",
}


def theorem(certificate: Region) -> str:
    """A certificate may state its own, with a method of this name."""
    system, general = certificate.system, "If each condition below holds on the whole of its set, so does the claim."
    parts = [THEOREMS.get(part, general) for part in certificate.question.title.split("+")]
    if system.timed or certificate.dwell:
        parts.append(TIMED)
    if own := getattr(certificate, "theorem", None):
        parts = [own()]
    smaller = system.projection and system.projection.whole.n > system.n
    return " ".join([*parts, *([GLOBAL] if system.is_global else []), *([PROJECTED] if smaller else [])])


def conditions(certificate: Region) -> list[tuple[str, str, int]]:
    """Each condition's name, its meaning if it is known, and the number of inequalities that state it."""
    counts = Counter(obligation.condition for obligation in certificate.obligations())
    return [(name, MEANINGS.get(name.removeprefix("local "), ""), count) for name, count in counts.items()]


def model_assumptions(system: System) -> list[str]:
    """Which motions are meant."""
    lines = [f"The model is exact, in real numbers and in {'discrete' if system.discrete else 'continuous'} time."]
    invariants = any(mode.where != ALWAYS for mode in system.modes.values())
    if system.needs_law:
        lines.append("The law reads the exact state, with no delay, and it alone decides when the mode changes.")
    elif system.switches:
        lines.append("A guard allows a switch and does not force it. Every switching that the problem allows is meant.")
    if invariants:
        lines.append("A mode is active only in its invariant (`where`), which is taken with its boundary.")
    if system.signs:
        lines.append("`sign` may have any value in [−1, 1] where its argument is zero.")
    if system.parameters:
        lines.append(f"These may vary in their ranges at any speed: {', '.join(system.parameters)}.")
    if system.laws:
        lines.append("Each input is its controller's value, with no delay or rounding, clipped to the input's range.")
    return lines
