"""What is timed. Loading the problem, imports and a small run that warms the process up are off the clock."""

import functools
import json
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from benchmarks.certifier.protocol import Row, Timed

import lyapswitch as ls
from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import Session
from lyapswitch.core.deadline import OutOfTimeError
from lyapswitch.core.expressions.exact import interpret
from lyapswitch.core.expressions.graph import ONE, ZERO, Expr, Op, walk
from lyapswitch.core.functions import storage
from lyapswitch.core.functions.network import Network
from lyapswitch.core.proof.assignment import Location
from lyapswitch.core.proof.conditions import Term
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.problem import Problem
from lyapswitch.core.questions.stability import decay
from lyapswitch.core.taylor.tape import Tape, approximate
from lyapswitch.reporting.result import Result
from lyapswitch.synthesis.assignments import assignments
from lyapswitch.synthesis.loop import Loop, Options
from lyapswitch.synthesis.schedule import Plan, network_learner
from lyapswitch.synthesis.stability.completion import decay_goal

GRID = 500


def problem_of(job: Row) -> Problem:
    return ls.load(job["problem"]) if isinstance(job["problem"], str) else Problem(**job["problem"])


@functools.cache
def warm_up(states: int = 1, **options: Any) -> None:
    names, modes = [f"w{i}" for i in range(states)], {"only": {"A": (-np.eye(states)).tolist()}}
    ls.certify(Problem(states=names, domain={"ball": 1}, exclude=0.4, modes=modes), workers=0, **options)


def summary(result: Result, verifier: str = "native") -> Row:
    return {"outcome": result.verdict, "boxes": result.boxes if verifier == "native" else None, "note": result.reason}


def described(family: Family) -> Row:
    values = [function.value((*family.assignment.system.y, ONE)) for function in family.functions]
    pure = {node.op for node in walk(values)} <= {Op.VARIABLE, Op.SUM, Op.AFFINE, Op.TANH}
    return {"candidate": str(family), "pure_network": pure}


def certify(job: Row, timed: Timed) -> Row:
    problem, options = problem_of(job), job.get("options", {})
    method = {key: options[key] for key in ("candidate", "learner", "verifier") if key in options}
    states = 1 if method else min(problem.question.system.n, 4)  # from four states on, quadratics need Clarabel
    warm_up(states, **method)
    said = [""]
    watch = {"progress": said.append} if "timeout" in options else {}
    with timed():
        result = ls.certify(problem, seed=job["seed"], **{"workers": 0} | options | watch)
    row = summary(result, options.get("verifier", "native"))
    ends = np.cumsum([item.learn_seconds + item.verify_seconds for item in result.rounds]) / result.seconds
    proved = [(item.stage, item.outcome) == ("the conditions", "proved") for item in result.rounds]
    row["conditions_share"] = ends[proved][0] if any(proved) else None
    row["learning_share"] = 1 - sum(item.verify_seconds for item in result.rounds) / result.seconds
    if certificate := result.certificate:
        row |= described(certificate.family) | {key: getattr(certificate, key) for key in ("bound", "share", "dwell")}
        row |= against_the_cycle(certificate) if job.get("cycle") else {}
    elif result.verdict == "undecided":
        row["note"] = said[-1] or result.reason
    return row


@functools.cache
def warm_up_safety() -> None:
    plant = {"states": ["w"], "inputs": {"u": "free"}, "domain": {"ball": 1}, "modes": {"only": {"dynamics": ["u"]}}}
    ls.certify(Problem(**plant, initial="w == 0.5", target="abs(w) <= 0.1", goal="region"), workers=0)
    ls.certify(Problem(**plant, initial="w == 0.5", unsafe="w <= 0.4", controller={"u": "-w"}), workers=0)


def answer(job: Row, timed: Timed) -> Row:
    """A question of safety. The certificate or the witness is proved again, off the clock."""
    problem = problem_of(job)
    warm_up_safety()
    with timed():
        result = ls.certify(problem, seed=job["seed"], workers=0, timeout=60)
    if result.certificate:
        return summary(result) | {"outcome": result.certificate.check(workers=0).verdict}
    return summary(result) | ({"outcome": "witnessed"} if result.witness and result.witness.replay() else {})


def against_the_cycle(certificate: Certificate) -> Row:
    """Compare, on a grid, with the inside of the limit cycle that the flow winds onto in reversed time."""
    from matplotlib.path import Path as Polygon
    from scipy.integrate import solve_ivp

    system = certificate.problem.question.system
    (name,) = system.modes
    field = Tape(certificate.system.modes[name].field)
    settings = {"rtol": 1e-10, "atol": 1e-12, "events": lambda _, y: y[1], "dense_output": True, "method": "DOP853"}
    run = solve_ivp(lambda _, y: -field(system.points(y[None]))[0], (0, 80), [0.5, 0.5], **settings)
    cycle = run.sol(np.linspace(*run.t_events[0][[-3, -1]], 4000)).T
    grid = np.stack(np.meshgrid(*np.linspace(*system.domain.inner_box, GRID).T), axis=-1).reshape(-1, 2)
    true, proved = Polygon(cycle).contains_points(grid), certificate.contains(name, grid + system.centre)
    return {"true_share": float((true & proved).sum() / true.sum()), "outside": int((proved & ~true).sum())}


def learned(job: Row, seed: int, session: Session) -> Family | None:
    """Networks of the job's shape for which the three conditions hold, one for each mode that can have its own."""
    loop = Loop(session, Options(seed))
    assignment = assignments(session.system, ZERO, loop.random)[-1]
    plan = Plan(assignment, network_learner(job.get("learner", "fast")), tuple(job["shape"]))
    with session, np.errstate(all="ignore"), suppress(OutOfTimeError):
        return loop.solve(plan, decay_goal(assignment, session.question.exclude))
    return None


def learn(job: Row, timed: Timed) -> Row:
    warm_up(candidate="neural")
    session = Session(problem_of(job).question, job["timeout"], workers=0)
    with timed():
        family = learned(job, job["seed"], session)
    row = {"outcome": "holds" if family else "undecided", "boxes": session.prover.boxes}
    spent = session.result(ls.Verdict.UNDECIDED).seconds
    return row | {"learning_share": 1 - session.prover.seconds / spent} | (described(family) if family else {})


def plainly(problem: Problem, family: Family) -> Row:
    """The networks and the three conditions as `plain_dreal` reads them: lists of doubles, and Python expressions."""
    import sympy

    def text(expr: Expr) -> str:
        return str(interpret(expr, sympy, sympy.Rational, lambda node: sympy.Symbol(f"x{node.data}")))

    def side(term: Term) -> list[object]:
        point, direction = (list(map(text, vector[:-1])) for vector in (term.point, term.direction or ()))
        return [approximate(term.weight), term.function, point, direction]

    system = problem.question.system
    conditions = [
        {
            "box": condition.where.box(system).T[: system.n].tolist(),
            "atoms": [(text(expr), relation) for expr, relation in condition.where.constraints(system)],
            "terms": list(map(side, condition.terms)),
        }
        for condition in decay(family.assignment, problem.question.exclude)
    ]
    networks = [
        [(weights.tolist(), biases.tolist()) for weights, biases in zip(one.weights, one.biases, strict=True)]
        for one in family.functions
    ]
    return {"states": system.n, "networks": networks, "conditions": conditions}


def make_networks(job: Row, timed: Timed) -> Row:
    """Valid networks for each seed. A seed whose training stalls is passed over."""
    problem, made = problem_of(job), []
    for seed in range(5 * job["seeds"]):
        if len(made) < job["seeds"] and (family := learned(job, seed, Session(problem.question, workers=0))):
            serving = {mode: family.assignment.serves[Location(mode)] for mode in problem.modes}
            networks = list(map(storage.encode, family.functions))
            made.append({"networks": networks, "serving": serving, "plain": plainly(problem, family)})
    return {"made": made}


def networks_of(job: Row, problem: Problem) -> list[Network]:
    return [storage.decode(item, problem.question.system.n) for item in job["networks"]]  # type: ignore[misc]


def module(network: Network) -> Any:
    import torch

    layers = []
    for weight, bias in zip(network.weights, network.biases, strict=True):
        layers += [torch.nn.Linear(*weight.shape[::-1]), torch.nn.Tanh()]
        layers[-2].weight.data, layers[-2].bias.data = torch.tensor(weight), torch.tensor(bias)
    return torch.nn.Sequential(*layers[:-1])


def verify(job: Row, timed: Timed) -> Row:
    problem, verifier = problem_of(job), job["verifier"]
    modules = list(map(module, networks_of(job, problem)))
    small = Problem(states=["w"], domain={"ball": 1}, exclude=0.4, modes={"only": {"A": [[-1]]}})
    bowl = Network([np.array([[1.0], [-1.0]]), np.ones((1, 2))], [-np.ones(2), np.zeros(1)], 1)
    ls.verify(small, {"only": module(bowl)}, verifier=verifier, workers=0)
    candidates = {mode: modules[index] for mode, index in job["serving"].items()}
    with timed():
        result = ls.verify(problem, candidates, verifier=verifier, workers=0, timeout=None)
    return summary(result, verifier)


def make_certificates(job: Row, timed: Timed) -> Row:
    results = [ls.certify(problem_of(job), seed=seed, timeout=120, workers=0) for seed in range(job["seeds"])]
    return {"made": [{"certificate": json.loads(r.certificate.to_json())} for r in results if r.certificate]}


def check(job: Row, timed: Timed) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "certificate.json").write_text(json.dumps(job["certificate"]))
        certificate = Certificate.load(folder)
    warm_up(verifier=job["verifier"])
    with timed():
        result = certificate.check(verifier=job["verifier"], workers=0, timeout=None)
    return summary(result, job["verifier"]) | described(certificate.family)
