"""Negative and positive controls of `KeystoneEstimator` with its default method, which is selected automatically."""

import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst import KeystoneEstimator

KEYSTONE = 2


@pytest.mark.filterwarnings("ignore:.*does not beat one with no interactions")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("effect", "expected_keystones"), [(0, []), (1, [KEYSTONE])])
def test_default_method_reports_interactions_only_if_they_are_planted(seed, effect, expected_keystones):
    rng = np.random.default_rng(seed)
    is_present = rng.random((120, 14)) < 0.7
    log_abundances = rng.normal(0, 0.3, is_present.shape)
    log_abundances[:, 3:9] += effect * np.outer(is_present[:, KEYSTONE], [1, -1, 1, -1, 1, -1])
    counts = pd.DataFrame(rng.poisson(500 * np.exp(log_abundances)) * is_present)

    estimator = KeystoneEstimator().fit(counts)
    fit = estimator.model_.habitats[""].fit
    assert fit.method == "log-linear"
    assert fit.beats_no_interactions == bool(effect)
    ranking = estimator.rank_keystones(counts)
    assert list(ranking.index[ranking["supported"] == "yes"]) == expected_keystones
