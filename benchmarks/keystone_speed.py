"""The keystone analysis' speed. Each baseline runs in the same run, with the same thread count."""

import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from qiime2.sdk import PluginManager

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.compute import CPU
from q2_keystone_mst.core.data.tables import Table, build_alignment_matrix
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.models.habitats import AssemblyModel
from q2_keystone_mst.core.keystones.models.predictor import Predictor
from q2_keystone_mst.core.keystones.scoring.scores import Scoring, compute_removal_impacts
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol

from . import datasets, paper_models
from .artifacts import import_table, save_table
from .measure import call_in_subprocess, compare_times, measure_best_time, measure_command, time_call
from .random_models import SOLVER_STEPS, create_random_predictor, create_random_scorings


def _fit_cnode2(table: Table, is_test: np.ndarray) -> tuple[float, float]:
    """Return the seconds of the fit, and the test error."""
    estimator = KeystoneEstimator("cnode2", ensemble_size=0, threads=torch.get_num_threads())
    seconds, _ = time_call(estimator.fit, table.take(~is_test))
    test = table.take(is_test)
    errors = (estimator.predict_composition(test) - test.relative_abundances.toarray()).abs().sum(axis=1) / 2
    return seconds, errors.mean()


def time_cnode2_fit() -> pd.DataFrame:
    """Fit cNODE2 to 500 x 100. The per-sample solver is timed on 10 of its 1,000 steps, from trained weights."""
    table = simulate_communities(SimulationProtocol(seed=7)).table
    is_test = np.arange(len(table)) % 5 == 0
    compositions = torch.tensor(table.relative_abundances.toarray()).float()
    batched_seconds, baseline = time_call(paper_models.train_cnode2, compositions[~is_test])
    (seconds, error), peak = call_in_subprocess(_fit_cnode2, table, is_test)
    with torch.no_grad():
        note = f"test error {error:.4f} against {baseline.compute_error(compositions[is_test]):.4f}"
    slice_seconds, _ = time_call(paper_models.train_cnode2, compositions, 10, per_sample=True, initial_model=baseline)
    rows = {
        "one sample a solve": compare_times(seconds, 100 * slice_seconds, peak),
        "batched": compare_times(seconds, batched_seconds, peak, note),
    }
    return pd.DataFrame(rows).T


def _fit_and_rank(table: Table) -> None:
    KeystoneEstimator(threads=torch.get_num_threads()).fit(table).rank_keystones(table)


def time_identify_keystones() -> pd.DataFrame:
    """Time the default analysis as a command, and as `fit` and `rank_keystones` after the imports."""
    rows = {}
    with tempfile.TemporaryDirectory() as directory:
        for name in ("metaml-stool", "parkinsons-asv", "whitman-soil", "maize-rhizosphere"):
            table = datasets.load_table(name)
            save_table(Path(directory, name), table)
            command = f"qiime keystone-mst identify-keystones --i-table {name}.qza --output-dir {name}"
            rows[name] = (*measure_command(command, directory), measure_best_time(2, _fit_and_rank, table))
    return pd.DataFrame.from_dict(rows, orient="index", columns=["command seconds", "peak MB", "estimator seconds"])


def _time_random_removals(scoring_name: str) -> float:
    predictor = create_random_predictor()
    scoring = create_random_scorings(predictor.communities)[scoring_name]
    return measure_best_time(2, compute_removal_impacts, predictor, scoring)


def time_removals() -> pd.DataFrame:
    """Time all removals of 2,815 samples by 1,103 taxa, about 100 present, with four RK4 steps each.

    The dense baselines run on 40 samples, and are scaled by the number of removals. The baseline of the other
    metrics is Bray-Curtis.
    """
    seconds, peak = call_in_subprocess(_time_random_removals, "Bray-Curtis")
    all_present = create_random_predictor().communities.present
    present = torch.as_tensor(all_present[:40].toarray())
    rows = {}
    for layer_count in (2, 1):
        baseline = paper_models.Cnode2(present.shape[1], layer_count)
        slice_seconds = measure_best_time(2, baseline.solve_removals, present, SOLVER_STEPS)
        baseline_seconds = slice_seconds * all_present.nnz / float(present.sum())
        rows[f"dense, {layer_count} layers"] = compare_times(seconds, baseline_seconds, peak)
    for name in ("6,000 genes", "UniFrac"):
        metric_seconds, metric_peak = call_in_subprocess(_time_random_removals, name)
        rows[name] = compare_times(metric_seconds, seconds, metric_peak)
    return pd.DataFrame(rows).T


def time_fitted_removals() -> pd.DataFrame:
    """Time `structural-keystoneness` with a cNODE2 fitted to metaml-stool, through QIIME 2's API: the best of five.

    The baselines solve every 40th sample's removals by four dense RK4 steps in torchdiffeq, with the same weights.
    """
    table = datasets.load_table("metaml-stool")
    communities = Communities.from_table(table)
    actions = PluginManager().plugins["keystone-mst"].actions
    table_artifact = import_table(table)
    (model_artifact,) = actions["fit_assembly_model"](table_artifact, method="cnode2")
    model = model_artifact.view(AssemblyModel).habitats[""]
    seconds = measure_best_time(5, actions["structural_keystoneness"], model_artifact, table_artifact)
    impacts, exact = (
        compute_removal_impacts(Predictor(replace(model, solver_steps=step_count), communities, CPU), Scoring())
        for step_count in (model.solver_steps, 24)
    )
    median, upper = np.quantile(np.abs(impacts / exact - 1)[exact > 0], [0.5, 0.99])
    note = f"{model.solver_steps} steps; median and 99th percentile of error {median:.2%}, {upper:.2%}"
    rows = {}
    for taxa, layer_count in product((table.features, model.taxa), (2, 1)):
        present = torch.as_tensor((communities.present @ build_alignment_matrix(table.features, taxa)).toarray())
        interactions = model.weights["interactions"][0]
        baseline = paper_models.Cnode2.from_interactions(
            interactions, taxa.get_indexer(model.taxa), len(taxa), layer_count
        )
        slice_seconds = measure_best_time(2, baseline.solve_removals, present[::40], SOLVER_STEPS)
        baseline_seconds = slice_seconds * float(present.sum() / present[::40].sum())
        rows[f"{len(taxa)} taxa, {layer_count} layers"] = compare_times(seconds, baseline_seconds, np.nan, note)
    return pd.DataFrame(rows).T


def time_help() -> pd.DataFrame:
    """Time this plugin's `--help` against feature-table's: the best of five."""
    seconds, peak = min(measure_command("qiime keystone-mst --help", ".") for _ in range(5))
    baseline_seconds, _ = min(measure_command("qiime feature-table --help", ".") for _ in range(5))
    return pd.DataFrame({"--help": compare_times(seconds, baseline_seconds, peak)}).T


SIMULATED = [time_cnode2_fit, time_removals, time_help]
REAL = [time_identify_keystones, time_fitted_removals]
