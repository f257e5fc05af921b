"""The pipelines' tasks under parsl, on threads and on worker processes that listen on loopback only."""

import os
import signal
import subprocess
import time

import pandas as pd
import pytest
import qiime2
import yaml

from tests.helpers import import_table

THREAD_CONFIG = """
[parsl]
strategy = "simple"
[[parsl.executors]]
class = "ThreadPoolExecutor"
label = "default"
max_threads = 2
"""
PROCESS_CONFIG = """
[[parsl.executors]]
class = "HighThroughputExecutor"
label = "workers"
address = "127.0.0.1"
max_workers_per_node = 2
# On a busy machine parsl 2024.4's workers can miss their own connection, and then exit. These two start them again.
address_probe_timeout = 3
block_error_handler = false
[parsl.executors.provider]
class = "LocalProvider"
[parsl.executor_mapping]
_fit_resamples = "workers"
"""
pytestmark = pytest.mark.skipif(
    qiime2.__name__ != "qiime2", reason="the 2026 environment has no `qiime` command of its own"
)


@pytest.fixture(scope="module")
def job(tmp_path_factory, simulation, run):
    """A directory with a table, a command to run there, and the serial run's ranking."""
    directory = tmp_path_factory.mktemp("parallel")
    table = import_table(simulation.table.to_frame())
    table.save(str(directory / "table.qza"))
    options = "--i-table table.qza --p-method cnode2 --p-ensemble-size 40 --p-threads 1"
    results = run("identify_keystones", table=table, method="cnode2", ensemble_size=40, threads=1)
    return (
        directory,
        ["qiime", "keystone-mst", "identify-keystones", *options.split()],
        results.ranking.view(pd.DataFrame),
    )


@pytest.mark.parametrize(
    ("name", "config"),
    [("ThreadPoolExecutor", THREAD_CONFIG), ("HighThroughputExecutor", THREAD_CONFIG + PROCESS_CONFIG)],
    ids=["threads", "processes"],
)
def test_results_equal_the_serial_runs(job, name, config):
    directory, command, serial_ranking = job
    (directory / "parallel.toml").write_text(config)
    # Other tests run this pipeline meanwhile, and would delete a recycle pool that it shared with them.
    options = ["--parallel-config", "parallel.toml", "--recycle-pool", name, "--output-dir", name]
    subprocess.run([*command, *options], cwd=directory, check=True, timeout=300)
    ranking = qiime2.Artifact.load(directory / name / "ranking.qza")
    pd.testing.assert_frame_equal(ranking.view(pd.DataFrame), serial_ranking)
    assert any(name in path.read_text() for path in ranking._archiver.provenance_dir.rglob("action.yaml"))


def read_finished_task_ids(root):
    """The ID of each refitting task whose record is under `root`."""
    records = [yaml.load(path.read_text(), yaml.BaseLoader) for path in root.rglob("action.yaml")]
    return {record["execution"]["uuid"] for record in records if record["action"].get("action") == "_fit_resamples"}


def kill_on_condition(process, condition):
    """The process is stopped during each check, so that it makes no progress between the check and SIGKILL."""
    while True:
        os.kill(process.pid, signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1]), "the process exited before the condition held"
        if condition():
            break
        os.kill(process.pid, signal.SIGCONT)
        time.sleep(0.02)
    process.kill()
    process.wait()


def test_a_killed_run_resumes_without_redoing_finished_tasks(job):
    directory, command, serial_ranking = job
    cache = qiime2.Cache(str(directory / "cache"))
    command = [*command, "--use-cache", "cache", "--recycle-pool", "pool", "--output-dir", "resumed"]
    process = subprocess.Popen(command, cwd=directory)
    # The pool holds the table, the model and then each task's result. It must not be killed holding the lock.
    kill_on_condition(process, lambda: len(list((cache.pools / "pool").glob("*"))) >= 4 and not cache.lockfile.exists())
    finished_before = read_finished_task_ids(cache.data)
    assert 0 < len(finished_before) < 4
    subprocess.run(command, cwd=directory, check=True, timeout=300)
    ranking = qiime2.Artifact.load(directory / "resumed" / "ranking.qza")
    finished_after = read_finished_task_ids(ranking._archiver.provenance_dir)
    assert len(finished_after) == 4
    assert finished_before <= finished_after
    pd.testing.assert_frame_equal(ranking.view(pd.DataFrame), serial_ranking)
