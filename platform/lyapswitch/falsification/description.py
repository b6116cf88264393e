"""A confirmed claim told in words, and as a trajectory to draw."""

import numpy as np

from lyapswitch.core.model.system import System
from lyapswitch.core.rounding import downward
from lyapswitch.core.taylor.tape import Tape
from lyapswitch.falsification.confirm.periodic_orbits import STEPS
from lyapswitch.falsification.confirm.tangent import Tangent, floats
from lyapswitch.falsification.confirm.witness_data import Claim, Leg, switch_of
from lyapswitch.falsification.search import exploration
from lyapswitch.falsification.search.products import Products
from lyapswitch.simulation.flow import Stop, flow_of
from lyapswitch.simulation.trajectory import End, Piece, Trajectory

TURNS = 12  # of a cycle that is drawn
SENTENCES = {
    "linearisation": "Mode '{mode}' may stay active all round the equilibrium, and its linearisation there is "
    "unstable: it has an eigenvalue near {growth}.",
    "cycle": "This cycle is allowed, and multiplies a state near the equilibrium by at least {growth} each "
    "turn: {legs}.",
    "conic cycle": "From the direction {ray}, this cycle is allowed however near the equilibrium it starts, and "
    "multiplies the state by at least {growth} each turn: {legs}.",
    "sliding ray": "Modes '{mode}' and '{last}' push the state onto their boundary, where it slides away from the "
    "equilibrium in the direction {ray}.",
    "sliding spiral": "Modes '{mode}' and '{last}' push the state onto their boundary, where it spirals away from the "
    "equilibrium, starting in the direction {ray}.",
    "escape": "From the direction {ray} in mode '{mode}', the state grows steadily, however near the equilibrium it "
    "starts: the system is the same at every scale there.",
    "ray": "In mode '{mode}', the state moves straight away from the equilibrium in the direction {ray}, however near "
    "it starts.",
    "repeller": "In mode '{mode}', every state near the equilibrium moves away from it.",
    "weak instability": "The linearisation of mode '{mode}' is neutral, and its terms of higher order drive the state "
    "away from the equilibrium, however near it starts.",
    "centre": "Mode '{mode}' has an undamped motion, so not every state near the equilibrium converges to it.",
    "equilibrium": "Mode '{mode}' has another equilibrium in the domain, at {point}, and may stay there for ever.",
    "sliding equilibrium": "Modes '{mode}' and '{last}' hold the state for ever on their boundary, at {point}.",
    "periodic point": "The state {point} comes back to itself for ever: {legs}.",
    "closed orbit": "A closed orbit passes through {point}: {legs}.",
}
OBSERVATIONS = {
    "escape": "In simulation the state grows steadily from the direction {ray} in mode '{mode}'",
    "closed orbit": "In simulation a closed orbit passes through {point} ({legs})",
}
UNPROVED = ". The system is probably unstable, but that could not be proved."


def _dominant(tangent: Tangent, claim: Claim) -> tuple[complex, np.ndarray]:
    """The eigenvalue that the claim rests on, and a real direction that shows it."""
    if claim.kind == "conic cycle":
        start = np.array(claim.start)
        return complex(start @ Products(tangent).turn(claim.legs) @ start / (start @ start)), start
    cycle = claim.kind == "cycle"
    matrix = Products(tangent).turn(claim.legs) if cycle else floats(tangent.fields[claim.legs[0].mode])
    values, vectors = np.linalg.eig(np.nan_to_num(matrix))
    k = (np.abs(values) if cycle or tangent.system.discrete else values.real).argmax()
    return complex(abs(values[k]) if cycle else values[k]), vectors[:, k].real


def _stay(system: System, leg: Leg) -> str:
    length = f"{leg.duration:.4g}"
    if system.discrete:
        length += " step" if leg.duration == 1 else " steps"
    switch = switch_of(system, leg)
    return f"'{leg.mode}' for {length}" + (" and a reset" if switch and switch.reset else "")


def _state(tangent: Tangent, claim: Claim) -> tuple[Claim, np.ndarray]:
    """The claim from a point that is a state. The value between a reset and its step is none, so that step is made."""
    system, y, (first, *others) = tangent.system, np.array(claim.start), claim.legs
    switch = switch_of(system, claim.legs[-1])
    if claim.kind != "periodic point" or not (switch and switch.reset):
        return claim, y
    legs = (first._replace(duration=first.duration - 1), *others, Leg(first.mode, 1.0))
    return claim._replace(legs=legs), Tape(system.modes[first.mode].field)(y[None])[0]


def describe(tangent: Tangent, claim: Claim, proved: bool) -> str:
    system, growth = tangent.system, ""
    if claim.kind in ("linearisation", "cycle", "conic cycle"):
        value = _dominant(tangent, claim)[0]
        digits = 4 + int(np.clip(-np.log10(abs(abs(value) - 1) + 1e-12) - 1, 0, 8))
        growth = f"{value.real:.{digits}g}" + (f" ± {abs(value.imag):.4g}i" if value.imag else "")
        if claim.kind != "linearisation" and np.isfinite(value.real):
            growth = downward(value.real * (1 - 1e-12), digits)
    y = _state(tangent, claim)[1] if claim.point else np.ones(system.n)
    y = np.where(np.abs(y) < 1e-9 * np.abs(y).max(), 0.0, y)
    digits = 5 + int(np.clip(np.log10(np.abs(system.centre).max() / np.abs(y).max(initial=1e-300) + 1), 0, 10))
    return (SENTENCES[claim.kind] if proved else OBSERVATIONS[claim.kind] + UNPROVED).format(
        mode=claim.legs[0].mode,
        last=claim.legs[-1].mode,
        growth=growth,
        legs=", then ".join(_stay(system, leg) for leg in claim.legs),
        ray="(" + ", ".join(f"{part:.4g}" for part in y / np.abs(y).max()) + ")",
        point=", ".join(f"{name} = {x:.{digits}g}" for name, x in zip(system.states, y + system.centre, strict=True)),
    )


def trace(tangent: Tangent, claim: Claim) -> Trajectory:
    system, mode, scale = tangent.system, claim.legs[0].mode, tangent.system.domain.scale
    claim, y = _state(tangent, claim)
    if claim.kind.endswith("equilibrium"):
        partner = claim.legs[-1].mode if len(claim.legs) > 1 else ""
        return Trajectory.join(system, [Piece(np.array([[0.0, *y], [1.0, *y]]), mode, partner)], End.DURATION)
    if claim.kind in ("periodic point", "closed orbit"):
        ways = (False, True) if claim.kind == "closed orbit" and claim.legs[0].switch is None else (False,)
        tries = [_follow(tangent, claim, y, 1, backward) for backward in ways]
        return min(tries, key=lambda found: np.abs(found.states[-1] - found.states[0]).max())
    if not claim.point:
        y = _dominant(tangent, claim)[1] if mode in tangent.fields else scale
    y = y / np.abs(y / system.domain.inner_box).max()
    gentle = claim.kind.endswith("cycle") and tangent.exact and abs(_dominant(tangent, claim)[0]) < 1.2
    slow = gentle or claim.kind in ("centre", "weak instability", "repeller", "ray")
    # Start as far out as the growth still shows. Only a system that is its own tangent keeps to its cones far out.
    shares = [1e-3, 1e-5]
    if slow or tangent.exact or claim.kind != "conic cycle":
        shares = [0.2, 0.02, *shares] if slow else [0.02, *shares]
    for share in shares:
        found = _run(tangent, claim, share * y)
        end = found.states[-1] - system.centre
        if claim.kind == "centre" or np.abs(end / scale).max() > share:
            break
        if claim.kind.endswith("cycle") and np.linalg.norm(end) > share * np.linalg.norm(y):
            break
    return found


def _run(tangent: Tangent, claim: Claim, y: np.ndarray) -> Trajectory:
    if claim.legs[0].switch is not None and not claim.kind.startswith("sliding"):
        return _follow(tangent, claim, y, TURNS * (1 + tangent.system.discrete))
    run = exploration.passive(tangent.atlas, y, claim.legs[0].mode, 300, 1500)
    ended = run.until(exploration.FOREVER)
    return Trajectory.join(tangent.system, run.pieces, ended)


def _follow(tangent: Tangent, claim: Claim, y: np.ndarray, turns: int, backward: bool = False) -> Trajectory:
    """The legs, by the clock, until the state leaves the domain."""
    system, time = tangent.system, 0.0
    pieces = [Piece(np.array([[0.0, *y]]), claim.legs[0].mode)]
    for leg in claim.legs * turns:
        field = system.modes[leg.mode].field
        if system.discrete:
            step, path = Tape(field), [y]
            while len(path) <= leg.duration and system.domain.contains(path[-1][None] * (1 - 1e-12))[0]:
                path.append(step(path[-1][None])[0])
            rows, left = np.column_stack([np.arange(len(path)), path]), len(path) <= leg.duration
        else:
            flow = flow_of(field, tangent.atlas.walls, tuple(system.domain.scale), backward)
            limits = np.where([[True], [False]], flow.unlimited, 0.0)
            rows, stop, _ = flow.advance(y, leg.duration, limits, tolerance=1e-11, steps=STEPS)
            rows = np.column_stack([leg.duration - rows[:, 0], rows[:, 1:]])[::-1] if backward else rows
            left = stop is not Stop.TIME
        rows[:, 0] += time
        pieces = [*([] if backward else pieces), Piece(rows[int(system.discrete) :], leg.mode)]
        if left:
            return Trajectory.join(system, pieces, End.LEFT_DOMAIN)
        switch, time, y = switch_of(system, leg), rows[-1, 0], rows[-1, 1:]
        y = tangent.atlas.reset(switch, y) if switch else y
    if not system.discrete and (switch := switch_of(system, claim.legs[-1])):
        pieces.append(Piece(np.array([[time, *y]]), switch.target))
    return Trajectory.join(system, pieces, End.DURATION)
