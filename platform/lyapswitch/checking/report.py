"""The page about a certification's folder. Nothing on it is called proved unless it has just been proved again."""

import hashlib
import json
from functools import partial
from typing import Any

from lyapswitch.checking.certificate import Certificate
from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.certificate_file import FILE as CERTIFICATE
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.falsification.witness import Witness
from lyapswitch.reporting.output import PICTURE, PROBLEM, REPORT, WITNESS
from lyapswitch.reporting.page import theorems
from lyapswitch.reporting.page.formulas import formulas, level_of
from lyapswitch.reporting.page.render import drawn, problem_text, render
from lyapswitch.reporting.pictures.figure import draw
from lyapswitch.results.certification import SUMMARY
from lyapswitch.results.folder import Folder
from lyapswitch.results.pages import embedded

CHECK = "lyapswitch check {}"
REPLAY = "python -c \"import lyapswitch as ls; print(ls.Witness.load('{}').replay())\""
UNCONFIRMED = "unconfirmed"
MOST_PROJECTED = 12  # states, up to which the page shows projections beside the slices


def write_report(folder: Folder, timeout: float, version: str) -> bool:
    """Write `report.html` into the folder, and return whether each of its proofs held when it was made again.

    Raises:
        InputError: if the folder holds no result, or a damaged one.
    """
    files = [file for file in (CERTIFICATE, WITNESS) if folder.exists(file)]
    summaries = SUMMARY.read(folder).to_pylist() if folder.exists(SUMMARY.file) else []
    if not files and not summaries:
        raise InputError(
            f"{folder} holds no result; give the --out of `lyapswitch certify`, `rate`, `survey` or `sweep`"
        )
    if not files and summaries[0]["verdict"] != "undecided":
        raise InputError(f"{folder}: the certificate or the witness is missing; run `lyapswitch certify` again")
    if files:
        certificate = Certificate.load(str(folder / CERTIFICATE)) if CERTIFICATE in files else None
        page = proved_again(certificate, Witness.load(str(folder / WITNESS)) if WITNESS in files else None, timeout)
    else:
        page = _undecided(folder, summaries[0]["problem"])
    page["lines"] += [row["reason"] for row in summaries if row["reason"] and not page["doubts"]]
    commands = {CERTIFICATE: CHECK, WITNESS: REPLAY}
    checks = [(f, hashlib.sha256(folder.read_bytes(f)).hexdigest(), commands[f].format(f)) for f in files]
    folder.write_bytes(
        REPORT, render("certification.html", checks=checks, version=version, **page).encode(errors="replace")
    )
    return not page["doubts"]


def proved_again(certificate: Certificate | None, witness: Witness | None, timeout: float) -> dict[str, Any]:
    """What a page says of a certificate, a witness, or both, once they have been checked."""
    proof = certificate or witness
    assert proof is not None
    problem, doubts = proof.problem, []
    if certificate and not (result := certificate.check(timeout=timeout)):
        doubts.append(f"The certificate was not proved again, so its claim is not shown. {result.reason}")
    if witness and (witness.problem.source != problem.source or not witness.replay()):
        doubts.append("The witness was not proved again for this problem, so its claim is not shown.")
    page: dict[str, Any] = {"title": problem.name, "problem": problem_text(problem.source), "doubts": doubts}
    if doubts:
        return page | {"verdict": UNCONFIRMED, "lines": []}
    page |= {"verdict": "refuted", "lines": [], "assumptions": theorems.model_assumptions(problem.system)}
    is_rate = GrowthRate.name in (certificate and certificate.question.name, witness and witness.kind)
    if certificate:
        page |= _certified(certificate)
    if witness:
        page["lines"] += [witness.description]
    if witness and not certificate:
        page["pictures"] = [] if is_rate else drawn(partial(draw, problem, witness=witness))
    return page | ({"verdict": "growth rate"} if is_rate else {})


def _certified(certificate: Certificate) -> dict[str, Any]:
    pictures, functions = drawn(certificate.plot) if certificate.has_picture else [], formulas(certificate)
    if pictures and 2 < certificate.system.n <= MOST_PROJECTED:
        pictures += drawn(partial(certificate.plot, project=True))
    return {
        "verdict": "certified",
        "lines": certificate.describe(),
        "theorem": theorems.theorem(certificate),
        "conditions": theorems.conditions(certificate),
        "pictures": pictures,
        "formulas": functions,
        "level": level_of(certificate, functions),
    }


def _undecided(folder: Folder, name: str) -> dict[str, Any]:
    page = {"title": name, "verdict": "undecided", "lines": ["Nothing is proved, either way."], "doubts": []}
    if folder.exists(PICTURE):
        page["pictures"] = [embedded(folder.read_bytes(PICTURE))]
    if folder.exists(PROBLEM):
        try:
            page["problem"] = problem_text(json.loads(folder.read_bytes(PROBLEM)))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{folder / PROBLEM}: is damaged: {error}") from None
    return page
