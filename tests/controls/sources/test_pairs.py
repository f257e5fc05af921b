"""The test of each sink's paired source against unrelated ones."""

import numpy as np
import pytest

from benchmarks.source_control_data import simulate_paired_cohort
from benchmarks.trackers import create_tracker
from q2_keystone_mst.core.sources.results.contributions import UNKNOWN_CAUSES
from q2_keystone_mst.core.sources.unmixing.pairs.cohort import compute_cohort_tests

FAMILY_COUNT = 24


def track_cohort(has_transfer):
    sources, sinks, biomes, pairs, truth = simulate_paired_cohort(FAMILY_COUNT, has_transfer, seed=0)
    tracker = create_tracker().fit(sources, biomes)
    return tracker.predict_paired_proportions(sinks, sources, biomes, pairs, full_output=True), truth


def test_true_pairs_have_accurate_proportions_and_are_significant():
    result, truth = track_cohort(has_transfer=True)
    result.validate()
    unknown = result.unknown[list(UNKNOWN_CAUSES)].sum(axis=1)
    errors = np.abs(np.c_[result.proportions[["root:mother", "root:ward"]], unknown] - truth)
    assert errors.mean() < 0.025
    assert errors.max() < 0.07
    pairing = result.pairing
    assert list(pairing)[:5] == ["sample-id", "biome", "share", "unrelated", "p_value"]
    np.testing.assert_allclose(pairing["share"], result.proportions["root:mother"], atol=1e-5)
    assert pairing["p_value"].median() == pytest.approx(1 / FAMILY_COUNT, abs=1e-5)
    assert pairing["unrelated"].max() < 0.2
    assert compute_cohort_tests(pairing)["p_value"]["root:mother"] < 1e-3


def test_false_pairs_are_not_significant():
    pairing = track_cohort(has_transfer=False)[0].pairing
    assert (pairing["p_value"] <= 0.05).sum() <= 2
    assert compute_cohort_tests(pairing)["p_value"]["root:mother"] > 0.05
