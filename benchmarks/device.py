"""A GPU against one core of the same host. `make test-gpu` runs this on a host with no QIIME 2."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import torch

from q2_keystone_mst import KeystoneEstimator, SourceTracker
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.scoring.scores import compute_removal_impacts
from q2_keystone_mst.core.stats.randomness import create_rng

from . import datasets
from .cohorts import simulate_gut_cohort
from .measure import measure_best_time
from .random_models import create_random_predictor, create_random_scorings


def _compare_devices(run: Callable[[str], object]) -> dict[str, float]:
    """Time `run` on each device. The GPU's first call pays for imports and for starting CUDA, and is discarded."""
    gpu_seconds = measure_best_time(2, run, "cuda")
    cpu_seconds = measure_best_time(1, run, "cpu")
    return {"one core, s": cpu_seconds, "GPU, s": gpu_seconds, "speedup": cpu_seconds / gpu_seconds}


def _fit_keystones(method: str, table: Table, device: str) -> None:
    KeystoneEstimator(method, device, ensemble_size=0, threads=1).fit(table)


def time_removals() -> pd.DataFrame:
    """Time all cNODE2 removals of 2,815 samples by 1,103 taxa, with random weights."""
    predictors = {device: create_random_predictor(device=torch.device(device)) for device in ("cpu", "cuda")}
    rows = {}
    for name, scoring in create_random_scorings(predictors["cpu"].communities).items():
        rows[name] = _compare_devices(
            lambda device, scoring=scoring: compute_removal_impacts(predictors[device], scoring)
        )
    return pd.DataFrame(rows).T


def time_fits() -> pd.DataFrame:
    """Time whole fits, with their cross-validation, to a simulated cohort of 2,815 samples by 1,103 taxa."""
    table = Table.from_frame(simulate_gut_cohort(create_rng(0)))
    rows = {method: _compare_devices(partial(_fit_keystones, method, table)) for method in ("auto", "cnode2")}
    return pd.DataFrame(rows).T


def time_real_data() -> pd.DataFrame:
    """Time the default fit to metaml-stool, and a source model of human-sites."""
    table = datasets.load_table("human-sites")
    biomes = datasets.load_metadata("human-sites")["biome"]
    taxonomy = datasets.load_taxonomy("human-sites")
    tracker = SourceTracker(threads=1)
    runs = {
        "fit metaml-stool": partial(_fit_keystones, "auto", datasets.load_table("metaml-stool")),
        "fit human-sites": lambda device: tracker.set_params(device=device).fit(table, biomes, taxonomy),
        "track human-sites": lambda device: tracker.set_params(device=device).predict_proportions(table),
    }
    return pd.DataFrame({name: _compare_devices(run) for name, run in runs.items()}).T


SIMULATED = [time_removals, time_fits]
REAL = [time_real_data]
