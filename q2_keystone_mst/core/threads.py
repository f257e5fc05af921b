"""Thread counts and the OpenMP wait policy. Free of torch, because the policy must be set before torch loads."""

import ctypes
import os
import sys

# Each holds the cores that a scheduler granted to the job: Slurm, Grid Engine, PBS Pro, Torque and LSF.
_SCHEDULER_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC")
_IMPORTING_PROCESS_ID = os.getpid()


def _is_openmp_loaded() -> bool:
    """Return whether the OpenMP runtime that torch uses may already have read the environment."""
    if "torch" in sys.modules:
        return True
    if sys.platform != "linux":
        return False
    try:
        # In a conda environment, other libraries load the same GNU runtime.
        ctypes.CDLL("libgomp.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


def _set_passive_wait_policy() -> bool:
    """Make idle OpenMP threads sleep, and return whether they will.

    By default they busy-wait, and two processes that share cores then stall each other at every barrier.
    """
    if not _is_openmp_loaded():
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    return os.environ.get("OMP_WAIT_POLICY", "").upper() == "PASSIVE"


_IDLE_THREADS_SLEEP = _set_passive_wait_policy()


def count_available_cores() -> int:
    """Count the physical cores that CPU affinity, a container's quota and a scheduler's grant allow."""
    from joblib import cpu_count

    return min([cpu_count(only_physical_cores=True), *_read_limits(*_SCHEDULER_VARIABLES)])


def resolve_thread_count(requested: int) -> int:
    """Return the number of threads to compute with.

    Parameters
    ----------
    requested : int
        The `threads` parameter. 0 is every available core, up to `OMP_NUM_THREADS`, or one thread if idle
        threads would busy-wait.
    """
    if os.getpid() != _IMPORTING_PROCESS_ID:
        return 1  # QIIME 2 forks for an asynchronous call, and OpenMP hangs on threads that the parent started
    if requested:
        return min(requested, count_available_cores())
    return min([count_available_cores(), *_read_limits("OMP_NUM_THREADS")]) if _IDLE_THREADS_SLEEP else 1


def _read_limits(*variables: str) -> list[int]:
    values = (os.environ.get(variable, "") for variable in variables)
    return [int(value) for value in values if value.isdecimal() and int(value) > 0]
