import os
import subprocess
import sys

import pytest

from q2_keystone_mst.core import threads


@pytest.fixture
def eight_cores(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda only_physical_cores: 8)
    monkeypatch.setattr(threads, "_IDLE_THREADS_SLEEP", True)
    for variable in (*threads._SCHEDULER_VARIABLES, "OMP_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize(
    ("environment", "requested", "expected"),
    [
        ({}, 0, 8),
        ({}, 20, 8),
        ({"SLURM_CPUS_PER_TASK": "3"}, 0, 3),
        ({"NSLOTS": "3"}, 6, 3),
        ({"OMP_NUM_THREADS": "2"}, 0, 2),
        ({"OMP_NUM_THREADS": "2"}, 4, 4),
        ({"NCPUS": "all"}, 0, 8),
    ],
)
def test_the_thread_count_respects_scheduler_limits(eight_cores, monkeypatch, environment, requested, expected):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    assert threads.resolve_thread_count(requested) == expected


def test_the_default_is_one_thread_if_idle_threads_would_spin(eight_cores, monkeypatch):
    monkeypatch.setattr(threads, "_IDLE_THREADS_SLEEP", False)
    assert [threads.resolve_thread_count(requested) for requested in (0, 4)] == [1, 4]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the GNU runtime's settings")
def test_the_runtime_that_torch_loads_does_not_spin():
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    command = [sys.executable, "-c", "import q2_keystone_mst, torch"]
    result = subprocess.run(command, env=environment | {"OMP_DISPLAY_ENV": "VERBOSE"}, capture_output=True, text=True)
    assert "GOMP_SPINCOUNT = '0'" in result.stderr
