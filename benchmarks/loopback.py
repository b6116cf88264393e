"""Settings under which any Ray, however it is started, talks to this machine alone. The tests use them too.

Left alone, Ray asks the clouds' metadata addresses at every start unless `~/ray_bootstrap_config.yaml` exists, and
`ray start` reports to Ray's makers. Enter `loopback_only()` before importing Ray.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock


@contextmanager
def loopback_only() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        settings = {
            "HOME": home,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this binds to loopback on Linux too
        }
        with mock.patch.dict(os.environ, settings):
            os.environ.pop("RAY_ADDRESS", None)
            yield
