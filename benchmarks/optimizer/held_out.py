"""Problems beyond the ten. Their text comes with Python, and the pretrained models come from Hugging Face's hub."""

import ast
import importlib.util
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pydoc_data.topics import topics

import torch
import torch.nn.functional as F
from benchmarks.optimizer.problems import Batch, Problem, accuracy, images, train
from torch import Tensor, nn

CONTEXT = 32
PRETRAINED = "sentence-transformers/all-MiniLM-L6-v2"
RESNET = "timm/resnet18.a1_in1k"
PACKAGES = ("asyncio", "email", "http", "importlib", "logging", "tkinter", "unittest", "xml")
TOKENS = 16


def _samples(x: Tensor, y: Tensor, batch: int, seed: int) -> Iterator[Batch]:
    generator = torch.Generator().manual_seed(seed)
    while True:
        chosen = torch.randint(len(x), (batch,), generator=generator)
        yield x[chosen], y[chosen]


class CharacterModel(nn.Module):
    """A causal transformer of two layers."""

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.embed, self.position = nn.Embedding(128, width), nn.Embedding(CONTEXT, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 2, 4 * width, 0.0, batch_first=True, norm_first=True) for _ in range(2)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 128))
        self.mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.embed(x) + self.position.weight
        for layer in self.layers:
            hidden = layer(hidden, self.mask, is_causal=True)
        return self.head(hidden).mT


@cache
def _reference_text() -> tuple[Tensor, Tensor]:
    """Windows of Python's language reference, each line once. Every twentieth line is for testing."""
    lines = list(dict.fromkeys(line.strip() for topic in topics.values() for line in topic.splitlines()))
    parts = [line for i, line in enumerate(lines) if i % 20], lines[::20]
    train, test = (torch.tensor(list("\n".join(part).encode("ascii", "ignore"))) for part in parts)
    return train.unfold(0, CONTEXT + 1, 1), test.unfold(0, CONTEXT + 1, CONTEXT)


class Characters(Problem):
    metric, sign = "bits a character", -1

    def batches(self, root: Path, seed: int) -> Iterator[Batch]:
        windows = _reference_text()[0]
        return _samples(windows[:, :-1], windows[:, 1:], self.batch, seed)

    def score(self, root: Path, network: nn.Module) -> float:
        windows = _reference_text()[1]
        return F.cross_entropy(network(windows[:, :-1]), windows[:, 1:]).item() / math.log(2)


def _friedman(count: int, seed: int, noise: float) -> Batch:
    """Friedman's first function of ten inputs (1991), not standardised."""
    generator = torch.Generator().manual_seed(seed)
    x = torch.rand(count, 10, generator=generator)
    y = 10 * (math.pi * x[:, 0] * x[:, 1]).sin() + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return x, (y + noise * torch.randn(count, generator=generator))[:, None]


def _arm(count: int, seed: int, noise: float) -> Batch:
    """How far a planar arm reaches, from four lengths and four angles, not standardised."""
    generator = torch.Generator().manual_seed(seed)
    lengths, angles = torch.rand(2, count, 4, generator=generator)
    lengths, angles = 10 * lengths, math.pi * angles
    y = torch.polar(lengths, angles.cumsum(dim=1)).sum(dim=1).abs()
    return torch.cat([lengths, angles], dim=1), (y + noise * torch.randn(count, generator=generator))[:, None]


def regressor(inputs: int = 10, bend: type[nn.Module] = nn.GELU) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 64), bend(), nn.Linear(64, 64), bend(), nn.Linear(64, 1))


class Regression(Problem):
    metric, sign = "rms error", -1
    sample = staticmethod(_friedman)

    def batches(self, root: Path, seed: int) -> Iterator[Batch]:
        return _samples(*self.sample(20_000, 0, 1.0), self.batch, seed)

    def score(self, root: Path, network: nn.Module) -> float:
        x, y = self.sample(5000, 1, 0.0)
        return F.mse_loss(network(x), y).sqrt().item()


class Arm(Regression):
    sample = staticmethod(_arm)


class LargeTargets(Regression):
    """Friedman's function times 10,000."""

    @staticmethod
    def sample(count: int, seed: int, noise: float) -> Batch:
        x, y = _friedman(count, seed, noise)
        return x, 1e4 * y


class Factors(nn.Module):
    """The product of a row's and a column's embedding, which start near zero."""

    def __init__(self) -> None:
        super().__init__()
        self.table = nn.Embedding.from_pretrained(0.01 * torch.randn(800, 16), freeze=False)

    def forward(self, pairs: Tensor) -> Tensor:
        rows, columns = self.table(pairs).unbind(1)
        return (rows * columns).sum(dim=1, keepdim=True)


class Ratings(Regression):
    """Entries of a 500 by 300 matrix of rank 3."""

    @staticmethod
    def sample(count: int, seed: int, noise: float) -> Batch:
        generator = torch.Generator().manual_seed(2)
        factors = torch.randn(800, 3, generator=generator)
        generator.manual_seed(seed)
        pairs = torch.stack([torch.randint(*ends, (count,), generator=generator) for ends in ((0, 500), (500, 800))], 1)
        return pairs, (factors[pairs].prod(dim=1).sum(dim=1) + 0.3 * noise * torch.randn(count, generator=generator))[
            :, None
        ]


def other_arm() -> nn.Module:
    """A small network that Adam has trained on the arm, with the inputs in reverse order."""
    network, (x, y) = regressor(8, nn.ReLU), _arm(20_000, 2, 1.0)
    train(
        Problem(loss=F.mse_loss),
        network,
        torch.optim.Adam(network.parameters(), 0.01),
        _samples(x.flip(1), y, 64, 0),
        None,
    )
    return network


@cache
def _docstrings() -> tuple[Batch, Batch]:
    """The first lines of docstrings in the standard library, labelled by their package. A fifth are for testing."""
    from transformers import AutoTokenizer

    labels = {}
    for label, package in enumerate(PACKAGES):
        for path in sorted(Path(importlib.util.find_spec(package).origin).parent.rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                    labels[text.splitlines()[0]] = label
    lines = sorted(labels)
    random.Random(0).shuffle(lines)
    tokenizer = AutoTokenizer.from_pretrained(PRETRAINED)
    x = tokenizer(lines, padding="max_length", truncation=True, max_length=TOKENS, return_tensors="pt").input_ids
    y, tested = torch.tensor([labels[line] for line in lines]), len(lines) // 5
    return (x[tested:], y[tested:]), (x[:tested], y[:tested])


class Pretrained(nn.Module):
    """MiniLM, of 23 million parameters, with a new linear head on the mean of its tokens."""

    def __init__(self, lora: bool = False) -> None:
        from transformers import AutoModel

        super().__init__()
        self.body = AutoModel.from_pretrained(PRETRAINED, add_pooling_layer=False)
        if lora:
            from peft import LoraConfig, get_peft_model

            self.body = get_peft_model(self.body, LoraConfig(r=8, lora_alpha=16, target_modules=["query", "value"]))
        self.head = nn.Linear(384, len(PACKAGES))

    def forward(self, x: Tensor) -> Tensor:
        present = x != 0
        hidden = self.body(input_ids=x, attention_mask=present).last_hidden_state
        return self.head((hidden * present[..., None]).sum(dim=1) / present.sum(dim=1, keepdim=True))


@dataclass(frozen=True)
class FineTuning(Problem):
    batch: int = 8
    steps: int = 60

    def batches(self, root: Path, seed: int) -> Iterator[Batch]:
        return _samples(*_docstrings()[0], self.batch, seed)

    def score(self, root: Path, network: nn.Module) -> float:
        return accuracy(network, *_docstrings()[1])


def resnet() -> nn.Module:
    """ResNet-18 as trained on ImageNet, with a new head."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torchvision.models import resnet18

    network = resnet18()
    network.load_state_dict(load_file(hf_hub_download(RESNET, "model.safetensors")))
    network.fc = nn.Linear(512, 10)
    return network


@cache
def _clothes(root: Path, train: bool) -> Batch:
    """The first thousand of Fashion-MNIST's training or test images, in three channels."""
    x, y = images(root, "FashionMNIST", train)
    return x[:1000].view(-1, 1, 28, 28).expand(-1, 3, -1, -1), y[:1000]


@dataclass(frozen=True)
class Clothes(FineTuning):
    batch: int = 16

    def batches(self, root: Path, seed: int) -> Iterator[Batch]:
        return _samples(*_clothes(root, True), self.batch, seed)

    def score(self, root: Path, network: nn.Module) -> float:
        return accuracy(network, *_clothes(root, False))


HELD_OUT = {
    "characters": Characters(CharacterModel, batch=16, usual=4.0),
    "robot arm": Arm(lambda: regressor(8, nn.ReLU), loss=F.mse_loss, usual=4.0),
    "LoRA": FineTuning(lambda: Pretrained(lora=True), usual=2.0),
    "ResNet-18": Clothes(resnet, usual=1 / 2),
}
"""No constant of the optimizer was chosen on these."""
SEEN = {
    "Friedman": Regression(regressor, loss=F.mse_loss, usual=8.0),
    "large targets": LargeTargets(regressor, loss=F.mse_loss, usual=256.0),
    "embeddings": Ratings(Factors, loss=F.mse_loss, batch=128, usual=8.0),
    "small transfer": Arm(other_arm, loss=F.mse_loss, usual=4.0),
    "MiniLM": FineTuning(Pretrained, usual=1 / 16),
}
"""Some were chosen on these."""
