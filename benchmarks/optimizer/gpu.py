"""The time of a training step on a GPU, against fused Adam's. The weights and the batches are random."""

import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from benchmarks.optimizer.problems import mlp
from torch import Tensor, nn

from lyapswitch.optim import SwitchedOptimizer

WARM_UP, STEPS = 56, 48
"""The first takes in the first fit. The second is a whole number of deflation's periods."""

type Workload = tuple[nn.Module, Callable[[], Tensor]]


def _classifier(network: nn.Module, shape: tuple[int, ...]) -> Workload:
    def loss() -> Tensor:
        return F.cross_entropy(network(torch.randn(shape, device="cuda")), torch.randint(10, shape[:1], device="cuda"))

    return network.cuda(), loss


def _resnet() -> Workload:
    from torchvision.models import resnet50

    return _classifier(resnet50(), (256, 3, 224, 224))


def _gpt2() -> Workload:
    from transformers import GPT2Config, GPT2LMHeadModel

    network = GPT2LMHeadModel(GPT2Config()).cuda()
    return network, lambda: network(x := torch.randint(1000, (32, 1024), device="cuda"), labels=x).loss


WORKLOADS = {
    "MLP, batch 64": lambda: _classifier(mlp(), (64, 784)),
    "ResNet-50, batch 256": _resnet,
    "GPT-2, 32 × 1,024 tokens": _gpt2,
}
OPTIMIZERS = {
    "fused Adam": lambda parameters: torch.optim.Adam(parameters, 1e-4, fused=True),
    "auto": lambda parameters: SwitchedOptimizer(parameters, 1e3),
}


def _milliseconds(action: Callable[[], object], count: int) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(count):
        action()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - began) / count


def trial(workload: str, method: str) -> dict[str, float]:
    """Wall time under bfloat16 autocast: of a whole training step, and of the optimizer's step alone."""
    torch.manual_seed(0)
    network, loss = WORKLOADS[workload]()
    optimizer = OPTIMIZERS[method](network.parameters())

    def backward() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            value = loss()
        value.backward()

    def train() -> None:
        backward()
        optimizer.step()

    def alone() -> float:
        backward()
        return _milliseconds(optimizer.step, 1)

    _milliseconds(train, WARM_UP)
    return {"whole step, ms": _milliseconds(train, STEPS), "optimizer, ms": sum(alone() for _ in range(16)) / 16}
