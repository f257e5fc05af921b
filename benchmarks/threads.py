"""Default threads against one thread, on an idle machine and beside a second run."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import qiime2
from qiime2.sdk import PluginManager

from q2_keystone_mst.actions.views import matrix_to_biom
from q2_keystone_mst.core.stats.randomness import create_rng

from .cohorts import simulate_gut_cohort


def _time_runs(table_path: Path, run_count: int, thread_count: int) -> float:
    """Return the seconds until `run_count` simultaneous runs of `identify-keystones` have ended."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "OPENBLAS_NUM"))}
    command = ["qiime", "keystone-mst", "identify-keystones", "--i-table", str(table_path)]
    command += ["--p-threads", str(thread_count), "--quiet", "--output-dir"]
    with tempfile.TemporaryDirectory() as directory:
        # Runs of one pipeline would share a recycle pool under TMPDIR, which QIIME 2 deletes when the first ends.
        run_directories = [tempfile.mkdtemp(dir=directory) for _ in range(run_count)]
        start = time.perf_counter()
        processes = [
            subprocess.Popen([*command, f"{path}/output"], env=environment | {"TMPDIR": path})
            for path in run_directories
        ]
        exit_codes = [process.wait() for process in processes]
        assert not any(exit_codes), exit_codes
        return time.perf_counter() - start


def time_concurrent_runs() -> pd.DataFrame:
    """Seconds for `identify-keystones` through the command, alone and with two at once."""
    simulate_communities = PluginManager().plugins["keystone-mst"].actions["simulate_communities"]
    counts = simulate_gut_cohort(create_rng(0), 800, 500)
    table = matrix_to_biom(counts.to_numpy(), counts.index, counts.columns)
    tables = {
        "200 × 40": simulate_communities(taxa=40, samples=200, depth=10_000).table,
        "800 × 500": qiime2.Artifact.import_data("FeatureTable[Frequency]", table),
    }
    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        for name, table in tables.items():
            table_path = Path(table.save(f"{directory}/table.qza"))
            rows[name] = {
                f"{runs}, {threads}": _time_runs(table_path, run_count, thread_count)
                for runs, run_count in (("alone", 1), ("two at once", 2))
                for threads, thread_count in (("one thread", 1), ("default", 0))
            }
    return pd.DataFrame(rows).T


SIMULATED = [time_concurrent_runs]
REAL = []
