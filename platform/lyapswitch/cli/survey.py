"""Certify many problems, or a grid over a problem's parameters, with a table row each."""

import argparse
import json
import time
from collections import Counter

from lyapswitch.cli import FAILED, proving, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problems", nargs="+", metavar="PROBLEM", help="YAML files, or bundled examples")
    parser.add_argument(
        "--vary", action="append", default=[], metavar="NAME=VALUES", help="LOW:HIGH:COUNT or A,B,C; once a parameter"
    )
    parser.add_argument(
        "--out", metavar="DIR", default="results/survey", help="a folder or a URI; default: %(default)s"
    )
    proving.add_learning_arguments(parser)
    proving.add_search_arguments(parser)
    parser.epilog = (
        "--timeout is for each point. The same command carries on a survey that was cut short. "
        "Exit status: 0 every point has its row, 2 bad input, 3 some point failed with an error."
    )


def run(args: argparse.Namespace) -> int:
    start = time.monotonic()
    with proving.live_progress() as progress:
        from lyapswitch.core.questions.problem import load
        from lyapswitch.results.folder import Folder, warn_if_temporary
        from lyapswitch.results.survey import SURVEY
        from lyapswitch.surveys.grid import parse_axes
        from lyapswitch.surveys.survey import survey

        problems, axes, folder = list(map(load, args.problems)), parse_axes(args.vary), Folder(args.out)
        warn_if_temporary(folder)
        table = survey(problems, folder, axes, progress=progress, **proving.settings(args))
    verdicts, seconds = Counter(table["verdict"].to_pylist()), time.monotonic() - start
    if args.json:
        show(json.dumps({"points": len(table), "verdicts": verdicts, "seconds": seconds, "out": str(folder)}))
    else:
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in verdicts.most_common())
        show(f"{len(table):,} point(s) in {seconds:.3g} s: {counts}.\nThe rows are in {folder / SURVEY.file}.")
    return FAILED if verdicts["failed"] else 0
