"""A certificate of safety or reachability, as users hold it."""

from lyapswitch.checking.certificate import Certificate, StabilityCertificate
from lyapswitch.reporting.safety import SafeRegion


class SafetyCertificate(Certificate, SafeRegion):
    """A certificate of safety or reachability, and perhaps of convergence too."""

    stability_kind = StabilityCertificate
