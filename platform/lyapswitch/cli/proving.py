"""What the commands that run the verifier share."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from lyapswitch.cli import show

if TYPE_CHECKING:
    from lyapswitch.reporting.result import Result

STATUS = {"certified": 0, "refuted": 1, "undecided": 3}


def add_search_arguments(
    parser: argparse.ArgumentParser, timeout: float = 600.0, verifiers: tuple[str, ...] = ("native", "dreal")
) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the summary")
    parser.add_argument("--timeout", type=float, default=timeout, metavar="SECONDS", help="default: %(default)g")
    parser.add_argument("--verifier", choices=verifiers, default="native", help="default: native")
    parser.add_argument(
        "--workers", type=int, metavar="N", help="Ray actors; 0 for none; default: one a core, once a search is long"
    )
    parser.add_argument("--address", metavar="RAY_ADDRESS", help="a Ray cluster to use")


def add_learning_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="fixes every random choice; default: 0")
    parser.add_argument(
        "--candidate", choices=("auto", "quadratic", "neural"), default="auto", help="the kind of function"
    )
    parser.add_argument("--learner", choices=("fast", "adam"), default="fast", help="adam is the published method")


def settings(args: argparse.Namespace) -> dict[str, Any]:
    names = ("timeout", "verifier", "workers", "address", "seed", "candidate", "learner")
    return {name: getattr(args, name) for name in names if name in args}


@contextmanager
def live_progress() -> Iterator[Callable[[str], None] | None]:
    """One line on a terminal, rewritten as the work goes on and then removed."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = (SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        task = display.add_task("starting")
        yield lambda text: display.update(task, description=text)


def report(result: Result, args: argparse.Namespace, *notes: str) -> int:
    show(json.dumps(result.to_dict()) if args.json else "\n".join([result.summary(), *notes]))
    return STATUS[result.verdict]
