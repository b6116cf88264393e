import struct
import sys
from unittest import mock

import numpy as np
import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.sweeps.config import Config, read_config
from lyapswitch.sweeps.data import load_data
from lyapswitch.sweeps.task import load_task

OWN = """
import torch
def datasets():
    part = torch.utils.data.TensorDataset(torch.arange(24.0).view(6, 4), torch.arange(6, dtype=torch.uint8) % 3)
    return part, part
def regression(): return [(torch.eye(4).numpy(), [0.5, 1, 2, 3])] * 2
def uneven(): return [(torch.eye(4), [0, 1])] * 2
def narrow(): return torch.nn.Linear(5, 10)
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "own_parts.py").write_text(OWN)
        (tmp_path / "study.yaml").write_text(text)
        return load_task(read_config(tmp_path / "study.yaml"))

    yield load
    sys.modules.pop("own_parts", None)


def test_mnist_is_read_from_a_folder_and_standardised(tmp_path):
    raw = tmp_path / "MNIST/raw"
    raw.mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(256, size=5 * 784, dtype=np.uint8).tobytes()
    for part in ("train", "t10k"):
        (raw / f"{part}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 2051, 5, 28, 28) + pixels)
        (raw / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 2049, 5) + bytes([0, 1, 1, 2, 9]))
    data = load_data(Config(), tmp_path)
    assert (data.inputs.shape, data.outputs, data.chance) == ((5, 1, 28, 28), 10, 0.4)
    assert (data.inputs.mean(), data.inputs.std()) == pytest.approx((0, 1), abs=1e-4)


@pytest.mark.parametrize("folder", ["empty", None])
def test_missing_data_says_how_to_supply_it(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    download = mock.Mock(side_effect=RuntimeError("offline"))
    monkeypatch.setattr("torchvision.datasets.MNIST.download", download)
    with pytest.raises(InputError, match="--data DIR, where DIR/MNIST/raw holds train-images"):
        load_data(Config(), folder)
    assert download.called == (folder is None)


def test_own_data_may_be_datasets_or_arrays(load):
    assert load("dataset: own_parts:datasets").data.outputs == 3
    assert not load("dataset: own_parts:regression\nloss: squared").data.classifies


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dataset: own_parts:uneven", "line 1, dataset.*4 inputs and 2 targets"),
        ("dataset: own_parts:regression", "set `loss: squared`"),
        ("dataset: blobs\nmodel: own_parts:narrow", r"line 2, model.*inputs \(64, 32\)"),
        ("dataset: blobs\nmodel: own_parts:absent", "line 2, model.*cannot be imported"),
        ("dataset: blobs\ntrain_size: 9999", "line 2, train_size.*only 4,000"),
    ],
)
def test_a_mismatch_is_reported_before_anything_runs(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)
