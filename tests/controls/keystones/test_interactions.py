"""Controls of edges, their confidence intervals, exclusions and redundant pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.cohorts import KEYSTONE, PAIR, build_frame, plant_keystone, simulate_batches, simulate_lognormal
from benchmarks.control_cohorts import simulate_independent_taxa
from benchmarks.keystone_analysis import fit_estimator, get_significant
from benchmarks.lotka_volterra import simulate_lotka_volterra
from tests.core.keystones.inference.helpers import fit_network, get_supported_edges
from tests.helpers import compute_expected_bray_curtis

pytestmark = pytest.mark.usefixtures("short_perceptron_training")


@pytest.mark.parametrize("seed", range(3))
def test_lotka_volterra_edges_have_the_sign_of_the_interaction_matrix(seed):
    cohort = simulate_lotka_volterra(np.random.default_rng(seed), sample_count=200, strong_edge_count=10)
    edges = get_supported_edges(fit_network(cohort.counts))
    is_correct = np.sign(edges["effect"]) == np.sign(cohort.matrix).stack()[edges.index]
    assert is_correct.sum() >= 6
    assert (~is_correct).sum() <= 1
    assert (edges["lower"] * edges["upper"] > 0).all()


def test_rarest_taxon_has_no_edge_to_the_next_rarest():
    counts = simulate_independent_taxa(np.random.default_rng(0), taxon_count=20) * np.r_[0.01, 0.03, np.ones(18)]
    assert get_supported_edges(fit_network(counts)).empty


def test_intervals_cover_planted_effects():
    rng = np.random.default_rng(2)
    planted = plant_keystone(build_frame(simulate_lognormal(rng, 300, 10)), rng)
    edges = fit_network(planted.frame).edges.set_index(["source", "target"]).loc[KEYSTONE]
    truth = planted.effects[edges.index]
    is_covered = truth.between(edges["lower"], edges["upper"])
    assert 0.8 <= is_covered.mean() < 1
    assert is_covered[truth == 0].mean() >= 0.8
    assert stats.linregress(truth, edges["effect"]).slope == pytest.approx(1, abs=0.15)


def test_edges_are_adjusted_for_model_covariates():
    rng = np.random.default_rng(3)
    counts = simulate_independent_taxa(rng)
    batches = pd.Series(np.arange(240) % 2, counts.index, name="batch")
    counts["t000"] = 1.0 * (rng.random(240) < np.where(batches, 0.8, 0.2))
    counts["t001"] *= np.exp(batches)
    assert list(get_supported_edges(fit_network(counts)).index) == [("t000", "t001")]
    assert get_supported_edges(fit_network(counts, batches.astype(str))).empty


def test_repeated_samples_give_no_significant_edge():
    rng = np.random.default_rng(4)
    subjects = simulate_independent_taxa(rng, sample_count=30, taxon_count=20, noise=1)
    counts = build_frame(np.repeat(subjects.to_numpy(), 8, axis=0) * rng.lognormal(0, 0.2, (240, 20)))
    for groups in (None, pd.Series(np.arange(240) // 8, counts.index, name="subject")):
        assert get_supported_edges(fit_network(counts, None, groups)).empty


@pytest.mark.parametrize("method", ["log-linear", "steady-state"])
def test_redundant_pair_is_significant_and_additive_pair_is_not(method):
    rng = np.random.default_rng(6)
    background = simulate_independent_taxa(rng, 300, 20, 0.3)
    present = rng.random((300, 4)) < 0.6
    effects = rng.choice([-1.2, 0, 0, 0, 1.2], (3, 20))
    without_pair = background * np.exp(present[:, :2] @ effects[:2])
    counts = without_pair * np.exp(np.outer(present[:, 2:].any(axis=1), effects[2]))
    samples = counts.index[present[:, 2:].all(axis=1)]
    impacts = [compute_expected_bray_curtis(counts.loc[sample], without_pair.loc[sample]) for sample in samples]
    counts[["keystone 1", "keystone 2", *PAIR]] = 0.02 * present * rng.lognormal(0, 0.3, present.shape)
    pairs = fit_estimator(counts, method=method).compute_pairwise_keystoneness(counts)
    top_pair = pairs.iloc[0]
    assert top_pair[["first", "second", "basis"]].tolist() == [*PAIR, "samples"]
    assert top_pair["joint"] == pytest.approx(np.median(impacts), rel=0.15)
    assert top_pair["first_alone"] < top_pair["joint"] / 5
    assert len(get_significant(pairs)) == 1
    assert pairs["excess"].iloc[1] < top_pair["excess"] / 3


def test_batch_effects_give_no_significant_pair():
    counts = build_frame(simulate_batches(np.random.default_rng(7))[0])
    pairs = fit_estimator(counts, method="log-linear").compute_pairwise_keystoneness(counts, top=15)
    assert len(pairs) == 105
    assert pairs["joint"].min() > 0
    assert set(pairs["supported"]) == {"no"}


def test_only_true_exclusion_is_listed_among_many_rare_taxa():
    rng = np.random.default_rng(0)
    counts = build_frame(rng.lognormal(size=(200, 60)) * (rng.random((200, 60)) < 0.25))
    counts["t000"] = 1.0 * (rng.random(200) < 0.5)
    counts["t001"] = 1.0 * (counts["t000"] == 0) * (rng.random(200) < 0.8)
    assert fit_network(counts).exclusions[["first", "second"]].to_numpy().tolist() == [["t000", "t001"]]
