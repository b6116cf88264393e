"""The jobs that run under our interpreter."""

import os
import subprocess
import sys
import tempfile

from benchmarks.certifier.protocol import Row, Timed, serve


def command(job: Row, timed: Timed) -> Row:
    """`lyapswitch certify` as a whole process, with the compiled kernels cached or not."""
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "lyapswitch", "certify", job["problem"], "--seed", str(job["seed"])]
        line += ["--workers", "0", "--out", f"{folder}/out"]
        environment = os.environ | ({"NUMBA_CACHE_DIR": f"{folder}/cache"} if job["cold"] else {})
        if not job["cold"] and not job["seed"]:
            subprocess.run(line, capture_output=True, check=False)
        with timed():
            done = subprocess.run(line, env=environment, capture_output=True, text=True, check=False)
    return {"outcome": "undecided" if done.returncode else "certified", "note": done.stderr.strip()}


def work(job: Row, timed: Timed) -> Row:
    if job["task"] == "command":  # with nothing imported here, the memory measured is nearly all the command's
        return command(job, timed)
    from benchmarks.certifier import tasks

    return getattr(tasks, job["task"])(job, timed)


if __name__ == "__main__":
    serve(work)
