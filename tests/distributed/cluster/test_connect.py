import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from lyapswitch.core.errors import InputError
from lyapswitch.distributed import in_job
from lyapswitch.distributed.cluster import connect

survivors = runpy.run_path(str(Path(__file__).parents[2] / "long_searches.py"))["survivors"]
INSPECT = """
import json, os, psutil, ray
from lyapswitch.distributed.cluster import connect
from ray._private.runtime_env import uv_runtime_env_hook as uv
uv._get_uv_run_cmdline, uv.hook = lambda: ["uv", "run"], None  # as under `uv run`, whose hook must not be called
before = dict(os.environ)
with connect(cpus=3):
    with connect(address="ignored:1"):
        pass
    niceness = ray.get(ray.remote(lambda: print("noise") or os.nice(0)).remote()) - os.nice(0)
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    seen = {
        "niceness": niceness,
        "cpus": ray.cluster_resources()["CPU"],
        "commands": [" ".join(p.cmdline()[:3]) for p in family[1:]],
        "hosts": [c.laddr.ip for p in family for c in p.net_connections() if c.status == "LISTEN"],
    }
del os.environ["RAY_AUTH_TOKEN"]
print(json.dumps(seen | {"same_environment": before == dict(os.environ), "running": ray.is_initialized()}))
"""
BUSY = """
import signal, time, ray
from lyapswitch.distributed.cluster import connect
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job inherits SIGINT ignored
with connect(cpus=1):
    ray.get(ray.remote(lambda: 1).remote())
    work = ray.remote(lambda: time.sleep(600)).remote()
    print("ready", flush=True)
    ray.get(work)
"""


def test_importing_and_asking_does_not_load_ray():
    code = "import sys; from lyapswitch.distributed import in_job; print(in_job(), 'ray' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]


def test_a_job_is_known_by_the_variable_that_ray_sets(monkeypatch):
    from ray._private.runtime_env.constants import RAY_JOB_CONFIG_JSON_ENV_VAR

    monkeypatch.setenv(RAY_JOB_CONFIG_JSON_ENV_VAR, "{}")
    assert in_job()


def test_a_private_ray_stays_on_loopback_and_leaves_no_trace(tmp_path):
    unset = ("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "RAY_AUTH_TOKEN", "RAY_TMPDIR")
    (long := tmp_path / ("job" * 30)).mkdir()
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    environment |= {"HOME": str(tmp_path), "TMPDIR": str(long)}
    seen = json.loads(subprocess.check_output([sys.executable, "-c", INSPECT], env=environment, timeout=120))
    assert (seen["cpus"], seen["niceness"]) == (3, 0)
    assert {host.removeprefix("::ffff:") for host in seen["hosts"]} == {"127.0.0.1"}
    assert any("raylet" in command for command in seen["commands"])
    assert not any("dashboard.py" in command for command in seen["commands"])  # the one that asks for cloud metadata
    assert seen["same_environment"]
    assert not seen["running"]
    assert not (tmp_path / ".ray").exists()


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("moment", ["starting", "working"])
def test_ctrl_c_or_a_kill_leaves_no_process(moment, sent):
    with subprocess.Popen([sys.executable, "-c", BUSY], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as driver:
        parent = psutil.Process(driver.pid)
        if moment == "working":
            assert driver.stdout.readline() == b"ready\n"
        while not any(child.name() == "raylet" and child.children() for child in parent.children()):
            assert driver.poll() is None
            time.sleep(0.05)
        family = parent.children(recursive=True)
        driver.send_signal(sent)
        try:
            driver.wait(60)
        finally:
            driver.kill()  # or leaving the block would wait for ever
        assert not survivors(family, seconds=10)
        assert (b"KeyboardInterrupt" in driver.stderr.read()) == (sent == signal.SIGINT)


def test_a_port_that_is_not_ray_is_refused(monkeypatch):
    monkeypatch.setattr("lyapswitch.distributed.cluster.session.REACH_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(InputError, match=f"no Ray cluster answers at '{address}'"), connect(address):
            pass


@pytest.mark.parametrize("address", ["no-port", "http://127.0.0.1:8265"])
def test_a_malformed_address_says_what_to_give(address):
    with pytest.raises(InputError, match="HOST:PORT"), connect(address):
        pass


def test_joining_leaves_the_cluster_running(local_ray):
    import ray

    code = (
        "import sys, ray, lyapswitch.distributed.cluster as c\n"
        "with c.connect(sys.argv[1]): print(ray.cluster_resources()['CPU'])"
    )
    address = ray.get_runtime_context().gcs_address
    assert subprocess.check_output([sys.executable, "-c", code, address], text=True, timeout=120) == "2.0\n"
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
