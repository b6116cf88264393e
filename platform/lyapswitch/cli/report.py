"""Build a study's report.html again from its Parquet files."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from lyapswitch.cli import show

if TYPE_CHECKING:
    from lyapswitch.sweeps.analysis import Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder or URI that `lyapswitch sweep --out` wrote")


def run(args: argparse.Namespace) -> int:
    from lyapswitch.sweeps.analysis import Results
    from lyapswitch.sweeps.report import write_report

    results = Results(args.folder)
    write_report(results)
    summarise(results)
    return 0


def summarise(results: Results) -> None:
    from lyapswitch.sweeps.analysis import verdicts
    from lyapswitch.sweeps.store import REPORT

    show("\n".join([*map(str, verdicts(results)), f"Report: {results.folder / REPORT}"]))
