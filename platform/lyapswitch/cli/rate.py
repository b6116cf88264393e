"""Prove lower and upper bounds on the worst growth under the allowed switching."""

import argparse
import json

from lyapswitch.cli import proving, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", metavar="PROBLEM", help="a YAML file, or a bundled example such as pendulum")
    parser.add_argument("--out", metavar="DIR", help="a folder or a URI for the proofs; default: results/<name>-rate")
    parser.add_argument("--tolerance", type=float, default=1e-7, metavar="GAP", help="default: %(default)g")
    parser.add_argument("--overshoot", action="store_true", help="bound that of a linear system too; widens the gap")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="fixes every random choice; default: 0")
    proving.add_search_arguments(parser, timeout=20.0, verifiers=("native",))
    parser.epilog = "Exit status: 0 an upper bound is proved, 2 bad input, 3 none is."


def run(args: argparse.Namespace) -> int:
    with proving.live_progress() as progress:
        from lyapswitch.core.questions.problem import load
        from lyapswitch.reporting.rate import save
        from lyapswitch.results.files import require_writable
        from lyapswitch.results.folder import Folder, folder_name, warn_if_temporary
        from lyapswitch.synthesis.rates.run import growth_rate

        problem = load(args.problem)
        folder = Folder(f"results/{folder_name(problem.name)}-rate" if args.out is None else args.out)
        warn_if_temporary(folder)
        require_writable(folder)
        names = ("tolerance", "timeout", "overshoot", "seed", "workers", "address")
        rate = growth_rate(problem, progress=progress, **{name: getattr(args, name) for name in names})
        earlier = save(rate, folder)
    moved = [f"The earlier result was moved to {earlier}."] if earlier else []
    show(json.dumps(rate.to_dict()) if args.json else "\n".join([rate.summary(), f"Results are in {folder}.", *moved]))
    return proving.STATUS["certified" if rate.certificate else "undecided"]
