import numpy as np
import pandas as pd
import pytest
from scipy import stats

from q2_keystone_mst.core.keystones.inference.ranking import rank_keystones
from q2_keystone_mst.core.stats.fdr import compute_q_values
from tests.helpers import assert_input_error, build_keystoneness


def test_ranking_matches_scipy():
    scores = pd.DataFrame(np.random.default_rng(0).random((20, 4)), columns=list("abcd"))
    scores.loc[2:, "c"] = np.nan
    scores.loc[1:, "d"] = np.nan
    ranking = rank_keystones(build_keystoneness(scores.assign(UNCLASSIFIED=1.0)))
    assert list(ranking.index) == list(scores[["a", "b", "c"]].median().sort_values(ascending=False).index)
    assert ranking["rank"].tolist() == [1, 2, 3]
    assert ranking["prevalence"]["c"] == 0.1
    assert ranking["mad"]["a"] == pytest.approx(stats.median_abs_deviation(scores["a"]))
    with assert_input_error("min_prevalence"):
        rank_keystones(build_keystoneness(pd.DataFrame(np.where(np.eye(20), 0.1, np.nan))))


def test_q_values_are_rounded_as_displayed():
    np.testing.assert_array_equal(compute_q_values(pd.Series([0.025000000000000355, 0.9, np.nan])), [0.05, 0.9, np.nan])
