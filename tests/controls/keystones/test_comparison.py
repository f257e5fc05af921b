"""Controls of `compare-keystones`: differences in effects and in prevalence."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import KEYSTONE
from benchmarks.control_cohorts import (
    concatenate_cohorts,
    simulate_keystone_cohorts,
    simulate_subjects,
    simulate_treatments,
)
from benchmarks.keystone_analysis import compare_groups, fit_estimator, get_significant

pytestmark = pytest.mark.usefixtures("short_perceptron_training")


def fit_and_score(counts, **parameters):
    return fit_estimator(counts, method="log-linear", **parameters).compute_keystoneness(counts, full_output=True)


def test_treatments_that_only_shift_abundances_differ_in_no_effect():
    counts, treatments = simulate_treatments(np.random.default_rng(0))
    comparison = compare_groups(fit_and_score(counts), treatments)
    assert comparison["q_value"].count() > 0
    assert get_significant(comparison) == []


@pytest.mark.parametrize(
    ("multipliers", "group_shift", "expected"), [((0, 1), 0, [KEYSTONE]), ((1, 1), 0.7, [])], ids=["one group", "both"]
)
def test_keystone_differs_only_if_its_effects_differ(multipliers, group_shift, expected):
    cohorts = simulate_keystone_cohorts(np.random.default_rng(0), multipliers, group_shift=group_shift)
    counts, labels = concatenate_cohorts(cohorts)
    keystoneness = fit_and_score(counts, max_taxa=55)
    for table in (None, counts):
        comparison = compare_groups(keystoneness, labels, table)
        assert get_significant(comparison) == expected
        assert comparison["status"][KEYSTONE] == "tested"
        if expected:
            assert comparison["median_group"][KEYSTONE] > 5 * comparison["median_reference"][KEYSTONE]


def test_prevalence_test_allows_for_undeclared_subjects():
    counts = simulate_subjects(np.random.default_rng(0), 40, correlation=(0.7, 1.0))
    labels = pd.Series(np.repeat(["a", "b"], 120), counts.index, name="group")
    counts["marker"] = 20 * (labels == "b")
    comparison = compare_groups(fit_and_score(counts), labels)
    assert get_significant(comparison, "prevalence_q_value") == ["marker"]
    assert get_significant(comparison) == []
