import numpy as np
import pandas as pd
import pytest
from scipy import stats

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.inference.removal_pairs import (
    average_replicates,
    find_removal_pairs,
    predict_removal_pairs,
)
from q2_keystone_mst.core.keystones.inference.validation import summarize_validation


def test_pairs_differ_by_one_taxon_and_replicates_are_averaged():
    values = [[1, 1, 2, 0], [1, 3, 0, 0], [3, 1, 0, 0], [1, 0, 0, 0], [0, 1, 1, 1]]
    averaged = average_replicates(Communities.from_table(Table.build(values, list("vwxyz"), list("abcd"))))
    assert averaged.table.to_frame().loc["w"].tolist() == [0.5, 0.5, 0, 0]
    assert find_removal_pairs(averaged).to_numpy().tolist() == [[0, 1, 2]]


def test_predictions_do_not_depend_on_held_out_samples():
    rng = np.random.default_rng(0)
    assemblages = (np.arange(1, 64)[:, None] >> np.arange(6)) & 1
    effects = rng.normal(0, 0.15, (6, 6)) * (1 - np.eye(6))
    values = np.array([np.linalg.solve(np.eye(6) - effects * row * row[:, None], row) * row for row in assemblages])

    def predict_first_fold():
        communities = Communities.from_table(Table.build(values, range(63), range(6)))
        return predict_removal_pairs(communities, "steady-state", 3, 0, only=0)

    pairs = predict_first_fold()
    summary = summarize_validation(pairs).loc["predicted"]
    assert summary.spearman == pytest.approx(stats.spearmanr(pairs["predicted"], pairs["measured"]).statistic)
    assert summary.spearman > 0.9
    assert summary.community_error < 0.3 * summary.no_interaction_error
    values[pairs["after_sample_id"].astype(int)] *= rng.lognormal(0, 1, 6)
    actual, expected = (table["predicted"] / (1 - table["abundance"]) for table in (predict_first_fold(), pairs))
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_hit_rate_is_averaged_over_tied_predictions():
    pairs = pd.DataFrame(
        {
            "sample_id": list("aabbc"),
            "measured": [0.2, 0.1, 0.2, 0.1, 0.3],
            "predicted": [0.1, 0.1, 0.3, 0.1, 0.0],
            "abundance": [0.1, 0.2, 0.1, 0.2, 0.5],
        }
    )
    assert summarize_validation(pairs)["top_hit_rate"].to_dict() == {"predicted": 0.75, "abundance": 0}
