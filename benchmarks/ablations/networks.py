"""Ablations of the composition networks' training and selection."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.keystones.config import TRAINING
from q2_keystone_mst.core.keystones.models.cross_validation import CrossValidation
from q2_keystone_mst.core.keystones.models.networks.base import CompositionNetwork
from q2_keystone_mst.core.keystones.models.networks.steady_state import SteadyState
from q2_keystone_mst.core.keystones.simulation import Simulation, simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol

from .. import datasets
from . import override_config

COHORTS = ["whitman-soil", "maize-rhizosphere", "parkinsons-asv", "metaml-stool", "cnode-ocean", "hmp-stool-gcn"]
SIMULATIONS = {
    "Lotka-Volterra": SimulationProtocol(taxa=40, samples=200, strength=0.02, seed=11),
    "with reads": SimulationProtocol(taxa=40, samples=200, strength=0.02, depth=10_000, seed=12),
    "with a keystone": SimulationProtocol(taxa=40, samples=200, planted_keystones=1, depth=10_000, seed=13),
    "consumer-resource": SimulationProtocol("consumer-resource", taxa=40, samples=200, seed=14),
}
Variants = dict[str, AbstractContextManager]


def _override(**values: object) -> AbstractContextManager:
    return override_config(TRAINING, **values)


def _run_variants(variants: Variants, measure: Callable[[], dict]) -> pd.DataFrame:
    rows = {}
    for name, context in {"default": nullcontext(), **variants}.items():
        start = time.process_time()
        with context:
            rows[name] = measure()
        rows[name]["CPU seconds"] = time.process_time() - start
    return pd.DataFrame.from_dict(rows, orient="index")


@cache
def _load_counts(name: str, file: str = "table") -> pd.DataFrame:
    return datasets.load_table(name, file).to_frame()


@cache
def _simulate(name: str) -> Simulation:
    return simulate_communities(SIMULATIONS[name])


def _measure_mlp() -> dict:
    errors = {}
    for name in COHORTS:
        counts = _load_counts(name)
        counts = counts[np.arange(len(counts)) % 5 > 0]  # the other fifth is `dki`'s test set
        is_held_out = np.arange(len(counts)) % 4 == 0
        estimator = KeystoneEstimator("mlp", ensemble_size=0).fit(counts[~is_held_out])
        observed = counts[is_held_out].div(counts[is_held_out].sum(axis=1), axis=0)
        errors[name] = (estimator.predict_composition(observed) - observed).abs().sum(axis=1).mean() / 2
    return errors | {"mean": np.mean(list(errors.values()))}


def ablate_mlp() -> pd.DataFrame:
    """Measure the MLP's Bray-Curtis error on a validation fifth of each real cohort."""
    variants = {
        "larger and longer": _override(mlp_max_hidden_size=512, mlp_step_count=600, early_stopping_steps=160),
        "128 hidden units": _override(mlp_max_hidden_size=128),
        "no hidden dropout": _override(mlp_hidden_dropout_rate=0),
        "no input dropout": _override(mlp_max_input_dropout_rate=0),
        "no Polyak average": _override(mlp_polyak_weight=1),
        "no dropout": _override(mlp_hidden_dropout_rate=0, mlp_max_input_dropout_rate=0),
    }
    return _run_variants(variants, _measure_mlp)


def _measure_dynamics(method: str) -> dict:
    row: dict[str, object] = {}
    for name in SIMULATIONS:
        simulation = _simulate(name)
        estimator = KeystoneEstimator(method, ensemble_size=0).fit(simulation.table)
        scores = estimator.compute_keystoneness(simulation.table)
        joined = scores.merge(simulation.structural.scores, on=["sample_id", "feature_id"], suffixes=("", "_true"))
        if simulation.planted:
            joined = joined[joined["feature_id"].isin(simulation.planted)]
        row[name] = (joined["keystoneness"] / joined["keystoneness_true"] - 1).abs().median()
        if method == "auto":
            row[f"{name}: method"] = estimator.summary_["method"].iloc[0]
    return row


def ablate_dynamics() -> pd.DataFrame:
    """Measure the median relative error of keystoneness in simulations: the planted keystone's, if there is one."""

    def build_variants() -> Variants:
        return {
            "plain L2 penalty": _override(penalty_scales=(1e6, 1e7)),
            "no adaptive penalty": _override(effect_scale_exponent=0),
            "one strength": _override(
                cnode_regularization_strengths=(8.0,), steady_state_regularization_strengths=(12.0,)
            ),
            "later early stopping": _override(early_stopping_steps=160),
        }

    bray_curtis = mock.patch.object(SteadyState, "compute_loss", staticmethod(CompositionNetwork.compute_loss))
    tables = {
        "steady-state": _run_variants(
            build_variants() | {"Bray-Curtis loss": bray_curtis}, lambda: _measure_dynamics("steady-state")
        ),
        "cnode2": _run_variants(build_variants(), lambda: _measure_dynamics("cnode2")),
    }
    return pd.concat(tables)


def _measure_selection() -> dict:
    methods = {
        name: KeystoneEstimator(ensemble_size=0).fit(_load_counts(name)).summary_["method"].iloc[0]
        for name in ("cnode-soil-vivo", "whitman-soil", "parkinsons-asv")
    }
    return _measure_dynamics("auto") | methods


def ablate_selection() -> pd.DataFrame:
    """Report what `auto` selects in simulations and real cohorts, with the errors of `ablate_dynamics`."""
    variants = {
        "no screening fit": mock.patch.object(CrossValidation, "is_competitive", return_value=True),
        "no limit on the MLP's error": _override(max_baseline_error=1),
        "no margin": _override(max_error_ratio=1, max_baseline_error=1),
        "never the dynamics": _override(max_baseline_error=0),
    }
    return _run_variants(variants, _measure_selection)


def _measure_held_out_inocula(
    counts: pd.DataFrame, inocula: pd.DataFrame, covariates: pd.DataFrame | None = None
) -> float:
    is_test = (inocula > 0).groupby(list(inocula)).ngroup() % 4 == 1
    estimator = KeystoneEstimator(ensemble_size=0).fit(counts[~is_test], covariates, assemblages=inocula[~is_test])
    observed = counts[is_test].div(counts[is_test].sum(axis=1), axis=0)
    return (estimator.predict_composition(inocula[is_test], covariates) - observed).abs().sum(axis=1).mean() / 2


def _measure_synthetic() -> dict:
    simulated = _simulate("Lotka-Volterra").table.to_frame()
    errors = {"Lotka-Volterra": _measure_held_out_inocula(simulated, simulated > 0)}
    for name in ("friedman-soil", "ishizawa-duckweed", "connors-gut"):
        counts = _load_counts(name)
        covariates = datasets.load_metadata(name)[["medium"]] if name == "connors-gut" else None
        errors[name] = _measure_held_out_inocula(counts, _load_counts(name, "inoculum").loc[counts.index], covariates)
    return errors


def ablate_synthetic_communities() -> pd.DataFrame:
    """Measure the Bray-Curtis error on every fourth distinct inoculum."""
    variants = {
        "equal weights": _override(weight_exponent=0),
        "the best network alone": _override(weight_exponent=1000),
        "the cohorts' adaptive penalty": _override(inoculum_effect_scale_threshold=TRAINING.effect_scale_threshold),
        "no covariate gain": _override(covariate_gain=1),
    }
    return _run_variants(variants, _measure_synthetic)


def _measure_coverage() -> dict:
    coverages = {}
    for name in SIMULATIONS:
        simulation = _simulate(name)
        ranking = (
            KeystoneEstimator("steady-state", null_refits=0).fit(simulation.table).rank_keystones(simulation.table)
        )
        true_medians = simulation.structural.scores.groupby("feature_id")["keystoneness"].median()[ranking.index]
        coverages[name] = true_medians.between(ranking["lower"], ranking["upper"]).mean()
    return coverages


def ablate_bootstrap() -> pd.DataFrame:
    """Measure the fraction of true median scores that lie in their 90% bootstrap intervals."""
    return _run_variants({"fixed strength": _override(bootstrap_regularization_range=1)}, _measure_coverage)


SIMULATED = [ablate_dynamics, ablate_bootstrap]
REAL = [ablate_mlp, ablate_selection, ablate_synthetic_communities]
