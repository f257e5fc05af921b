"""The simulator, the network's symmetries, its decision rule and its training."""

import numpy as np
import pytest
import torch
from scipy import sparse

from q2_keystone_mst.core.sources.decontamination.batch import MAX_CONTROLS, MAX_SAMPLES, Batch
from q2_keystone_mst.core.sources.decontamination.graph import build_graph, join_graphs
from q2_keystone_mst.core.sources.decontamination.optimizer import orthogonalize_matrix
from q2_keystone_mst.core.sources.decontamination.posterior import EntryPosterior, infer_posterior, load_network
from q2_keystone_mst.core.sources.decontamination.simulation.batches import simulate_batch
from q2_keystone_mst.core.sources.decontamination.simulation.communities import TrainingStudies
from q2_keystone_mst.core.sources.decontamination.training import SimulatedSteps, compute_loss, train_network
from q2_keystone_mst.core.sources.simulation import simulate_contaminated_run

COUNTS = simulate_contaminated_run()[0].to_numpy(float)
STUDIES = TrainingStudies(
    [[sparse.csr_matrix(COUNTS[:16] * (np.arange(80) < 60))]], [1], [sparse.csr_matrix(COUNTS[16:])]
)


def draw_batch(seed):
    return simulate_batch(STUDIES, np.random.default_rng(seed))


def compute_dense_means(batch):
    means = infer_posterior(batch, load_network()).compute_means()
    return sparse.csr_matrix((means, batch.counts.indices, batch.counts.indptr)).toarray()


def test_simulated_batches_are_valid():
    for seed in range(200):
        batch, fractions = draw_batch(seed)
        assert 1 <= batch.is_control.sum() <= MAX_CONTROLS
        assert 1 <= (~batch.is_control).sum() <= MAX_SAMPLES
        assert (batch.depths >= 1).all()
        assert fractions.shape == batch.counts.data.shape
        assert ((fractions >= 0) & (fractions <= 1)).all()
        assert all(torch.isfinite(tensor).all() for tensor in build_graph(batch)[1:])


def test_the_posterior_is_calibrated_on_the_generative_model():
    """The real studies of training are replaced by a simulated one, so this holds only roughly."""
    means, fractions, weights = [], [], []
    for seed in range(200):
        batch, true_fractions = draw_batch(seed)
        means.append(infer_posterior(batch, load_network()).compute_means())
        fractions.append(true_fractions)
        weights.append(batch.relative_abundances.data / len(batch.depths))
    means, fractions, weights = map(np.concatenate, (means, fractions, weights))
    for lower, upper in ((0, 0.1), (0.1, 0.9), (0.9, 1.01)):
        mask = (means >= lower) & (means < upper)
        assert np.average((means - fractions)[mask], weights=weights[mask]) == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_the_posterior_is_equivariant_to_permutations(seed):
    batch = draw_batch(seed).batch
    rng = np.random.default_rng(seed)
    rows, columns = map(rng.permutation, batch.counts.shape)
    counts, adjacent = (matrix[rows][:, columns] for matrix in (batch.counts, batch.adjacent_abundances))
    permuted = Batch(counts, batch.is_control[rows], 1000 * batch.concentrations[rows], adjacent)
    np.testing.assert_allclose(compute_dense_means(permuted), compute_dense_means(batch)[rows][:, columns], atol=0.02)


@torch.no_grad()
def test_joined_graphs_do_not_affect_each_other():
    graphs = [build_graph(draw_batch(seed).batch) for seed in range(3)]
    expected = torch.cat([load_network()(graph)[-1].compute_means() for graph in graphs])
    torch.testing.assert_close(load_network()(join_graphs(graphs))[-1].compute_means(), expected, atol=1e-3, rtol=0)


def test_lower_bounds_are_quantiles_of_the_three_point_distribution():
    posterior = EntryPosterior(np.array([0.9, 0.5, 0.5]), np.array([0, 0.4, 0.1]), np.full(3, 0.3))
    np.testing.assert_allclose(posterior.compute_lower_bounds(0.75), [1, 0.3, 0])
    np.testing.assert_allclose(posterior.compute_means(), [0.9, 0.62, 0.53])


@pytest.mark.parametrize("shape", [(5, 12), (12, 5)])
def test_orthogonalization_approximates_the_polar_factor(shape):
    matrix = torch.as_tensor(np.random.default_rng(0).normal(size=shape))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    diagonal = left.T @ orthogonalize_matrix(matrix) @ right.T
    torch.testing.assert_close(diagonal, diagonal.diag().diag())
    assert ((diagonal.diag() > 0.65) & (diagonal.diag() < 1.25)).all()


def test_training_lowers_the_loss_on_new_batches():
    graph, fractions = SimulatedSteps(STUDIES, 1, seed=1)[0]
    networks = [train_network(STUDIES, 1), train_network(STUDIES, 25), load_network()]
    untrained, briefly_trained, packaged = (compute_loss(graph, network(graph), fractions) for network in networks)
    assert untrained > briefly_trained > packaged
