"""What every test shares: a Ray that stays on this machine, and one thread for torch and BLAS."""

import os
import runpy
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

from lyapswitch.distributed.cluster import connect

LONGEST = ("test_jobs", "test_package", "test_study", "test_examples", "test_search", "test_random_systems")


def pytest_configure(config: pytest.Config) -> None:
    """A hook, not a fixture: Ray and torch read some settings on import, which collecting the tests may cause."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # parallel workers' threads would spin while they wait for a core
    settings = ExitStack()
    settings.enter_context(runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/loopback.py"))["loopback_only"]())
    config.add_cleanup(settings.close)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The files that take longest go first, so that parallel workers end together."""
    items.sort(key=lambda item: item.path.stem not in LONGEST)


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
