"""An upper bound for many states, from one quadratic and sector bounds on the nonlinear terms."""

from collections.abc import Iterator

from lyapswitch.checking.kinds.decay import DecayCertificate
from lyapswitch.checking.kinds.large import MatrixCertificate
from lyapswitch.checking.session import Session
from lyapswitch.core.errors import InputError
from lyapswitch.core.questions.growth_rate import GrowthRate
from lyapswitch.core.questions.large.decay import overshoot_of, rates_of
from lyapswitch.core.questions.large.structured import require_covered
from lyapswitch.core.rounding import upward
from lyapswitch.synthesis.large.matrices import MatrixSearch


def decays(question: GrowthRate, session: Session) -> Iterator[DecayCertificate]:
    """Accepted certificates with ever larger regions; none for a system that the method does not cover."""
    try:
        require_covered(question.stability)
        for proof in MatrixSearch(question.stability, session, MatrixCertificate).decaying():
            rate, overshoot = max(rates_of(proof).values()), overshoot_of(proof)
            if rate < question.system.discrete and overshoot < 1e100:
                found = DecayCertificate(question, float(upward(rate, 9)), proof, float(upward(overshoot)))
                if session.accepts(found):
                    yield found
    except InputError:
        return
