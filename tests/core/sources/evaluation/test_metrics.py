import numpy as np
import pytest
from sklearn import metrics

from q2_keystone_mst.core.sources.evaluation.metrics import THRESHOLDS, ThresholdCurves


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=300)[:, None] == np.arange(3)
    estimates = (0.3 * truth + 0.69 * rng.random(truth.shape)).round(2)
    curves = ThresholdCurves(estimates, truth)
    assert curves.compute_scores([1])["auc"] == pytest.approx(metrics.roc_auc_score(truth[:, 1], estimates[:, 1]))
    scores = curves.compute_scores()
    assert scores["accuracy"] == pytest.approx(1 - metrics.hamming_loss(truth, estimates >= 0.5))
    expected = [
        metrics.precision_recall_fscore_support(truth, estimates >= threshold - 1e-9, average="macro")[:2]
        for threshold in THRESHOLDS[:90]
    ]
    assert (scores["precision"], scores["recall"]) == pytest.approx(expected[50])
    f_scores = [2 * precision * recall / (precision + recall) for precision, recall in expected]
    assert scores["f_max"] == pytest.approx(max(f_scores))


def test_a_single_biome_has_no_auc():
    scores = ThresholdCurves(np.array([[0.9], [0.4]]), np.ones((2, 1), bool)).compute_scores()
    assert np.isnan(scores["auc"])
    assert scores["recall"] == 0.5
