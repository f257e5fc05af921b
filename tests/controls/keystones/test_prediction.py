"""Controls of held-out errors, prediction intervals and the out-of-distribution flag `far`."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import build_frame
from benchmarks.control_cohorts import shuffle_taxa, simulate_independent_taxa
from benchmarks.keystone_analysis import fit_estimator
from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.reports.keystones.model_fit import describe_fits
from tests.helpers import assert_input_error


def get_fit_summary(estimator):
    return estimator.model_.habitats[""].fit


def test_intervals_cover_new_samples_and_outliers_are_flagged(cohort):
    model, _, planted = cohort
    estimator = KeystoneEstimator.from_model(model)
    training = planted.frame[:300]
    counts = planted.frame[300:].copy()
    counts.iloc[0] = 1.0 * (counts.iloc[0] == 0) / (counts.iloc[0] == 0).sum()
    result = estimator.predict_intervals(counts, training, full_output=True)
    intervals = result.intervals.set_index(["sample_id", "feature_id"])
    observed = counts.div(counts.sum(axis=1), axis=0).stack()[intervals.index]
    assert len(intervals) == np.count_nonzero(counts)
    assert observed.between(intervals["lower"], intervals["upper"]).mean() == pytest.approx(0.9, abs=0.03)
    distances = ((training > 0) != (counts.iloc[0] > 0)).sum(axis=1)
    outlier = result.samples.iloc[0][["far", "nearest_sample", "taxa_differing"]]
    assert outlier.tolist() == ["yes", distances.idxmin(), distances.min()]
    assert (result.samples["far"] == "yes").mean() < 0.12
    with assert_input_error("fitted to 300 samples", "has 20"):
        estimator.predict_intervals(counts, training[:20])
    with assert_input_error("other taxa or abundances", "'s0000'"):
        estimator.predict_intervals(counts, shuffle_taxa(training, np.random.default_rng(0)))


def test_held_out_error_matches_the_error_on_new_samples(communities):
    counts = communities.table.to_frame()
    observed = counts[70:].div(counts[70:].sum(axis=1), axis=0)
    estimator = fit_estimator(counts[:70], method="cnode2")
    error = (estimator.predict_composition(observed) - observed).abs().sum(axis=1).mean() / 2
    fit = get_fit_summary(estimator)
    assert error == pytest.approx(fit.held_out_error, rel=0.35)
    assert fit.beats_no_interactions
    assert fit.held_out_error < fit.no_interaction_error / 1.5


def test_repeated_samples_do_not_lower_the_held_out_error():
    rng = np.random.default_rng(0)
    subjects = simulate_independent_taxa(rng, 20, 15, noise=1)
    counts = build_frame(np.repeat(subjects.to_numpy(), 5, axis=0) * rng.lognormal(0, 0.05, (100, 15)))
    labels = pd.Series(np.arange(100) // 5, counts.index, name="subject")
    for groups in (None, labels):
        fit = get_fit_summary(fit_estimator(counts, groups=groups, method="mlp"))
        assert not fit.beats_no_interactions
        assert fit.held_out_error > 0.25
    with assert_input_error("same value", "'subject'"):
        fit_estimator(counts, groups=labels * 0)


@pytest.fixture(scope="module")
def aging_cohort():
    """Counts of independent taxa whose log abundances are linear in age, and the ages."""
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 60, 200)
    counts = simulate_independent_taxa(rng, 200, 12, noise=0.3) * np.exp(np.outer((age - 40) / 20, rng.normal(size=12)))
    return counts, pd.DataFrame({"age": age}, counts.index)


def test_covariate_effect_is_not_attributed_to_interactions(aging_cohort):
    counts, ages = aging_cohort
    null_fit = get_fit_summary(fit_estimator(counts, ages, method="log-linear"))
    assert not null_fit.beats_no_interactions
    assert null_fit.gain < 0.02
    interacting = counts * np.exp(np.outer(counts["t000"] > 0, np.arange(12) % 3 - 1))
    fit = get_fit_summary(fit_estimator(interacting, ages, method="log-linear"))
    assert fit.beats_no_interactions
    assert fit.gain > 0.1
    assert "(perceptron)" in describe_fits({"": fit})
    assert "with the covariates and no" in describe_fits({"": fit})


def test_covariate_extrapolation_is_flagged_or_rejected(aging_cohort, short_perceptron_training):
    counts, ages = aging_cohort
    estimator = fit_estimator(counts, ages, method="mlp")
    result = estimator.predict_intervals(counts[:2], counts, ages[:2].assign(age=[40, 62]), full_output=True)
    assert result.samples["far"].tolist() == ["no", "yes"]
    with assert_input_error("'age'", f"from {ages['age'].min():g} to {ages['age'].max():g}", "'500'", "'s0001'"):
        estimator.predict_composition(counts[:2], ages[:2].assign(age=[40, 500]))
