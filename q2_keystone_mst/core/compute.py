"""Compute resources: the device, the thread count and progress bars. Also small operations on tensors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from .errors import InputError
from .threads import resolve_thread_count

CPU = torch.device("cpu")
_Item = TypeVar("_Item")


@contextmanager
def use_compute_resources(device: str = "auto", threads: int = 0) -> Iterator[torch.device]:
    """Select a device, and set torch's thread count inside the block.

    Parameters
    ----------
    device : {"auto", "cpu", "cuda"}
    threads : int
        0 is every available core.

    Yields
    ------
    torch.device
    """
    selected_device = _select_device(device)
    previous_count = torch.get_num_threads()
    thread_count = resolve_thread_count(threads)
    try:
        # Only torch gets threads: numpy's products are small here, and idle BLAS threads busy-wait.
        with threadpool_limits(1):
            torch.set_num_threads(thread_count)
            yield selected_device
    except torch.cuda.OutOfMemoryError as error:
        raise InputError(
            "The GPU ran out of memory. Close other programs that use it, or run with device 'cpu'."
        ) from error
    finally:
        torch.set_num_threads(previous_count)


@contextmanager
def limit_threads(max_count: int) -> Iterator[None]:
    """Use at most `max_count` of torch's threads inside the block, and at least one."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(max(1, min(max_count, previous_count)))
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def _select_device(device: str) -> torch.device:
    if device == "cpu":
        return CPU
    problem = "PyTorch finds no GPU. Install a CUDA build of PyTorch on a machine with an NVIDIA GPU"
    if torch.cuda.is_available():
        try:
            torch.cuda.init()
        except RuntimeError as error:
            # QIIME 2 forks for an asynchronous call, and CUDA can't be used in a fork of a process that started it.
            problem = f"CUDA can't start in this process ({error}). Call the action synchronously, or in a new process"
        else:
            return torch.device("cuda")
    if device == "cuda":
        raise InputError(f"Device 'cuda' was requested, but {problem}, or use device 'cpu' or 'auto'.")
    return CPU


def get_chunk_size(device: torch.device) -> int:
    """Return the element count of a working array, which fits the cache of a CPU or saturates a GPU."""
    return 2**25 if device.type == "cuda" else 2**17 * torch.get_num_threads()


def split_range(length: int, chunk_size: int) -> list[slice]:
    """Split `range(length)` into slices of `chunk_size`, or of 1 if that is larger."""
    chunk_size = max(1, chunk_size)
    return [slice(start, min(start + chunk_size, length)) for start in range(0, length, chunk_size)]


def show_progress(items: Iterable[_Item], description: str) -> Iterable[_Item]:
    """Iterate over `items`, with a progress bar after two seconds."""
    return tqdm(items, desc=description, delay=2, mininterval=1, leave=False)


def to_tensor(values: object, device: torch.device) -> torch.Tensor:
    """Convert `values` to a float32 tensor on `device`."""
    return torch.as_tensor(values, dtype=torch.float32, device=device)


def normalize_(abundances: torch.Tensor) -> torch.Tensor:
    """Divide `abundances` in place by their sums over the last axis. Rows of zeros are unchanged."""
    return abundances.div_(abundances.sum(-1, keepdim=True).clamp_(min=1e-37))


def build_aggregation_matrix(labels: torch.Tensor, label_count: int) -> torch.Tensor:
    """Return the binary matrix (n, label_count) that sums columns by their `labels` (n,).

    On a GPU, `index_add` would sum in a different order on each run.
    """
    return (labels[:, None] == torch.arange(label_count, device=labels.device)).float()
