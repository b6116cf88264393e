"""The twin-run fit: the linear map that a training step applies to a small perturbation of the weights.

Twins at w ± εv that meet the same batch have gradients that differ by 2εHv, so a step at rate η sends v to
(I − ηH)v. The map is fitted on a few directions, each the new part of the last one's image (Arnoldi's method).
Differences of gradients need no second derivative, so they work for any model that trains.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch.nn.utils import parameters_to_vector

from lyapswitch.sweeps.task import Batch, Loss
from lyapswitch.sweeps.training import MOMENTUM

DIRECTIONS = 10
DISTANCE = 0.03
"""ε as a share of ‖w‖. Much closer twins measure single kinks of a ReLU, and not the curvature."""
SECOND_MOMENT_BATCHES = 8


class Curvature(NamedTuple):
    sharpness: float
    """λ, the largest eigenvalue of H on one batch. For Adam, H is first scaled as Adam scales the gradient."""
    noise: float
    """The part of λ that another batch does not share."""

    def threshold(self, rule: str) -> float:
        """The rate at which the fitted map's spectral radius crosses 1: 2/λ, 2(1 + β)/λ or 2(1 + β)/((1 − β)λ).

        Heavy-ball momentum sums the batches' noise over 1/(1 − β) steps, which counts against it in mean square.
        """
        if rule == "sgd":
            inverse = self.sharpness / 2
        elif rule == "momentum":
            inverse = (self.sharpness - self.noise) / (2 * (1 + MOMENTUM)) + self.noise / (2 * (1 - MOMENTUM))
        else:
            inverse = self.sharpness * (1 - MOMENTUM) / (2 * (1 + MOMENTUM))
        return math.inf if inverse <= 0 else 1 / inverse


class Twin:
    """Perturbed copies of a model at its present weights. The model itself is not changed."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        self._model, self._loss = model, loss
        self._trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
        self._weights = parameters_to_vector(self._trained.values()).detach()
        self._distance = DISTANCE * (float(self._weights.norm()) or 1.0)

    def curvature(self, batches: Iterator[Batch], rule: str, second_moment: Tensor | None = None) -> Curvature:
        """For Adam, `second_moment` is the optimizer's; before it has one, a few batches' gradients stand in."""
        scale = torch.ones_like(self._weights)
        if rule == "adam":
            if second_moment is None:
                squares = (self._gradient(next(batches)).square() for _ in range(SECOND_MOMENT_BATCHES))
                second_moment = sum(squares, torch.zeros_like(scale)) / SECOND_MOMENT_BATCHES
            spread = second_moment.sqrt()
            scale = (spread + 0.1 * spread.mean() + 1e-8).rsqrt()  # the floor keeps idle weights from ruling
        pair = next(batches), next(batches)
        sharpness, direction = self._sharpest(pair[0], scale)
        own, other = (float(direction @ self._image(batch, direction)) for batch in pair)
        return Curvature(sharpness, sharpness * min(1.0, max(0.0, 1 - other / own)) if own > 0 else 0.0)

    def _gradient(self, batch: Batch, offset: Tensor | float = 0.0) -> Tensor:
        weights = (self._weights + offset).requires_grad_()
        pieces = weights.split([p.numel() for p in self._trained.values()])
        state = {name: piece.view_as(p) for (name, p), piece in zip(self._trained.items(), pieces, strict=True)}
        state |= {name: buffer.clone() for name, buffer in self._model.named_buffers()}
        with torch.random.fork_rng([weights.device] if weights.is_cuda else []):  # both twins drop the same units
            value = self._loss(torch.func.functional_call(self._model, state, (batch[0],)), batch[1])
        return torch.autograd.grad(value, weights)[0]

    def _image(self, batch: Batch, direction: Tensor) -> Tensor:
        """H · direction."""
        step = self._distance / (float(direction.norm()) or 1.0)
        return (self._gradient(batch, step * direction) - self._gradient(batch, -step * direction)) / (2 * step)

    def _sharpest(self, batch: Batch, scale: Tensor) -> tuple[float, Tensor]:
        """The largest eigenvalue of S H S, where S = diag(scale), and S times its eigenvector."""
        basis = scale.new_zeros(DIRECTIONS, len(scale))
        images = torch.zeros_like(basis)
        noise = torch.randn(len(scale), generator=torch.Generator().manual_seed(0)).to(scale)
        fresh = normalize(scale * self._gradient(batch), dim=0) + 0.3 * normalize(noise, dim=0)
        for k in range(DIRECTIONS):
            basis[k] = normalize(fresh, dim=0)
            fresh = images[k] = scale * self._image(batch, scale * basis[k])
            for _ in range(2):  # once leaves rounding errors that would grow
                fresh = fresh - (basis[: k + 1] @ fresh) @ basis[: k + 1]
            if not fresh.norm() > 1e-3 * images[k].norm():
                break
        fitted = basis @ images.T
        if not fitted.isfinite().all():
            return math.nan, scale
        values, vectors = torch.linalg.eigh((fitted + fitted.T) / 2)
        return float(values[-1]), scale * (vectors[:, -1] @ basis)
