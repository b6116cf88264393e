"""The cases of each suite, and the tools that run them."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.certifier.protocol import Row

from lyapswitch.backends.dreal import interpreter
from lyapswitch.core.questions.problem import EXAMPLES, examples, load

OURS = (sys.executable, "-m", "benchmarks.certifier.worker")
PLAIN_DREAL = (interpreter(), "-m", "benchmarks.certifier.plain_dreal")
LOOP = ("pendulum", "pendulum_stiff", "linear_pair", "three_modes")
SHAPES = {"1×16": [16], "1×32": [32], "2×16": [16, 16]}
FOSSIL = {  # samples and neurons, from Fossil's own benchmarks
    "fossil_nonpoly0": (1000, 6),
    "fossil_nonpoly2": (1000, 10),
    "fossil_poly1": (500, 8),
    "fossil_poly2": (1000, 8),
    "fossil_discrete": (5000, 2),
}
FOSSIL_SAFETY = {  # the scripts of Fossil's own benchmarks
    "barr1": "barrier.barr_1",
    "barr3": "barrier.barr_3",
    "control_obstacle": "barrier.ctrlbarr_obstacle",
    "high_order8": "barrier.hi_ord_8",
    "reach_avoid_control_obstacle": "rwa.ctrl_rwa_4",
    "reach_remain_second_order": "rar.rar_softplus",
    "stable_avoid_control": "stabsafe.ctrl_stablesafe1",
    "two_rooms": "barrier.barr_2room_DT",
}
CYCLES = ("van_der_pol", "van_der_pol_stiff")


class Settings(NamedTuple):
    seeds: int
    peer_seeds: int
    dreal: bool
    cap: float | None
    fossil: str | None
    workers: int | None

    @property
    def few_seeds(self) -> int:
        return max(1, self.seeds // 3)

    @property
    def dreal_seeds(self) -> int:
        return self.peer_seeds if self.dreal else 0


class Entry(NamedTuple):
    tool: str
    job: Row
    seeds: int
    cap: float | None = None
    command: Sequence[str] = OURS


class Case(NamedTuple):
    """`given` is a job that makes, for each seed, what every tool is to work on."""

    name: str
    entries: list[Entry]
    given: Row | None = None
    cores: int = 1


def cascade(states: int) -> Row:
    """A damped line of states, each pulled by the sine of the next and pushed by the one before."""
    names = [f"x{i}" for i in range(states)]
    dynamics = {
        name: f"-0.5*{name} + sin({after}) - {before}"
        for before, name, after in zip(["0", *names], names, [*names[1:], "0"], strict=False)
    }
    return {"states": names, "domain": {"ball": 1.5}, "exclude": 0.15, "modes": {"only": {"dynamics": dynamics}}}


def ring(modes: int) -> Row:
    """Pendulums of several dampings, each handing over to the next in its own small box."""
    fields = {f"m{k}": {"dynamics": {"s": "v", "v": f"-sin(s) - {0.5 + k / modes:.3f}*v"}} for k in range(modes)}
    switching = []
    for k in range(modes if modes > 1 else 0):
        s, v = (1.5 * turn(2 * math.pi * k / modes) for turn in (math.cos, math.sin))
        when = f"{s - 0.1:.3f} <= s <= {s + 0.1:.3f} and {v - 0.1:.3f} <= v <= {v + 0.1:.3f}"
        switching.append({"from": f"m{k}", "to": f"m{(k + 1) % modes}", "when": when})
    problem = {"states": ["s", "v"], "domain": {"ball": 2}, "exclude": 0.15, "modes": fields}
    return problem | ({"switching": switching} if switching else {})


def verify(settings: Settings) -> Iterator[Case]:
    problems = {"pendulum_stiff": "pendulum_stiff", "linear_pair": "linear_pair", "cascade3": cascade(3)}
    givens = {
        f"{name} {label}": {"problem": problem, "shape": shape}
        for label, shape in SHAPES.items()
        for name, problem in problems.items()
    }
    givens["pendulum 1×16"] = {"problem": "pendulum", "shape": [16]}
    givens["linear_pair 1×16, trained by Adam"] = {"problem": "linear_pair", "shape": [16], "learner": "adam"}
    for name, given in givens.items():
        job, cap = {"task": "verify", "problem": given["problem"]}, settings.cap or 120
        seeds = max(settings.few_seeds, settings.dreal_seeds) if "learner" in given else settings.seeds
        entries = [
            Entry("lyapswitch", job | {"verifier": "native"}, seeds),
            Entry("dreal", job | {"verifier": "dreal"}, settings.dreal_seeds, cap),
            Entry("plain dreal", {}, min(1, settings.dreal_seeds), cap, PLAIN_DREAL),
        ]
        yield Case(name, entries, given | {"task": "make_networks"})


def loop(settings: Settings) -> Iterator[Case]:
    for name in LOOP:
        job, published = {"task": "certify", "problem": name}, {"learner": "adam", "verifier": "dreal"}
        ours = Entry("lyapswitch", job | {"options": {"candidate": "neural"}}, settings.seeds)
        yield Case(
            name, [ours, Entry("published", job | {"options": published}, settings.dreal_seeds, settings.cap or 300)]
        )


def fossil_entries(settings: Settings, job: Row) -> list[Entry]:
    if not settings.fossil:
        return []
    command = (settings.fossil, "-m", "benchmarks.certifier.fossil_driver")
    return [Entry("fossil", job, settings.peer_seeds, settings.cap or 60, command)]


def fossil(settings: Settings) -> Iterator[Case]:
    for name, (samples, neurons) in FOSSIL.items():
        ours = Entry("lyapswitch", {"task": "certify", "problem": name}, settings.seeds)
        job = {"source": load(name).source, "samples": samples, "neurons": neurons}
        yield Case(name, [ours, *fossil_entries(settings, job)])


def answers(settings: Settings, folder: Path) -> Iterator[tuple[str, list[Entry]]]:
    for path in sorted(folder.glob("*.yaml")):
        yield path.stem, [Entry("lyapswitch", {"task": "answer", "problem": str(path)}, settings.seeds)]


def safety(settings: Settings) -> Iterator[Case]:
    for name, entries in answers(settings, EXAMPLES / "safety"):
        peers = fossil_entries(settings, {"script": FOSSIL_SAFETY[name]}) if name in FOSSIL_SAFETY else []
        yield Case(name, entries + peers)


def safety_models(settings: Settings) -> Iterator[Case]:
    yield from (Case(*case) for case in answers(settings, Path(__file__).with_name("safety_models")))


def confirm(settings: Settings) -> Iterator[Case]:
    for name in examples():
        entries = [
            Entry("lyapswitch", {"task": "check", "verifier": "native"}, 1),
            Entry("dreal", {"task": "check", "verifier": "dreal"}, min(1, settings.dreal_seeds), settings.cap or 60),
        ]
        yield Case(name, entries, {"task": "make_certificates", "problem": name})


def process(settings: Settings) -> Iterator[Case]:
    job = {"task": "command", "problem": "pendulum"}
    yield Case("certify pendulum", [Entry("lyapswitch", job | {"cold": False}, settings.seeds)])
    yield Case("certify pendulum, first run", [Entry("lyapswitch", job | {"cold": True}, settings.few_seeds)])


def chains(settings: Settings) -> Iterator[Case]:
    for name, candidate, timeout, seeds in [
        ("chain4", "neural", 30, settings.seeds),
        ("chain6", "neural", 200, settings.few_seeds),
        ("chain8", "neural", 45, 1),
        ("chain6", "auto", 30, settings.seeds),
        ("chain8", "auto", 90, settings.seeds),
    ]:
        neural = candidate == "neural"
        options = {"timeout": timeout} | ({"candidate": candidate, "workers": settings.workers} if neural else {})
        job = {"task": "certify", "problem": name, "options": options}
        yield Case(f"{name} {candidate}", [Entry("lyapswitch", job, seeds)], cores=1 + neural)


def growth(settings: Settings) -> Iterator[Case]:
    cases = {f"states: {n}": (cascade(n), [32]) for n in (2, 3, 4, 5)}
    cases |= {f"width: {width}": (cascade(3), [width]) for width in (16, 32, 64, 128)}
    cases |= {f"depth: {depth}": (cascade(3), [16] * depth) for depth in (1, 2, 3)}
    cases |= {f"modes: {modes}": (ring(modes), [16]) for modes in (1, 2, 4, 8, 16)}
    for name, (problem, shape) in cases.items():
        job = {"task": "learn", "problem": problem, "shape": shape, "timeout": 15}
        yield Case(name, [Entry("lyapswitch", job, settings.seeds)])


def switching(settings: Settings) -> Iterator[Case]:
    for name in examples():
        if name not in (*LOOP, *FOSSIL) and not name.startswith("chain"):
            job = {"task": "certify", "problem": name, "options": {"timeout": 60}, "cycle": name in CYCLES}
            seeds = settings.few_seeds if load(name).source.get("goal") == "region" else settings.seeds
            yield Case(name, [Entry("lyapswitch", job, seeds)])


SUITES: dict[str, Callable[[Settings], Iterator[Case]]] = {
    suite.__name__: suite
    for suite in (verify, loop, fossil, safety, safety_models, confirm, process, chains, growth, switching)
}
