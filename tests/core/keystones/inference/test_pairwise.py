from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.keystones.scoring import double_removal
from tests.helpers import assert_input_error, compute_expected_bray_curtis


@pytest.mark.parametrize("method", ["cnode2", "steady-state", "mlp"])
def test_pair_scores_match_their_definitions(models, communities, method):
    estimator = KeystoneEstimator.from_model(models[method])
    counts = communities.table.to_frame()[:9]
    observed = counts.div(counts.sum(axis=1), axis=0)
    intact = estimator.predict_composition(counts)

    def compute_scores(after, removed, samples):
        null = intact.assign(**dict.fromkeys(removed, 0))
        impacts = [compute_expected_bray_curtis(after.loc[sample], null.loc[sample]) for sample in samples]
        return impacts * (1 - observed.loc[samples, removed].sum(axis=1))

    taxa = ["taxon02", "taxon05", "taxon06", "taxon11"]
    single_removals = {taxon: estimator.predict_composition(counts, remove=taxon) for taxon in taxa}
    pairs = estimator.compute_pairwise_keystoneness(counts, features=taxa[::-1]).set_index(["first", "second"])
    assert len(pairs) == 6
    assert pairs["excess"].dropna().is_monotonic_decreasing
    for first, second in combinations(taxa, 2):
        row = pairs.loc[first, second]
        both = [first, second]
        samples = observed.index[observed[both].all(axis=1)]
        assert row["samples"] == len(samples)
        assert row["status"].startswith("untestable" if len(samples) else "not scored")
        if len(samples):
            joint = compute_scores(estimator.predict_composition(counts, remove=both), both, samples)
            product = (single_removals[first] * single_removals[second] / intact).fillna(0)
            additive = compute_scores(product, both, samples)
            expected = [joint, additive, joint - additive, compute_scores(single_removals[second], [second], samples)]
            actual = row[["joint", "expected", "excess", "second_alone"]].astype(float)
            np.testing.assert_allclose(actual, np.median(expected, axis=1), atol=3e-6)


def test_pair_scores_do_not_depend_on_batch_size(models, communities, monkeypatch):
    estimator = KeystoneEstimator.from_model(models["mlp"])
    counts = communities.table.to_frame()
    expected = estimator.compute_pairwise_keystoneness(counts, top=5)
    monkeypatch.setattr(double_removal, "_MAX_CHUNK_PAIRS", 2)
    pd.testing.assert_frame_equal(estimator.compute_pairwise_keystoneness(counts, top=5), expected, atol=1e-6)


def test_invalid_features_are_rejected(models, communities):
    estimator = KeystoneEstimator.from_model(models["mlp"])
    counts = communities.table.to_frame()
    with assert_input_error("from 2 to", "'taxon01'"):
        estimator.compute_pairwise_keystoneness(counts, features=["taxon01", "taxon01"])
    with assert_input_error("`features`", "For 'Taxon01', did you mean 'taxon01'"):
        estimator.compute_pairwise_keystoneness(counts, features=["Taxon01", "taxon02"])
