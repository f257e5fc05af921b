"""Correlation between samples that no metadata declares, as in repeated samples of a subject or a time series.

A variable v (one taxon's presence, or its log abundance) has the covariance var(v) (I + cW) over samples. The sparse
matrix W is shared by all taxa, and the coefficient c is specific to the variable. With W scaled to unit mean squared
row norm, the variance of the inner product of two independent variables is 1 + c₁c₂ times that for independent samples
(Dutilleul 1993).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse, special
from torch import Tensor

from ....data.tables import build_indicator_matrix, get_row_indices
from ....stats.randomness import create_rng
from ...config import REGRESSION
from .least_squares import residualize_in_place
from .sparse_pattern import SparsePattern

MAX_PAIR_COUNT = 2**24
_BINS_PER_UNIT = 2**13  # of the histogram of similarities
_MAX_PROPAGATION_STEPS = 40
_RESIDUAL_BOUND = 2.0  # in standard deviations, so that one outlier does not select a pair


@dataclass(frozen=True)
class SampleCorrelation:
    """The matrix W, and the coefficient c of each taxon's presence.

    Attributes
    ----------
    pairs : SparsePattern of shape (n_rows, n_samples)
    weights : Tensor of shape (n_entries,)
        With `pairs`, the rows `row_indices` of W.
    row_indices : Tensor of shape (n_rows,)
        All samples, unless they have over `MAX_PAIR_COUNT` pairs.
    presence_coefficients : ndarray of shape (n_taxa,)
    """

    pairs: SparsePattern
    weights: Tensor
    row_indices: Tensor
    presence_coefficients: np.ndarray

    @classmethod
    def from_independent_samples(cls, sample_count: int, taxon_count: int, device: torch.device) -> SampleCorrelation:
        """Create W = 0."""
        empty = torch.empty(0, dtype=torch.long, device=device)
        pairs = SparsePattern(empty, empty, (0, sample_count))
        return cls(pairs, empty.float(), empty, np.zeros(taxon_count, np.float32))

    @classmethod
    def from_residuals(
        cls, pattern: SparsePattern, design: Tensor, abundance: Tensor, groups: Tensor
    ) -> SampleCorrelation:
        """Estimate W as the similarities of the pairs of samples that are significantly similar.

        Parameters
        ----------
        pattern : SparsePattern of shape (n_samples, n_taxa)
            Where taxa are present.
        design : Tensor of shape (n_samples, n_terms)
            Confounders that are regressed out of presence.
        abundance : Tensor of shape (n_entries,)
            Standardized residuals of log abundance.
        groups : Tensor of shape (n_samples,)
            Declared groups. Pairs within a group are excluded, because the tests already allow for them.

        Returns
        -------
        SampleCorrelation
        """
        sample_count, taxon_count = pattern.shape
        presence = residualize_in_place(pattern.to_dense(), design)
        if compute_independence_p_value(presence) > REGRESSION.independence_alpha:
            return cls.from_independent_samples(sample_count, taxon_count, presence.device)
        row_count = min(sample_count, MAX_PAIR_COUNT // sample_count)
        row_indices = torch.arange(row_count, device=presence.device) * sample_count // row_count
        # The mean of two cosines, of shape (n_samples, n_rows). Both products have a sparse left factor.
        abundance = abundance.clamp(-_RESIDUAL_BOUND, _RESIDUAL_BOUND)
        abundance /= pattern.expand_rows(pattern.sum_rows(abundance**2).sqrt().clamp(min=1e-4))
        similarity = pattern.multiply(pattern.to_dense(abundance)[row_indices].T, abundance / 2)
        norms = presence.norm(dim=1, keepdim=True).clamp(min=1e-4)
        products = residualize_in_place(pattern.multiply((presence[row_indices] / norms[row_indices]).T), design)
        similarity.addcdiv_(products, 2 * norms).masked_fill_(groups[:, None] == groups[row_indices], -1)
        cutoff, null_deviation = _find_similarity_cutoff(similarity)
        if math.isinf(cutoff):
            return cls.from_independent_samples(sample_count, taxon_count, presence.device)
        rows, columns = (similarity >= cutoff - null_deviation / 2).T.nonzero().T
        values = similarity[columns, rows]
        is_selected = values >= cutoff
        scale = (values[is_selected].square().sum() / row_count).sqrt()
        pairs = SparsePattern(rows[is_selected], columns[is_selected], (row_count, sample_count))
        weights = values[is_selected] / scale
        covariances = _compute_covariances(pairs, weights, row_indices, presence)
        variances = presence.square().mean(dim=0).clamp(min=1e-6)

        # A taxon's own presence contributes to the selection of pairs, which biases its covariance upward. The
        # first-order bias is subtracted, with the step at the cutoff smoothed over one null standard deviation.
        derivatives = (is_selected + (values < cutoff + null_deviation / 2) * (cutoff / null_deviation)) / (2 * scale)
        candidates = SparsePattern(rows, columns, pairs.shape)
        bias = _compute_covariances(candidates, derivatives, row_indices, presence.square_().div_(norms))
        covariances -= REGRESSION.selection_bias_weight * bias
        coefficients = REGRESSION.missed_pair_factor * covariances.clamp(min=0) / variances
        return cls(pairs, weights, row_indices, coefficients.cpu().numpy())

    def estimate_covariances(self, values: Tensor) -> Tensor:
        """Estimate c times the mean square of each column, by the method of moments.

        Parameters
        ----------
        values : Tensor of shape (n_samples, n_columns)
            With centered columns.

        Returns
        -------
        Tensor of shape (n_columns,)
        """
        if not len(self.weights):
            return values.new_zeros(values.shape[1])
        return _compute_covariances(self.pairs, self.weights, self.row_indices, values).clamp(min=0)

    def find_clusters(self) -> np.ndarray:
        """Cluster the samples by label propagation on W.

        A cluster that is too large to be held out as one fold is split into single samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The smallest sample index in each sample's cluster.
        """
        sample_count = self.pairs.shape[1]
        indices = [index.numpy(force=True) for index in (self.pairs.expand_rows(self.row_indices), self.pairs.columns)]
        matrix = sparse.csr_matrix((self.weights.numpy(force=True), indices), (sample_count, sample_count))
        labels = _propagate_labels(matrix.maximum(matrix.T))
        _, first_samples, clusters, sizes = np.unique(
            labels, return_index=True, return_inverse=True, return_counts=True
        )
        is_small = sizes[clusters] <= REGRESSION.max_cluster_fraction * sample_count
        return np.where(is_small, first_samples[clusters], np.arange(sample_count))


def _propagate_labels(adjacency: sparse.csr_matrix) -> np.ndarray:
    """Give each node the label with the most weight among its neighbors, until no label changes.

    Each step updates a random half of the nodes, because simultaneous updates of all would oscillate.
    """
    rng = create_rng(0, "label propagation")
    labels = np.arange(adjacency.shape[0])
    for _ in range(_MAX_PROPAGATION_STEPS):
        votes = adjacency @ build_indicator_matrix(labels, len(labels))
        voters = get_row_indices(votes)
        is_top = votes.data == votes.max(axis=1).toarray()[voters, 0]
        winners = labels.copy()
        winners[voters[is_top]] = votes.indices[is_top]
        if (winners == labels).all():
            break
        labels = np.where(rng.random(len(labels)) < 0.5, winners, labels)
    return labels


def compute_independence_p_value(presence: Tensor) -> float:
    """Test whether the covariances between taxa are as small as independent samples would give (Schott 2005).

    Dependent samples enlarge them. If they are not enlarged, similar samples are due to chance, as is common with few
    taxa.

    Parameters
    ----------
    presence : Tensor of shape (n_samples, n_taxa)
        With centered columns.

    Returns
    -------
    float
    """
    covariances = (presence.T @ presence / len(presence)).double()
    variance_products = torch.outer(covariances.diagonal(), covariances.diagonal()).triu_(1)
    sum_of_squares = variance_products.square().sum()
    if sum_of_squares < 1e-12:
        return 1.0
    # Adjusting for richness gives each pair a negative covariance in proportion to its product of variances.
    covariances.triu_(1).sub_(variance_products * ((covariances * variance_products).sum() / sum_of_squares))
    degrees_of_freedom = variance_products.sum() ** 2 / sum_of_squares
    statistic = len(presence) * covariances.square().sum() / variance_products.sum() * degrees_of_freedom
    return float(special.chdtrc(float(degrees_of_freedom), float(statistic)))


def _compute_covariances(pairs: SparsePattern, weights: Tensor, row_indices: Tensor, values: Tensor) -> Tensor:
    return (values[row_indices] * pairs.multiply(values, weights)).mean(dim=0)


def _find_similarity_cutoff(similarities: Tensor) -> tuple[float, float]:
    """Return the Benjamini-Hochberg cutoff, or infinity, and the null standard deviation. Values of -1 are ignored.

    The null distribution of Fisher's z is normal, and fitted to the lower half of the pairs (Efron 2004). A latent
    factor or a keystone makes as many pairs dissimilar as similar, so it only widens the null.
    """
    bins = (similarities + 1).mul_(_BINS_PER_UNIT).int().flatten()
    counts = bins.bincount(minlength=2 * _BINS_PER_UNIT).numpy(force=True)[1:]
    if not counts.any():
        return math.inf, math.inf
    lower_edges = np.arange(1, len(counts) + 1) / _BINS_PER_UNIT - 1
    z_scores = np.arctanh(lower_edges.clip(-0.999, 0.999))
    fractions_below = (counts.cumsum() - counts) / counts.sum()
    lower, center = np.interp(special.ndtr([-1, 0]), fractions_below, z_scores)
    deviation = max(center - lower, 1e-3)
    p_values = special.ndtr((center - z_scores) / deviation)
    is_significant = (counts > 0) & (p_values <= REGRESSION.pair_false_discovery_rate * (1 - fractions_below))
    return float(lower_edges[is_significant].min(initial=math.inf)) - 1e-6, float(deviation)
