"""Calls and proportions of the reference model."""

import pandas as pd
import pytest

from benchmarks.reference import MOCK_COMMUNITIES
from benchmarks.source_control_data import EUKARYOTE_LINEAGES, shuffle_features, simulate_eukaryotes
from q2_keystone_mst import SourceTracker
from q2_keystone_mst.core.sources.simulation import REFERENCE_BIOMES, simulate_genera
from q2_keystone_mst.reports.sources.calls import build_calls_report
from tests.helpers import assert_input_error


@pytest.fixture(scope="module")
def tracker():
    return SourceTracker.load_reference(device="cpu")


@pytest.mark.parametrize("marker", EUKARYOTE_LINEAGES)
def test_a_table_of_eukaryotes_is_rejected(tracker, marker):
    with assert_input_error("0.0%", "bacteria and archaea only", "`fit-source-model`"):
        tracker.predict_biomes(simulate_eukaryotes(marker, 5, seed=0))


def test_known_biomes_are_called_and_eukaryotes_in_the_same_table_are_not(tracker):
    eukaryotes = pd.concat([simulate_eukaryotes(marker, 1, seed=0) for marker in EUKARYOTE_LINEAGES])
    counts = pd.concat([simulate_genera(1), eukaryotes]).fillna(0)
    calls = tracker.predict_biomes(counts)
    known = calls.drop(eukaryotes.index)
    assert (known["biome"] == known.index.str[:-1].map(REFERENCE_BIOMES)).all()
    assert known["confidence"].between(0.8, 1).all()
    assert (calls.loc[eukaryotes.index, ["biome", "top_biome"]] == "root").all(axis=None)
    assert calls.loc[eukaryotes.index, ["confidence", "top_probability"]].isna().all(axis=None)
    with pytest.warns(UserWarning, match="Under half of the reads match the model in 3 samples"):
        result = tracker.predict_proportions(counts, full_output=True)
    assert not result.proportions.loc[eukaryotes.index].drop(columns="root").any(axis=None)
    assert (result.unknown["resembles"][eukaryotes.index] == "").all()
    assert (f"{4 / 7:.0%}", "called at full depth") in build_calls_report(calls, result, None).metrics


def test_chloroplast_reads_of_a_16s_table_match(tracker):
    counts = simulate_genera(1).loc[["sea1"]]
    counts["k__Bacteria; p__Cyanobacteria; c__Chloroplast; o__Stramenopiles; f__; g__"] = 4 * counts.sum(axis=1)
    call = tracker.predict_biomes(counts).loc["sea1"]
    assert call["matched"] == 1
    assert call["biome"] == REFERENCE_BIOMES["sea"]


@pytest.mark.parametrize("name", MOCK_COMMUNITIES)
def test_a_mock_community_is_not_called(tracker, name):
    counts = pd.DataFrame(MOCK_COMMUNITIES[name], ["mock"]).add_prefix("g__")
    assert tracker.predict_biomes(counts)["biome"]["mock"] == "root"


def test_samples_with_shuffled_taxa_are_seldom_called(tracker):
    calls = tracker.predict_biomes(shuffle_features(simulate_genera(), seed=0))
    assert (calls["biome"] != "root").mean() < 0.2
