"""Prove a certificate again from scratch, with no learning."""

import argparse

from lyapswitch.cli import proving


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a certificate.json, or the folder that holds it")
    proving.add_search_arguments(parser)
    parser.epilog = "Exit status: 0 it holds, 1 it is wrong at a point, 2 bad input, 3 undecided."


def run(args: argparse.Namespace) -> int:
    with proving.live_progress() as progress:
        from lyapswitch.checking.certificate import Certificate

        result = Certificate.load(args.certificate).check(progress=progress, **proving.settings(args))
    return proving.report(result, args)
