"""Write a certificate's obligations as SMT-LIB, for any solver to check."""

import argparse

from lyapswitch.cli import show
from lyapswitch.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a certificate.json, or the folder that holds it")
    parser.add_argument("--out", metavar="FILE", help="a path, a pipe or a URI; default: standard output")
    parser.epilog = "The certificate holds if the solver answers unsat to every check."


def run(args: argparse.Namespace) -> int:
    from lyapswitch.backends import smtlib
    from lyapswitch.checking.certificate import Certificate
    from lyapswitch.results.files import is_result, write_text

    if args.out is not None and is_result(args.out):
        raise InputError(f"{args.out}: holds a result, which the export would destroy; choose another --out")
    certificate = Certificate.load(args.certificate)
    text = smtlib.export(certificate.system, certificate.obligations(), certificate.problem.name)
    if args.out is None:
        show(text, end="")
    else:
        write_text(args.out, text)
    return 0
