"""Controls of `test-keystones` on a second cohort: ranks, significance and agreement in direction."""

import numpy as np
import pytest

from benchmarks.cohorts import KEYSTONE
from benchmarks.control_cohorts import shuffle_taxa, simulate_keystone_cohorts
from benchmarks.keystone_analysis import fit_estimator, get_significant


@pytest.fixture(scope="module")
def cohorts():
    """A discovery cohort, one with the same effects, and one with the opposite effects."""
    return simulate_keystone_cohorts(np.random.default_rng(0), (1, 1, -1))


@pytest.mark.parametrize(("method", "min_agreement"), [("log-linear", 0.8), ("mlp", 0.3)])
def test_only_effects_of_the_same_direction_replicate(cohorts, method, min_agreement, request):
    if method == "log-linear":
        request.getfixturevalue("short_perceptron_training")
    estimator = fit_estimator(cohorts[0], method=method)
    same, opposite = (estimator.rank_keystones(counts) for counts in cohorts[1:])
    assert get_significant(same) == [KEYSTONE]
    assert same["direction_agreement"][KEYSTONE] > min_agreement
    assert get_significant(opposite) == []
    assert opposite["direction_agreement"][KEYSTONE] < -min_agreement


def test_ranks_in_shuffled_cohort_are_independent_of_the_model(cohorts, short_perceptron_training):
    estimator = fit_estimator(cohorts[0], method="log-linear")
    discovery = estimator.rank_keystones(cohorts[0])
    shuffled = estimator.rank_keystones(shuffle_taxa(cohorts[0], np.random.default_rng(0)))
    assert get_significant(shuffled) == []
    assert shuffled["median"][KEYSTONE] < discovery["median"][KEYSTONE] / 5
    assert abs(shuffled["rank"].corr(discovery["rank"], "spearman")) < 0.5
