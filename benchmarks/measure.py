"""Wall-clock time and peak memory of a function or a command."""

import multiprocessing
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch

from q2_keystone_mst.core.compute import use_compute_resources

_POLL_INTERVAL_SECONDS = 0.01


def time_call(function: Callable, *arguments: Any, **options: Any) -> tuple[float, Any]:
    """Return the seconds that a call takes, including any GPU work that it queues, and its result."""
    start = time.perf_counter()
    result = function(*arguments, **options)
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def measure_best_time(repeat_count: int, function: Callable, *arguments: Any, **options: Any) -> float:
    """Return the minimum seconds over `repeat_count` calls."""
    return min(time_call(function, *arguments, **options)[0] for _ in range(repeat_count))


def _read_peak_megabytes(process_id: int | str) -> float:
    """Read a process' peak resident memory. VmHWM is reset by exec, whereas getrusage includes the parent's peak."""
    lines = Path(f"/proc/{process_id}/status").read_text().splitlines()
    return max((int(line.split()[1]) / 1024 for line in lines if line.startswith("VmHWM")), default=0)


def _call_with_peak_memory(function: Callable, arguments: tuple, thread_count: int) -> tuple[Any, float]:
    with use_compute_resources("cpu", thread_count):
        return function(*arguments), _read_peak_megabytes("self")


def call_in_subprocess(function: Callable, *arguments: Any) -> tuple[Any, float]:
    """Call `function` in a new process, and return its result and the process' peak memory in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_call_with_peak_memory, function, arguments, torch.get_num_threads()).result()


def measure_command(command: str | list[str], directory: Path | str) -> tuple[float, float]:
    """Run `command` in `directory`, and return its seconds and peak memory in MB."""
    arguments = command.split() if isinstance(command, str) else command
    environment = {**os.environ, "OMP_NUM_THREADS": str(torch.get_num_threads())}
    peak_megabytes = 0.0
    start = time.perf_counter()
    with subprocess.Popen(arguments, cwd=directory, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_megabytes = max(peak_megabytes, _read_peak_megabytes(process.pid))
            time.sleep(_POLL_INTERVAL_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, arguments)
    return time.perf_counter() - start, peak_megabytes


def compare_times(seconds: float, baseline_seconds: float, peak_megabytes: float, note: str = "") -> dict:
    """Return a table row that compares this package's time with a baseline's."""
    return {
        "seconds": seconds,
        "baseline seconds": baseline_seconds,
        "speedup": baseline_seconds / seconds,
        "peak MB": peak_megabytes,
        "note": note,
    }
