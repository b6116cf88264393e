"""The work on the device that the presets share. On CUDA only `Parcel.open` makes the host wait."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

BUNDLE = 2**25


class Slot(NamedTuple):
    """A parameter that has a gradient in this step."""

    position: int
    """Its place among all of the optimizer's parameters."""
    weights: Tensor
    """The parameter, viewed as real numbers."""
    gradient: Tensor
    """Dense, contiguous and of the moments' dtype."""
    state: dict[str, Any]
    group: dict[str, Any]


def moment_dtype(parameter: Tensor) -> torch.dtype:
    """The dtype of a parameter's moments: its own, but for float16, in which squared gradients underflow."""
    dtype = parameter.dtype.to_real()
    return torch.float32 if dtype == torch.float16 else dtype


def restore(parameter: Tensor, saved: dict[str, Any]) -> dict[str, Any]:
    """A copy of a saved state, on the parameter's device and in the dtypes that a step expects.

    Torch's loader gives every tensor the parameter's dtype, which would round the state of 16-bit parameters.
    """
    moments = moment_dtype(parameter)
    dtypes = {"step": torch.float32} | dict.fromkeys(("exp_avg", "exp_avg_sq", "previous_gradient"), moments)
    state = dict(saved)
    for key, value in saved.items():
        if isinstance(value, Tensor):
            dtype = dtypes.get(key, torch.promote_types(moments, torch.float32))
            # One call for both is reported to copy nothing from an Apple GPU.
            state[key] = value.to(parameter.device).to(dtype, copy=True).contiguous()
    return state


def make_slot(position: int, parameter: Tensor, gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Slot:
    """Bring a gradient into the form that the kernels need, and start the parameter's moments if it is new."""
    if gradient.layout != torch.strided:
        gradient = gradient.to_dense()
    if parameter.is_complex():
        parameter, gradient = torch.view_as_real(parameter), torch.view_as_real(gradient.resolve_conj())
    if not state:
        state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
        state["exp_avg"] = parameter.new_zeros(parameter.shape, dtype=moment_dtype(parameter))
        state["exp_avg_sq"] = torch.zeros_like(state["exp_avg"])
    if group["maximize"]:
        gradient = -gradient
    if gradient.dtype != state["exp_avg"].dtype:
        gradient = gradient.to(state["exp_avg"].dtype)
    return Slot(position, parameter, gradient.contiguous(), state, group)


def gather(scalars: Sequence[Tensor]) -> Tensor:
    """One vector of at least single precision, on the first scalar's device."""
    device = scalars[0].device
    vector = torch.stack([scalar if scalar.device == device else scalar.to(device) for scalar in scalars])
    return vector if vector.element_size() >= 4 else vector.float()


def not_finite(value: Tensor) -> Tensor:
    """`~value.isfinite()` in two kernels, not five."""
    return (value - value).isnan()


def weight_norm(slot: Slot) -> Tensor:
    """The norm of the weights."""
    return torch.linalg.vector_norm(slot.weights, dtype=slot.gradient.dtype)


def norms(tensors: Sequence[Tensor]) -> list[Tensor]:
    """The norm of each of a bundle's tensors, in at least single precision."""
    return list(torch._foreach_norm(list(tensors), 2, dtype=torch.promote_types(tensors[0].dtype, torch.float32)))


def bundles(slots: Sequence[Slot]) -> Iterator[slice]:
    """Runs of slots with one group, device and dtype, which share kernels. `BUNDLE` limits their temporary memory."""
    kinds = [(id(slot.group), slot.weights.device, slot.weights.dtype) for slot in slots]
    start = size = 0
    for index, slot in enumerate(slots):
        size += slot.gradient.numel()
        if index + 1 == len(slots) or kinds[index + 1] != kinds[start] or size >= BUNDLE:
            yield slice(start, index + 1)
            start, size = index + 1, 0


def adam_directions(bundle: Sequence[Slot], skip: Tensor) -> list[Tensor]:
    """Advance Adam's moments, and return the step that it would take at a rate of 1.

    Where the scalar `skip` is true, the moments stay as they are and the steps are zero. Only CUDA's kernel is told
    so. Other devices share the host's memory, and the host asks.
    """
    group, gradients = bundle[0].group, [slot.gradient for slot in bundle]
    directions = [torch.empty_like(gradient) for gradient in gradients]
    torch._foreach_zero_(directions)
    skip = skip.to(gradients[0].device)
    if skip.is_cuda or not skip.item():
        adam(
            directions,
            gradients,
            [slot.state["exp_avg"] for slot in bundle],
            [slot.state["exp_avg_sq"] for slot in bundle],
            [],
            [slot.state["step"] for slot in bundle],
            fused=True,
            found_inf=skip.float() if skip.is_cuda else None,
            amsgrad=False,
            beta1=float(group["betas"][0]),
            beta2=float(group["betas"][1]),
            lr=1.0,
            weight_decay=0.0,
            eps=group["eps"],
            maximize=False,
        )
    return directions


class Parcel:
    """A report on its way to the host. Opened a step later, it has long arrived and the device's queue stays full."""

    def __init__(self, report: Tensor | list[float]) -> None:
        self._arrival = None
        if isinstance(report, Tensor) and report.is_cuda:
            self._arrival = torch.cuda.Event()
            stream = torch.cuda.current_stream(report.device)
            report = report.to("cpu", non_blocking=True)
            self._arrival.record(stream)
        self._report = report

    def open(self) -> list[float]:
        """The values."""
        if self._arrival is not None:
            self._arrival.synchronize()
        return self._report.tolist() if isinstance(self._report, Tensor) else self._report
