"""All use of Ray's private parts. pyproject.toml pins the release that this was written for.

A private home folder holding `ray_bootstrap_config.yaml` would also keep Ray from the clouds' metadata addresses. But
that is no more documented than these patches, a change in Ray would undo it silently where a patch raises an error,
and the workers would lose the user's own home folder, with its keys and caches.
"""

import os
import secrets
from contextlib import ExitStack
from unittest import mock

import grpc
from ray._common.utils import get_default_system_temp_dir
from ray._private import ray_constants, services, utils
from ray._private.grpc_utils import init_grpc_channel
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

LONGEST_TEMPORARY_PATH = 34  # bytes; Ray adds up to 69 to name a socket, and macOS allows 103


def cpu_quota() -> int:
    """The CPUs that a container allows. Ray knows that, but not the process's affinity."""
    return max(1, int(utils.get_num_cpus()))


def reachable_head(address: str, seconds: float) -> str:
    """The HOST:PORT that `address` names, once it answers. Ray itself would retry a dead one for many minutes.

    Raises:
        TimeoutError: if nothing answers in that time.
        ConnectionError or ValueError: if it names no cluster.
    """
    if (head := services.canonicalize_bootstrap_address(address)) is None:
        raise ConnectionError("it names no running cluster")
    try:
        with init_grpc_channel(head, options=[("grpc.enable_http_proxy", 0)]) as channel:
            grpc.channel_ready_future(channel).result(timeout=seconds)
    except grpc.FutureTimeoutError:
        raise TimeoutError from None
    return head


def ensure_token() -> None:
    """If the user has no token, make one in memory, or Ray would write ~/.ray/auth_token.

    It stays in the environment, since Ray keeps it for the life of the process and aborts if it cannot find it again.
    """
    if not (loader := AuthenticationTokenLoader.instance()).has_token(ignore_auth_mode=True):
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()
        loader.reset_cache()


def private_settings() -> ExitStack:
    """The settings that `ray.init` has no arguments for. They hold while it runs; Ray's processes inherit them."""
    stack = ExitStack()
    environment = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        # Ray runs workers at niceness 15, where one other busy process leaves them 3% of a core.
        ray_constants.RAY_WORKER_NICENESS: os.environ.get(ray_constants.RAY_WORKER_NICENESS, "0"),
    }
    if len(os.fsencode(get_default_system_temp_dir())) > LONGEST_TEMPORARY_PATH:  # as under Slurm
        environment["RAY_TMPDIR"] = "/tmp"
    stack.enter_context(mock.patch.dict(os.environ, environment))
    stack.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))  # binds to loopback
    # Under `uv run`, Ray would copy the working folder and build a second environment for the workers.
    stack.enter_context(mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False))
    # Without a dashboard, the API server's one module is the usage reporter, which asks three clouds' metadata
    # addresses even when it is disabled. The two monitors serve only the autoscaler and `log_to_driver`.
    for process in ("start_api_server", "start_monitor", "start_log_monitor"):
        stack.enter_context(mock.patch.object(Node, process))
    # As in a minimal install, the node's agent then opens no HTTP port and exports no metrics.
    stack.enter_context(mock.patch.object(utils, "get_dashboard_dependency_error", return_value=ImportError()))
    return stack
