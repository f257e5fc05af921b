"""Non-additive effects of a pair of taxa, estimated from the 2 × 2 table of their presence.

A model that is additive in log abundances or growth rates can't describe two redundant taxa, but the means of the
table's four cells can. The cells are in the order both, only the first, only the second, neither.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..models.log_linear.regression import Regression
from ..models.log_linear.shrinkage import rescale_posterior_means
from .association import Association, measure_contrasts
from .slopes import shrink_estimates
from .testability import MIN_GROUP_COUNT

_FIRST, _SECOND, _EITHER, _BOTH = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 1, 0], [1, 0, 0, 0]], np.float32)


def is_testable_pair(regression: Regression, pair: np.ndarray) -> bool:
    """Check that each cell has `MIN_GROUP_COUNT` independent groups.

    Parameters
    ----------
    regression : Regression
    pair : ndarray of shape (2,)
        Taxon indices.

    Returns
    -------
    bool
    """
    sample_counts = regression.cluster_design.membership @ _encode_cells(regression, pair)
    return (sample_counts > 0).sum(axis=0).min() >= MIN_GROUP_COUNT


def measure_pair_interactions(regression: Regression, pairs: np.ndarray) -> Association:
    """Compute the association statistics of each pair's interaction contrast.

    Parameters
    ----------
    regression : Regression
    pairs : ndarray of shape (n_pairs, 2)
        Taxon indices.

    Returns
    -------
    Association
    """

    def build_contrasts(targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        present, residuals = (array[:, targets] for array in (regression.present, regression.residuals))
        for pair in pairs:
            cells = _encode_cells(regression, pair)
            interaction, _ = _orthogonalize([_FIRST, _SECOND, _BOTH], cells.T @ present)[-1]
            yield cells @ interaction * present, residuals

    dependence = regression.correlation.presence_coefficients[pairs].max(axis=1)
    return measure_contrasts(regression, build_contrasts, dependence)


def estimate_joint_effects(regression: Regression, pair: np.ndarray) -> np.ndarray:
    """Estimate the effects of removing a pair's taxa from its cell means.

    Parameters
    ----------
    regression : Regression
    pair : ndarray of shape (2,)
        Taxon indices.

    Returns
    -------
    ndarray of shape (3, n_taxa)
        Log fold changes on removing the first, the second and both.
    """
    cells = _encode_cells(regression, pair)
    counts = cells.T @ regression.present
    counts[:, pair] = 0
    precisions = counts.clip(min=1e-6) / regression.compute_effective_noise(pair).max(axis=0)
    residual_means = cells.T @ regression.residuals / counts.clip(min=1)
    weighted_means = precisions * (np.c_[_FIRST, _SECOND] @ regression.means[pair] + residual_means)

    def compute_explained_squares(term: np.ndarray) -> float:
        ((contrast, information),) = _orthogonalize([term], precisions)
        return ((contrast * weighted_means).sum(axis=0) ** 2 / information).sum()

    terms = max(_EITHER, _BOTH, key=compute_explained_squares), _FIRST, _SECOND
    contrasts, information = (np.array(arrays) for arrays in zip(*_orthogonalize(terms, precisions)))
    estimates = (contrasts * weighted_means).sum(axis=1) / information
    means, variances = shrink_estimates(estimates, 1 / information, regression.prior_weights)
    effects = rescale_posterior_means(means, variances, regression.abundance_weights)
    cell_means = (contrasts * effects[:, None]).sum(axis=0)
    return cell_means[[2, 1, 3]] - cell_means[0]


def _orthogonalize(terms: Sequence[np.ndarray], weights: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Apply Gram-Schmidt to an intercept and `terms`, under each target's `weights` (4, n_targets).

    Return each term's contrast (4, n_targets) and its weighted sum of squares (n_targets,).
    """
    basis: list[tuple[np.ndarray, np.ndarray]] = []
    for term in (np.ones(4, np.float32), *terms):
        contrast = term[:, None] * np.ones_like(weights)
        for previous, information in basis:
            contrast -= previous * (weights * previous * contrast).sum(axis=0) / information
        basis.append((contrast, (weights * contrast**2).sum(axis=0).clip(min=1e-6)))
    return basis[1:]


def _encode_cells(regression: Regression, pair: np.ndarray) -> np.ndarray:
    """Return the one-hot encoding (n_samples, 4) of each sample's cell."""
    first, second = regression.present[:, pair].T
    return np.eye(4, dtype=np.float32)[(3 - 2 * first - second).astype(int)]
