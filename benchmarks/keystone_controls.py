"""The false positive rate and the power of each keystone hypothesis test.

tests/controls/keystones has one seed of each. No setting was chosen on these seeds.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.stats.randomness import create_rng

from .cohorts import KEYSTONE, build_frame, plant_keystone, simulate_lognormal
from .control_cohorts import (
    concatenate_cohorts,
    shift_mouse_series,
    shuffle_taxa,
    simulate_keystone_cohorts,
    simulate_runs,
    simulate_subjects,
    simulate_time_series,
    simulate_treatments,
)
from .keystone_analysis import compare_groups, fit_estimator, get_significant

SEEDS = range(300, 340)
Simulator = Callable[[np.random.Generator], pd.DataFrame]
DEPENDENT_COHORTS: dict[str, Simulator] = {
    "30 subjects × 6, the same taxa in each repeat": partial(simulate_subjects, correlation=(0.7, 1.0)),
    "30 subjects × 6, correlation 0.8": simulate_subjects,
    "AR(1), zeros from detection": simulate_time_series,
    "AR(1), in presence too": partial(simulate_time_series, structural_zeros=True),
}


def average_runs(name: str, measure: Callable[[np.random.Generator], dict], seeds: range = SEEDS) -> pd.Series:
    """Return the mean over `seeds` of each value that `measure` returns."""
    return pd.DataFrame([measure(create_rng(seed, name)) for seed in seeds]).astype(float).mean().rename(name)


def _measure_false_positives(estimator: KeystoneEstimator, counts: pd.DataFrame) -> dict[str, bool]:
    network = estimator.infer_interactions(counts, full_output=True)
    return {
        "any keystone": bool(get_significant(estimator.rank_keystones(counts))),
        "any edge": bool(get_significant(network.edges)),
        "any exclusion": not network.exclusions.empty,
        "any pair": bool(get_significant(estimator.compute_pairwise_keystoneness(counts, top=10))),
        "beats no interactions": estimator.summary_["beats_no_interactions"].iloc[0],
    }


def _measure_planted(counts: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    planted = plant_keystone(counts, rng)
    estimator = fit_estimator(planted.frame, ensemble_size=20)
    ranking = estimator.rank_keystones(planted.frame)
    edges = estimator.infer_interactions(planted.frame).set_index(["source", "target"]).loc[KEYSTONE]
    effects = planted.effects[edges.index]
    is_found = (edges["supported"] == "yes") & (np.sign(edges["effect"]) == np.sign(effects))
    return {
        "planted: supported": KEYSTONE in get_significant(ranking),
        "score in its interval": ranking["lower"][KEYSTONE] <= planted.score <= ranking["upper"][KEYSTONE],
        "edges found": is_found[effects != 0].mean(),
    }


def _measure_cohort(name: str, simulate: Simulator) -> pd.Series:
    def measure_null(rng: np.random.Generator) -> dict[str, bool]:
        counts = simulate(rng)
        return _measure_false_positives(fit_estimator(counts), counts)

    null = average_runs(name, measure_null)
    return pd.concat([null, average_runs(name, lambda rng: _measure_planted(simulate(rng), rng), SEEDS[:20])])


def measure_dependent_samples() -> pd.DataFrame:
    """Measure false positives in 40 runs without `groups`, then power in 20 runs with a planted keystone."""
    cohorts = {"independent samples": lambda rng: build_frame(simulate_lognormal(rng, 200, 10)), **DEPENDENT_COHORTS}
    return pd.DataFrame([_measure_cohort(name, simulate) for name, simulate in cohorts.items()])


def measure_shifted_mice() -> pd.DataFrame:
    """Repeat `measure_dependent_samples` on a mouse of mdsine2-healthy, with each taxon shifted in time."""
    return pd.DataFrame([_measure_cohort("shifted mouse", shift_mouse_series)])


def measure_numbered_runs() -> pd.DataFrame:
    """Measure false positives in 40 runs, when the covariate numbers 12 runs of which four carry one taxon."""

    def measure(rng: np.random.Generator) -> dict[str, bool]:
        counts, run = simulate_runs(rng)
        estimator = fit_estimator(counts, run)
        is_ranked = estimator.rank_keystones(counts)["rank"].notna()
        return _measure_false_positives(estimator, counts) | {"ranked": is_ranked["t000"]}

    return pd.DataFrame([average_runs("numbered runs", measure)])


def _simulate_subject_groups(rng: np.random.Generator) -> tuple[pd.DataFrame, pd.Series]:
    counts = simulate_subjects(rng, 40)
    return counts, pd.Series(np.repeat(["a", "b"], 120), counts.index, name="group")


def measure_comparisons() -> pd.DataFrame:
    """Measure how often the keystone, another taxon or a prevalence differs significantly, in 40 runs."""

    def measure(simulate: Callable, rng: np.random.Generator) -> dict[str, bool]:
        counts, labels = simulate(rng)
        # The comparison fits its own regression, so the fastest method is sufficient.
        keystoneness = fit_estimator(counts, method="mlp").compute_keystoneness(counts, full_output=True)
        comparison = compare_groups(keystoneness, labels)
        significant = set(get_significant(comparison))
        return {
            "the keystone": KEYSTONE in significant,
            "any other taxon": bool(significant - {KEYSTONE}),
            "any prevalence": bool(get_significant(comparison, "prevalence_q_value")),
        }

    def simulate_groups(multipliers: tuple[float, float], shift: float) -> Callable:
        return lambda rng: concatenate_cohorts(simulate_keystone_cohorts(rng, multipliers, group_shift=shift))

    simulators = {
        "four treatments, 48 samples": simulate_treatments,
        "four treatments, 200 samples": partial(simulate_treatments, sample_count=200),
        "40 subjects × 6 in two groups, undeclared": _simulate_subject_groups,
        "a keystone in both groups, whose abundances differ": simulate_groups((1, 1), 0.7),
        "a keystone in one group": simulate_groups((1, 0), 0),
    }
    return pd.DataFrame([average_runs(name, partial(measure, simulate)) for name, simulate in simulators.items()])


def measure_replication() -> pd.DataFrame:
    """Test keystones in a second cohort of 120 samples, in 40 runs."""
    rows = []
    for seed in SEEDS:
        rng = create_rng(seed, "replication")
        discovery, same, opposite = simulate_keystone_cohorts(rng, (1, 1, -1))
        estimator = fit_estimator(discovery)
        discovery_ranks = estimator.rank_keystones(discovery)["rank"]
        for name, counts in {"same": same, "opposite": opposite, "shuffled": shuffle_taxa(discovery, rng)}.items():
            ranking = estimator.rank_keystones(counts)
            rows.append(
                {
                    "effects": name,
                    "keystone supported": KEYSTONE in get_significant(ranking),
                    "any other supported": bool(set(get_significant(ranking)) - {KEYSTONE}),
                    "keystone first": ranking["rank"][KEYSTONE] == 1,
                    "agreement in direction": ranking["direction_agreement"][KEYSTONE],
                    "Spearman with the first ranks": ranking["rank"].corr(discovery_ranks, "spearman"),
                }
            )
    return pd.DataFrame(rows).groupby("effects", sort=False).mean()


SIMULATED = [
    measure_dependent_samples,
    measure_numbered_runs,
    measure_comparisons,
    measure_replication,
]
REAL = [measure_shifted_mice]
