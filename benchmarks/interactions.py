"""Accuracy of inferred interactions, additions, double removals, prediction intervals and redundant pairs."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.keystones.inference.records import PredictedCommunities
from q2_keystone_mst.core.keystones.models.model import DEFAULT_HABITAT
from q2_keystone_mst.core.stats.randomness import create_rng

from . import datasets
from .baselines import compute_sparcc
from .cohorts import (
    KEYSTONE,
    PAIR,
    build_frame,
    load_real_cohorts,
    plant_keystone,
    plant_redundant_pair,
    simulate_batches,
    simulate_gradient,
    simulate_lognormal,
)
from .dki import create_estimator, load_train_test_split
from .lotka_volterra import simulate_lotka_volterra
from .measure import measure_best_time

SEEDS = range(200, 220)
_SPARCC_THRESHOLD = 0.3  # the absolute correlation that SparCC's authors use
_FOLD_COUNT = 8


def _infer_edges(counts: pd.DataFrame, covariates: pd.Series | None = None) -> pd.DataFrame:
    """Infer edges, indexed by source and target. They don't depend on the model's method, so it is the fastest."""
    estimator = create_estimator("log-linear").fit(counts, covariates)
    return estimator.infer_interactions(counts).set_index(["source", "target"])


def _get_supported_signs(edges: pd.DataFrame) -> pd.Series:
    return np.sign(edges["effect"][edges["supported"] == "yes"])


def _compute_correlations(counts: pd.DataFrame, rng: np.random.Generator) -> pd.Series:
    """Compute SparCC's correlation for each ordered pair of distinct taxa."""
    matrix = pd.DataFrame(compute_sparcc(counts.to_numpy(), rng), counts.columns, counts.columns)
    return matrix.mask(np.eye(len(matrix), dtype=bool)).stack().dropna()


def measure_simulated_edges() -> pd.DataFrame:
    """Measure recall and false discoveries of Lotka-Volterra edges, as means of 20 runs.

    SparCC is undirected, so its pair is correct if either taxon affects the other with that sign. Its second row
    reports as many pairs as there are strong effects.
    """
    settings: dict[str, dict] = {
        "15 strong effects among 30 taxa": {},
        "with weak ones too": {"weak_effect_scale": 0.01},
        "30 among 100 taxa, 500 samples": {
            "taxon_count": 100,
            "sample_count": 500,
            "strong_edge_count": 30,
            "weak_effect_scale": 0.01,
        },
        "none": {"strong_edge_count": 0},
    }
    rows = []
    for name, setting in settings.items():
        for seed in SEEDS:
            rng = create_rng(seed, name)
            cohort = simulate_lotka_volterra(rng, **setting)
            true_signs = np.sign(cohort.matrix).stack()
            is_strong = cohort.is_strong.stack()
            correlations = _compute_correlations(cohort.counts, rng)
            strongest_pairs = correlations.abs().nlargest(2 * is_strong.sum()).index
            signs_by_method = {
                "infer_interactions": _get_supported_signs(_infer_edges(cohort.counts)),
                "SparCC": np.sign(correlations[correlations.abs() > _SPARCC_THRESHOLD]),
                "SparCC, given the edge count": np.sign(correlations[strongest_pairs]),
            }
            for method, signs in signs_by_method.items():
                is_correct = signs == true_signs.reindex(signs.index)
                if method.startswith("SparCC"):
                    is_correct |= signs == true_signs.swaplevel().reindex(signs.index)
                recall = (signs.reindex(true_signs.index) == true_signs)[is_strong].mean()
                rows.append((name, method, recall, (~is_correct).sum() / max(len(signs), 1), len(signs) > 0))
    columns = ["setting", "method", "strong edges found", "called edges false", "any edge called"]
    return pd.DataFrame(rows, columns=columns).groupby(columns[:2], sort=False).mean()


def measure_false_edges() -> pd.DataFrame:
    """Measure the fraction of 20 runs with any edge, on 200 samples of 60 taxa that don't interact."""
    simulators: dict[str, Callable] = {
        "depths vary 10-fold": lambda rng: simulate_lognormal(rng, 200, 10),
        "a hidden gradient": simulate_gradient,
        "four batches, not given": lambda rng: simulate_batches(rng)[0],
    }
    rows = []
    for name, simulate in simulators.items():
        for seed in SEEDS:
            rng = create_rng(seed, name)
            counts = build_frame(simulate(rng))
            has_edge = (_infer_edges(counts)["supported"] == "yes").any()
            has_correlation = (_compute_correlations(counts, rng).abs() > _SPARCC_THRESHOLD).any()
            rows.append((name, has_edge, has_correlation))
    return pd.DataFrame(rows, columns=["cohort", "infer_interactions", "SparCC"]).groupby("cohort", sort=False).mean()


def measure_planted_edges() -> pd.DataFrame:
    """Measure the recovery of testable edges of three keystones, planted one at a time in each real cohort."""
    rows = []
    for name, counts in load_real_cohorts().items():
        for seed in SEEDS[:3]:
            planted = plant_keystone(counts, create_rng(seed, name))
            edges = _infer_edges(planted.frame)
            keystone_edges = edges.loc[KEYSTONE]
            true_effects = planted.effects[keystone_edges.index]
            is_affected = true_effects != 0
            has_true_sign = np.sign(keystone_edges["effect"]) == np.sign(true_effects)
            is_correct = has_true_sign & (keystone_edges["supported"] == "yes")
            called_count = sum(KEYSTONE in pair for pair in _get_supported_signs(edges).index)
            false_fraction = 1 - is_correct.sum() / max(called_count, 1)
            is_covered = true_effects.between(keystone_edges["lower"], keystone_edges["upper"])
            rows.append((name, is_correct[is_affected].mean(), false_fraction, is_covered[is_affected].mean()))
    columns = ["cohort", "found", "its called edges false", "inside the interval"]
    return pd.DataFrame(rows, columns=columns).groupby("cohort", sort=False).mean()


def measure_edge_replication() -> pd.DataFrame:
    """Compare edges between two halves of metaml-stool's studies, alternating by size, with `study` as a covariate."""
    counts = datasets.load_table("metaml-stool").to_frame()
    studies = datasets.load_metadata("metaml-stool")["study"]
    in_first_half = studies[counts.index].isin(studies.value_counts().index[::2])
    halves = [_infer_edges(counts[in_half], studies) for in_half in (in_first_half, ~in_first_half)]
    rows = {}
    for name, (discovery_edges, replication_edges) in {"first half": halves, "second half": halves[::-1]}.items():
        discovery_signs = _get_supported_signs(discovery_edges)
        replication_signs = np.sign(replication_edges["effect"]).reindex(discovery_signs.index).dropna()
        rows[name] = {
            "supported": len(discovery_signs),
            "tested in the other": len(replication_signs),
            "same sign there": (replication_signs == discovery_signs[replication_signs.index]).mean(),
        }
    return pd.DataFrame(rows).T


def _normalize(values: pd.Series) -> pd.Series:
    return values / values.sum()


def _iterate_changes(members: pd.DataFrame, held_out_ids: pd.Index) -> Iterator[tuple[str, list[str], dict]]:
    """Yield each addition and double removal that turns a community into a held-out one of two or more taxa.

    `members` is presence, of shape (n_communities, n_taxa). An item has "add" or "remove", the taxa, and the ID of
    the resulting community by the ID of the initial one.
    """
    id_by_assemblage = {frozenset(row.index[row]): community_id for community_id, row in members.iterrows()}
    for change, taxon_count in (("add", 1), ("remove", 2)):
        for taxa in combinations(members.columns, taxon_count):
            final_ids = {}
            for final, final_id in id_by_assemblage.items():
                initial = final ^ set(taxa)
                is_valid_change = initial < final if change == "add" else initial > final
                if is_valid_change and initial in id_by_assemblage and final_id in held_out_ids and len(final) > 1:
                    final_ids[id_by_assemblage[initial]] = final_id
            if final_ids:
                yield change, list(taxa), final_ids


def _compute_change_errors(
    estimator: KeystoneEstimator, members: pd.DataFrame, means: pd.DataFrame, held_out_ids: pd.Index
) -> Iterator[dict]:
    """Yield the Bray-Curtis errors of the estimator and two baselines, against each community's mean composition."""
    intercepts = estimator.model_.habitats[DEFAULT_HABITAT].get_intercepts(members.columns)
    for change, taxa, final_ids in _iterate_changes(members, held_out_ids):
        presence = members.loc[list(final_ids)]
        if change == "add":
            predicted = estimator.predict_composition(presence, add=taxa)
        else:
            predicted = estimator.predict_composition(presence, remove=taxa)
        for initial_id, final_id in final_ids.items():
            no_interactions = _normalize(members.loc[final_id] * np.exp(intercepts))
            added = no_interactions * ~members.loc[initial_id]
            retained = _normalize(means.loc[initial_id] * members.loc[final_id])
            predictions = {
                "predicted": predicted.loc[initial_id],
                "renormalised": retained * (1 - added.sum()) + added,
                "no-interaction model": no_interactions,
            }
            errors = {name: (values - means.loc[final_id]).abs().sum() / 2 for name, values in predictions.items()}
            yield {"change": change, **errors}


def _summarize_intervals(predicted: PredictedCommunities, relative_abundances: pd.DataFrame) -> dict[str, float]:
    """Compute coverage, width and the out-of-distribution fraction. A tolerance of 1e-6 covers values of 0 and 1."""
    intervals = predicted.intervals.set_index(["sample_id", "feature_id"])
    observed = relative_abundances.stack().reindex(intervals.index)
    return {
        "covered": observed.between(intervals["lower"] - 1e-6, intervals["upper"] + 1e-6).mean(),
        "width": (intervals["upper"] - intervals["lower"]).mean(),
        "far": (predicted.samples["far"] == "yes").mean(),
    }


def _cross_validate_changes(name: str) -> Iterator[dict]:
    """Yield a row for each held-out addition and double removal of a data set, and for each fold's intervals."""
    counts = datasets.load_table(name).to_frame()
    relative_abundances = counts.div(counts.sum(axis=1), axis=0)
    inoculum = datasets.load_table(name, "inoculum").to_frame().loc[counts.index] > 0
    community_ids = datasets.load_metadata(name)["community"][counts.index]
    means = relative_abundances.groupby(community_ids).mean()
    members = inoculum.groupby(community_ids).first()
    fold_indices = create_rng(0, name).permutation(len(means)) % _FOLD_COUNT
    for fold_index in range(_FOLD_COUNT):
        held_out_ids = means.index[fold_indices == fold_index]
        is_held_out = community_ids.isin(held_out_ids)
        training = relative_abundances[~is_held_out]
        assemblages = inoculum[~is_held_out]
        estimator = create_estimator().fit(training, groups=community_ids, assemblages=assemblages)
        yield from _compute_change_errors(estimator, members, means, held_out_ids)
        presence = inoculum[is_held_out & (inoculum.sum(axis=1) > 1)]
        predicted = estimator.predict_intervals(presence, training, assemblages=assemblages, full_output=True)
        yield {"change": "intervals", **_summarize_intervals(predicted, relative_abundances)}


def measure_community_changes() -> pd.DataFrame:
    """Measure Bray-Curtis error against the mean of the replicates, with the resulting community held out in 8 folds.

    `renormalised` starts from the measured community before the change. Intervals are of single held-out cultures.
    """
    names = ("friedman-soil", "ishizawa-duckweed")
    rows = [{"set": name, **row} for name in names for row in _cross_validate_changes(name)]
    grouped = pd.DataFrame(rows).groupby(["set", "change"])
    table = grouped.mean().assign(cases=grouped.size())
    return table.assign(ratio=table["predicted"] / table[["renormalised", "no-interaction model"]].min(axis=1))


def measure_cohort_intervals() -> pd.DataFrame:
    """Measure 90% prediction intervals on every fifth sample, which is held out of fitting."""
    rows = {}
    for name in ("cnode-human-gut", "cnode-soil-vivo", "hmp-stool-gcn", "metaml-stool"):
        table, is_test = load_train_test_split(name)
        relative_abundances = pd.DataFrame(table.relative_abundances.toarray(), table.samples, table.features)
        training = relative_abundances[~is_test]
        estimator = create_estimator().fit(training)
        predicted = estimator.predict_intervals(relative_abundances[is_test], training, full_output=True)
        rows[name] = _summarize_intervals(predicted, relative_abundances)
    return pd.DataFrame(rows).T


def _evaluate_planted_pair(counts: pd.DataFrame, rng: np.random.Generator) -> dict[str, float]:
    planted = plant_redundant_pair(counts, rng)
    pairs = create_estimator().fit(planted.frame).compute_pairwise_keystoneness(planted.frame)
    is_planted = pairs["first"].isin(PAIR) & pairs["second"].isin(PAIR)
    planted_pair = pairs[is_planted]
    other_pairs = pairs[~is_planted]
    return {
        "first": (planted_pair["excess"] > other_pairs["excess"].max()).any(),
        "among those paired": is_planted.any(),
        "supported": (planted_pair["supported"] == "yes").any(),
        "joint over true": planted_pair["joint"].mean() / planted.score,
        "others supported": (other_pairs["supported"] == "yes").sum(),
    }


def measure_simulated_pairs() -> pd.DataFrame:
    """Measure the detection of a planted redundant pair among the top 30 taxa, in 20 runs. A tie is not first."""
    simulators = {
        "Lotka-Volterra, 30 taxa": lambda rng: simulate_lotka_volterra(rng, weak_effect_scale=0.01).counts,
        "log-normal, 60 taxa": lambda rng: build_frame(simulate_lognormal(rng, 200, 10)),
    }
    rows = {
        name: pd.DataFrame([_evaluate_planted_pair(simulate(rng), rng) for rng in map(create_rng, SEEDS)]).mean()
        for name, simulate in simulators.items()
    }
    return pd.DataFrame(rows).T


def measure_planted_pairs() -> pd.DataFrame:
    """Measure the detection of a redundant pair planted in real cohorts, in five runs each."""
    rows = {
        name: pd.DataFrame([_evaluate_planted_pair(counts, create_rng(seed, name)) for seed in SEEDS[:5]]).mean()
        for name, counts in load_real_cohorts().items()
    }
    return pd.DataFrame(rows).T


def time_pairwise_keystoneness() -> pd.DataFrame:
    """Time single and double removals on metaml-stool, in seconds, as the best of two calls."""
    counts = datasets.load_table("metaml-stool").to_frame()
    prevalent_taxa = list((counts > 0).sum().nlargest(30).index)
    rows = {}
    for method in ("auto", "cnode2"):
        estimator = create_estimator(method).fit(counts)
        score_pairs = estimator.compute_pairwise_keystoneness
        rows[method] = {
            "single removals": measure_best_time(2, estimator.compute_keystoneness, counts),
            "pairs of the top 30": measure_best_time(2, score_pairs, counts),
            "pairs of the commonest 30": measure_best_time(2, score_pairs, counts, features=prevalent_taxa),
        }
    return pd.DataFrame(rows).T


SIMULATED = [measure_simulated_edges, measure_false_edges, measure_simulated_pairs]
REAL = [
    measure_planted_edges,
    measure_edge_replication,
    measure_community_changes,
    measure_cohort_intervals,
    measure_planted_pairs,
    time_pairwise_keystoneness,
]
