"""The package as it is shipped."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "platform/lyapswitch"
BASE = {"errors", "documents", "deadline", "rounding"}
SHARED = BASE | {"cluster", "results"}
LAYERS = ["expressions", "arithmetic", "systems", "candidates", "obligations"]
BELOW = {
    **dict.fromkeys(SHARED | {"optim"}, BASE),
    **{name: BASE | set(LAYERS[:i]) for i, name in enumerate(LAYERS)},
    "learning": BASE | set(LAYERS),
    "search": SHARED | set(LAYERS),
    "refutation": SHARED | {*LAYERS, "search"},
    "certify": SHARED | {*LAYERS, "search", "learning", "refutation"},
    "sweeps": SHARED | {"optim"},
}


@pytest.mark.parametrize("folder", sorted(set(BELOW) - BASE))
def test_imports_point_one_way(folder):
    nodes = [node for file in (SOURCE / folder).rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    names = [f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names]
    assert {name.split(".")[1] for name in names if name.startswith("lyapswitch.")} <= BELOW[folder] | {folder}


def test_every_import_is_a_declared_dependency():
    nodes = [node for file in SOURCE.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    imported = {name.split(".")[0] for name in names} - sys.stdlib_module_names - {"lyapswitch", "dreal"}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = {re.match(r"[\w-]+", line)[0] for line in project["dependencies"]}
    declared |= {"llvmlite", "grpcio"}  # parts of Numba and of Ray, which choose their versions
    homes = metadata.packages_distributions()
    assert {homes[name][0].lower().replace("_", "-") for name in imported} == declared


TRAIN = """
import sys, torch, lyapswitch
from lyapswitch.optim import SwitchedOptimizer
assert lyapswitch.__file__.startswith(sys.argv[1]), lyapswitch.__file__
weight = torch.ones(5, requires_grad=True)
optimizer = SwitchedOptimizer([weight], lr=10.0)
for _ in range(300):
    optimizer.zero_grad()
    (weight - 2).square().sum().backward()
    optimizer.step()
assert (weight - 2).abs().max() < 0.2, weight
assert "ray" not in sys.modules and "lyapswitch.search" not in sys.modules
"""


def test_the_wheel_works_outside_the_checkout(tmp_path):
    copy, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(SOURCE, copy / "platform/lyapswitch", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    build = "import setuptools.build_meta as backend; backend.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", site, *(copy / "dist").glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)

    def files(root):
        return {path.relative_to(root) for path in root.rglob("*") if path.is_file()}

    assert files(site / "lyapswitch") == files(copy / "platform/lyapswitch")
    for folder in [site / "lyapswitch", *filter(Path.is_dir, (site / "lyapswitch").rglob("*"))]:
        (folder / "__pycache__").touch()  # no cache can go here, as in a read-only folder, even for root
    environment = os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    settings = {"cwd": tmp_path, "env": environment, "check": True, "capture_output": True, "text": True}
    command = [site / "bin/lyapswitch", "certify", "pendulum", "--json"]
    first, second = (subprocess.run(command, **settings) for _ in range(2))
    assert json.loads(first.stdout)["verdict"] == json.loads(second.stdout)["verdict"] == "certified"
    assert "compiling" in first.stderr
    assert "compiling" not in second.stderr
    subprocess.run([sys.executable, "-c", TRAIN, str(site)], **settings)
    environment["XDG_CACHE_HOME"] = str(site / "lyapswitch/__pycache__")  # now nothing can be cached anywhere
    third = subprocess.run([site / "bin/lyapswitch", "check", "results/pendulum"], **settings)
    assert "certified" in third.stdout and "NUMBA_CACHE_DIR" in third.stderr
