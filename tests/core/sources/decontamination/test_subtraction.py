"""Subtraction of negative controls. The samples have features 0 to 99, and two kits have 100 to 129 and 130 to 159."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.source_control_data import BLANK_FEATURES, simulate_counts
from q2_keystone_mst import decontaminate
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.fitting import fit_source_model
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.unmixing.by_taxon import attribute_taxa
from tests.helpers import assert_input_error

# Every genus has real features and contaminants, so that lineages can't tell them apart.
TAXONOMY = pd.Series([f"k__Bacteria; p__Firmicutes; g__Genus{index % 10}" for index in range(160)], BLANK_FEATURES)


KIT, OTHER_KIT = slice(100, 130), slice(130, 160)
NATIVE, BLANKS = simulate_counts("sample", slice(0, 100), 10_000, 12, noise=1), simulate_counts("blank", KIT, 5000, 3)
SPIKES = simulate_counts("sample", KIT, np.arange(1, 13) * 200, 12)


def subtract_blanks(blanks, samples, biomes="Blank", names=("Blank",), **options):
    biomes, table = pd.Series(biomes, blanks.index), Table.from_frame(samples)
    model = fit_source_model(Table.from_frame(blanks), Ontology(biomes), biomes, TAXONOMY)
    result, remaining = attribute_taxa(match_sinks(model, table, TAXONOMY, min_matched=0), names, **options)
    return pd.DataFrame(remaining.toarray(), table.samples, table.features).reindex_like(samples).fillna(0), result


def assert_decontaminated(remaining, spikes=SPIKES):
    assert np.minimum(remaining, NATIVE).sum().sum() >= 0.99 * NATIVE.sum().sum()
    assert (remaining - NATIVE).clip(lower=0).sum().sum() <= 0.1 * spikes.sum().sum()


def test_contaminants_are_removed_and_logged():
    samples = NATIVE + SPIKES
    remaining, result = subtract_blanks(BLANKS, samples)
    assert_decontaminated(remaining)
    assert (remaining.iloc[:, :100] == NATIVE.iloc[:, :100]).all(axis=None)
    removed = samples - remaining
    np.testing.assert_allclose(result.by_sample["subtracted"], removed.sum(axis=1))
    np.testing.assert_allclose(result.by_feature["subtracted"], removed.sum()[result.by_feature["feature_id"]])
    sums = result.amounts.groupby("sample_id")[["amount", "subtracted"]].sum()
    np.testing.assert_allclose(sums, np.c_[samples.sum(axis=1), removed.sum(axis=1)])
    assert_decontaminated(subtract_blanks(BLANKS, samples / 1e5)[0] * 1e5)


def test_a_feature_of_both_kinds_loses_its_contaminant_part():
    shared = NATIVE.sum().sort_values().index[-20]
    spikes = SPIKES.assign(**{shared: SPIKES.sum(axis=1) // 10})
    remaining = subtract_blanks(BLANKS.assign(**{shared: 500}), NATIVE + spikes)[0]
    assert 0 <= remaining[shared].sum() - NATIVE[shared].sum() < 0.5 * spikes[shared].sum()


@pytest.mark.parametrize("deep", [0, 3])
def test_a_shallow_blank_of_the_commonest_real_taxon(deep):
    common = NATIVE.sum().idxmax()
    blanks = pd.concat([BLANKS[:deep], pd.DataFrame([26 * (common == BLANK_FEATURES)], ["shallow"], BLANK_FEATURES)])
    assert subtract_blanks(blanks, NATIVE + SPIKES)[0][common].sum() > 0.95 * NATIVE[common].sum()


def test_cross_contamination_in_pooled_blanks_removes_nothing():
    blanks = BLANKS + np.random.default_rng(0).multinomial(20_000, NATIVE[:3] / 10_000)
    remaining, result = subtract_blanks(blanks, NATIVE)
    np.testing.assert_array_equal(remaining, NATIVE)
    assert list(result.cross_contamination["source_sample"]) == ["(root:Blank, pool 1)"]


def test_a_blank_that_was_filtered_after_the_fit_is_not_a_leak():
    blanks = BLANKS.copy()
    for index in range(3):
        blanks.iloc[index, OTHER_KIT.start + index] = 10 + index
    remaining, result = subtract_blanks(blanks, pd.concat([NATIVE + SPIKES, blanks]).drop(columns="asv100"))
    assert result.cross_contamination.empty
    assert_decontaminated(remaining[:12].reindex(columns=BLANK_FEATURES, fill_value=0))


def test_the_blanks_may_be_in_the_table():
    remaining = subtract_blanks(BLANKS, pd.concat([NATIVE + SPIKES, BLANKS]))[0]
    assert_decontaminated(remaining[:12])
    assert remaining[12:].sum().sum() < 0.05 * BLANKS.sum().sum()


def test_two_kinds_of_blank_that_look_alike():
    blanks, biomes = simulate_counts("blank", KIT, 5000, 8), ["PCR", "Extraction"] * 4
    assert_decontaminated(subtract_blanks(blanks, NATIVE + SPIKES, biomes, ["PCR", "Extraction"])[0])
    with assert_input_error("'root:Extraction'", "can't be told", "Subtract all"):
        subtract_blanks(blanks, NATIVE + SPIKES, biomes, ["PCR"])


def test_each_batch_loses_its_own_blanks_features():
    blanks = pd.concat([BLANKS, simulate_counts("other", OTHER_KIT, 5000, 2)])
    # The second kit's organisms are really there in the first batch.
    samples = NATIVE + simulate_counts("sample", OTHER_KIT, 1000, 12) + SPIKES.mul(np.arange(12) < 6, axis=0)
    batches = pd.Series([*"aaaaaabbbbbb", *"aaabb"], samples.index.append(blanks.index), name="run")
    run = pd.concat([samples, blanks])
    remaining = subtract_blanks(blanks, run, batches=batches)[0][:12]
    assert (remaining.iloc[:6, OTHER_KIT].sum(axis=1) == 1000).all()
    assert remaining.iloc[6:, OTHER_KIT].sum().sum() + remaining.iloc[:, KIT].sum().sum() < 1000  # of 10,200
    with assert_input_error("Batch 'c'", "'sample00'", "every batch"):
        subtract_blanks(blanks, run, batches=batches.mask(batches.index == "sample00", "c"))
    with assert_input_error("`batches`", "no sample IDs", "Keep the blanks in `table`"):
        subtract_blanks(blanks, run[:-1], batches=batches)


def test_removing_most_of_a_table_needs_max_removed():
    contaminants = simulate_counts("sample", KIT, np.arange(1, 13) * 4000, 12)
    counts = pd.concat([NATIVE + contaminants, BLANKS])
    with assert_input_error("max_removed", "'asv1"):
        subtract_blanks(BLANKS, counts)
    assert_decontaminated(subtract_blanks(BLANKS, counts, max_removed=1)[0][:12], contaminants)


def test_subtraction_removes_what_decontaminate_does():
    counts = pd.concat([NATIVE + SPIKES, BLANKS])
    metadata = pd.DataFrame({"kind": counts.index.str[:5]}, counts.index)
    expected = decontaminate(counts, metadata, "kind", "blank")[0]
    np.testing.assert_array_equal(subtract_blanks(BLANKS, counts)[0][:12], expected)


def test_a_table_with_other_ids_is_refused():
    model = fit_source_model(Table.from_frame(BLANKS), Ontology(["Blank"]), pd.Series("Blank", BLANKS.index), TAXONOMY)
    sinks = match_sinks(model, Table.from_frame((NATIVE + SPIKES).add_prefix("x")), TAXONOMY.add_prefix("x"))
    with assert_input_error("none of the model's feature IDs", "'xasv"):
        attribute_taxa(sinks, ["Blank"])


@pytest.mark.filterwarnings("ignore:Reads that probably came from samples")
def test_subtraction_reports_the_cross_contamination_that_decontaminate_does():
    blanks = BLANKS + np.random.default_rng(0).multinomial(20_000, NATIVE[:3] / 10_000)
    counts = pd.concat([NATIVE, blanks])
    expected = decontaminate(counts, pd.DataFrame({"kind": counts.index.str[:5]}, counts.index), "kind", "blank")[1]
    actual = subtract_blanks(blanks, counts)[1].cross_contamination
    assert list(actual["from_sample"]) == ["sample00", "sample01", "sample02"]
    np.testing.assert_allclose(actual["share"], expected.controls["cross_contamination"], atol=1e-3)
