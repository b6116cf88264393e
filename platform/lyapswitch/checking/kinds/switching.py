"""A certificate with a switching law, as users hold it."""

from lyapswitch.checking.certificate import Certificate
from lyapswitch.reporting.switching import ControlledRegion


class SwitchingCertificate(Certificate, ControlledRegion):
    """A switching law, with the proof of what it does."""
