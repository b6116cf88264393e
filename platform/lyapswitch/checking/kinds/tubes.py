"""A certificate of safety in many states, as users hold it."""

from lyapswitch.checking.certificate import Certificate
from lyapswitch.checking.kinds import large
from lyapswitch.reporting.tubes import TubeRegion


class TubeCertificate(Certificate, TubeRegion):
    """A certificate of safety or reachability by bounds on the reachable states, and perhaps of convergence too."""

    decode_stability = staticmethod(large.decode)
