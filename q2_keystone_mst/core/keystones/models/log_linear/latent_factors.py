"""Latent factors, such as environmental gradients and clusters, as principal components of presence.

A latent factor changes the presence of many taxa, and a keystone is only one taxon. Abundances are not used to find
factors, because a keystone changes many of those too.
"""

import math

import torch
from torch import Tensor

from ...config import REGRESSION
from .least_squares import add_intercept, residualize_in_place, standardize_columns
from .sparse_pattern import SparsePattern

_MIN_PREVALENCE = 0.05
_MIN_SAMPLES_PER_FACTOR = 20  # so that the factors and their squares cannot saturate a small table


class PrincipalComponents:
    """The leading principal components of standardized presence, in decreasing order of variance.

    Parameters
    ----------
    presence : SparsePattern of shape (n_samples, n_taxa)
    design : Tensor of shape (n_samples, n_terms)
        Terms that are regressed out first.
    """

    def __init__(self, presence: SparsePattern, design: Tensor) -> None:
        sample_count = presence.shape[0]
        prevalence = presence.column_counts / sample_count
        is_variable = (prevalence > _MIN_PREVALENCE) & (prevalence < 1 - _MIN_PREVALENCE)
        values = presence.to_dense()[:, is_variable].div_((prevalence * (1 - prevalence))[is_variable].sqrt())
        residualize_in_place(values, design)
        self._taxon_count = values.shape[1]
        is_wide = self._taxon_count > sample_count
        eigenvalues, eigenvectors = torch.linalg.eigh(values @ values.T if is_wide else values.T @ values)
        leading = eigenvectors.flip(1)[:, : REGRESSION.max_factor_count]
        axes = torch.nn.functional.normalize(values.T @ leading, dim=0) if is_wide else leading
        self._scores = standardize_columns(values @ axes)
        # If all samples have the same richness, the variance lies in one dimension fewer.
        mean_variance = (eigenvalues.sum() / sample_count / max(self._taxon_count - 1, 1)).clamp(min=1)
        self._variance_ratios = eigenvalues.flip(0)[: axes.shape[1]] / sample_count / mean_variance
        self._has_enough_taxa = 1 / (axes**4).sum(dim=0) >= REGRESSION.min_factor_taxa

    def select_factors(self, effective_sample_size: float) -> Tensor:
        """Select the components that exceed the 95th percentile of chance (Tracy-Widom; Johnstone 2001).

        Parameters
        ----------
        effective_sample_size : float

        Returns
        -------
        Tensor of shape (n_samples, n_factors)
            Standardized factor scores.
        """
        taxon_root = math.sqrt(max(self._taxon_count, 1))
        sample_root = math.sqrt(effective_sample_size)
        root_sum = taxon_root + sample_root
        threshold = root_sum**2 + 0.98 * root_sum * (1 / taxon_root + 1 / sample_root) ** (1 / 3)
        is_selected = self._has_enough_taxa & (self._variance_ratios > threshold / effective_sample_size)
        is_selected[int(effective_sample_size / _MIN_SAMPLES_PER_FACTOR) :] = False
        return self._scores[:, is_selected]


def compute_sample_steps(
    presence: SparsePattern, residuals: Tensor, weights: Tensor, loadings: Tensor, prior_offsets: Tensor
) -> Tensor:
    """Compute a weighted ridge step for each sample's intercept and factor scores, from its abundances.

    Parameters
    ----------
    presence : SparsePattern of shape (n_samples, n_taxa)
    residuals : Tensor of shape (n_entries,)
    weights : Tensor of shape (n_taxa,)
    loadings : Tensor of shape (n_taxa, n_factors)
    prior_offsets : Tensor of shape (n_samples, n_factors)
        Prior means of the factor scores, less their current values.

    Returns
    -------
    Tensor of shape (n_samples, 1 + n_factors)
        Changes in the intercept, then in the factor scores.
    """
    terms = add_intercept(loadings)
    weighted_terms = terms * weights[:, None]
    penalties = torch.full_like(terms[0], 1 / REGRESSION.factor_prior_variance)
    penalties[0] = 1e-6
    gradients = presence.multiply(weighted_terms, residuals)
    gradients[:, 1:] += prior_offsets * penalties[1:]
    outer_products = weighted_terms[:, :, None] * terms[:, None]
    grams = presence.multiply(outer_products.flatten(1)).unflatten(1, outer_products.shape[1:])
    return torch.linalg.solve_ex(grams.double() + penalties.diag(), gradients.double()[..., None])[0][..., 0].float()
