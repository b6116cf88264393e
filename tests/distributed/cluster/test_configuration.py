"""The files that describe a cluster and a job's environment, as Ray reads them."""

import tomllib
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[3]


def test_cluster_yaml_meets_rays_schema_and_opens_no_port():
    import ray
    from ray.autoscaler._private.util import prepare_config, validate_config
    from ray.scripts.scripts import start

    if tuple(map(int, ray.__version__.split(".")[:2])) < (2, 61):
        pytest.skip("cluster.yaml is for Ray 2.61 or later")
    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert all(kind["node_config"]["ImageId"] for kind in config["available_node_types"].values())
    worker = config["available_node_types"]["worker"]
    assert worker["min_workers"] < worker["max_workers"]
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())
    head, node = (
        start.make_context("start", config[f"{role}_start_ray_commands"][-1].partition("ray start")[2].split()).params
        for role in ("head", "worker")
    )
    assert (head["head"], head["dashboard_host"]) == (True, "127.0.0.1")
    assert head["disable_usage_stats"] and node["disable_usage_stats"]


def test_the_runtime_environment_brings_the_package_and_its_dependencies():
    from ray.runtime_env import RuntimeEnv

    environment = RuntimeEnv(**yaml.safe_load((ROOT / "jobs/runtime-env.yaml").read_text()))
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    index, *packages = environment["pip"]["packages"]
    assert index.startswith("--extra-index-url") and index.endswith("/cpu")
    assert set(packages) == {need for need in needs if not need.startswith("ray[")}
    assert [(ROOT / module / "__init__.py").exists() for module in environment["py_modules"]] == [True]
