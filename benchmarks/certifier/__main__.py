"""Time the certifier beside dReal, the published method and Fossil, and write `certifier_runs.parquet`."""

import argparse
import os
import platform
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

from benchmarks.certifier.records import RUNS
from benchmarks.certifier.suites import OURS, SUITES, Case, Settings
from benchmarks.certifier.supervisor import Worker
from benchmarks.loopback import loopback_only

from lyapswitch.backends.engines import engine_class
from lyapswitch.core.errors import InputError
from lyapswitch.results.files import require_writable
from lyapswitch.results.folder import Folder


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.certifier", description=__doc__)
    parser.add_argument("--out", default="results/certifier", metavar="DIR", help="default: %(default)s")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--only", nargs="+", default=[""], metavar="TEXT", help="cases whose names hold one of these")
    parser.add_argument(
        "--seeds", type=positive, default=10, help="default: %(default)s; a third for the longest cases"
    )
    parser.add_argument("--peer-seeds", type=positive, help="for the other tools; default: --seeds")
    parser.add_argument("--cap", type=positive, metavar="SECONDS", help="CPU time a peer's run; default: by suite")
    parser.add_argument("--fossil", metavar="PYTHON", help="an interpreter that imports Fossil 2.0; default: not timed")
    parser.add_argument(
        "--workers", type=int, help="Ray actors in the cases on two cores; default: as `certify` chooses"
    )
    args = parser.parse_args()
    if args.fossil and not shutil.which(args.fossil):
        parser.error(f"--fossil: {args.fossil} cannot be run")
    try:
        require_writable(Folder(args.out))
    except InputError as error:
        parser.error(str(error))
    return args


def processor() -> str:
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return names[0].partition(":")[2].strip() if names else platform.machine()


def measure(case: Case) -> list[dict[str, object]]:
    """Each tool in a process of its own, one after the other."""
    rows, seeds = [], max(entry.seeds for entry in case.entries)
    given = [{}] * seeds
    if case.given:
        with Worker(OURS, case.cores) as maker:
            given = maker.run(case.given | {"seeds": seeds}).get("made", [])
        if len(given) < seeds:
            print(f"{case.name}: there is something to verify for only {len(given)} of {seeds} seeds", flush=True)
    for entry in case.entries:
        if entry.tool == "plain dreal" and any(row["outcome"] == "capped" and not row["seed"] for row in rows):
            continue  # it is there to be compared with a run that finished
        with Worker(entry.command, case.cores) as worker:
            for seed, subject in enumerate(given[: entry.seeds]):
                row = worker.run(entry.job | subject | {"seed": seed}, entry.cap)
                rows.append({"case": case.name, "tool": entry.tool, "seed": seed, "load": os.getloadavg()[0], **row})
                print(
                    f"{case.name}, {entry.tool}, seed {seed}: {row['outcome']}, {row['cpu_seconds']:.3g} s", flush=True
                )
    return rows


def main() -> None:
    args = arguments()
    try:
        engine_class("dreal")
        has_dreal = True
    except InputError as error:
        print(f"dReal is not timed: {error}", file=sys.stderr)
        has_dreal = False
    peer_seeds = min(args.peer_seeds or args.seeds, args.seeds)
    settings = Settings(args.seeds, peer_seeds, has_dreal, args.cap, args.fossil, args.workers)
    shared = {"processor": processor(), "started": datetime.now(UTC).isoformat(timespec="seconds")}
    rows: list[dict[str, object]] = []
    with loopback_only():
        for suite in args.suites:
            for case in SUITES[suite](settings):
                if any(text in case.name for text in args.only):
                    rows += [{"suite": suite, **shared, **row} for row in measure(case)]
                    RUNS.write(Folder(args.out), rows)
    print(f"{len(rows)} runs; make the tables with: python analysis/certifier_tables.py {args.out}")


if __name__ == "__main__":
    main()
