import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.evaluation.cross_validation import (
    CrossValidationPlan,
    collect_evaluation,
    evaluate_fold,
)
from q2_keystone_mst.core.sources.fitting import FitOptions
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.simulation import BIOMES
from tests.helpers import assert_input_error


def evaluate_plan(plan, objective="classification"):
    parts = [evaluate_fold(plan, fold, None, FitOptions(objective)) for fold in range(plan.fold_count)]
    return collect_evaluation(plan, objective, parts)


def test_grouped_folds_detect_a_model_that_learns_only_the_studies(study):
    table = Table.from_frame(study.sources[:40])
    biomes = pd.Series(np.repeat(list("abab"), 10), table.samples)
    groups = pd.Series(np.repeat(list("wxyz"), 10), table.samples, name="study")
    ungrouped = evaluate_plan(CrossValidationPlan.build(table, Ontology("ab"), biomes, fold_count=2))
    grouped = evaluate_plan(CrossValidationPlan.build(table, Ontology("ab"), biomes, groups, fold_count=2))
    assert ungrouped.layers["top1"][0] == 1
    assert grouped.layers["top1"][0] <= 0.8
    assert "whole groups of 'study'" in grouped.summary.folds
    assert (grouped.predictions.set_index("sample-id")["fold"].groupby(groups).nunique() == 1).all()


def test_a_separate_test_table_is_the_only_test_set(study):
    training_table = Table.from_frame(study.sources[::2])
    test_table = Table.from_frame(study.sources[1::2])
    plan = CrossValidationPlan.build(training_table, study.ontology, study.biomes, test_table=test_table)
    result = evaluate_plan(plan, "mixture")
    assert list(result.predictions["sample-id"]) == list(test_table.samples)
    assert result.layers["top1"].min() == 1
    assert 0.7 < result.layers["coverage_when_present"].min() < 1
    with assert_input_error("both tables", "'source000'"):
        CrossValidationPlan.build(training_table, study.ontology, study.biomes, test_table=training_table)


def test_shallow_leaves_are_scored_in_deeper_layers(study):
    # Soil and Water alternate within two true sources, so they can't be predicted.
    biomes = pd.Series(["Host:Gut:Stool"] * 10 + ["Soil", "Water"] * 10, study.sources.index[:30])
    plan = CrossValidationPlan.build(Table.from_frame(study.sources[:30]), Ontology(biomes), biomes, fold_count=2)
    deepest = evaluate_plan(plan).layers.iloc[-1]
    assert (deepest["layer"], deepest["samples"]) == (4, 30)
    assert 1 / 3 <= deepest["top1"] < 0.9


def test_a_biome_with_one_group_is_untestable_and_not_misclassified(study):
    table = Table.from_frame(study.sources[:30])
    groups = pd.Series([*"abcd" * 5, *"e" * 10], table.samples, name="study")
    plan = CrossValidationPlan.build(table, study.ontology, study.biomes, groups, fold_count=3)
    result = evaluate_plan(plan, "mixture")
    assert result.biomes.set_index("biome")["status"][BIOMES[2]] == "untestable"
    assert result.layers[["samples", "top1"]].to_numpy().tolist() == [[20, 1], [20, 1]]
    assert result.misclassified_samples.empty


def test_identical_samples_are_held_out_together(study):
    counts = pd.concat([study.sources[:20], 3 * study.sources[:20].add_suffix("b", axis=0)])
    table = Table.from_frame(counts)
    biomes = pd.Series(list(study.biomes[:20]) * 2, counts.index)
    folds = CrossValidationPlan.build(table, study.ontology, biomes, fold_count=4).folds
    assert (folds[::2] == folds[1::2]).all()
    assert len(set(folds)) == 4
    # A fold column is not modified. Duplicates of its test samples are excluded from training.
    fold_column = pd.Series(np.r_[np.arange(20) % 2, [-1] * 20], counts.index, name="fold")
    plan = CrossValidationPlan.build(table, study.ontology, biomes, fold_column=fold_column)
    assert set(plan.get_training_table(0).samples.str.rstrip("b")) == set(study.sources.index[1:20:2])
    assert len(evaluate_plan(plan).summary.excluded_duplicates) == 20
