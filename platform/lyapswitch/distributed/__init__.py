"""Ray: starting or joining it, and sharing searches among its actors."""

import os


def in_job() -> bool:
    """Whether this process was started by `ray job submit`."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
