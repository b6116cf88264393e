"""The process in which dReal runs. It is a script for dReal's own, older interpreter, and imports nothing of ours.

dReal holds the interpreter until it has an answer, and cannot hand back a search that is half done. So each solve is a
forked child, which is suspended when its time is up and continued when it is asked for again.

The first message is None, or says why dReal does not import. Everything here ends when the connection closes.
"""

import ctypes
import operator
import os
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, Literal, TypedDict

MOST_PAUSED = 16
FORGET_AFTER = 60.0  # seconds without a request
RELATIONS = {"<=": operator.le, "==": operator.eq, ">=": operator.ge}
PR_SET_PDEATHSIG = 1

Job = tuple[int, Connection]


class Request(TypedDict):
    """Work on the solve called `name` for up to `seconds`. The rows and the questions are a `Script`'s."""

    name: tuple[int, bytes, float]
    rows: dict[int, tuple[Any, ...]]
    questions: list[list[tuple[int, str]]]
    box: list[list[float]]
    delta: float
    seconds: float


class Reply(TypedDict):
    status: Literal["unsat", "sat", "paused", "failed"]
    point: list[float] | None


def solve(request: Request) -> list[float] | None:
    """The middle of a δ-solution of one of the questions; None if none has a solution."""
    import dreal

    states = [dreal.Variable(f"x{i}") for i in range(len(request["box"]))]
    ranges = list(zip(states, request["box"], strict=True))
    built: dict[int, Any] = {}
    for index, (kind, *data) in request["rows"].items():
        if kind == "variable":
            value = states[data[0]]
        elif kind == "range":
            value = dreal.Variable(f"c{index}")
            ranges.append((value, data))
        elif kind == "sum":
            value = sum((weight * built[row] for weight, row in data[1]), dreal.Expression(data[0]))
        elif kind == "product":
            value = dreal.Expression(1.0)
            for row, power in data[0]:
                value = value * built[row] ** power
        elif kind == "max":
            value = dreal.Max(built[data[0]], dreal.Expression(data[1]))
        else:
            value = abs(built[data[0]]) if kind == "abs" else getattr(dreal, kind)(built[data[0]])
        built[index] = dreal.Expression(value) if isinstance(value, dreal.Variable) else value
    for question in request["questions"]:
        context, config = dreal.Context(), dreal.Config()
        config.precision = request["delta"]
        context.config = config
        for variable, (low, high) in ranges:
            context.DeclareVariable(variable)
            context.SetInterval(variable, low, high)
        for row, relation in question:
            context.Assert(RELATIONS[relation](built[row], dreal.Expression(0.0)))
        if (model := context.CheckSat()) is not None:
            return [model[state].mid() for state in states]
    return None


def start(client: Connection, request: Request) -> Job:
    answers, sink = Pipe(duplex=False)
    if child := os.fork():
        sink.close()
        return child, answers
    try:
        client.close()
        if sys.platform == "linux":  # Ray may kill the server outright
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        point = solve(request)
        sink.send(Reply(status="unsat" if point is None else "sat", point=point))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


def end(job: Job) -> None:
    os.kill(job[0], signal.SIGKILL)
    os.waitpid(job[0], 0)
    job[1].close()


def serve(client: Connection) -> None:
    try:
        import dreal  # noqa: F401
    except ImportError as error:
        client.send(str(error))
        return
    client.send(None)
    jobs: dict[Any, Job] = {}
    try:
        while True:
            while jobs and (len(jobs) > MOST_PAUSED or not client.poll(FORGET_AFTER)):
                end(jobs.pop(next(iter(jobs))))
            request: Request = client.recv()
            name = request["name"]
            child, answers = jobs[name] = jobs.pop(name) if name in jobs else start(client, request)
            os.kill(child, signal.SIGCONT)
            if answers.poll(request["seconds"]):
                try:
                    reply = answers.recv()
                except EOFError:
                    reply = Reply(status="failed", point=None)
                end(jobs.pop(name))
            else:
                os.kill(child, signal.SIGSTOP)
                reply = Reply(status="paused", point=None)
            client.send(reply)
    finally:
        for job in jobs.values():
            end(job)


if __name__ == "__main__":
    del sys.path[0]  # this folder, whose dreal.py would pass for the package
    with suppress(EOFError, ConnectionError):
        serve(Connection(int(sys.argv[1])))
