"""Saving a result: its tables, its picture, and its certificate or witness."""

import json
import sys
import tempfile

from lyapswitch.core.errors import InputError
from lyapswitch.core.questions import certificate_file
from lyapswitch.reporting.pictures.figure import try_png
from lyapswitch.reporting.result import Result
from lyapswitch.results.certification import COUNTEREXAMPLES, ROUNDS, SUMMARY
from lyapswitch.results.folder import Folder
from lyapswitch.results.lock import exclusive

WITNESS, PICTURE, REPORT = "witness.json", "picture.png", "report.html"
PROBLEM = "problem.json"  # only when there is no certificate or witness to hold the problem
FILES = (REPORT, PROBLEM, PICTURE, ROUNDS.file, COUNTEREXAMPLES.file, WITNESS, certificate_file.FILE, SUMMARY.file)
"""In the order in which they arrive. An earlier result leaves in the opposite order."""
PATIENCE = 300.0  # seconds to wait while other runs save theirs


def save(result: Result, folder: Folder) -> Folder | None:
    """Write the result's files, and return where an earlier result in the folder was moved to, if there was one.

    Runs that share a folder take turns. Even after a kill, a certificate or a witness belongs to the files beside it,
    and a summary has them all beside it.

    Raises:
        OSError: if the folder cannot take the files. It is then as it was, and the message says where they are.
    """
    return store(_files(result), folder, f"'{result.verdict}'")


def store(files: dict[str, bytes], folder: Folder, answer: str) -> Folder | None:
    """As `save`, for some of `FILES` with their contents. The `answer` is for the message if they cannot be written."""
    try:
        with exclusive(folder, "certify", PATIENCE) as mine:
            return mine.replace(reversed(FILES), files)
    except (InputError, OSError) as error:
        raise OSError(
            f"{folder} could not take the result, which is {answer}, but any earlier one is kept: {error}. "
            + _rescue(files)
        ) from None


def _files(result: Result) -> dict[str, bytes]:
    files = {schema.file: schema.to_bytes(table) for schema, table in result.tables()}
    if result.witness:
        files[WITNESS] = result.witness.to_json().encode()
    if result.certificate:
        files[certificate_file.FILE] = result.certificate.to_json().encode()
    if not result.certificate and not result.witness:
        files[PROBLEM] = json.dumps(result.problem.source, indent=1, ensure_ascii=False).encode(errors="replace")
    if picture := try_png(result.plot):
        files[PICTURE] = picture
    return {name: files[name] for name in FILES if name in files}


def _rescue(files: dict[str, bytes]) -> str:
    """Keep the result some other way, and say which."""
    try:
        spare = Folder(tempfile.mkdtemp(prefix="lyapswitch-"))
        spare.replace((), files)
    except OSError:
        proofs = [name for name in (certificate_file.FILE, WITNESS) if name in files]
        if not proofs:
            return "The temporary folder failed too"
        print(*(files[name].decode() for name in proofs), sep="", end="", file=sys.stderr)
        return f"The temporary folder failed too, so the text of {' and '.join(proofs)} is printed above"
    return f"The result is in {spare}"
