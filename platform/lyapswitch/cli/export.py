"""Write a certificate's obligations as SMT-LIB, for any solver to check."""

import argparse
import re

from lyapswitch.cli import show
from lyapswitch.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("certificate", metavar="CERTIFICATE", help="a certificate.json, or the folder that holds it")
    parser.add_argument("--out", metavar="FILE", help="a path, a pipe or a URI; default: standard output")
    parser.add_argument(
        "--split", action="store_true", help="make --out a folder with a file for each obligation, as dReal needs"
    )
    parser.epilog = "The certificate holds if the solver answers unsat to every check."


def run(args: argparse.Namespace) -> int:
    from lyapswitch.backends import smtlib
    from lyapswitch.checking.certificate import Certificate
    from lyapswitch.results.files import is_result, write_text
    from lyapswitch.results.folder import Folder

    if args.split and args.out is None:
        raise InputError("--split needs --out, the folder for the files")
    if args.out is not None and is_result(args.out):
        raise InputError(f"{args.out}: holds a result, which the export would destroy; choose another --out")
    certificate = Certificate.load(args.certificate)
    parts = certificate.system, certificate.exported(), certificate.problem.name
    if args.split:
        folder, (header, scripts) = Folder(args.out), smtlib.header_and_scripts(*parts)
        files = {f"obligation-{k:04}.smt2": (header + script).encode() for k, script in enumerate(scripts, 1)}
        folder.replace([name for name in folder.names() if re.fullmatch(r"obligation-\d+\.smt2", name)], files)
    elif args.out is None:
        show(smtlib.export(*parts), end="")
    else:
        write_text(args.out, smtlib.export(*parts))
    return 0
