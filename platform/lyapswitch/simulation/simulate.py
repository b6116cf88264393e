"""Simulating a switched system under the same rules that the proofs assume."""

import functools
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from lyapswitch.core.documents import suggestion
from lyapswitch.core.errors import InputError
from lyapswitch.core.model.system import Switch, System
from lyapswitch.core.questions.problem import Problem, asked_by
from lyapswitch.core.taylor.tape import approximate
from lyapswitch.exporters.functions import Controller
from lyapswitch.simulation.charts import Atlas
from lyapswitch.simulation.runs import Run
from lyapswitch.simulation.trajectory import Trajectory

POLICIES = {"never": 0.0, "random": 0.5, "eager": 1.0}  # the chance of taking a switch that is not forced
Chooser = Callable[[Run, list[Switch], bool], Switch | None]
_atlas = functools.lru_cache(maxsize=16)(Atlas)


class Option(NamedTuple):
    """A switch that is allowed now: the mode that it enters, and the state after its reset."""

    mode: str
    state: np.ndarray


class Moment(NamedTuple):
    """What a policy sees. `since` is the time since the last switch; if `forced`, the mode cannot go on."""

    time: float
    state: np.ndarray
    mode: str
    since: float
    options: tuple[Option, ...]
    forced: bool


Policy = Callable[[Moment], Option | str | None]


@runtime_checkable
class Law(Protocol):
    """A certificate with a switching law, which is asked every `hold`, or at every instant if that is 0."""

    @property
    def hold(self) -> float: ...

    def switching_law(self, mode: str, x: Any) -> np.ndarray: ...


def simulate(
    problem: Problem,
    x0: Any,
    mode: str | None = None,
    *,
    duration: float,
    switching: str | Policy | Law = "random",
    dwell: float | None = None,
    parameters: Mapping[str, float | Callable[[float], float]] | str | None = None,
    seed: int = 0,
    interval: float | None = None,
) -> Trajectory:
    """Run the system from `x0` for `duration` (in discrete time, that many steps).

    Args:
        mode: the mode to start in; by default the first whose `where` holds.
        switching: "never" takes only forced switches, "eager" every allowed one, and "random" half of them. A function
            is given a `Moment`, and returns one of its options, that option's mode, or None to stay. A certificate
            follows its switching law; one that may slide is asked every `interval`, by default 2,000 times.
        dwell: the least time between switches, in place of the problem's. A mode's own limits still hold.
        parameters: for those with a range, a number or a function of time each; the rest stay in mid-range. "random"
            makes all of them jump about their ranges.
        interval: in continuous time, how often a switch that stays allowed is offered again and varying parameters are
            read. By default a hundredth of `duration`, or a thousandth if a parameter is a function.

    Returns:
        The trajectory, which says why it `ended`.

    Raises:
        InputError: for a bad argument, or a start outside the domain or outside every mode's `where`.
    """
    system = _whole(asked_by(problem).system)
    if dwell is not None and system.first_stay_waits and "dwell" in problem.source:  # modes took it as their own
        system = _whole(asked_by(problem.replace(dwell=_time(system, "dwell", dwell))).system)
    system.require_closed()
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be a whole number that is not negative, not {seed!r}")
    y, random = system.deviations(x0), np.random.default_rng(seed)
    if len(y) != 1 or not (np.isfinite(y).all() if system.is_global else system.domain.contains(y * (1 - 1e-12))[0]):
        raise InputError(f"x0 must be one state in the domain, not {(y + system.centre).tolist()[:3]}")
    if dwell is None and system.dwell is None:
        raise InputError("the problem has `dwell: minimize`, so give the dwell time to simulate with, as dwell=...")
    duration = _time(system, "duration", duration)
    dwell = approximate(system.dwell) if dwell is None and system.dwell else _time(system, "dwell", dwell)
    vary, varies = _schedule(system, parameters, random)
    gap = duration / (1000 if varies and parameters != "random" else 100)
    if interval is not None and not (gap := _time(system, "interval", interval)):
        raise InputError("interval must be positive")
    if isinstance(switching, Law):
        gap = switching.hold or (gap if interval else duration / 2000)
        switching, dwell = _following(switching, system.discrete), max(dwell, switching.hold)
    jitter = switching == "random" and (parameters == "random" or not varies)

    def pause() -> float:
        return math.inf if switching == "never" and not varies else gap * (random.exponential() if jitter else 1.0)

    point = system.points(y)[0]
    point[system.n : system.n + len(system.parameters)] = vary(0.0)
    choose = chooser(switching, random)
    for name in system.modes if mode is None else [system.mode(mode).name]:
        run = Run(_atlas(system, not system.is_global), point, name, dwell, choose, pause, vary if varies else None)
        if run.may_be_in(name) or (system.discrete and mode is not None):
            ended = run.until(duration)
            return _with_inputs(problem.system, Trajectory.join(system, run.pieces, ended))
    raise InputError("x0 is outside the `where` of " + ("every mode" if mode is None else f"mode '{mode}'"))


def _following(law: Law, discrete: bool) -> Policy:
    def policy(moment: Moment) -> str:
        due = not discrete or moment.time % law.hold == 0
        return str(law.switching_law(moment.mode, moment.state)[0]) if due else moment.mode

    return policy


def _with_inputs(system: System, trajectory: Trajectory) -> Trajectory:
    if not system.laws:
        return trajectory
    modes = np.append(trajectory.modes[1:], trajectory.modes[-1]) if system.discrete else trajectory.modes
    inputs = {name: np.zeros(len(modes)) for name in system.laws[modes[0]]}
    for mode in set(modes.tolist()):
        applied = Controller(system, mode)(trajectory.states[modes == mode])
        for column, values in zip(inputs.values(), applied.T, strict=True):
            column[modes == mode] = values
    return replace(trajectory, inputs=inputs)


@functools.lru_cache(maxsize=16)
def _whole(system: System) -> System:
    """With all the user's states, whichever of them must converge."""
    return system.projection.whole.about(system.projection.point) if system.projection else system


def _time(system: System, name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number that is not negative, not {value!r}")
    if system.discrete and float(value) % 1:
        raise InputError(f"{name} counts steps in discrete time, so it must be a whole number, not {value!r}")
    return float(value)


def _schedule(
    system: System, parameters: Any, random: np.random.Generator
) -> tuple[Callable[[float], list[float]], bool]:
    """The values of the parameters that have a range as a function of time, and whether they vary."""
    low, high = system.box[:, system.n : system.n + len(system.parameters)]
    if isinstance(parameters, str) and parameters == "random":
        return lambda _: (low + (high - low) * random.uniform(-1, 2, len(low)).clip(0, 1)).tolist(), len(low) > 0
    if parameters is not None and not isinstance(parameters, Mapping):
        raise InputError(f'parameters must be "random", or map names to numbers or functions, not {parameters!r}')
    given = dict(parameters or {})
    for name in given.keys() - system.parameters.keys():
        hint = suggestion(str(name), system.parameters) if system.parameters else "change one with problem.replace"
        raise InputError(f"parameters: '{name}' is not a parameter with a range; {hint}")

    def values(time: float) -> list[float]:
        row = []
        for name, least, most in zip(system.parameters, low.tolist(), high.tolist(), strict=True):
            value = given.get(name, (least + most) / 2)
            value, slack = value(time) if callable(value) else value, 1e-12 * (most - least)
            if not isinstance(value, numbers.Real) or not least - slack <= float(value) <= most + slack:
                raise InputError(f"parameters: '{name}' is {value!r} at time {time:g}, outside [{least:g}, {most:g}]")
            row.append(float(value))
        return row

    return values, any(map(callable, given.values()))


def chooser(policy: str | Policy, random: np.random.Generator) -> Chooser:
    """A policy in the form that a `Run` asks."""
    if not callable(policy):
        if not isinstance(policy, str) or policy not in POLICIES:
            raise InputError(f"switching: {policy!r} is no function or policy; {suggestion(str(policy), POLICIES)}")
        chance = POLICIES[policy]
        return lambda run, switches, forced: (
            switches[int(random.random() * len(switches))] if forced or random.random() < chance else None
        )

    def ask(run: Run, switches: list[Switch], forced: bool) -> Switch | None:
        centre = run.system.centre
        options = tuple(Option(s.target, run.atlas.reset(s, run.point)[: run.n] + centre) for s in switches)
        answer = policy(Moment(run.time, run.y + centre, run.mode, run.time - run.timer.switched, options, forced))
        for switch, option in zip(switches, options, strict=True):
            if answer is option or (isinstance(answer, str) and answer == option.mode):
                return switch
        if answer is not None and not (isinstance(answer, str) and answer == run.mode):
            modes = [option.mode for option in options]
            raise InputError(f"switching: the policy chose {answer!r} at time {run.time:g}; its options were {modes}")
        return switches[0] if forced else None

    return ask
