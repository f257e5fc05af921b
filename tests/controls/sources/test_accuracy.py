"""Held-out accuracy, the report of indistinguishable sources, and the calls of a fitted model."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs
from scipy.stats import binomtest

from benchmarks.source_control_data import simulate_labelled_samples
from benchmarks.source_controls import INDISTINGUISHABLE, fit_first_samples, measure_accuracy_claims
from benchmarks.trackers import wrap_model
from q2_keystone_mst.reports.sources.contributions import build_contributions_report

pytestmark = pytest.mark.filterwarnings(f"ignore:Sources .* {INDISTINGUISHABLE}")


def build_report(model, sinks):
    return build_contributions_report(wrap_model(model).predict_proportions(sinks, full_output=True), None)


@pytest.mark.parametrize("objective", ["classification", "mixture"])
def test_random_labels_have_chance_accuracy_and_no_calls(objective):
    table, biomes = simulate_labelled_samples({"A": 0, "B": 0}, 50, seed=0)
    model, sinks = fit_first_samples(table, biomes, 60, objective)
    accuracy = model.summary.top1
    assert accuracy == pytest.approx(0.5, abs=0.15)
    report = build_report(model, sinks)
    assert (f"{accuracy:.0%}", "of 60 held-out source samples called right, against 50% by chance") in report.metrics
    p_value = binomtest(round(60 * accuracy), 60, alternative="greater").pvalue
    assert report.summary.startswith(f"The sources {INDISTINGUISHABLE}")
    assert f"p = {p_value:.2g}" in report.summary
    calls = wrap_model(model).predict_biomes(sinks)
    assert (calls["biome"] == "root").all()
    assert calls["confidence"].isna().all()
    assert calls["top_probability"].max() < 0.7


def test_distinct_sources_have_high_accuracy_and_correct_calls():
    table, biomes = simulate_labelled_samples({"A": 1, "B": 1}, 50, seed=0)
    claims = measure_accuracy_claims(*fit_first_samples(table, biomes, 60, "classification"), biomes)
    assert claims == {"held-out accuracy": 1, INDISTINGUISHABLE: False, "called": 1, "called wrongly": 0}


def test_only_the_identical_sources_among_several_are_merged_and_uncalled(four_sources):
    model = four_sources.model
    assert model.indistinguishable_groups == [["root:A", "root:B"]]
    assert model.summary.top1 == pytest.approx(0.75, abs=0.13)
    calls = wrap_model(model).predict_biomes(four_sources.sinks)["biome"]
    truth = four_sources.biomes[calls.index]
    assert calls.tolist() == np.where(truth.isin(["A", "B"]), "root", "root:" + truth).tolist()
    report = build_report(replace(model, objective="classification"), four_sources.sinks)
    assert f"'A + B' are sources that {INDISTINGUISHABLE}" in " ".join(report.notes)


@pytest.mark.parametrize(
    ("chance", "sample_count", "top1", "expected", "has_accuracy"),
    [
        (0.9, 100, 0.9, f"The sources {INDISTINGUISHABLE}", True),
        (0.5, 4, 1.0, "no accuracy could show", True),
        (1.0, 20, 1.0, "only one source", False),
        (None, 60, None, "Fit it again", False),
    ],
    ids=["imbalanced", "too few samples", "one source", "migrated"],
)
def test_trivial_accuracy_is_not_reported_as_evidence(four_sources, chance, sample_count, top1, expected, has_accuracy):
    model = four_sources.model
    summary = structs.replace(model.summary, held_out_sample_count=sample_count, top1=top1, chance_top1=chance)
    report = build_report(replace(model, summary=summary), four_sources.sinks)
    assert expected in " ".join([report.summary, *report.notes])
    assert any("called right" in label for _, label in report.metrics) == has_accuracy
