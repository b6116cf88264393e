"""A small classification problem whose batches depend only on the step, so that a run can be resumed."""

from collections.abc import Iterator

import pytest
import torch
from torch import nn


class Task:
    def __init__(self) -> None:
        random = torch.Generator().manual_seed(0)
        self.x = torch.randn(2048, 16, generator=random)
        self.y = (self.x @ torch.randn(16, 4, generator=random)).argmax(dim=1)

    def network(self, seed=0):
        torch.manual_seed(seed)
        return nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))

    def batch(self, step):
        chosen = torch.randint(len(self.x), (32,), generator=torch.Generator().manual_seed(step))
        return self.x[chosen], self.y[chosen]

    def loss(self, network, step):
        x, y = self.batch(step)
        like = next(network.parameters())
        return nn.functional.cross_entropy(network(x.to(like)).float(), y.to(like.device))

    def step(self, network, optimizer, step):
        def closure():
            optimizer.zero_grad()
            loss = self.loss(network, step)
            loss.backward()
            return loss

        return optimizer.step(closure)

    def train(self, network, optimizer, stop, start=0):
        for step in range(start, stop):
            self.step(network, optimizer, step)
        return optimizer

    def accuracy(self, network):
        return (network(self.x.to(next(network.parameters()))).argmax(dim=1).cpu() == self.y).float().mean().item()

    @staticmethod
    def weights(network):
        return torch.cat([parameter.detach().flatten().double() for parameter in network.parameters()])


@pytest.fixture(scope="session")
def task() -> Task:
    return Task()


@pytest.fixture(params=["auto", "preconditioned", "classic"])
def preset(request) -> str:
    return request.param


@pytest.fixture(autouse=True)
def one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
