"""What every test shares: a Ray that stays on this machine."""

import os
import runpy
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from lyapswitch.distributed.cluster import connect


def pytest_configure(config: pytest.Config) -> None:
    """A hook, not a fixture: Ray reads some settings on import, which collecting the tests may cause."""
    settings = ExitStack()
    settings.enter_context(runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/loopback.py"))["loopback_only"]())
    config.add_cleanup(settings.close)


@pytest.fixture(scope="module")
def local_ray() -> Iterator[None]:
    """A private Ray with two CPUs, which `connect()` finds and leaves running."""
    with connect(cpus=2):
        yield


@pytest.fixture(scope="session")
def needs_dreal() -> None:
    if not os.environ.get("LYAPSWITCH_DREAL_PYTHON"):
        pytest.skip("LYAPSWITCH_DREAL_PYTHON names no interpreter for dReal")


@pytest.fixture
def exports(tmp_path):
    """Runs every export of a function on rows of states."""
    return runpy.run_path(str(Path(__file__).parent / "exporting.py"))["runner"](tmp_path)
