"""The packaged reference model: its content, its calls and its training."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.classifier.calls import call_biomes
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG, REFERENCE_CONFIG
from q2_keystone_mst.core.sources.fitting import fit_source_model
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.reference.loading import load_reference
from q2_keystone_mst.core.sources.reference.training import Corpus, merge_rare_biomes, train_reference
from q2_keystone_mst.core.sources.simulation import REFERENCE_BIOMES, simulate_genera, simulate_study
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.tracking import track_sources
from tests.core.sources.helpers import fit_model
from tests.helpers import requires_data


def call_with_reference(table, taxonomy=None):
    return call_biomes(match_sinks(load_reference(), table, taxonomy, min_matched=0))


def is_ancestor(ancestor, path):
    return f"{path}:".startswith(f"{ancestor}:")


def test_the_reference_is_small_and_has_no_feature_ids():
    assert sum(file.stat().st_size for file in DEFAULT_CONFIG.reference_directory.iterdir()) < 10e6
    assert load_reference().encoder.features.empty


def test_a_mixture_of_two_biomes_is_called_at_an_ancestor():
    counts = simulate_genera(1)
    fractions = np.arange(41) / 40
    mixtures = pd.DataFrame(np.c_[fractions, 1 - fractions], columns=["stool1", "mouth1"]).rename(index="{:02}".format)
    calls = call_with_reference(Table.from_frame(mixtures @ counts.loc[mixtures.columns]))
    assert calls["biome"].iloc[0] == REFERENCE_BIOMES["mouth"]
    assert calls["top_biome"].iloc[-1] == REFERENCE_BIOMES["stool"]
    ancestor_calls = calls[calls["biome"] != calls["top_biome"]]
    assert len(ancestor_calls)
    assert (ancestor_calls["top_probability"] < DEFAULT_CONFIG.confidence_threshold).all()
    assert all(map(is_ancestor, calls["biome"], calls["top_biome"]))
    assert (calls["confidence"] >= DEFAULT_CONFIG.confidence_threshold).all()


def test_a_poorly_matched_sample_is_not_called():
    counts = simulate_genera(1).assign(**{"k__Fungi;p__Novelmycota": [0, 0, 0, 20_000]})
    calls = call_with_reference(Table.from_frame(counts))
    assert calls["biome"]["sea1"] == "root" != calls["biome"]["mouth1"]
    assert calls["matched"]["sea1"] == 0.2


def test_the_reference_can_be_the_pretrained_model():
    counts = simulate_genera(4)
    biomes = counts.index.to_series().str.rstrip("1234")
    model = fit_model(counts[::4], biomes, objective="classification", pretrained=load_reference())
    assert (call_biomes(match_sinks(model, Table.from_frame(counts)))["biome"] == "root:" + biomes.sort_index()).all()


def test_a_biome_with_one_study_is_merged_into_its_parent():
    samples = pd.DataFrame({"biome": ["root:A:X", "root:A:X", "root:A:Y", "root:B:Z"], "study": list("pqrs")})
    assert list(merge_rare_biomes(samples)) == ["root:A:X", "root:A:X", "root:A", "root"]


def test_no_trained_profile_equals_a_sample_or_a_study_mean():
    counts, metadata, taxonomy, _ = simulate_study(replicate_count=12, sink_count=1)
    table = Table.from_frame(counts[:60].T.groupby(taxonomy).sum().T)
    samples = metadata[:60].assign(study=[f"study{index // 3}" for index in range(60)], pipeline="dada2")
    config = replace(REFERENCE_CONFIG, min_studies_per_taxon=2, steps_per_sqrt_sample=2)
    model = train_reference(Corpus(table, samples), config)
    assert list(np.bincount(model.profiles.source_indices)) == [0, 2, 2, 2, 2, 2]
    sinks = match_sinks(model, table)
    abundances = (table.relative_abundances @ model.encoder.build_column_matrix(sinks.matching)).toarray()
    observed = np.vstack([abundances, pd.DataFrame(abundances).groupby(samples["study"].to_numpy()).mean()])
    assert np.abs(model.profiles.relative_abundances.toarray()[:, None] - observed).sum(axis=2).min() > 0.02
    assert (call_biomes(sinks)["top_biome"] == samples["biome"]).all()


@requires_data
def test_the_human_queries_of_onn4mst_are_called_correctly():
    name = "onn4mst-queries"
    calls = call_with_reference(datasets.load_table(name), datasets.load_taxonomy(name))
    labels = datasets.load_metadata(name)["biome"]
    expected = labels[labels.str.contains("Human")].str.replace("_", " ")
    assert len(expected) == 10
    assert all(map(is_ancestor, calls["biome"][expected.index], expected))
    assert (calls["top_biome"][expected.index] == expected).sum() >= 8


@requires_data
@pytest.mark.parametrize("database", ["greengenes", "silva", "greengenes2"])
def test_stool_is_called_under_any_taxonomy_database(database):
    calls = call_with_reference(datasets.load_table("three-taxonomies", database))
    assert (calls["top_biome"] == REFERENCE_BIOMES["stool"]).mean() > 0.9


@requires_data
def test_stool_of_another_study_is_not_attributed_to_biopsy_sites():
    biomes = datasets.load_metadata("human-sites")["biome"]
    biomes = biomes[biomes.str.contains("intestine")].groupby(biomes).head(300)
    table = datasets.load_table("human-sites").select_samples(biomes.index)
    model = fit_source_model(table, Ontology(biomes), biomes, datasets.load_taxonomy("human-sites"))
    result = track_sources(match_sinks(model, datasets.load_table("three-taxonomies", "greengenes2")))
    assert result.proportions.filter(like="Fecal").mean().item() > 0.7
