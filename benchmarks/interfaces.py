"""Times the certifier's features through Python, the command line and a Ray job, on small inputs and on large ones.

python -m benchmarks.interfaces [--no-jobs]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from benchmarks.loopback import loopback_only

BIN = Path(sys.executable).parent


def ring(modes: int, guards: int = 0, terms: int = 0) -> dict[str, Any]:
    """Pendulums of several dampings, with thin guards between them and a long sum of small forces."""
    forces = "".join(f" + sin({1 + k / terms:.4f}*s)/{(-1) ** k * 20 * terms}" for k in range(terms))
    switches = [
        {
            "from": f"m{k % modes}",
            "to": f"m{(k + 1 + k // modes) % modes}",
            "when": f"{low:.3f} <= s <= {low + 0.02:.3f}",
        }
        for k in range(guards)
        for low in [(-1) ** k * (1 + 1.5 * k / guards)]
    ]
    return {
        "states": ["s", "v"],
        "domain": {"ball": 3},
        "modes": {f"m{k}": {"dynamics": ["v", f"-sin(s) - {0.2 + k / 50:.2f}*v{forces}"]} for k in range(modes)},
        "switching": switches,
    }


CASES = {
    "2 modes, 2 guards": ring(2, 2),
    "20 modes, 100 guards": ring(20, 100),
    "expressions of 30 terms": ring(2, 2, 30),
    "expressions of 300 terms": ring(2, 2, 300),
}


def seconds(work: Callable[..., object], *args: Any, **settings: Any) -> str:
    start = time.perf_counter()
    work(*args, **settings)
    return f"{time.perf_counter() - start:.3g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-jobs", action="store_true")
    args = parser.parse_args()
    with ExitStack() as stack:
        stack.enter_context(loopback_only())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        import lyapswitch as ls

        def run(*command: object) -> None:
            subprocess.run(list(map(str, command)), check=True, capture_output=True)

        cli, files, rows = partial(run, BIN / "lyapswitch"), {}, {}
        ls.certify(ls.load("pendulum")).plot()
        for name, keys in CASES.items():
            file = files[name] = folder / f"{len(files)}.yaml"
            file.write_text(yaml.safe_dump(keys))
            out = file.with_suffix("")
            rows[f"certify, {name}"] = [seconds(lambda file=file: ls.certify(ls.load(file)))]
            rows[f"certify, {name}"].append(seconds(cli, "certify", file, "--out", out))
            rows[f"check, {name}"] = [
                seconds(lambda out=out: ls.Certificate.load(out).check()),
                seconds(cli, "check", out),
            ]
            rows[f"export, {name}"] = ["", seconds(cli, "export", out, "--out", file.with_suffix(".smt2"))]
        grids = {f"survey, {count} points": count for count in (4, 40)}
        for name, count in grids.items():
            values = {"m": [1 + k / (count - 1) for k in range(count)]}
            rows[name] = [seconds(ls.survey, ls.load("pendulum"), folder / name, values)]
            rows[name].append(
                seconds(cli, "survey", "pendulum", f"--vary=m=1:2:{count}", "--out", folder / str(-count))
            )
        rows["--help"] = ["", seconds(cli, "--help")]
        if not args.no_jobs:
            import ray

            head = ray.init(
                include_dashboard=True, dashboard_host="127.0.0.1", resources={"TPU": 0}, log_to_driver=False
            )
            stack.callback(ray.shutdown)
            address = f"--address=http://{head.dashboard_url}"
            job = partial(
                run, BIN / "ray", "job", "submit", address, "--working-dir=.", "--", sys.executable, "jobs/certify.py"
            )
            for name, file in files.items():
                rows[f"certify, {name}"].append(seconds(job, file, "--out", file.with_suffix("")))
                rows[f"check, {name}"].append(seconds(job, "check", file.with_suffix("")))
            for name, count in grids.items():
                out = folder / f"job{count}"
                rows[name].append(seconds(job, "survey", "pendulum", f"--vary=m=1:2:{count}", "--out", out))
    print("| Seconds | Python | Command line | Ray job |\n|---|---|---|---|")
    for name in sorted(rows, key=lambda name: name.strip("-").partition(",")[0]):
        print("|", " | ".join([name, *rows[name], ""][:4]), "|")


if __name__ == "__main__":
    main()
