"""Update rules: two ways to reshape the direction −g / √v of a tensor that has two or more dimensions.

Both see the tensor as a matrix G, with a row for each entry of its first dimension. Both follow the leading
eigenvectors of a running mean of GᵀG by orthogonal iteration, in the parameter's state. In a linear layer those are the
directions in which the inputs are largest, so the loss is sharpest along them.
"""

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from lyapswitch.optim import kernels
from lyapswitch.optim.reach import ramp
from lyapswitch.optim.tensors import Slot

RANK, POWER, SHIFT = 8, 0.45, 0.003
"""Each of the `RANK` leading directions is shortened by (the last one's eigenvalue / its own)^POWER."""
SKETCH_EVERY, SKETCH_WEIGHT, EARLY = 8, 0.12, 100
FADE_FROM, FADE_TO = 0.1, 0.2
"""Between these alignments of a tensor, the reshaping fades out."""
MAX_SIDE = 1024
"""A longer side of a matrix is not rotated, since its basis takes the square in memory and the cube in time."""
COVARIANCE_WEIGHT, SECOND_WEIGHT = 0.02, 0.01
LEAST_DAMPING, FULLY_DAMPED = 0.01, 200_000
"""A share of the mean is added to each second moment. It grows with the number of weights, up to 1 at `FULLY_DAMPED`.

The same few batches leave a large matrix many more directions that hold only noise, which scaling would magnify.
"""
ROTATE_EVERY, LONG_SIDE, ROTATE_LONG_EVERY = 5, 512, 20
"""A basis is updated once in this many steps, and that of a long side, which is dear, less often."""
SIDES = ("rows", "columns")


def _matrix(tensor: Tensor) -> Tensor:
    return tensor if tensor.ndim == 2 else tensor.view(len(tensor), -1)


def _learn(mean: Tensor, value: Tensor, weight: float, skip: Tensor | None) -> None:
    """Move a running mean towards `value`, unless the step is skipped."""
    if skip is None:
        mean.lerp_(value, weight)
    else:
        mean.lerp_(value, (~skip).to(mean.dtype) * weight)


def _orthonormalise(images: Tensor, basis: Tensor, shift: float) -> tuple[Tensor, Tensor]:
    """One orthogonal iteration: given C · basis, return the next basis, and the eigenvalues in some unit.

    C is shifted by that share of its size, so that rounding does not choose the directions that it leaves open.
    """
    images = (images / images.abs().max()).nan_to_num_(0).add_(basis, alpha=shift)
    q, r = torch.linalg.qr(images.cpu() if images.is_mps else images)  # Apple GPUs have no QR
    diagonal = r.diagonal()
    return q.mul_(torch.ones_like(diagonal).copysign_(diagonal)).to(basis.device), diagonal.abs().to(basis.device)


def start_deflation(slot: Slot) -> None:
    """Give a matrix that has eight or more columns the state for `deflate`."""
    lead = slot.state["lead"]
    if lead.ndim < 2 or (columns := lead[0].numel()) < 8:
        return
    random = torch.Generator().manual_seed(0)
    guess = torch.randn(columns, RANK if columns >= 2 * RANK else 4, generator=random, dtype=lead.dtype, device="cpu")
    basis = torch.linalg.qr(guess).Q.T.contiguous().to(lead.device)
    slot.state.update(basis=basis, sketch=torch.zeros_like(basis), cuts=basis.new_zeros(len(basis)))


def _sketch_is_due(age: int) -> bool:
    return age < SKETCH_EVERY or age % SKETCH_EVERY == 0


def _sketched(slot: Slot) -> Tensor:
    """The momentum sums the gradients between two sketches, so even batches of one example show every direction.

    Early in training it is mostly the way downhill, which must not be cut, so the latest gradient serves until then.
    """
    return slot.gradient if slot.state["age"] < EARLY else slot.state["exp_avg"]


def _strength(slot: Slot) -> float:
    """How much of a rule's reshaping applies, from 0 to 1.

    Where steps still fall short after the first ones, the gradient is largest along the way downhill, and not along
    sharp directions. A table of embeddings that is leaving zero is an example.
    """
    return 1.0 if slot.state["age"] < EARLY else 1 - ramp(slot.state["alignment"], FADE_FROM, FADE_TO)


def follow_sharpest(slot: Slot, skip: Tensor | None) -> None:
    """Learn the few sharpest directions, a row of the basis each."""
    state = slot.state
    if "basis" in state and _sketch_is_due(state["age"]):
        G = _matrix(_sketched(slot)).to(state["basis"].dtype)
        _learn(state["sketch"], state["basis"] @ G.T @ G, SKETCH_WEIGHT, skip)
        basis, eigenvalues = _orthonormalise(state["sketch"].T, state["basis"].T, SHIFT)
        _learn(state["basis"], basis.T, 1.0, skip)
        _learn(state["cuts"], (eigenvalues.min() / eigenvalues).pow_(POWER * _strength(slot)).sub_(1), 1.0, skip)


def cut_sharpest(slot: Slot, direction: Tensor) -> None:
    """Shorten the step along those directions, so that it can be longer along all the others."""
    if (basis := slot.state.get("basis")) is not None:
        N = _matrix(direction)
        N.addmm_((basis @ N.T).T * slot.state["cuts"], basis)


def deflate(slot: Slot, direction: Tensor | np.ndarray, skip: Tensor | None) -> None:
    """The auto preset's rule: `follow_sharpest`, then `cut_sharpest`."""
    state = slot.state
    if isinstance(direction, Tensor):
        follow_sharpest(slot, skip)
        cut_sharpest(slot, direction)
    elif "basis" in state:
        basis, cuts = kernels.view(state["basis"]), kernels.view(state["cuts"])
        if _sketch_is_due(state["age"]):
            g, sketch = _sketched(slot).numpy().ravel(), kernels.view(state["sketch"])
            kernels.follow_sharpest(g, basis, sketch, cuts, SKETCH_WEIGHT, SHIFT, POWER * _strength(slot))
        kernels.cut_sharpest(direction, basis, cuts)


def start_eigenbasis(slot: Slot) -> None:
    """Give a matrix the state for `in_eigenbasis`."""
    lead = slot.state["lead"]
    if lead.ndim < 2:
        return
    for side, size in zip(SIDES, _matrix(lead).shape, strict=True):
        if 1 < size <= MAX_SIDE:
            slot.state[f"{side}_covariance"] = lead.new_zeros(size, size)
            slot.state[f"{side}_basis"] = torch.eye(size, dtype=lead.dtype, device=lead.device)
            slot.state["rotated_sq"] = torch.zeros_like(_matrix(lead))


def follow_eigenbasis(slot: Slot, skip: Tensor | None) -> Tensor:
    """Learn from the gradient, and return it in the eigenbasis."""
    state, G = slot.state, _matrix(slot.gradient)
    age = int(state["age"])
    for dimension, side in enumerate(SIDES):
        if (basis := state.get(f"{side}_basis")) is None:
            continue
        covariance = state[f"{side}_covariance"]
        _learn(covariance, G.T @ G if dimension else G @ G.T, COVARIANCE_WEIGHT, skip)
        every = ROTATE_LONG_EVERY if len(basis) > LONG_SIDE else ROTATE_EVERY
        if age % every == 0 or age in (1, 2, 4, 8, 14):
            images = covariance @ basis
            order = (images * basis).sum(dim=0).argsort(descending=True, stable=True)
            if skip is not None:
                order = torch.where(skip, order.sort().values, order)
            state["rotated_sq"] = state["rotated_sq"].index_select(dimension, order)
            _learn(basis, _orthonormalise(images[:, order], basis[:, order], 1e-6)[0], 1.0, skip)
    rotated = _rotate(G, state.get("rows_basis"), state.get("columns_basis"))
    _learn(state["rotated_sq"], rotated.square(), SECOND_WEIGHT, skip)
    return rotated


def in_eigenbasis(slot: Slot, rotated: Tensor, direction: Tensor) -> None:
    """Replace the direction by the one that Adam's scaling gives in the eigenbasis, at the same length.

    This is the preconditioner of SOAP (Vyas et al., 2024).
    """
    second = slot.state["rotated_sq"]
    damping = min(1.0, max(LEAST_DAMPING, second.numel() / FULLY_DAMPED))
    scaled = rotated.div_((second + damping * second.mean()).pow_(_strength(slot) / 2)).nan_to_num_(0, 0, 0)
    scaled.mul_((vector_norm(direction) / vector_norm(scaled)).nan_to_num_(0, 0, 0).neg_())
    left, right = (None if (basis := slot.state.get(f"{side}_basis")) is None else basis.T for side in SIDES)
    _matrix(direction).copy_(_rotate(scaled, left, right))


def _rotate(matrix: Tensor, left: Tensor | None, right: Tensor | None) -> Tensor:
    matrix = matrix if left is None else left.T @ matrix
    return matrix if right is None else matrix @ right
