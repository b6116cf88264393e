"""A real head and two worker nodes, and an S3 server, all on loopback."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[3]
RAY = str(Path(sys.executable).with_name("ray"))
# `ray start --address` does not run with Ray bound to loopback, so nodes come from Ray's own tool for one host.
KEEPER = """
import json, sys
from ray.cluster_utils import Cluster
cluster = Cluster()
for line in sys.stdin:
    node = cluster.add_node(resources={"TPU": 0}, **json.loads(line))
    print("node", node.node_id, node.all_processes["raylet"][0].process.pid, cluster.address, flush=True)
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Cluster:
    """The head has no CPU, and each worker node has one. A node is known by its raylet, the parent of its workers."""

    def __init__(self, folder):
        self.folder, self.nodes, self.clients, self.dashboard = folder, {}, [], free_port()
        with (folder / "keeper.log").open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
            environment = os.environ | {"RAY_TMPDIR": str(folder)}
            self.keeper = psutil.Popen([sys.executable, "-c", KEEPER], env=environment, **pipes)

    def start(self):
        dashboard = {"dashboard_port": self.dashboard, "dashboard_agent_listen_port": free_port()}
        self.add_node(num_cpus=0, include_dashboard=True, dashboard_host="127.0.0.1", **dashboard)
        self.add_node()
        self.add_node()

    def add_node(self, **options):
        print(json.dumps(options), file=self.keeper.stdin, flush=True)
        while not (line := self.keeper.stdout.readline()).startswith("node "):
            assert line, (self.folder / "keeper.log").read_text()
        _, identity, raylet, self.address = line.split()
        self.nodes[identity] = psutil.Process(int(raylet))

    def find(self, text, node=None):
        """The processes, of one node or of all, whose command line matches."""
        found = []
        for process in _family(node or self.keeper):
            with suppress(psutil.NoSuchProcess):
                found += [process] * bool(re.search(text, " ".join(process.cmdline())))
        return found

    @staticmethod
    def kill(parent):
        """All at once, as when a machine loses its power."""
        family = _family(parent)
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    action(process)

    def submit(self, *entrypoint, options=()):
        """Start `ray job submit`. Call `finish` on what this returns."""
        command = [RAY, "job", "submit", f"--address=http://127.0.0.1:{self.dashboard}", "--working-dir", "."]
        log = self.folder / f"job{len(self.clients)}.log"
        with log.open("w") as sink:
            arguments = [*command, *options, "--", "python", *map(str, entrypoint)]
            self.clients.append(client := psutil.Popen(arguments, cwd=ROOT, stdout=sink, stderr=sink))
        client.log = log
        return client

    @staticmethod
    def finish(job):
        """Ray's word for how the job ended, and its log."""
        status, log = job.wait(900), job.log.read_text()
        ending = re.search(r"Job '\w+' (succeeded|failed)", log)
        assert ending and (status == 0) == (ending[1] == "succeeded"), log
        return ending[1], log

    def until(self, condition, job=None):
        deadline = time.monotonic() + 300
        while not (value := condition()):
            assert job is None or job.poll() is None, job.log.read_text()
            assert time.monotonic() < deadline
            time.sleep(0.05)
        return value


def _family(parent):
    try:
        return [parent, *parent.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


@pytest.fixture(scope="module")
def s3():
    """Makes the URI of a folder in a bucket. The client is told everything, so that it looks nothing up."""
    from moto.server import ThreadedMotoServer

    settings = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (settings | {"AWS_DEFAULT_REGION": "us-east-1"}).items():
            patch.setenv(name, value)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        try:
            import boto3

            endpoint = f"127.0.0.1:{server.get_host_and_port()[1]}"
            boto3.client("s3", endpoint_url=f"http://{endpoint}").create_bucket(Bucket="results")
            options = f"endpoint_override={endpoint}&scheme=http&region=us-east-1"
            yield lambda name, bucket="results": f"s3://{bucket}/{name}?{options}"
        finally:
            server.stop()


@pytest.fixture(scope="module")
def cluster(s3):
    """With token authentication, as in cluster.yaml, and the S3 server's keys."""
    settings = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_health_check_period_ms": "1000",  # so that a dead node is noticed sooner
        "RAY_worker_niceness": "0",  # or a busy machine starves the workers
    }
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in settings.items():
            patch.setenv(name, value)
        # Not pytest's folder, whose path is too long for Ray's sockets.
        cluster = Cluster(Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))))
        try:
            cluster.start()
            yield cluster
        finally:
            for parent in [*cluster.clients, cluster.keeper]:
                cluster.kill(parent)
                parent.communicate()
