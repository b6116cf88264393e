"""The package as it is shipped."""

import ast
import graphlib
import importlib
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
SHARED = {"core", "results", "distributed"}
ORDER = """core results backends distributed importers exporters
    simulation falsification reporting checking synthesis surveys"""
BELOW = {name: set(ORDER.split()[:i]) for i, name in enumerate(ORDER.split())} | {
    "optim": {"core"},
    "sweeps": SHARED | {"optim"},
}
MODULES = {
    ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in SOURCE.rglob("*.py")
}


def imports(module):
    """Our modules that it names anywhere, in a function or for a type checker too."""
    nodes = list(ast.walk(ast.parse(MODULES[module].read_bytes())))
    assert not any(isinstance(node, ast.ImportFrom) and node.level for node in nodes)
    names = [f"{n.module}.{alias.name}" for n in nodes if isinstance(n, ast.ImportFrom) for alias in n.names]
    names += [alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names]
    return {name if name in MODULES else name.rpartition(".")[0] for name in names if name.startswith("lyapswitch")}


@pytest.mark.parametrize("folder", BELOW)
def test_imports_point_one_way(folder):
    used = {name for module in MODULES if module.startswith(f"lyapswitch.{folder}") for name in imports(module)}
    assert {name.split(".")[1] for name in used - {"lyapswitch"}} <= BELOW[folder] | {folder}
    assert folder != "core" or "lyapswitch" not in used


def test_the_proof_of_a_witness_imports_no_search():
    confirm = "lyapswitch.falsification.confirm"
    used = {name for module in MODULES if module.startswith(confirm) for name in imports(module)}
    ours = {name for name in used if name.startswith("lyapswitch.falsification")}
    assert ours and all(name.startswith(confirm) for name in ours)


def test_no_files_import_each_other_in_a_circle():
    graphlib.TopologicalSorter({module: imports(module) - {module} for module in MODULES}).prepare()


def test_the_kernels_digest_covers_all_the_compiled_code_of_the_core():
    from lyapswitch.core.arithmetic.kernels import CORE, SOURCES

    compiled = {
        file for file in CORE.rglob("*.py") if re.search(r"^@(compiled|inlined|kernel)", file.read_text(), re.M)
    }
    assert compiled and compiled <= {CORE / name for name in SOURCES}


CHECK = """
import sys
import lyapswitch
assert lyapswitch.Certificate.load(sys.argv[1]).check()
print(*sys.modules, file=sys.stderr)
from lyapswitch.cli import main
assert main(["check", sys.argv[1]]) == 0
print(*sys.modules, file=sys.stderr)
"""
BESIDE_THE_CORE = """
backends backends.engines checking checking.certificate checking.session distributed errors reporting reporting.region
reporting.result reporting.stability results results.reading
"""
FOR_OTHER_CLAIMS = """
expressions.polynomials functions.maximum functions.offset functions.symbolic model.homogeneity model.timing
proof.algebra proof.axes proof.cases proof.crossings proof.exact_counterexample proof.idle_resets
arithmetic.matrices model.feedback model.layers model.lure model.projection model.subsystems proof.boundary
proof.reachable questions.barriers questions.equilibrium questions.growth_rate questions.large questions.safety
questions.sliding questions.switching rates yaml_files
"""
FOR_THE_COMMAND = "cli cli.check cli.proving core.rounding reporting.measure reporting.wording"


def test_checking_a_file_loads_the_core_and_little_else():
    command = [sys.executable, "-c", CHECK, ROOT / "tests/released/0.1.0/certificates/network.json"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    to_check, to_print = (set(line.split()) for line in output.splitlines()[-2:])
    beside = {name for name in to_check & MODULES.keys() if not name.startswith("lyapswitch.core")}
    assert beside == {"lyapswitch", *(f"lyapswitch.{name}" for name in BESIDE_THE_CORE.split())}
    assert sum(len(MODULES[name].read_bytes().splitlines()) for name in beside) < 800
    assert (to_print - to_check) & MODULES.keys() == {f"lyapswitch.{name}" for name in FOR_THE_COMMAND.split()}
    unused = {f"lyapswitch.core.{name}" for name in FOR_OTHER_CLAIMS.split()}
    assert unused <= MODULES.keys() and not unused & to_print
    assert not to_print & {"ray", "pyarrow", "torch", "matplotlib"}


def test_type_checkers_see_every_public_name():
    import lyapswitch

    nodes = ast.parse((SOURCE / "__init__.pyi").read_bytes()).body
    homes = {alias.asname: node.module for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}
    assert homes == {name: getattr(lyapswitch, name).__module__ for name in lyapswitch.__all__}


def test_only_the_core_says_what_a_certificate_must_prove():
    from lyapswitch import Certificate

    for module in MODULES:
        if module.startswith("lyapswitch.checking.kinds."):
            importlib.import_module(module)
    kinds = [Certificate]
    for kind in kinds:
        kinds += kind.__subclasses__()
    methods = [getattr(kind, name) for kind in kinds for name in ("obligations", "emptiness", "decode")]
    assert len(kinds) > 8 and all(method.__module__.startswith("lyapswitch.core.") for method in methods)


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
assert "ray" not in sys.modules and "lyapswitch.core.proof" not in sys.modules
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
    for name in ("barr1", "control_obstacle"):  # a safety proof, and a design
        subprocess.run([*command[:2], site / f"lyapswitch/examples/safety/{name}.yaml"], **settings)
    environment["XDG_CACHE_HOME"] = str(site / "lyapswitch/__pycache__")  # now nothing can be cached anywhere
    third = subprocess.run([site / "bin/lyapswitch", "check", "results/pendulum"], **settings)
    assert "certified" in third.stdout and "NUMBA_CACHE_DIR" in third.stderr


def test_rays_private_parts_are_used_in_one_module():
    users = {module for module, file in MODULES.items() if re.search(r"\bray(\.\w+)*\._", file.read_text("utf-8"))}
    assert users == {"lyapswitch.distributed.cluster.internals"}
