"""Top-1, detection limits and misclassified samples of `evaluate-sources`."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from benchmarks.source_control_data import simulate_labelled_samples
from benchmarks.source_controls import INDISTINGUISHABLE, evaluate_two_folds
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.evaluation.detection import SPIKE_PROPORTIONS, compute_detection_limit
from q2_keystone_mst.core.sources.simulation import BIOMES
from q2_keystone_mst.reports.sources.evaluation import build_evaluation_report


def get_limit_metric(report):
    return next(metric for metric in report.metrics if "detection limit" in metric[1])


def test_random_labels_have_chance_accuracy_no_detection_limit_and_no_listed_samples():
    evaluation = evaluate_two_folds(*simulate_labelled_samples({"A": 0, "B": 0}, 20, seed=0))
    report = build_evaluation_report(evaluation)
    scores = evaluation.layers.iloc[-1]
    assert scores["top1"] == pytest.approx(0.5, abs=0.2)
    assert scores["chance_top1"] == 0.5
    assert report.summary.startswith(f"The sources {INDISTINGUISHABLE}")
    assert report.severity == "caution"
    assert np.isnan(scores["detection_limit"])
    assert get_limit_metric(report)[0] == "over 50%"
    assert evaluation.misclassified_samples.empty


def test_distinct_sources_have_high_accuracy_and_no_listed_samples(study):
    evaluation = evaluate_two_folds(Table.from_frame(study.sources[:20]), study.biomes[:20])
    report = build_evaluation_report(evaluation)
    scores = evaluation.layers.iloc[-1]
    assert scores["top1"] == 1
    assert scores["detection_limit"] <= 0.05
    assert evaluation.misclassified_samples.empty
    assert report.severity == "good"
    assert INDISTINGUISHABLE not in " ".join([report.summary, *report.notes])


def test_a_wrong_label_is_listed_and_a_single_sample_is_untestable(study):
    biomes = study.biomes[:41].copy()
    biomes["source000"] = BIOMES[2]
    result = evaluate_two_folds(Table.from_frame(study.sources[:41]), biomes)
    expected = ["source000", "root:Host", "root:Environment"]
    assert result.misclassified_samples.iloc[0][["sample-id", "biome", "called"]].tolist() == expected
    assert result.biomes.set_index("biome")["status"][BIOMES[4]] == "untestable"
    deepest = result.layers.iloc[-1]
    assert deepest["samples"] == 40 == result.confusion.query("layer == 3")["samples"].sum()
    assert 0.9 <= deepest["top1"] <= 39 / 40
    assert deepest["misassigned"] < 0.2
    # The mislabelled sample is soil in the background of soil's blanks, which raises only that source's limit.
    biome_scores = result.biomes.set_index("biome")
    assert (biome_scores.loc[list(BIOMES[1:4]), "detection_limit"] <= 0.05).all()
    assert biome_scores.loc[BIOMES[0], "detection_limit_lower"] >= 0.05


def test_the_reported_limit_is_that_of_the_least_detectable_source(study):
    biomes = pd.Series(["Soil"] * 10 + ["Left", "Right"] * 5, study.sources.index[:20])
    evaluation = evaluate_two_folds(Table.from_frame(study.sources[:20]), biomes)
    limits = evaluation.biomes.set_index("biome")["detection_limit_lower"]
    assert limits["root:Soil"] <= 0.02
    assert evaluation.layers["detection_limit_lower"].item() == limits.max() == 0.5
    assert evaluation.layers["top1"].item() < 1
    assert evaluation.misclassified_samples.empty
    for values, expected in (
        ([0.02, 0.2, 0.01], ("20%", "detection limit of the least detectable source, Right")),
        ([np.nan, 0.2, 0.01], ("over 50%", "detection limit of the least detectable source, Left")),
        ([0.01, 0.01, 0.01], ("1% or less", "detection limit of every source measured")),
    ):
        evaluation.biomes["detection_limit"] = values
        assert get_limit_metric(build_evaluation_report(evaluation)) == expected


@pytest.mark.parametrize("noise", [0.001, 0.03, 0.1, 0.3])
def test_the_limit_brackets_that_of_a_normal_error(noise):
    proportions = np.repeat([0, *SPIKE_PROPORTIONS], 2000)
    limit = pd.Series(compute_detection_limit(proportions, np.random.default_rng(0).normal(proportions, noise)))
    expected = noise * (norm.ppf(0.95) + norm.ppf(0.8))
    edges = np.r_[0, SPIKE_PROPORTIONS, np.nan]
    index = np.searchsorted(SPIKE_PROPORTIONS, expected)
    np.testing.assert_array_equal(limit[["detection_limit_lower", "detection_limit"]], edges[index : index + 2])


def test_no_limit_is_measured_without_blanks():
    assert compute_detection_limit(np.array(SPIKE_PROPORTIONS), np.array(SPIKE_PROPORTIONS)) == {}
