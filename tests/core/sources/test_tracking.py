import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.sources.config import SourceConfig
from q2_keystone_mst.core.sources.results.contributions import extract_layer
from q2_keystone_mst.core.sources.simulation import BIOMES, simulate_study
from tests.core.sources.helpers import compute_misassigned_fraction, fit_model, track_sinks
from tests.helpers import assert_input_error


def test_proportions_do_not_depend_on_other_sinks_units_or_order(source_model, study):
    expected = track_sinks(source_model, study.sinks).proportions[3:4]
    single_sink = study.sinks.iloc[3:4, ::-1] / 50
    np.testing.assert_allclose(track_sinks(source_model, single_sink).proportions, expected, atol=1e-5)
    reversed_model = fit_model(study.sources.iloc[::-1, ::-1] / 5000, study.biomes, study.taxonomy)
    np.testing.assert_allclose(track_sinks(reversed_model, study.sinks).proportions[3:4], expected, atol=1e-4)


def test_one_sample_per_source_gives_proportions_without_intervals(study):
    model = fit_model(study.sources[::10], study.biomes[::10])
    result = track_sinks(model, study.sinks)
    assert compute_misassigned_fraction(result, study.truth) < 0.07
    assert model.summary.held_out_sample_count == 0
    assert model.summary.top1 is None
    assert result.lower is None


def test_source_depth_replicate_count_and_an_absent_source_cause_no_bias():
    counts, metadata, _, _ = simulate_study(BIOMES[:3], replicate_count=40, sink_count=1, seed=4)
    sources = counts[:120].copy()
    sinks = pd.DataFrame(sources[30:40].to_numpy() + sources[70:80].to_numpy(), columns=sources.columns)
    sources[40:44] = np.random.default_rng(0).multinomial(300, sources[40:44] / 5000)
    model = fit_model(sources.iloc[np.r_[0:30, 40:44, 80:120]], metadata["biome"].dropna())
    means = track_sinks(model, sinks).proportions[list(BIOMES[:3])].mean()
    assert means.tolist() == pytest.approx([0.5, 0.5, 0], abs=0.06)
    assert means.iloc[2] < 0.01


def test_sources_that_differ_only_in_their_asvs_are_separated():
    counts, metadata, _, truth = simulate_study(BIOMES[:3], seed=5)
    taxonomy = pd.Series("k__Bacteria; p__Firmicutes; g__Blautia", counts.columns)
    model = fit_model(counts[:30], metadata["biome"].dropna(), taxonomy)
    assert compute_misassigned_fraction(track_sinks(model, counts[30:]), truth) < 0.05


def test_a_table_over_the_column_and_profile_limits_is_pooled(study):
    config = SourceConfig(max_feature_ids=20, max_taxa=30, max_unclustered_samples=15, max_profiles=15)
    model = fit_model(study.sources, study.biomes, study.taxonomy, config=config)
    assert model.profiles.relative_abundances.shape[0] <= 15
    assert model.encoder.column_count <= 65
    assert compute_misassigned_fraction(track_sinks(model, study.sinks), study.truth) < 0.08


def test_an_unseen_source_is_unknown(study):
    model = fit_model(study.sources[study.biomes != BIOMES[0]], study.biomes, study.taxonomy, study.ontology)
    counts = 0.4 * study.sources[:10].to_numpy() + 0.6 * study.sources[20:30].to_numpy()
    result = track_sinks(model, pd.DataFrame(counts, columns=study.sources.columns), study.taxonomy)
    assert extract_layer(result.proportions, 3)["Unknown"].mean() == pytest.approx(0.4, abs=0.12)
    assert not result.proportions[BIOMES[0]].any()


def test_unmatched_reads_count_as_unknown(source_model, study):
    sinks = study.sinks.assign(novel_feature=5000)
    sinks.loc["unmatched"] = np.eye(sinks.shape[1])[-1]
    result = track_sinks(source_model, sinks)
    unknown = extract_layer(result.proportions, 2)["Unknown"]
    assert unknown["unmatched"] == 1
    assert unknown.drop("unmatched").between(0.5 - 1e-6, 0.6).all()
    assert result.matched["matched"].drop("unmatched").eq(0.5).all()
    with assert_input_error("0.0%", "'xasv", "`taxonomy`"):
        track_sinks(source_model, study.sinks.add_prefix("x"))


def test_new_features_match_by_lineage_in_a_taxonomy_or_in_their_ids(source_model, study):
    lineages = study.taxonomy.str.replace("k__", "d__").str.replace("; ", ";")
    by_ids = track_sinks(source_model, study.sinks.T.groupby(lineages).sum().T)
    by_taxonomy = track_sinks(source_model, study.sinks.add_prefix("x"), lineages.add_prefix("x"))
    assert compute_misassigned_fraction(by_ids, study.truth) < 0.1
    assert not by_ids.matched["matched_by_id"].any()
    np.testing.assert_allclose(by_taxonomy.proportions, by_ids.proportions, atol=1e-4)


def test_indistinguishable_sources_have_an_accurate_joint_proportion(study):
    left = "root:Host:Gut:Left"
    right = "root:Host:Gut:Right"
    joint = "root:Host:Gut:Left + Right"
    biomes = study.biomes.copy()
    biomes[20:30] = [left, right] * 5
    model = fit_model(study.sources, biomes)
    result = track_sinks(model, study.sinks)
    assert model.indistinguishable_groups == [[left, right]]
    layer = extract_layer(result.joint_proportions, 4)
    np.testing.assert_allclose(layer[joint], study.truth["root:Host:Gut"], atol=0.06)
    assert layer["Unknown"].max() < 0.05
    assert left not in layer
    # A member's interval extends from zero to nearly the joint proportion.
    is_large = result.proportions["root:Host:Gut"] > 0.1
    assert (result.upper[left] >= 0.9 * result.proportions["root:Host:Gut"])[is_large].all()
    assert result.lower[left].max() < 0.01 < result.lower[joint][is_large].min()


@pytest.mark.parametrize("objective", ["mixture", "classification"])
def test_an_unbalanced_ontology_with_internal_labels_is_learnt(study, objective):
    paths = ["root:Soil", "root:A:Gut", "root:B:Gut", "root:B:C:D:E:F:G:Deep", "root:A"]
    biomes = pd.Series(np.repeat(paths, 10), study.sources.index)
    biomes[20:24] = "root:B"  # samples of root:B:Gut, with an internal label
    result = track_sinks(fit_model(study.sources, biomes, objective=objective, feature_selection=True), study.sources)
    means = result.proportions.groupby(np.repeat(paths, 10)).mean()
    assert all(means.loc[path, path] > 0.85 for path in paths)
    assert result.summary.objective == objective
    assert (result.lower is None) == (objective == "classification")
    assert objective == "classification" or means.loc["root:A", "root:A:Gut"] < 0.1


def test_transfer_starts_from_the_pretrained_input_layer(source_model, study):
    biomes = study.biomes[:30].str.rpartition(":")[2]
    model = fit_model(study.sources[:30:5], biomes, study.taxonomy, pretrained=source_model, seed=1)
    assert (track_sinks(model, study.sources[:30]).proportions.iloc[:, 1:].idxmax(axis=1) == "root:" + biomes).all()
    indices = source_model.encoder.taxa.names.get_indexer(model.encoder.taxa.names)
    pretrained_weights = source_model.network["layers.0.weight"][:, indices]
    weights = model.network["layers.0.weight"][:, : len(indices)]
    assert np.corrcoef(weights.ravel(), pretrained_weights.ravel())[0, 1] > 0.8
    with assert_input_error("nothing to transfer"):
        fit_model(study.sources[:30].add_prefix("x"), biomes, pretrained=source_model)


def test_proportions_are_stable_across_seeds(source_model, study):
    model = fit_model(study.sources, study.biomes, study.taxonomy, seed=7)
    assert not np.allclose(model.network["layers.0.weight"], source_model.network["layers.0.weight"])
    expected = track_sinks(source_model, study.sinks).proportions
    np.testing.assert_allclose(track_sinks(model, study.sinks).proportions, expected, atol=0.02)
