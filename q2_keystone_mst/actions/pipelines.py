"""Helpers that run a pipeline's tasks."""

import copyreg
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qiime2.core.path import ProvenancePath

ActionRunner = Callable[..., Any]

# A task is pickled with its pipeline's provenance directory. An unpickled ProvenancePath would delete that directory
# when a worker process garbage-collects it, so it is pickled as a plain Path.
copyreg.pickle(ProvenancePath, lambda directory: (Path, (str(directory),)))


def count_tasks(item_count: int, max_items_per_task: int) -> int:
    """Count the tasks that `item_count` items need."""
    return math.ceil(item_count / max_items_per_task)


def create_action_runner(ctx: Any) -> ActionRunner:
    """Create a function that runs one of this plugin's actions inside a pipeline.

    Parameters
    ----------
    ctx : qiime2.sdk.Context
        The pipeline's context.

    Returns
    -------
    callable
        Takes an action's name and keyword arguments. Returns its output, or a tuple if it has several.
    """
    pool = ctx.cache.named_pool  # newer frameworks drop this reference once the pool is deleted

    def restore_pool() -> bool:
        """Recreate the recycle pool if a concurrent run of the pipeline deleted it, and return whether one had."""
        if pool is None or (pool.path.exists() and pool.name in ctx.cache.get_keys()):
            return False
        ctx.cache.create_pool(pool.name, reuse=True)
        return True

    def run_action(name: str, /, **arguments: Any) -> Any:
        action = ctx.get_action("keystone_mst", name)
        try:
            results = action(**arguments)
        except FileNotFoundError:
            if not restore_pool():
                raise
            results = action(**arguments)
        restore_pool()  # newer frameworks finish the task, and fail only when they delete the pool themselves
        first, *others = results
        return (first, *others) if others else first

    return run_action
