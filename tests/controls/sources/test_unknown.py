"""The size of Unknown, the biome that it resembles, and its taxa."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.source_control_data import simulate_eukaryotes, simulate_missing_source
from benchmarks.trackers import create_tracker
from q2_keystone_mst.core.sources.results.contributions import UNKNOWN_CAUSES, extract_layer
from q2_keystone_mst.core.sources.simulation import REFERENCE_BIOMES, simulate_genera

pytestmark = pytest.mark.filterwarnings("ignore:Under half of the reads match")


@pytest.fixture(scope="module")
def result():
    sources, biomes, sinks = simulate_missing_source(seed=0)
    plants = simulate_eukaryotes("plant ITS", 1, seed=0).iloc[0]
    sinks = pd.concat([sinks, pd.concat([sinks.loc["sea"], plants]).to_frame("plants").T]).fillna(0)
    contributions = create_tracker().fit(sources, biomes).predict_proportions(sinks, full_output=True)
    contributions.validate()
    return contributions


def test_no_unknown_is_reported_when_every_source_is_listed(result):
    assert result.unknown.loc["sea", list(UNKNOWN_CAUSES)].sum() < 0.02
    assert result.unknown["resembles"]["sea"] == ""


def test_unknown_from_no_reference_biome_resembles_none(result):
    assert result.unknown["unmatched"]["plants"] == pytest.approx(0.5, abs=0.02)
    assert result.unknown["resembles"]["plants"] == ""


def test_a_missing_source_is_unknown_and_is_classified(result):
    unknown = result.unknown[list(UNKNOWN_CAUSES)].sum(axis=1)
    missing = ["soil", "mouth"]
    np.testing.assert_allclose(unknown, extract_layer(result.proportions, 2)["Unknown"], atol=1e-4)
    np.testing.assert_allclose(unknown[missing], 0.4, atol=0.1)
    assert result.unknown["resembles"][missing].tolist() == [REFERENCE_BIOMES[name] for name in missing]
    dominant_genus = simulate_genera(8).loc["mouth8"].idxmax().rpartition(";")[2]
    assert dominant_genus in result.unknown_taxa.query("`sample-id` == 'mouth'")["taxon"].tolist()[:3]
