"""A certificate as users hold it: it can be saved, loaded and proved again."""

from __future__ import annotations  # `inspect.signature` would otherwise need the libraries that load late

import json
import pkgutil
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lyapswitch.checking.session import DEFAULT_TIMEOUT, Progress, Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.proof.definedness import definedness
from lyapswitch.core.questions import certificate_file
from lyapswitch.reporting.region import Region
from lyapswitch.reporting.result import Result
from lyapswitch.reporting.stability import RegionOfAttraction
from lyapswitch.results.reading import read_json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lyapswitch.exporters.functions import Controller, LyapunovFunction

DECODERS = {  # by the question's name; a file loads the code of its own kind alone
    "stability": "certificate:StabilityCertificate.decode",
    "large stability": "kinds.large:decode",
    "safety": "kinds.safety:SafetyCertificate.decode",
    "large safety": "kinds.tubes:TubeCertificate.decode",
    "switching": "kinds.switching:SwitchingCertificate.decode",
    "growth rate": "kinds.rate:decode",
}


class Certificate(Region):
    """The answer "yes" to a problem's question, for every motion that starts in a region, with its proof's numbers.

    Some members belong to one kind of question or of proof only, as their meanings say.

    Attributes:
        level: the region is where, in the domain and a mode's `where`, the mode's function is at most this.
        family: the functions, and which mode has which.
        bound: how near the equilibrium every motion is proved to end up; 0 if it converges.
        ultimate: for each state, an interval in its own units in which every motion is proved to end up.
    """

    def __repr__(self) -> str:
        return f"<Certificate for {self.problem.name}: {self.claim()}>"

    def _repr_html_(self) -> str:
        from lyapswitch.reporting.page.notebook import fragment

        return fragment(f"A certificate for {self.problem.name}", self.describe(), self.plot, self)

    def check(self, **settings: Any) -> Result[Certificate]:
        """Prove the certificate again from scratch. It takes the keywords of `lyapswitch.check`."""
        return check(self, **settings)

    def function(self, mode: str | None = None) -> LyapunovFunction:
        """The function V of that mode, once any dwell time has passed. V ≤ `level` alone is no test of the region.

        It is callable on rows of states, and has `to_sympy`, `to_latex`, `to_torch`, `to_onnx` and `to_c`.

        Raises:
            InputError: for an unknown mode, or for none if the modes have different functions.
        """
        from lyapswitch.reporting.exports import function_of

        return function_of(self, mode)

    def controller(self, mode: str | None = None) -> Controller:
        """The controller of that mode, from rows of states to rows of inputs, with the exports that `function` has.

        Raises:
            InputError: if the problem has no inputs, for an unknown mode, or for none if the modes' controllers differ.
        """
        from lyapswitch.reporting.exports import controller_of

        return controller_of(self, mode)

    def plot(self, states: Any = None, ax: Any = None, *, mode: str | None = None, project: bool = False) -> Figure:
        """The picture of the region. The arguments and the errors are those of `Result.plot`."""
        from lyapswitch.reporting.pictures.figure import draw

        return draw(self.problem, self, states=states, ax=ax, mode=mode, project=project)

    def to_json(self) -> str:
        """The text of the certificate's file."""
        return json.dumps(certificate_file.encode(self), indent=1, allow_nan=False) + "\n"

    def save(self, path: str | Path) -> None:
        """Write the certificate, whole or not at all, to a file or a URI. Raises OSError if it cannot."""
        from lyapswitch.results.files import write_text

        write_text(path, self.to_json())

    @staticmethod
    def load(path: str | Path) -> Certificate:
        """Read a certificate from a file, a results folder or a URI. Loading proves nothing: call `check`.

        Raises:
            InputError: if it is missing, malformed, or from a newer release.
        """
        file = certificate_file
        data = read_json(path, "certificate", file.VERSION, file.MAX_BYTES, file.MIGRATIONS)
        try:
            return decode(data)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


class StabilityCertificate(Certificate, RegionOfAttraction):
    """A certificate of stability."""


def decode(data: dict[str, Any]) -> Certificate:
    """The certificate from the values of a file of today's version. Raises InputError if they are malformed."""
    question = certificate_file.question_of(data)
    kind = f"large {question.name}" if question.name in ("stability", "safety") and "method" in data else question.name
    return pkgutil.resolve_name(f"lyapswitch.checking.{DECODERS[kind]}")(question, data)


def check(
    certificate: Certificate,
    *,
    timeout: float | None = DEFAULT_TIMEOUT,
    verifier: str = "native",
    workers: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Result[Certificate]:
    """Prove a certificate again from scratch, with no learning. The keywords are those of `certify`.

    Returns:
        The result, which is true if it is proved. `refuted` means that it is wrong at a point, or its region is empty.

    Raises:
        InputError: for a bad argument, or a term of the problem that is undefined in the domain.
    """
    if not isinstance(certificate, Certificate):
        raise InputError(f"expected a Certificate, as from Certificate.load(path), not {type(certificate).__name__}")
    session = Session(certificate.question, timeout, verifier, workers, address, progress)
    needs = partial(definedness, certificate.system)
    obligations = certificate.exported if session.engine.external else certificate.obligations
    return session.decide(certificate.candidate, needs, obligations, certificate)
