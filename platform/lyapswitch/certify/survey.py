"""Many problems, or a grid over a problem's parameters: a row each, and a certificate or a witness where there is one.

Each point is solved in one process, and the points share the actors. Only the driver writes.
"""

from __future__ import annotations

import math
import os
import statistics
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from lyapswitch.certify.grid import Point, points
from lyapswitch.certify.run import certify
from lyapswitch.certify.session import DEFAULT_TIMEOUT, Progress
from lyapswitch.errors import InputError
from lyapswitch.results import Folder
from lyapswitch.results.files import require_writable
from lyapswitch.results.survey import AS_IN_SUMMARY, SURVEY
from lyapswitch.search.pool import Pool
from lyapswitch.systems.problem import Problem

ROWS = "rows"
BRIEF = 1.0  # seconds a point, under which this process works on while actors that nobody asked for are starting
ATTEMPTS = 3  # workers that one point may take down
WARM_UP = 120.0  # seconds allowed beyond a point's time limit, for a new actor to load and compile

Row = dict[str, Any]
Solution = tuple[Row, str, str]  # with the kind and the text of its file, if any


def survey(
    problems: Problem | Sequence[Problem],
    out: str | os.PathLike[str] | Folder,
    vary: Mapping[str, Iterable[float | str]] | None = None,
    *,
    seed: int = 0,
    timeout: float | None = DEFAULT_TIMEOUT,
    candidate: str = "auto",
    learner: str = "fast",
    verifier: str = "native",
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> pa.Table:
    """Certify each problem at each combination of the values in `vary`, and write `survey.parquet` in `out`.

    `timeout` is for each point. A point that `out` already has is not solved again, unless it failed, or ran out of
    less time than it has now. The other arguments are `certify`'s.
    """
    pool, folder = Pool(verifier, workers, address), Folder(out)
    settings = {"seed": seed, "candidate": candidate, "learner": learner, "verifier": verifier}
    grid = points([problems] if isinstance(problems, Problem) else problems, vary or {})
    require_writable(folder)
    book = _Book(folder, {point.digest(settings): point for point in grid}, timeout, progress)
    try:
        with closing(pool):
            _share(book, pool, partial(solve, settings | {"timeout": timeout}))
    finally:
        table = book.close()
    if all(row["verdict"] == "invalid" for row in book.rows.values()):
        raise InputError(next(iter(book.rows.values()))["reason"])
    return table


def solve(settings: dict[str, Any], point: Point) -> Solution:
    try:
        problem = point.problem.replace(parameters=point.values) if point.values else point.problem
        result = certify(problem, workers=0, **settings)
        row = {key: value for key, value in result.to_dict().items() if key in ("verdict", *AS_IN_SUMMARY)}
        if evidence := result.certificate or result.witness:
            return row, "certificates" if result.certificate else "witnesses", evidence.to_json()
        return row, "", ""
    except InputError as error:
        return {"verdict": "invalid", "reason": str(error)}, "", ""
    except Exception as error:
        return {"verdict": "failed", "reason": f"{type(error).__name__}: {error}"}, "", ""


def _share(book: _Book, pool: Pool, solver: Callable[[Point], Solution]) -> None:
    waiting, losses = deque(key for key in book.points if key not in book.rows), Counter[str]()
    times, briefed = list[float](), False  # of the points solved in this process
    while waiting or pool.busy:
        pace = statistics.fmean(times[-20:] or [0.0])
        pool.start(pace * (len(waiting) - 1) / 2)  # what a second core would save
        patient = pool.awaited and (pool.asked or pace > BRIEF)
        for key, node, solution in pool.collect(1.0 if patient or pool.busy else 0.0):
            losses[key] += solution is None
            if solution is not None:
                book.add(key, solution, node)
            elif losses[key] < ATTEMPTS:
                waiting.append(key)
            else:
                book.add(key, ({"verdict": "failed", "reason": f"{ATTEMPTS} workers were lost on this point"}, "", ""))
        if pool.idle and not briefed:
            pool.brief(partial(partial, solver))
            briefed = True
        while waiting and pool.idle:
            key = waiting.popleft()
            pool.submit(key, (book.points[key],), book.timeout + WARM_UP)
        if waiting and not pool.staffed and not patient:
            key = waiting.popleft()
            book.add(key, solver(book.points[key]))
            times.append(book.rows[key].get("seconds", 0.0))


class _Book:
    """The rows so far. Each is a file of its own, named after its point, so none is lost or doubled by a crash."""

    def __init__(self, folder: Folder, grid: dict[str, Point], timeout: float | None, progress: Progress | None):
        self.folder, self.points, self.progress = folder, grid, progress
        self.timeout = math.inf if timeout is None else timeout
        self.rows: dict[str, Row] = {}
        self._earlier = SURVEY.read(folder)["point"].to_pylist() if folder.exists(SURVEY.file) else []
        for name in (folder / ROWS).names():
            if (key := name.removesuffix(".parquet")) in grid:
                with suppress(InputError, ValueError):  # a damaged row is solved again
                    (row,) = SURVEY.read(folder / ROWS, name).to_pylist()
                    if row["point"] == key and self._stands(row):
                        self.rows[key] = row

    def _stands(self, row: Row) -> bool:
        if row["verdict"] in ("invalid", "failed") or (row["file"] and not self.folder.exists(row["file"])):
            return False
        return row["seconds"] < row["timeout"] or self.timeout <= row["timeout"]

    def add(self, key: str, solution: Solution, node: str | None = None) -> None:
        (row, kind, text), point = solution, self.points[key]
        row = row | {"point": key, "problem": point.problem.name, "timeout": self.timeout, "node": node}
        row |= {"parameters": list(point.values), "values": list(map(float, point.values.values()))}
        if kind:
            row["file"] = f"{kind}/{key}.json"
            self.folder.write_bytes(row["file"], text.encode())
        if row["verdict"] != "invalid":
            SURVEY.write(self.folder / ROWS, [row], f"{key}.parquet")
        self.rows[key] = row
        if self.progress:
            self.progress(f"{len(self.rows):,} of {len(self.points):,} points")

    def close(self) -> pa.Table:
        """Write the table of the rows so far. One with rows that this lacks is set aside, not replaced."""
        table = SURVEY.from_rows(self.rows[key] for key in self.points if key in self.rows)
        if any(row["verdict"] != "invalid" for row in self.rows.values()):
            if not self.rows.keys() >= set(self._earlier):
                self.folder.set_aside(SURVEY.file)
            SURVEY.write(self.folder, table)
        return table
