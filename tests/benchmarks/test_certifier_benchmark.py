"""The certifier's benchmark, from its command to the page."""

import runpy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pandas as pd
import pytest
from benchmarks.certifier import tasks

ROOT = Path(__file__).parents[2]
SPINNER = """
import subprocess, sys
from benchmarks.certifier.protocol import serve

def work(job, timed):
    with timed():
        if job["code"] is None:
            sys.exit()
        subprocess.run([sys.executable, "-c", job["code"]])
    return {"outcome": "holds"}

serve(work)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], cwd=ROOT, capture_output=True, text=True, check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark pins processes to cores, as Linux alone allows")
def test_a_run_rewrites_its_own_table_and_no_other(tmp_path):
    python("-m", "benchmarks.certifier", "--out", tmp_path, "--suites", "fossil", "--only", "nonpoly0", "--seeds", 2)
    runs = pd.read_parquet(tmp_path / "certifier_runs.parquet")
    assert runs[["seed", "outcome"]].values.tolist() == [[0, "certified"], [1, "certified"]]
    assert (runs[["cpu_seconds", "wall_seconds", "boxes", "peak_bytes"]] > 0).all(axis=None)
    page = tmp_path / "page.md"
    page.write_text("<!-- fossil -->\nstale\n<!-- /fossil -->\n<!-- loop -->\nkept\n<!-- /loop -->\n")
    python("analysis/certifier_tables.py", tmp_path, "--into", page)
    assert [part in page.read_text() for part in ("| fossil_nonpoly0 |", "2/2", "kept", "stale")] == [1, 1, 1, 0]


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark pins processes to cores, as Linux alone allows")
def test_the_cap_counts_children_and_a_lost_worker_is_replaced():
    with runpy.run_path(str(ROOT / "benchmarks/certifier/supervisor.py"))["Worker"](
        [sys.executable, "-c", SPINNER], 1
    ) as worker:
        rows = [worker.run({"code": code}, cap=0.3) for code in ("while True: pass", None, "pass")]
    assert [row["outcome"] for row in rows] == ["capped", "crashed", "holds"]
    assert rows[0]["cpu_seconds"] > 0.3


def test_the_networks_that_both_verifiers_get_are_made_and_hold():
    job = {"problem": "linear_pair", "shape": [16], "seeds": 1}
    (made,) = tasks.make_networks(job, nullcontext)["made"]
    assert tasks.verify(job | made | {"verifier": "native"}, nullcontext)["outcome"] == "holds"


@pytest.mark.parametrize(("outcomes", "mark"), [("hhc", ""), ("hcc", "≥ "), ("chh", "≥ ")])
def test_a_ratio_is_a_lower_bound_if_an_unfinished_run_could_raise_it(outcomes, mark):
    beside = runpy.run_path(str(ROOT / "analysis/certifier_tables.py"))["beside"]
    ours = [("lyapswitch", seed, True, seconds) for seed, seconds in enumerate([0.01, 0.01, 0.01, 9, 9, 9, 9])]
    theirs = [("dreal", seed, letter == "h", 1.0 + seed) for seed, letter in enumerate(outcomes)]
    runs = pd.DataFrame(ours + theirs, columns=["tool", "seed", "done", "cpu_seconds"])
    assert f"geometric mean is {mark}200," in beside(runs.assign(case="a", boxes=1, peak_bytes=1), "dreal", "dReal")
