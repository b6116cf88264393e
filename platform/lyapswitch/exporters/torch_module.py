"""A program as a torch module."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from lyapswitch.exporters.program import Program


class _Torch:
    """What it clips is still within the limits once it is rounded to `dtype`."""

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device, self.dtype = device, dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)

    def take(self, blocks: Sequence[torch.Tensor], columns: np.ndarray) -> torch.Tensor:
        return torch.cat(list(blocks), -1)[..., self._tensor(columns)]

    def linear(self, block: torch.Tensor, weights: np.ndarray, bias: np.ndarray) -> torch.Tensor:
        return torch.nn.functional.linear(block, self._tensor(weights), self._tensor(bias))

    def clip(self, block: torch.Tensor, low: np.ndarray, high: np.ndarray) -> torch.Tensor:
        return block.clamp(-self._rounded_down(-low), self._rounded_down(high))

    def _rounded_down(self, array: np.ndarray) -> torch.Tensor:
        near = (exact := self._tensor(array)).to(self.dtype)
        return torch.where(near > exact, near.nextafter(torch.full_like(near, -np.inf)), near).double()

    def argmin(self, block: torch.Tensor) -> torch.Tensor:
        return block.argmin(-1, keepdim=True)

    def lookup(self, block: torch.Tensor, table: np.ndarray) -> torch.Tensor:
        return self._tensor(table)[block.long()].long()


class Exported(torch.nn.Module):
    """Maps states, in the last dimension, to results. It computes in doubles, and answers in its argument's type.

    It is differentiable in the states, and has no parameters: a trained copy would not be what was proved.
    """

    def __init__(self, program: Program, scalar: bool) -> None:
        super().__init__()
        self.program, self.scalar = program, scalar

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        dtype = states.dtype if states.is_floating_point() else torch.float64
        result = self.program.run(_Torch(states.device, torch.float64 if self.scalar else dtype), states.double())
        if result.is_floating_point():
            result = result.to(dtype)
        return result[..., 0] if self.scalar else result
