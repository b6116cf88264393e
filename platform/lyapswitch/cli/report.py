"""Write report.html, one self-contained page, for a certification, a survey or a study."""

import argparse
from typing import TYPE_CHECKING

from lyapswitch import __version__
from lyapswitch.cli import FAILED, show
from lyapswitch.core.errors import say

if TYPE_CHECKING:
    from lyapswitch.results.folder import Folder
    from lyapswitch.sweeps.analysis import Results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder or URI that another command's --out wrote")
    parser.add_argument(
        "--timeout", type=float, default=600.0, metavar="SECONDS", help="to check a proof again; default: %(default)g"
    )
    parser.epilog = "Exit status: 0 written, 2 bad input, 3 written, but some proof could not be confirmed."


def run(args: argparse.Namespace) -> int:
    from lyapswitch.results.folder import Folder
    from lyapswitch.results.study import STUDY
    from lyapswitch.results.survey import SURVEY

    folder = Folder(args.folder)
    if folder.exists(STUDY.file):
        return _study(folder)
    from lyapswitch.checking import report as certification
    from lyapswitch.surveys import report as survey

    write = survey.write_report if folder.exists(SURVEY.file) else certification.write_report
    confirmed = write(folder, args.timeout, __version__)
    show(f"Report: {folder / certification.REPORT}")
    if not confirmed:
        say("a proof in this folder could not be confirmed; the report says which")
    return 0 if confirmed else FAILED


def _study(folder: Folder) -> int:
    from lyapswitch.sweeps.analysis import Results
    from lyapswitch.sweeps.report import write_report

    results = Results(folder)
    write_report(results)
    summarise(results)
    return 0


def summarise(results: Results) -> None:
    from lyapswitch.sweeps.analysis import verdicts
    from lyapswitch.sweeps.store import REPORT

    show("\n".join([*map(str, verdicts(results)), f"Report: {results.folder / REPORT}"]))
