"""Jobs and faults on a real cluster."""

import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lyapswitch as ls
from lyapswitch.core.proof.coverage import Search
from lyapswitch.core.proof.prover import UNLIMITED
from lyapswitch.distributed import pool
from lyapswitch.distributed.dispatch import Dispatcher
from lyapswitch.results.folder import Folder

SHARED = runpy.run_path(str(Path(__file__).parents[2] / "long_searches.py"))
NEEDLE, ripple = SHARED["NEEDLE"], SHARED["ripple"]
RATES, SEEDS = [0.001, 0.003, 0.01, 0.03, 0.1], list(range(8))
STUDY = f"{{dataset: blobs, methods: [cosine], rates: {RATES}, seeds: {SEEDS}, steps: 200, hidden: 8, refine: []}}"


def test_a_job_certifies_into_s3(cluster, s3):
    ending, log = cluster.finish(cluster.submit("jobs/certify.py", "pendulum", "--out", s3("pendulum")))
    assert ending == "succeeded", log
    assert re.search(r"actor\(s\) on \d node\(s\) searched", log), log
    assert "WARNING: '" not in log
    assert pd.read_parquet(s3("pendulum/summary.parquet"))["verdict"].item() == "certified"
    assert ls.Certificate.load(s3("pendulum/certificate.json")).check(workers=0).verdict == "certified"
    (upload,) = cluster.folder.glob("ray/session_latest/runtime_resources/working_dir_files/*/")
    assert (upload / "jobs/certify.py").exists()
    assert not {".venv", ".git", "results", "data"} & {path.name for path in upload.iterdir()}


def test_a_failure_is_a_failed_job_and_a_temporary_folder_is_warned_of(cluster):
    job = cluster.submit("jobs/certify.py", "branicky_unstable", "--out", "here", "--workers", "0")
    ending, log = cluster.finish(job)
    assert ending == "failed"
    assert "branicky_unstable: refuted" in log
    assert "The results will be LOST" in log


def test_a_bad_config_is_a_failed_sweep_job(cluster, tmp_path):
    ending, log = cluster.finish(cluster.submit("jobs/sweep.py", "missing.yaml", "--out", tmp_path))
    assert ending == "failed"
    assert "missing.yaml" in log and "Traceback" not in log


def test_a_survey_job_survives_a_lost_actor(cluster, s3):
    job = cluster.submit("jobs/certify.py", "survey", "pendulum", "--vary", "m=0:1.5:16", "--out", s3("map"))
    cluster.until(lambda: (Folder(s3("map")) / "rows").names(), job)
    cluster.find("^ray::Searcher")[0].kill()
    ending, log = cluster.finish(job)
    assert ending == "succeeded", log
    rows = pd.read_parquet(s3("map/survey.parquet"))
    assert np.concatenate(rows["values"]).tolist() == [tenths / 10 for tenths in range(16)]
    assert (rows["verdict"][0], rows["verdict"][10]) == ("invalid", "certified")
    assert "failed" not in set(rows["verdict"])
    assert ls.Certificate.load(s3(f"map/{rows['file'][10]}")).bound == 0
    assert rows["node"].notna().any()


@pytest.fixture(scope="class")
def dispatcher(cluster):
    with pytest.MonkeyPatch.context() as patch, Dispatcher(address=cluster.address) as dispatcher:
        patch.setattr(pool, "MOST_WAIT", 600.0)
        yield dispatcher


def both_actors(cluster, dispatcher):
    """Wait until two are idle, and give each one's process and node."""
    cluster.until(lambda: not dispatcher.pool.collect() and len(dispatcher.pool.idle) == 2)
    nodes = {actor: cluster.nodes[identity] for actor, identity in dispatcher.pool.nodes.items()}
    return {actor: (cluster.find("^ray::Searcher", node)[0], node) for actor, node in nodes.items()}


class TestSearch:
    def test_two_nodes_search_and_their_answers_cover_the_domain(self, cluster, dispatcher):
        both_actors(cluster, dispatcher)
        dispatcher.advance(search := Search(ripple(1e-4)), UNLIMITED)
        assert search.proved and search.closed == search.whole and not len(search.undecided)
        assert len(dispatcher.counts.boxes) == 2
        assert dispatcher.counts.boxes.total() == search.seen

    @pytest.mark.parametrize("needle", [False, True])
    @pytest.mark.parametrize("victim", ["actor", "node"])
    def test_a_loss_in_mid_search_changes_no_verdict(self, cluster, dispatcher, monkeypatch, victim, needle):
        """The actors are frozen while they take their chunks, so that the one with the needle's box is known."""
        search, redone = Search(ripple(2e-5, needle)), dispatcher.counts.redone
        both_actors(cluster, dispatcher)
        dispatcher.advance(search, 20_000)
        assert search.open and search.closed
        actors = both_actors(cluster, dispatcher)

        def strike(search):
            for actor, (chunk, _) in dispatcher.pool.busy.items() if actors else ():
                if ((chunk.boxes[:, :3] <= NEEDLE) & (chunk.boxes[:, 3:6] >= NEEDLE)).all(axis=1).any():
                    process, node = actors.pop(actor)
                    process.kill() if victim == "actor" else (cluster.kill(node), cluster.add_node())
                    actors.popitem()[1][0].resume()
            assert not actors

        for process, _ in actors.values():
            process.suspend()
        search.seconds = 0.0  # the driver then keeps no share back
        monkeypatch.setattr(dispatcher, "watch", strike)
        dispatcher.advance(search, UNLIMITED)
        assert dispatcher.counts.redone > redone
        assert search.proved != needle
        assert any(sure and np.abs(point - NEEDLE).max() < 1e-3 for point, sure in search.findings) == needle
        assert len(both_actors(cluster, dispatcher)) == 2  # a new node is taken on


def test_a_sweep_loses_and_doubles_no_row_when_the_driver_and_then_a_node_die(cluster, tmp_path):
    def journal():
        return set(tmp_path.glob("out/journal/*.trials.parquet"))

    (tmp_path / "study.yaml").write_text(STUDY)
    command, count = ["jobs/sweep.py", tmp_path / "study.yaml", "--out", tmp_path / "out"], len(RATES) * len(SEEDS)
    job = cluster.submit(*command)
    cluster.until(lambda: len(journal()) >= 3, job)
    (driver,) = cluster.find(r"^python jobs/sweep\.py")
    driver.kill()
    assert cluster.finish(job)[0] == "failed"
    kept = journal()
    steps = [tmp_path / "out/steps" / path.name.replace(".trials", "") for path in kept]
    written = [path.stat().st_mtime_ns for path in steps]

    job = cluster.submit(*command)
    new = cluster.until(lambda: journal() - kept, job).pop()
    cluster.kill(cluster.nodes[pd.read_parquet(new)["node"].item()])
    assert 0 < len(journal()) < count
    ending, log = cluster.finish(job)
    assert ending == "succeeded", log
    trials, key = pd.read_parquet(tmp_path / "out/trials.parquet"), ["seed", "lr"]
    assert sorted(trials[key].itertuples(index=False)) == [(seed, rate) for seed in SEEDS for rate in RATES]
    assert trials["node"].nunique() == 2
    assert [path.stat().st_mtime_ns for path in steps] == written  # not run again
    rows = pd.read_parquet(tmp_path / "out/steps")
    assert len(rows.groupby(key)) == count
    assert not rows.duplicated([*key, "step"]).any()
    cluster.add_node()
