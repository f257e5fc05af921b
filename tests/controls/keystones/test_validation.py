"""Controls of the accuracy that `validate-keystones` reports."""

import numpy as np

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.keystones.inference.validation import join_with_truth, summarize_validation


def test_accuracy_is_high_against_the_truth_and_at_chance_against_a_permutation(models, communities, simulation):
    scores = KeystoneEstimator.from_model(models["steady-state"]).compute_keystoneness(simulation.table.to_frame())
    truth = simulation.structural.scores
    permuted = truth.assign(keystoneness=np.random.default_rng(0).permutation(truth["keystoneness"]))
    real, null = (summarize_validation(join_with_truth(scores, table)).loc["predicted"] for table in (truth, permuted))
    assert real["spearman"] > 0.9
    assert real["top_hit_rate"] > 0.7
    assert abs(null["spearman"]) < 0.1
    assert null["top_hit_rate"] < 2 / communities.richness.mean()
