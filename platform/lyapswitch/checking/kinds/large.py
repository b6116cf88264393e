"""The certificates of stability that rest on a system's structure, as users hold them."""

from typing import Any, get_args

from lyapswitch.checking.certificate import Certificate
from lyapswitch.core.documents import Node
from lyapswitch.core.questions.stability import Stability
from lyapswitch.reporting.large import (
    AbsorbingEllipsoids,
    Ellipsoids,
    FiniteStepRegion,
    Intersection,
    InvariantEllipsoid,
    Product,
)


class MatrixCertificate(Certificate, Ellipsoids):
    """A certificate of stability by matrix inequalities."""


class DisturbedCertificate(Certificate, AbsorbingEllipsoids):
    """A certificate of an ultimate bound by matrix inequalities."""


class PostnikovCertificate(Certificate, Intersection):
    """A certificate of stability by the greatest of several Lur'e-Postnikov functions."""


class FiniteStepCertificate(Certificate, FiniteStepRegion):
    """A certificate of stability by a function that falls after several steps."""


class InvarianceCertificate(Certificate, InvariantEllipsoid):
    """A certificate that some states converge, by a function that falls only in them."""


class CompositeCertificate(Certificate, Product):
    """A certificate of stability with one function for each subsystem."""


type Structured = (
    MatrixCertificate
    | DisturbedCertificate
    | PostnikovCertificate
    | CompositeCertificate
    | FiniteStepCertificate
    | InvarianceCertificate
)
METHODS: dict[str, type[Certificate]] = {kind.method: kind for kind in get_args(Structured.__value__)}


def decode(question: Stability, data: dict[str, Any]) -> Certificate:
    """The certificate from the values of its file. Raises InputError if they are malformed; it proves nothing."""
    return METHODS[Node(str(data["method"]), "method").choice(METHODS)].decode(question, data)
