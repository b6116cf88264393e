"""Everything that the controller knows: each mode's model, the cycle, and its certificate."""

from __future__ import annotations  # `inspect.signature` would otherwise need the libraries that load late

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lyapswitch.core.errors import InputError
from lyapswitch.optim.affine import AffineModel, Array, Shape, Uncertainty, fit_mode, spread, usable_runs
from lyapswitch.optim.certificate import Certificate, certify, vertex_maps
from lyapswitch.optim.cycle import assign_modes, find_centres
from lyapswitch.optim.migrations import MODEL

if TYPE_CHECKING:
    import pandas as pd

Flags = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class SwitchedModel:
    """A fitted switched system with its Lyapunov functions. `fit_model` makes one."""

    modes: dict[str, AffineModel]
    cycle: tuple[str, ...]
    """The mode of each phase."""
    certificate: Certificate
    scale: Array
    """The state's standard deviation in the data."""

    @classmethod
    def around(cls, modes: dict[str, AffineModel], centres: Array, scale: Array, **options: Any) -> SwitchedModel:
        """Give each centre a mode, and certify that cycle with the `options` of `certify`."""
        names, worst = list(modes), options.get("risk") is None
        cycle = tuple(names[index] for index in assign_modes(list(modes.values()), centres, scale, worst))
        certificate = certify([modes[name] for name in cycle], centres, scale, **options)
        return cls(modes, cycle, certificate, scale)

    @cached_property
    def _forms(self) -> dict[tuple[int, int], Array]:
        """By queued mode and phase: V after each mode and vertex, as coefficients of the products within (z, 1).

        For a certificate in expectation, each mode has one row: the mean of V.
        """
        forms = {}
        rows, columns = np.triu_indices(len(self.scale) + 1)
        worst = self.certificate.risk is None
        modes = [(m, m.uncertainty.vertices if worst else m.uncertainty.sigma_points) for m in self.modes.values()]
        for index, queued in enumerate(self.modes.values()):
            maps = np.array([vertex_maps(mode.A @ queued.A, mode.predict(queued.b) + w) for mode, w in modes])
            for phase, (centre, P) in enumerate(zip(self.certificate.centres, self.certificate.P, strict=True)):
                centred = maps - np.outer(centre, np.eye(len(centre) + 1)[-1])
                coefficients = (centred.mT @ P @ centred)[..., rows, columns] * np.where(rows == columns, 1, 2)
                forms[index, phase] = coefficients.reshape(-1, len(rows)) if worst else coefficients.mean(axis=1)
        return forms

    def scores(self, z: Sequence[float], queued: int, phase: int) -> list[float]:
        """For each mode, its worst or its expected V of `phase`, after the queued mode's nominal step from z."""
        products = [a * b for a, b in combinations_with_replacement((*z, 1.0), 2)]
        values = self._forms[queued, phase].dot(products).tolist()
        vertices = len(values) // len(self.modes)
        return [max(values[start : start + vertices]) for start in range(0, len(values), vertices)]

    def monitor(self, z: Array, modes: NDArray[np.int_], phases: NDArray[np.int_]) -> tuple[Array, Flags, Flags]:
        """Along consecutive states: V, and for each step whether it broke the inequality and whether it was covered."""
        values, mu = self.certificate.value(z, phases), self.certificate.mu
        covered = np.zeros(len(z) - 1, dtype=bool)
        for index, mode in enumerate(self.modes.values()):
            ran = modes[:-1] == index
            covered[ran] = mode.uncertainty.contains(z[1:][ran] - mode.predict(z[:-1][ran]))
        violated = values[1:] > (1 - mu) * values[:-1] + mu
        if self.certificate.risk is not None:  # a bound on the mean lets V rise and fall within the floor
            violated &= values[1:] > 1
        return values, violated, covered

    def summary(self) -> pd.DataFrame:
        """A row a mode: `spectral_radius`, the uncertainty's held-out `coverage` and `width`, and `floor`.

        A mode's floor is that of the mode run alone about its own fixed point, in standard deviations of the
        state, and infinite where no certificate is found. The cycle's floor is `certificate.floor`.
        """
        import pandas as pd

        rows = [
            (name, mode.spectral_radius, mode.coverage, mode.uncertainty.width, self._floor_alone(mode))
            for name, mode in self.modes.items()
        ]
        return pd.DataFrame(rows, columns=["mode", "spectral_radius", "coverage", "width", "floor"]).set_index("mode")

    def _floor_alone(self, mode: AffineModel) -> float:
        if mode.spectral_radius >= 1:
            return np.inf
        fixed_point = np.linalg.solve(np.eye(len(mode.b)) - mode.A, mode.b).astype(float)
        certificate = certify([mode], fixed_point[None], self.scale, risk=self.certificate.risk)
        return certificate.floor if certificate.verified else np.inf

    def to_dict(self) -> dict[str, Any]:
        """The model as plain numbers, strings, lists and dictionaries."""
        return json.loads(json.dumps({"format_version": MODEL.version, **asdict(self)}, default=np.ndarray.tolist))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> SwitchedModel:
        """The inverse of `to_dict`."""
        data = MODEL.upgrade(data, data.get("format_version") if isinstance(data, Mapping) else None)
        try:
            n, phases = len(data["scale"]), len(data["cycle"])
            modes = {
                name: AffineModel(
                    _array(mode["A"], n, n),
                    _array(mode["b"], n),
                    Uncertainty(**mode["uncertainty"] | {"axes": _array(mode["uncertainty"]["axes"], n, n)}),
                )
                for name, mode in data["modes"].items()
            }
            saved = data["certificate"]
            arrays = {"centres": _array(saved["centres"], phases, n), "P": _array(saved["P"], phases, n, n)}
            certificate = Certificate(**saved | arrays | {"mu": float(saved["mu"])})
            if certificate.risk is not None and any(mode.uncertainty.shape == "box" for mode in modes.values()):
                raise ValueError("a certificate in expectation needs ellipsoids")
            np.linalg.cholesky(certificate.P)
            np.linalg.inv([mode.uncertainty.axes for mode in modes.values()])
            return cls(modes, tuple(data["cycle"]), certificate, _array(data["scale"], n))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"the switched model is damaged ({error!r}); fit and save it again") from None

    def save(self, path: str | Path) -> None:
        """Write the model as JSON."""
        Path(path).write_text(json.dumps(self.to_dict(), indent=1), encoding="utf-8")

    @classmethod
    def load(cls, path: str | Path) -> SwitchedModel:
        """Read what `save` wrote. The file is only parsed as JSON, so it can run no code."""
        try:
            return cls.from_dict(json.loads(Path(path).read_bytes()))
        except (OSError, RecursionError, ValueError) as error:
            raise InputError(f"{path}: cannot be read as a switched model: {error}") from None


def _array(values: ArrayLike, *shape: int) -> Array:
    array = np.array(values, dtype=float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers in shape {shape}, found shape {array.shape}")
    return array


def fit_model(
    runs: Mapping[str, Sequence[ArrayLike]],
    *,
    phases: int = 2,
    uncertainty: Shape = "box",
    max_width: float = np.inf,
    ridge: float = 1e-3,
    mu: float | None = None,
    diagonal: bool = False,
) -> SwitchedModel:
    """Fit each mode's model, find a cycle and certify it.

    Where no sequence of modes contracts, no certificate exists. The model then carries the nearest P found, with
    `certificate.verified` false.

    Args:
        runs: for each mode's name, its runs alone, as `collect_runs` returns them. Column 0 is the loss.
        phases: the cycle's length, 2 or 3.
        uncertainty, max_width, ridge: see `fit_mode`.
        mu: the decrease that V must show in a step. By default, half of what the models offer.
        diagonal: restrict each P to a diagonal matrix.

    Raises:
        InputError: if a mode has too few finite steps.
    """
    if phases not in (2, 3):
        raise InputError(f"phases must be 2 or 3, not {phases!r}")
    if not isinstance(runs, Mapping) or not runs:
        raise InputError("runs must map each mode's name to a list of its runs")
    modes = {}
    for name, own in runs.items():
        try:
            modes[name] = fit_mode(own, ridge=ridge, uncertainty=uncertainty, max_width=max_width)
        except InputError as error:
            raise InputError(f"mode '{name}': {error}") from None
    every = usable_runs([run for own in runs.values() for run in own])
    scale = np.median([spread(run) for run in every], axis=0)
    return SwitchedModel.around(modes, find_centres(every, phases), scale, mu=mu, diagonal=diagonal)
