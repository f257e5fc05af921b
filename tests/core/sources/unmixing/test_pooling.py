"""What a saved source model discloses about its training samples."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.pooling import count_disclosed_samples
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.io.model_files import write_model
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG, SourceConfig
from q2_keystone_mst.core.sources.features.encoder import FeatureEncoder
from q2_keystone_mst.core.sources.model import SourceModel
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.reference.loading import load_reference
from q2_keystone_mst.core.sources.unmixing.pooling import assign_pools, count_pooled_reads
from q2_keystone_mst.core.sources.unmixing.profiles import build_profiles
from tests.core.sources.helpers import fit_model
from tests.core.sources.test_migration import read_saved_model


def make_table(counts):
    sample_count, feature_count = np.shape(counts)
    return Table.build(counts, [f"s{i:03}" for i in range(sample_count)], [f"f{i:03}" for i in range(feature_count)])


def draw_counts(depths, seed=0):
    random = np.random.default_rng(seed)
    return random.multinomial(depths, random.dirichlet(np.full(200, 0.1), len(depths)))


def build_single_pool(counts):
    table, zeros = make_table(counts), np.zeros(len(counts), int)
    return build_profiles(
        table, FeatureEncoder.fit(table, None, zeros), zeros, 1, zeros, np.arange(len(zeros)), DEFAULT_CONFIG
    )


def find_sample_ids(directory, sample_ids):
    contents = b"".join(path.read_bytes() for path in directory.iterdir())
    return [name for name in sample_ids if name.encode() in contents]


def test_a_saved_model_has_no_training_sample_and_no_sample_id(source_model, study, tmp_path):
    source_model.save(tmp_path)
    assert count_disclosed_samples(SourceModel.load(tmp_path), Table.from_frame(study.sources)) == 0
    assert not find_sample_ids(tmp_path, study.sources.index)
    assert not any(load_reference().profiles.sample_ids)


def test_both_checks_fire_on_an_unpooled_model(study, tmp_path):
    sources, biomes = study.sources[:20:4], study.biomes[:20:4]
    model = fit_model(sources, biomes, study.taxonomy, objective="classification", config=SourceConfig(min_pool_size=1))
    assert count_disclosed_samples(model, Table.from_frame(sources)) == len(sources)
    content, arrays = read_saved_model(4)
    write_model(tmp_path, content, arrays)
    assert find_sample_ids(tmp_path, study.sources.index[:3]) == list(study.sources.index[:3])


def test_training_samples_are_recognised_under_other_ids_and_units(source_model, study, tmp_path):
    source_model.save(tmp_path)
    counts = pd.concat([study.sources[:2] / 7, study.sources[2:3] + 1, study.sinks[:1]]).set_axis(list("abcd"))
    found = SourceModel.load(tmp_path).find_training_samples(Table.from_frame(counts))
    assert found.tolist() == [True, True, False, False]


def test_pools_reach_the_minimum_size_within_each_source():
    source_of = np.repeat(np.arange(5), [1, 2, 3, 4, 7])
    pools = assign_pools(make_table(draw_counts([500] * len(source_of))), source_of, DEFAULT_CONFIG)
    sizes = [sorted(np.unique(pools[source_of == source], return_counts=True)[1]) for source in range(5)]
    assert sizes == [[1], [2], [3], [2, 2], [2, 2, 3]] and len(set(pools)) == 8


def test_similar_samples_share_a_pool():
    random, clusters = np.random.default_rng(0), np.arange(12) % 4
    counts = random.multinomial(2000, random.dirichlet(np.full(200, 0.1), 4)[clusters])
    pools = assign_pools(make_table(counts), np.zeros(12, int), SourceConfig(min_pool_size=3))
    np.testing.assert_array_equal(pools[:, None] == pools, clusters[:, None] == clusters)


def test_duplicates_neither_fill_a_pool_nor_add_reads():
    counts = draw_counts([500] * 3)
    table = make_table(np.r_[counts, counts[:1] * np.arange(1, 10)[:, None]])
    pools = assign_pools(table, np.zeros(12, int), DEFAULT_CONFIG)
    assert not pools.any() and count_pooled_reads(table, pools).sum() == counts.sum()


def test_a_partly_labelled_pool_is_not_split_between_sources(study):
    biomes = pd.Series(np.repeat(["root:A:X", "root:A:Y"], 10), study.sources.index[:20])
    biomes.iloc[8:11] = "root:A"  # two samples of X and one of Y
    model = fit_model(study.sources[:20], biomes, ontology=Ontology(biomes), objective="classification")
    assert sorted(model.profiles.sample_counts) == [2] * 7 + [3] * 2


def test_a_nearly_empty_sample_does_not_fill_a_pool():
    pools = assign_pools(make_table(draw_counts([5000] * 4 + [10] * 4)), np.zeros(8, int), DEFAULT_CONFIG)
    assert np.bincount(pools[:4]).tolist() == [2, 2] and set(pools[4:]) <= {0, 1}


def test_a_deep_sample_is_at_most_half_of_its_pool():
    counts = draw_counts([100_000, 500, 600, 700, 800])
    table = make_table(counts)
    contributed = count_pooled_reads(table, np.zeros(5, int)).toarray()
    np.testing.assert_array_equal(contributed[1:], table.values[1:].toarray())
    assert contributed[0].sum() == 2600 and not (contributed % 1).any()
    assert np.abs(contributed[0] - 2600 * table.relative_abundances[0].toarray()).max() <= 1


def test_fractions_of_few_features_keep_their_precision():
    fractions = np.random.default_rng(0).dirichlet([5, 5, 5], 5)
    np.testing.assert_allclose(
        build_single_pool(fractions).relative_abundances.toarray()[0], fractions.mean(axis=0), atol=1e-3
    )


@pytest.mark.parametrize("name", ["relative_abundances", "prevalence", "unseen_feature_mass", "upper_bounds"])
def test_stored_matrices_do_not_say_which_sample_had_which_count(name):
    """A mean of relative abundances, or the samples' own fourth-power mean, would change with the shuffle."""
    counts = draw_counts([900, 1000, 1100, 1300, 1700])
    shuffled = np.random.default_rng(1).permuted(counts, axis=0)
    expected, actual = (getattr(build_single_pool(values), name) for values in (counts, shuffled))
    for part in ("data", "indices", "indptr"):
        np.testing.assert_array_equal(getattr(actual, part), getattr(expected, part))


def test_a_large_table_has_few_pools_and_none_of_one_sample():
    config = SourceConfig(max_unclustered_samples=50, max_profiles=25)
    pools = assign_pools(make_table(draw_counts([500] * 60)), np.zeros(60, int), config)
    assert 5 < len(set(pools)) <= 25 and np.bincount(pools).min() >= 2
