"""A certificate of a rate of decay that rests on matrix inequalities, as users hold it."""

from functools import cached_property
from typing import Any

import numpy as np

from lyapswitch.checking.kinds.large import MatrixCertificate
from lyapswitch.checking.kinds.rate import OvershootCertificate
from lyapswitch.core.proof.family import Family
from lyapswitch.core.questions.large.decay import DecayProof


class DecayCertificate(OvershootCertificate, DecayProof):
    """For many states. Its region is that of a certificate of stability."""

    stability: MatrixCertificate
    stability_kind = MatrixCertificate

    @property
    def unbounded(self) -> bool:
        return self.question.scales

    @property
    def _confined(self) -> bool:
        return not self.unbounded

    @cached_property
    def family(self) -> Family:  # type: ignore[override]
        return self.stability.family

    @cached_property
    def level(self) -> float:  # type: ignore[override]
        return self.stability.level

    @property
    def volume(self) -> float:
        return self.stability.volume

    @cached_property
    def extent(self) -> dict[str, tuple[float, float]]:
        return self.stability.extent

    @cached_property
    def shares(self) -> dict[str, float]:
        return self.stability.shares

    def describe(self) -> list[str]:
        return [self.claim(), *self.stability.describe()[1:]]

    def value(self, mode: str, x: Any) -> np.ndarray:
        return self.stability.value(mode, x)

    def contains(self, mode: str, x: Any) -> np.ndarray:
        return self.stability.contains(mode, x)
