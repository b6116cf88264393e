"""A study's examples, as arrays that Ray's object store shares without copying."""

import socket
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lyapswitch.core.documents import user_path
from lyapswitch.core.errors import InputError
from lyapswitch.sweeps.config import Config
from lyapswitch.sweeps.user_code import blamed_on, imported

TORCHVISION = {"mnist": "MNIST", "fashion_mnist": "FashionMNIST"}
DOWNLOADS = Path("data")


@dataclass(frozen=True)
class Data:
    """Whole-number targets are classes. Others make a regression, whose "accuracy" is R², cut off at 0."""

    inputs: NDArray[Any]
    targets: NDArray[Any]
    test_inputs: NDArray[Any]
    test_targets: NDArray[Any]

    @property
    def classifies(self) -> bool:
        return self.targets.dtype.kind == "i"

    @property
    def outputs(self) -> int:
        return int(max(self.targets.max(), self.test_targets.max())) + 1 if self.classifies else self.targets[0].size

    @property
    def chance(self) -> float:
        """The test accuracy of the best constant answer."""
        if not self.classifies:
            return 0.0
        return float(np.unique(self.test_targets, return_counts=True)[1].max() / self.test_targets.size)


def load_data(config: Config, folder: str | Path | None = None) -> Data:
    if config.dataset in TORCHVISION:
        data = _images(TORCHVISION[config.dataset], folder)
    elif config.dataset == "blobs":
        data = _blobs()
    else:
        data = _own(config)
    if (config.train_size or 0) > len(data.inputs):
        config.place("train_size").fail(f"the data set has only {len(data.inputs):,} training examples")
    return replace(data, inputs=data.inputs[: config.train_size], targets=data.targets[: config.train_size])


def _images(name: str, folder: str | Path | None) -> Data:
    from torchvision import datasets

    root = DOWNLOADS if folder is None else user_path(folder)
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(30)  # torchvision's download sets no limit of its own
    try:
        train, test = (getattr(datasets, name)(root, part, download=folder is None) for part in (True, False))
    except Exception as error:  # its reader meets a damaged file with assertions and type errors
        raise InputError(
            f"{name} could not be {'downloaded to' if folder is None else 'read from'} '{root}' "
            f"({' '.join(str(error).split())[:60].partition('.')[0]}). Give --data DIR, where DIR/{name}/raw holds "
            "train-images-idx3-ubyte, train-labels-idx1-ubyte, t10k-images-idx3-ubyte and t10k-labels-idx1-ubyte, "
            f"unzipped. Without --data they are downloaded to '{DOWNLOADS}', which needs the network"
        ) from None
    finally:
        socket.setdefaulttimeout(timeout)
    counts = torch.bincount(train.data.flatten(), minlength=256).numpy()
    levels = np.arange(256) - np.average(np.arange(256), weights=counts)
    standard = (levels / np.sqrt(np.average(levels**2, weights=counts))).astype(np.float32)
    inputs, test_inputs = (standard[part.data.numpy()[:, None]] for part in (train, test))
    return Data(inputs, train.targets.numpy(), test_inputs, test.targets.numpy())


def _blobs() -> Data:
    """Ten overlapping Gaussian classes in 32 dimensions, which need no download."""
    random = np.random.default_rng(0)
    targets = random.integers(10, size=5000)
    inputs = (0.6 * random.normal(size=(10, 32))[targets] + random.normal(size=(5000, 32))).astype(np.float32)
    return Data(inputs[:4000], targets[:4000], inputs[4000:], targets[4000:])


def _own(config: Config) -> Data:
    load = imported(config, "dataset")
    with blamed_on(config, "dataset", "must return (train, test), each a Dataset or a pair (inputs, targets)"):
        train, test = load()
        return Data(*_arrays(train), *_arrays(test))


def _arrays(part: Any) -> list[NDArray[Any]]:
    if isinstance(part, torch.utils.data.Dataset):
        part = [torch.cat(column) for column in zip(*torch.utils.data.DataLoader(part, 1024), strict=True)]
    inputs, targets = (np.asarray(half) for half in part)
    if not 0 < len(inputs) == len(targets):
        raise ValueError(f"found {len(inputs)} inputs and {len(targets)} targets")
    if not (np.isfinite(inputs).all() and np.isfinite(targets).all()):
        raise ValueError("the data holds NaN or infinity")
    return [
        np.ascontiguousarray(half, np.float32 if half.dtype.kind == "f" else np.int64) for half in (inputs, targets)
    ]
