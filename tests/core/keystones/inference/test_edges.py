import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from benchmarks.cohorts import KEYSTONE, plant_keystone
from benchmarks.control_cohorts import simulate_independent_taxa
from tests.core.keystones.inference.helpers import fit_network, get_supported_edges
from tests.helpers import assert_input_error, requires_data

pytestmark = pytest.mark.usefixtures("short_perceptron_training")


@pytest.mark.parametrize("method", ["log-linear", "steady-state"])
def test_effects_are_log_fold_changes_and_mediated_edge_is_not_supported(method):
    counts = simulate_independent_taxa(np.random.default_rng(1))
    present = counts > 0
    counts["t001"] *= np.exp(1.5 * present["t000"])
    counts["t002"] *= np.exp(-0.25 * counts["t001"])
    network = fit_network(counts, method=method)
    edges = network.edges.set_index(["source", "target"])
    assert len(edges) == 14 * 13
    assert set(get_supported_edges(network).index) == {("t000", "t001"), ("t001", "t002")}
    assert edges.loc[("t000", "t001"), "effect"] == pytest.approx(1.5, abs=0.06)
    assert edges.loc[("t000", "t001"), "samples_with"] == (present["t000"] & present["t001"]).sum()
    assert edges.loc[("t000", "t002"), "via"] == "t001"
    assert edges.loc[("t000", "t002"), "upper"] < 0


@requires_data
def test_intervals_cover_effects_on_real_taxa_near_the_detection_limit():
    counts = datasets.load_table("cnode-human-gut").to_frame()
    is_covered = []
    for seed in range(4):
        planted = plant_keystone(counts, np.random.default_rng(seed))
        edges = fit_network(planted.frame).edges.set_index(["source", "target"]).loc[KEYSTONE]
        truth = planted.effects[edges.index]
        is_covered += list(truth.between(edges["lower"], edges["upper"])[truth != 0])
    assert 0.85 <= np.mean(is_covered) < 1


def test_network_lists_exclusions_unmodeled_taxa_and_genera():
    counts = simulate_independent_taxa(np.random.default_rng(5))
    counts["t001"] *= counts["t000"] == 0
    counts["t003"] *= np.exp(1.0 * (counts["t002"] > 0))
    counts["rare"] = 1.0 * (np.arange(240) == 0)
    network = fit_network(counts, taxonomy=pd.Series({"t002": "g__Blautia; s__a", "t003": "g__Blautia; s__b"}))
    assert network.exclusions[["first", "second", "samples"]].to_numpy().tolist() == [["t000", "t001", 0]]
    taxa = network.taxa.set_index("feature_id")
    assert taxa.loc["rare", ["modelled", "targets_tested"]].tolist() == ["no", 0]
    assert taxa.loc["t002", ["label", "targets_supported"]].tolist() == ["Blautia a", 1]
    assert get_supported_edges(network).loc[("t002", "t003"), "same_genus"] == "yes"
    assert (network.edges["same_genus"] == "yes").sum() == 2
    with assert_input_error("No effect of", "'t000'", "Add samples"):
        fit_network(counts[:9])
