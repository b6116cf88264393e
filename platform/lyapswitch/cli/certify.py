"""Prove a switched system stable or safe, designing any missing controller, or find a witness that it is not."""

import argparse

from lyapswitch.cli import proving
from lyapswitch.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help="a YAML file, or a bundled example such as pendulum")
    parser.add_argument("--out", metavar="DIR", help="a folder or a URI for the results; default: results/<name>")
    proving.add_learning_arguments(parser)
    parser.add_argument(
        "--function", action="append", metavar="[MODE=]V", help="your own Lyapunov function, for one mode or the rest"
    )
    proving.add_search_arguments(parser)
    parser.epilog = "Exit status: 0 certified, 1 refuted, 2 bad input, 3 undecided."


def _functions(texts: list[str], modes: list[str]) -> dict[str, str]:
    given: dict[str, str] = {}
    for mode, _, expression in (text.rpartition("=") for text in texts):
        if mode.strip() in given:
            raise InputError(f"--function: two functions are given for {mode.strip() or 'all modes'}; keep one")
        given[mode.strip()] = expression
    return (dict.fromkeys(modes, given.pop("")) if "" in given else {}) | given


def run(args: argparse.Namespace) -> int:
    with proving.live_progress() as progress:
        from lyapswitch.core.questions.problem import load
        from lyapswitch.reporting import output
        from lyapswitch.results.files import require_writable
        from lyapswitch.results.folder import Folder, folder_name, warn_if_temporary
        from lyapswitch.synthesis.checkpoint import Checkpoint
        from lyapswitch.synthesis.run import certify

        problem, settings = load(args.problem), proving.settings(args)
        if args.function:
            settings["candidate"] = _functions(args.function, list(problem.modes))
        folder = Folder(f"results/{folder_name(problem.name)}" if args.out is None else args.out)
        warn_if_temporary(folder)
        require_writable(folder)
        identity = {key: settings[key] for key in ("seed", "candidate", "learner", "verifier")}
        checkpoint = Checkpoint(folder, {"problem": problem.source, **identity})
        try:
            result = certify(problem, progress=progress, checkpoint=checkpoint, **settings)
        finally:
            checkpoint.flush()
        earlier = output.save(result, folder)
        if result.seconds < args.timeout:  # or else a run with more time can carry on
            checkpoint.clear()
    moved = [f"The earlier result was moved to {earlier}."] if earlier else []
    return proving.report(result, args, f"Results are in {folder}.", *moved)
