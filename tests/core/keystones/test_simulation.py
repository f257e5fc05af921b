import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from q2_keystone_mst.core.compute import CPU
from q2_keystone_mst.core.keystones.simulation import (
    build_consumer_resource,
    build_lotka_volterra,
    simulate_communities,
    simulate_gene_network,
)
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from q2_keystone_mst.core.stats.randomness import create_rng
from tests.helpers import assert_input_error, compute_expected_bray_curtis


@pytest.mark.parametrize(
    ("name", "build_dynamics"),
    [("lotka-volterra", build_lotka_volterra), ("consumer-resource", build_consumer_resource)],
)
def test_true_keystoneness_matches_scipy(name, build_dynamics):
    protocol = SimulationProtocol(name, taxa=10, samples=1, richness=10, strength=0.1, boost=0)
    simulation = simulate_communities(protocol)
    dynamics = build_dynamics(protocol, 10, create_rng(0, "simulation"), CPU)
    compute_rates = dynamics(torch.arange(10)[None], torch.float64)

    def compute_derivative(_, abundances):
        return abundances * compute_rates(torch.tensor(abundances)[None, None])[0, 0].numpy()

    for index, impact in enumerate(simulation.structural.scores["impact"]):
        initial = simulation.table.values.toarray()[0] * (np.arange(10) != index)
        final = solve_ivp(compute_derivative, (0, 100), initial, rtol=1e-9, atol=1e-14).y[:, -1]
        assert impact == pytest.approx(compute_expected_bray_curtis(final, initial), abs=1e-5)
    assert simulation.structural.scores["impact"].max() > 0.005


def test_unbounded_growth_raises():
    with assert_input_error("without bound"):
        simulate_communities(SimulationProtocol(taxa=30, samples=5, strength=1, boost=2))


def test_the_gene_network_is_nested_as_in_the_paper():
    network = simulate_gene_network(100, 500, create_rng(0))
    overlaps = []
    for matrix in (network, network.T):
        degrees = matrix.sum(axis=1)
        first, second = np.triu_indices(len(matrix), 1)
        overlap = (matrix @ matrix.T)[first, second] / np.minimum(degrees[first], degrees[second]).clip(1)
        overlaps.append(overlap * (degrees[first] != degrees[second]))
    assert np.concatenate(overlaps).mean() == pytest.approx(0.31, abs=0.025)
    assert network.mean() == pytest.approx(0.24, abs=0.02)
