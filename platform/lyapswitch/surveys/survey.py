"""Many problems, or a grid over a problem's parameters: a row each, and a certificate or a witness where there is one.

Each point is solved in one process, and the points share the actors. Only the driver writes.
"""

import math
import os
import statistics
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import pyarrow as pa

from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.session import DEFAULT_TIMEOUT, Progress
from lyapswitch.core.errors import InputError, say
from lyapswitch.core.questions.problem import Problem
from lyapswitch.distributed.pool import Pool
from lyapswitch.falsification import Witness
from lyapswitch.results.files import require_writable
from lyapswitch.results.folder import Folder
from lyapswitch.results.lock import exclusive
from lyapswitch.results.survey import AS_IN_SUMMARY, EVIDENCE, SURVEY, evidence_files
from lyapswitch.results.table import DamagedError, checksum
from lyapswitch.surveys.grid import Point, points
from lyapswitch.synthesis.run import certify

ROWS = "rows"
SHORT = 1.0  # seconds a point, under which this process works on while actors that nobody asked for are starting
ATTEMPTS = 3  # workers that one point may take down
WARM_UP = 120.0  # seconds allowed beyond a point's time limit, for a new actor to load and compile

Row = dict[str, Any]
Solution = tuple[Row, str]  # with the text of its certificate or witness, if any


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

    A point that `out` already has is not solved again, unless it failed, or ran out of less time than it has now, or
    its files are damaged.

    Args:
        problems: one, or several.
        out: a folder or a URI.
        vary: for each of some parameters, its values.
        timeout: seconds for each point.
        seed, candidate, learner, verifier, workers, address, progress: as for `certify`.

    Returns:
        The table that was written, a row a point. Call `to_pandas()` on it for a DataFrame.

    Raises:
        InputError: for bad input, or if another survey is at work in `out`.
    """
    pool, folder = Pool(verifier, workers, address), Folder(out)
    settings = {"seed": seed, "candidate": candidate, "learner": learner, "verifier": verifier}
    grid = points([problems] if isinstance(problems, Problem) else problems, vary or {})
    require_writable(folder)
    with exclusive(folder, "survey") as mine:
        records = _Records(mine, {point.digest(settings): point for point in grid}, timeout, progress)
        try:
            with closing(pool):
                _share(records, pool, partial(solve, settings | {"timeout": timeout}))
        finally:
            table = records.close()
    if all(row["verdict"] == "invalid" for row in records.rows.values()):
        raise InputError(next(iter(records.rows.values()))["reason"])
    return table


def solve(settings: dict[str, Any], point: Point) -> Solution:
    try:
        result = certify(point.varied(), workers=0, **settings)
        row = {key: value for key, value in result.to_dict().items() if key in ("verdict", *AS_IN_SUMMARY)}
        evidence = result.certificate or result.witness
        return row, evidence.to_json() if evidence else ""
    except InputError as error:
        return {"verdict": "invalid", "reason": str(error)}, ""
    except Exception as error:
        return {"verdict": "failed", "reason": f"{type(error).__name__}: {error}"}, ""


def _share(records: _Records, pool: Pool, solver: Callable[[Point], Solution]) -> None:
    waiting, losses = deque(key for key in records.points if key not in records.rows), Counter[str]()
    times, solver_sent = list[float](), False  # of the points solved in this process
    while waiting or pool.busy:
        pace = statistics.fmean(times[-20:] or [0.0])
        pool.start(pace * (len(waiting) - 1) / 2)  # what a second core would save
        patient = pool.worth_waiting and (pool.asked or pace > SHORT)
        for key, node, solution in pool.collect(1.0 if patient or pool.busy else 0.0):
            losses[key] += solution is None
            if solution is not None:
                records.add(key, solution, node)
            elif losses[key] < ATTEMPTS:
                waiting.append(key)
            else:
                records.add(key, ({"verdict": "failed", "reason": f"{ATTEMPTS} workers were lost on this point"}, ""))
        if pool.idle and not solver_sent:
            pool.set_function(partial(partial, solver))
            solver_sent = True
        while waiting and pool.idle:
            key = waiting.popleft()
            pool.submit(key, (records.points[key],), records.timeout + WARM_UP)
        if waiting and not pool.has_actors and not patient:
            key = waiting.popleft()
            records.add(key, solver(records.points[key]))
            times.append(records.rows[key].get("seconds", 0.0))


class _Records:
    """The rows so far. Each is a file of its own, named after its point, so none is lost or doubled by a crash."""

    def __init__(self, folder: Folder, grid: dict[str, Point], timeout: float | None, progress: Progress | None):
        self.folder, self.points, self.progress = folder, grid, progress
        self.timeout = math.inf if timeout is None else timeout
        self.rows: dict[str, Row] = {}
        self._files = evidence_files(folder)
        try:
            self._earlier = SURVEY.read(folder)["point"].to_pylist() if folder.exists(SURVEY.file) else []
        except DamagedError as error:
            say(f"{error}. It is now in {folder.set_aside(SURVEY.file)}, and is built again from the rows")
            self._earlier = []
        for name in (folder / ROWS).names():
            if (key := name.removesuffix(".parquet")) in grid:
                try:
                    for row in SURVEY.read(folder / ROWS, name).to_pylist():
                        if row["point"] == key and self._is_final(row):
                            self.rows[key] = self._with_evidence(row)
                except DamagedError as error:
                    say(f"{error}. Its point is solved again")

    def _is_final(self, row: Row) -> bool:
        if row["verdict"] in ("invalid", "failed"):
            return False
        return row["seconds"] < row["timeout"] or self.timeout <= row["timeout"]

    def _with_evidence(self, row: Row) -> Row:
        """The row, if its certificate or witness is as it was written. A file with no checksum is proved again."""
        if not row["file"]:
            return row
        file = self.folder / row["file"]
        if row["file"] not in self._files:
            raise DamagedError(f"{file}: no such file")
        found = checksum(self.folder.read_bytes(row["file"]))
        if row["sha256"] is None and self._proves(row, str(file)):
            row = row | {"sha256": found}
            SURVEY.write(self.folder / ROWS, [row], f"{row['point']}.parquet")
        if row["sha256"] != found:
            raise DamagedError(f"{file}: is damaged, or does not show that the point is {row['verdict']}")
        return row

    def _proves(self, row: Row, file: str) -> bool:
        with suppress(InputError):
            problem = self.points[row["point"]].varied()
            if row["verdict"] == "refuted":
                witness = Witness.load(file)
                return witness.problem.source == problem.source and witness.replay()
            certificate = Certificate.load(file)
            if certificate.problem.source == problem.source and certificate.columns().get("bound") == row["bound"]:
                return certificate.check(workers=0, timeout=self.timeout).verdict == "certified"
        return False

    def add(self, key: str, solution: Solution, node: str | None = None) -> None:
        (row, text), point = solution, self.points[key]
        row = row | {"point": key, "problem": point.problem.name, "timeout": self.timeout, "node": node}
        row |= {"question": point.problem.question.title}
        row |= {"parameters": list(point.values), "values": list(map(float, point.values.values()))}
        earlier = self._files & {f"{kind}/{key}.json" for kind in EVIDENCE.values()}
        self.folder.set_aside(*(file for file in earlier if self.folder.read_bytes(file) != text.encode()))
        if text:
            row |= {"file": f"{EVIDENCE[row['verdict']]}/{key}.json", "sha256": checksum(text.encode())}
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
            if self.rows.keys() >= set(self._earlier):
                SURVEY.write(self.folder, table)
            else:
                self.folder.replace([SURVEY.file], {SURVEY.file: SURVEY.to_bytes(table)})
        return table
