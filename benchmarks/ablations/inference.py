"""Ablations of the keystone, edge and pair tests: each stage is switched off on the problems that it was made for.

A problem's model and regression are fitted once, and each variant repeats only the test.
"""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pandas as pd

from q2_keystone_mst.core.compute import CPU
from q2_keystone_mst.core.keystones.config import INFERENCE, REGRESSION, TRAINING
from q2_keystone_mst.core.keystones.inference import (
    association,
    edges,
    pairwise,
    prediction_intervals,
    significance,
)
from q2_keystone_mst.core.keystones.inference.group_effects import GroupEffects
from q2_keystone_mst.core.keystones.inference.habitat_regression import HabitatRegression, fit_habitat_regressions
from q2_keystone_mst.core.keystones.inference.slopes import Slopes, fit_slopes
from q2_keystone_mst.core.keystones.inputs import build_communities, build_study_design
from q2_keystone_mst.core.keystones.models.log_linear.regression import Regression
from q2_keystone_mst.core.keystones.models.predictor import Predictor
from q2_keystone_mst.core.keystones.scoring.scores import Scoring
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from q2_keystone_mst.core.stats.fdr import compute_q_values
from q2_keystone_mst.core.stats.randomness import create_rng

from .. import datasets
from ..cohorts import (
    KEYSTONE,
    PAIR,
    build_frame,
    plant_keystone,
    plant_redundant_pair,
    simulate_batches,
    simulate_gradient,
    simulate_lognormal,
)
from ..control_cohorts import (
    concatenate_cohorts,
    simulate_independent_taxa,
    simulate_keystone_cohorts,
    simulate_marker,
    simulate_misassigned_reads,
)
from ..keystone_analysis import fit_estimator, get_significant
from ..lotka_volterra import simulate_lotka_volterra
from . import override_config

FIRST_SEED = 400
override = partial(override_config, INFERENCE)
Variants = dict[str, AbstractContextManager]


class Problem:
    """A table with its log-linear model and regression. With `has_inoculum`, its presence is the inoculum."""

    def __init__(self, counts: pd.DataFrame, has_inoculum: bool = False) -> None:
        counts = self.counts = counts[counts.any(axis=1)]
        self.assemblages = counts > 0 if has_inoculum else None
        # No test uses the multilayer perceptron, which would take most of the time.
        with override_config(TRAINING, mlp_step_count=20):
            self.estimator = fit_estimator(counts, assemblages=self.assemblages, method="log-linear", null_refits=0)
        design = build_study_design(counts, self.assemblages)
        self.fit: HabitatRegression = next(fit_habitat_regressions(self.estimator.model_, design))[1]


def run_variants(variants: Variants, problems: Iterable[tuple[str, Callable[[], dict]]]) -> pd.DataFrame:
    """Return the mean of each named problem's measures (columns) under each variant (rows)."""
    rows = []
    for name, measure in problems:
        for variant, context in {"default": nullcontext(), **variants}.items():
            with context:
                rows.append({"variant": variant} | {f"{name}: {key}": value for key, value in measure().items()})
    return pd.DataFrame(rows).set_index("variant").astype(float).groupby("variant", sort=False).mean()


def iterate_problems(builders: dict[str, Callable], run_count: int) -> Iterable[tuple[str, Callable[[], dict]]]:
    """Call each builder with `run_count` generators."""
    for name, build in builders.items():
        for seed in range(FIRST_SEED, FIRST_SEED + run_count):
            yield name, build(create_rng(seed, name))


def load_tuning_cohorts() -> dict[str, pd.DataFrame]:
    """Load real cohorts that are not among the test cohorts of `keystone_ranking`."""
    stool = datasets.load_table("metaml-stool").to_frame()
    studies = datasets.load_metadata("metaml-stool")["study"][stool.index]
    cohorts = {"Chatelier": stool[studies == "Chatelier_gut_obesity"]}
    for name in ("hmp-stool-gcn", "cnode-human-gut", "cnode-soil-vivo"):
        cohorts[name] = datasets.load_table(name).to_frame()
    return {name: counts.loc[:, counts.any()] for name, counts in cohorts.items()}


def _compute_chi_squared_moments(
    scores: np.ndarray, compute: Callable = association.compute_sign_flip_moments
) -> tuple:
    variation, _ = compute(scores)
    return variation, 2 * variation


KEYSTONE_VARIANTS = {
    "no dropped targets": override(dropped_target_fraction=0),
    "all targets": override(max_target_count=10**6),
    "no multiple of the median effect": override(null_effect_ratio=0),
    "no negligible effect": override(negligible_effect=0),
    "no minimum absence fraction": override(min_absence_fraction=0),
    "chi-squared null": patch.object(association, "compute_sign_flip_moments", _compute_chi_squared_moments),
}


def _build_keystone_test(counts: pd.DataFrame, has_inoculum: bool = False) -> Callable[[], dict]:
    problem = Problem(counts, has_inoculum)
    ranking = problem.estimator.rank_keystones(problem.counts, assemblages=problem.assemblages)

    def measure() -> dict[str, float]:
        significant = set(get_significant(significance.add_test_results(ranking, problem.fit, 20, None)))
        power = {"power": KEYSTONE in significant} if KEYSTONE in counts else {}
        return power | {"others": len(significant - {KEYSTONE})}

    return measure


def _simulate_disturbance(rng: np.random.Generator) -> pd.DataFrame:
    is_disturbed = np.arange(400) < 10
    return simulate_marker(rng, 2 * is_disturbed, ~is_disturbed)


def _simulate_synthetic(rng: np.random.Generator) -> pd.DataFrame:
    """Return 100 communities of 30 independent taxa, with one weak latent factor that affects only abundance."""
    shifts = np.outer(rng.normal(size=100), rng.normal(0, 0.2, 30))
    return simulate_independent_taxa(rng, 100, 30, 0.3) * np.exp(shifts)


def _simulate_dense_interactions(rng: np.random.Generator) -> pd.DataFrame:
    """Return a Lotka-Volterra keystone among 40 taxa that all interact weakly, at 100,000 reads."""
    seed = int(rng.integers(2**31))
    simulation = simulate_communities(
        SimulationProtocol(taxa=40, samples=200, planted_keystones=1, depth=100_000, seed=seed)
    )
    return simulation.table.to_frame().rename(columns={simulation.planted[0]: KEYSTONE})


def ablate_keystone_test() -> pd.DataFrame:
    """Measure power, and the mean number of other significant taxa, in 20 runs of each simulation."""
    builders = {
        "all taxa interact": lambda rng: _build_keystone_test(_simulate_dense_interactions(rng)),
        "three gradients": lambda rng: _build_keystone_test(build_frame(simulate_gradient(rng, 3))),
        "misassigned reads": lambda rng: _build_keystone_test(simulate_misassigned_reads(rng)),
        "disturbed samples": lambda rng: _build_keystone_test(_simulate_disturbance(rng)),
        "synthetic": lambda rng: _build_keystone_test(_simulate_synthetic(rng), has_inoculum=True),
        "60 samples": lambda rng: _build_keystone_test(
            plant_keystone(build_frame(simulate_lognormal(rng, 60, 10)), rng).frame
        ),
    }
    return run_variants(KEYSTONE_VARIANTS, iterate_problems(builders, 20))


def ablate_keystone_test_on_real_cohorts() -> pd.DataFrame:
    """Repeat `ablate_keystone_test` with three keystones planted in each of four real cohorts."""

    def build(counts: pd.DataFrame, rng: np.random.Generator) -> Callable[[], dict]:
        return _build_keystone_test(plant_keystone(counts, rng).frame)

    builders = {name: partial(build, counts) for name, counts in load_tuning_cohorts().items()}
    return run_variants(KEYSTONE_VARIANTS, iterate_problems(builders, 3))


def _fit_model_based_slopes(
    regression: Regression, rows: np.ndarray, sources: np.ndarray, targets: np.ndarray | None = None
) -> Slopes:
    slopes = fit_slopes(regression, rows, sources, targets)
    noise_variances = regression.noise_variances if targets is None else regression.noise_variances[targets]
    return replace(slopes, variances=noise_variances / slopes.information)


def _compute_symmetric_intervals(*arrays: np.ndarray, compute_intervals: Callable = edges._compute_intervals) -> tuple:
    return compute_intervals(*arrays[:-1], 1)


EDGE_VARIANTS = {
    "no screening weights": override(screening_alpha=0),
    "no mediation": override(mediation_z_score=np.inf),
    "no minimum effect": override(min_edge_effect=0),
    "no negligible effect": override(negligible_effect=0),
    "no sandwich variance": patch.object(edges, "fit_slopes", _fit_model_based_slopes),
    "no design effects": patch.object(edges, "_compute_design_effects", lambda fit: np.ones_like(fit.regression.means)),
    "symmetric intervals": patch.object(edges, "_compute_intervals", _compute_symmetric_intervals),
}


def _build_edge_test(counts: pd.DataFrame, truth: pd.DataFrame, has_inoculum: bool = False) -> Callable[[], dict]:
    """Measure edges against `truth` (n_sources, n_targets), whose missing entries are 0."""
    fit = Problem(counts, has_inoculum).fit

    def measure() -> dict[str, float]:
        table = edges.estimate_edges(fit).set_index(["source", "target"])
        expected = truth.stack().reindex(table.index, fill_value=0) if truth.size else 0 * table["effect"]
        is_significant = table["supported"] == "yes"
        is_correct = np.sign(table["effect"]) == np.sign(expected)
        measures = {"others": (is_significant & ~is_correct).sum()}
        if truth.size:
            measures["power"] = (is_significant & is_correct)[expected != 0].mean()
        if KEYSTONE in truth.index:
            measures["coverage"] = expected.between(table["lower"], table["upper"])[expected != 0].mean()
        return measures

    return measure


def _build_lotka_volterra_test(rng: np.random.Generator, has_inoculum: bool = False) -> Callable[[], dict]:
    cohort = simulate_lotka_volterra(rng, strong_edge_count=25)
    return _build_edge_test(cohort.counts, cohort.matrix, has_inoculum)


def _build_planted_edge_test(counts: pd.DataFrame, rng: np.random.Generator) -> Callable[[], dict]:
    planted = plant_keystone(counts, rng)
    return _build_edge_test(planted.frame, planted.effects.to_frame(KEYSTONE).T)


def _build_replicate_test(rng: np.random.Generator) -> Callable[[], dict]:
    """Simulate six replicates of 40 assemblages. Replicates share their deviations from the taxon means."""
    assemblages = simulate_independent_taxa(rng, 40, 12, noise=0.5).to_numpy()
    counts = build_frame(np.repeat(assemblages, 6, axis=0) * rng.lognormal(0, 0.1, (240, 12)))
    return _build_edge_test(counts, pd.DataFrame(), has_inoculum=True)


def _build_heteroscedastic_test(rng: np.random.Generator) -> Callable[[], dict]:
    """Simulate a rare taxon in whose samples the others' log abundances have three times the standard deviation."""
    is_marked = rng.random(240) < 0.1
    counts = simulate_independent_taxa(rng, 240, 30, noise=0.3).pow(np.where(is_marked, 3, 1), axis=0)
    return _build_edge_test(counts.assign(marker=1.0 * is_marked), pd.DataFrame())


def ablate_edge_test() -> pd.DataFrame:
    """Measure power, the mean number of false edges and the coverage of 90% intervals, in 10 runs of each."""
    builders = {
        "Lotka-Volterra": _build_lotka_volterra_test,
        "with inoculum": partial(_build_lotka_volterra_test, has_inoculum=True),
        "planted": lambda rng: _build_planted_edge_test(build_frame(simulate_gradient(rng)), rng),
        "batches": lambda rng: _build_edge_test(build_frame(simulate_batches(rng)[0]), pd.DataFrame()),
        "replicates": _build_replicate_test,
        "heteroscedastic": _build_heteroscedastic_test,
    }
    return run_variants(EDGE_VARIANTS, iterate_problems(builders, 10))


def ablate_edge_test_on_real_cohorts() -> pd.DataFrame:
    """Repeat `ablate_edge_test` with three plantings in each of three real cohorts, whose other edges may be true."""
    builders = {
        name: partial(_build_planted_edge_test, counts) for name, counts in list(load_tuning_cohorts().items())[:3]
    }
    return run_variants(EDGE_VARIANTS, iterate_problems(builders, 3))


PAIR_VARIANTS = {
    "no cell means": override(interaction_alpha=0),
    "cell means for all pairs": override(interaction_alpha=2),
    "updated factor scores": patch.object(Regression, "reset_factor_scores", lambda regression: regression),
}


def _build_pair_test(counts: pd.DataFrame, rng: np.random.Generator) -> Callable[[], dict]:
    """Plant a redundant pair and two additive keystones, and pair them with the four most prevalent taxa."""
    for name in ("first", "second"):
        counts = plant_keystone(counts, rng).frame.rename(columns={KEYSTONE: name})
    planted = plant_redundant_pair(counts, rng)
    fit = Problem(planted.frame).fit
    predictor = Predictor(fit.model, fit.indexer.communities, CPU)
    common_taxa = ((counts > 0).mean() - 0.6).abs().drop(["first", "second"]).nsmallest(4).index
    pairs = np.array(
        list(combinations(np.sort(fit.model.taxa.get_indexer([*PAIR, "first", "second", *common_taxa])), 2))
    )

    def measure() -> dict[str, float]:
        table = pairwise._rank_pairs(fit.regression.reset_factor_scores(), predictor, pairs, Scoring())
        table = table.set_index(["first", "second"])
        pair = table.loc[tuple(PAIR)]
        others = table.drop(tuple(PAIR))
        return {
            "power": pair["supported"] == "yes",
            "error": abs(pair["joint"] / planted.score - 1),
            "others": len(get_significant(others)),
            "others' excess": others["excess"].abs().max(),
        }

    return measure


def ablate_pair_test() -> pd.DataFrame:
    """Measure power, the joint score's error, other significant pairs and their largest excess, in 60 runs."""
    builders = {
        "gradient": lambda rng: _build_pair_test(build_frame(simulate_gradient(rng)), rng),
    }
    return run_variants(PAIR_VARIANTS, iterate_problems(builders, 60))


def ablate_pair_test_on_real_cohorts() -> pd.DataFrame:
    """Repeat `ablate_pair_test` with five plantings in each of two real cohorts."""
    builders = {name: partial(_build_pair_test, counts) for name, counts in list(load_tuning_cohorts().items())[:2]}
    return run_variants(PAIR_VARIANTS, iterate_problems(builders, 5))


def _build_comparison(
    multipliers: tuple[float, float], rng: np.random.Generator, **options: float
) -> Callable[[], dict]:
    counts, labels = concatenate_cohorts(simulate_keystone_cohorts(rng, multipliers, **options))
    communities = build_communities(counts, None)
    effects = GroupEffects(communities, communities.features, labels, counts.index.to_series())

    def measure() -> dict[str, float]:
        q_values = compute_q_values(effects.compare_groups(*labels.groupby(labels).groups.values())["p_value"])
        significant = set(get_significant(q_values.to_frame("q_value")))
        return {"keystone": KEYSTONE in significant, "others": len(significant - {KEYSTONE})}

    return measure


def ablate_comparison() -> pd.DataFrame:
    """Measure how often the keystone differs significantly between groups, and how many others do, in 30 runs."""
    builders = {
        "weak effects in one group": partial(_build_comparison, (0.6, 0)),
        "strong effects in both": partial(_build_comparison, (2, 2), sample_count=300, group_shift=1.5),
    }
    return run_variants({"no model error": override_config(REGRESSION, model_error=0)}, iterate_problems(builders, 30))


def _build_prediction_test(rng: np.random.Generator) -> Callable[[], dict]:
    counts = build_frame(simulate_lognormal(rng, 300, 10))
    training = counts[:150]
    held_out = counts[150:]
    estimator = fit_estimator(training, method="mlp")
    observed = held_out.div(held_out.sum(axis=1), axis=0).stack()

    def measure() -> dict[str, float]:
        intervals = estimator.predict_intervals(held_out, training).set_index(["sample_id", "feature_id"])
        is_covered = observed[intervals.index].between(intervals["lower"], intervals["upper"])
        return (
            is_covered.groupby(pd.qcut(intervals["predicted"], 3, ["low", "middle", "high"]), observed=True)
            .mean()
            .to_dict()
        )

    return measure


def ablate_prediction_intervals() -> pd.DataFrame:
    """Measure the coverage of 90% prediction intervals in each third of the predicted abundances, in 5 runs."""
    variants = {"one window": patch.object(prediction_intervals, "_MIN_WINDOW_SIZE", 10**9)}
    return run_variants(variants, iterate_problems({"log-normal": _build_prediction_test}, 5))


SIMULATED = [ablate_keystone_test, ablate_edge_test, ablate_pair_test, ablate_comparison, ablate_prediction_intervals]
REAL = [ablate_keystone_test_on_real_cohorts, ablate_edge_test_on_real_cohorts, ablate_pair_test_on_real_cohorts]
