"""Regression of each taxon's log abundance, where it is present, on the presence of all other taxa.

log abundance[s, j] = intercept[s] + confounders[s] @ coefficients[j] + presence[s] @ effects[:, j] + noise

The confounders are the covariates, latent factors and richness, which depends on sequencing depth. The fit uses no
random numbers.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy

import numpy as np
import pandas as pd
import torch

from ....compute import CPU
from ...communities import TaxonIndexer
from ...config import REGRESSION
from .estimates import EffectEstimates
from .shrinkage import pack_prior_weights, rescale_posterior_means
from .solver import RegressionSolver
from .truncation import compute_bounded_precisions


class Regression:
    """A fitted regression, as numpy arrays. In a taxa-by-taxa matrix, the source is the row and the target the column.

    Attributes
    ----------
    present : ndarray of shape (n_samples, n_taxa)
        0 or 1.
    residualized_presence : ndarray of shape (n_samples, n_taxa)
        Residuals of `present` on the confounders.
    residuals : ndarray of shape (n_samples, n_taxa)
        Of log abundance, and 0 where a taxon is absent.
    means : ndarray of shape (n_taxa, n_taxa)
        Posterior means of the effects.
    prior_weights : ndarray of shape (n_probabilities, n_slabs)
        Empirical Bayes weights of the spike-and-slab priors.
    noise_variances, precisions : ndarray of shape (n_taxa,)
        Each target's residual variance, and its bounded inverse.
    dependent_variances : ndarray of shape (n_taxa,)
        Each target's residual variance times its coefficient c in `correlation`.
    attenuation : ndarray of shape (n_taxa,)
        Factor by which the detection limit would shrink uncorrected effects on each target.
    abundance_weights : ndarray of shape (n_taxa,)
        Sum of each taxon's relative abundances.
    confounders, covariate_design, factor_scores : ndarray of shape (n_samples, n_terms)
        All confounders, and those among them that are from the covariates or are latent factors.
    cluster_design : ClusterDesign
    correlation : SampleCorrelation
    effective_sample_size : float
    has_inoculum : bool
    """

    def __init__(self, solver: RegressionSolver, present: np.ndarray, abundance_weights: np.ndarray) -> None:
        self._solver = solver
        self.present = present
        self.abundance_weights = abundance_weights
        self.has_inoculum = solver.has_inoculum
        self.cluster_design = solver.cluster_design
        self.correlation = solver.correlation
        self.effective_sample_size = solver.effective_sample_size
        self.residualized_presence = solver.residualized_presence.numpy(force=True)
        self.residuals = solver.presence.to_dense(solver.residuals).numpy(force=True)
        self.means = solver.means.numpy(force=True)
        self.noise_variances = solver.noise_variances.numpy(force=True)
        self.precisions = compute_bounded_precisions(solver.noise_variances).numpy(force=True)
        self.dependent_variances = solver.dependent_variances.numpy(force=True)
        self.attenuation = solver.attenuation.numpy(force=True)
        self.confounders = solver.confounders.numpy(force=True)
        self.covariate_design = solver.covariate_design.numpy(force=True)
        self.factor_scores = solver.factor_scores.numpy(force=True)
        self.prior_weights = solver.prior_weights.numpy(force=True)
        self._posterior_variances = solver.posterior_variances.numpy(force=True)
        self._presence_means = solver.presence_means.numpy(force=True)
        self._effective_noise = solver.compute_effective_noise().numpy(force=True)

    @classmethod
    def fit(
        cls, indexer: TaxonIndexer, groups: np.ndarray, known: EffectEstimates | None = None, device: torch.device = CPU
    ) -> Regression:
        """Fit the regression to the modeled taxa of `indexer`.

        Parameters
        ----------
        indexer : TaxonIndexer
        groups : ndarray of shape (n_samples,)
            Index of each sample's independent group.
        known : EffectEstimates, optional
            Effects from an earlier fit to the same samples. If given, only the other parameters are fitted.
        device : torch.device

        Returns
        -------
        Regression
        """
        solver = RegressionSolver(indexer, groups, device)
        solver.run_sweeps(known)
        sums = np.bincount(indexer.taxon_indices + 1, indexer.communities.observed, indexer.taxon_count + 1)
        return cls(solver, solver.presence.to_dense().numpy(force=True), sums[1:])

    def adjust_for_covariates(self, covariates: pd.DataFrame) -> Regression:
        """Refit the confounders with the additional `covariates` (n_samples, n_covariates), keeping the effects."""
        solver = copy(self._solver)
        solver.design = torch.hstack([solver.design, solver.build_design(covariates)])
        solver.coefficient_variances = None
        solver.fit_confounders()
        return Regression(solver, self.present, self.abundance_weights)

    def reset_factor_scores(self) -> Regression:
        """Refit the confounders with the factor scores from presence alone, keeping the effects.

        Updated factor scores absorb terms that the regression omits, such as the interaction of a pair.
        """
        solver = copy(self._solver)
        solver.factor_scores = solver.initial_scores
        solver.fit_confounders()
        return Regression(solver, self.present, self.abundance_weights)

    def get_estimates(self) -> EffectEstimates:
        """Return the part of the fit that a model stores."""
        estimates = self._solver.estimates.numpy(force=True)
        variances = self._solver.sampling_variances.numpy(force=True)
        return EffectEstimates(estimates, variances, pack_prior_weights(self.prior_weights), self.means)

    def compute_effect_sizes(self) -> np.ndarray:
        """Compute the root mean square (n_taxa,) of each source's effects, with targets weighted by abundance."""
        second_moments = self.means**2 + self._posterior_variances
        return np.sqrt(second_moments @ self.abundance_weights / self.abundance_weights.sum())

    def compute_effects(self) -> np.ndarray:
        """Compute the constrained Bayes estimates (n_taxa, n_taxa) of the effects."""
        return rescale_posterior_means(self.means, self._posterior_variances, self.abundance_weights)

    def iterate_partial_residuals(
        self, taxa: np.ndarray, targets: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Iterate over source taxa, with the data for regressing the targets on each.

        Parameters
        ----------
        taxa : ndarray of shape (n_sources,)
        targets : ndarray of shape (n_targets,)

        Yields
        ------
        presence : ndarray of shape (n_samples, n_targets)
            The source's residualized presence, centered in the samples that have the target, and 0 in the others.
        partial_residuals : ndarray of shape (n_samples, n_targets)
            The residuals plus the source's fitted effects.
        """
        is_present = self.present[:, targets]
        residuals = self.residuals[:, targets]
        for taxon in taxa:
            presence = (self.residualized_presence[:, taxon, None] - self._presence_means[taxon, targets]) * is_present
            presence[:, targets == taxon] = 0
            yield presence, residuals + presence * self.means[taxon, targets]

    def compute_effective_noise(self, taxa: np.ndarray) -> np.ndarray:
        """Return noise variances (n_sources, n_taxa) for the sources `taxa`, inflated for dependent samples."""
        return self._effective_noise[taxa]

    def find_confounded_taxa(self) -> np.ndarray:
        """Return a mask (n_taxa,) of the taxa whose presence the confounders explain, apart from a few samples."""
        counts = self.present.sum(axis=0)
        total_squares = counts * (1 - counts / len(self.present))
        residual_squares = np.einsum("sj,sj->j", self.residualized_presence, self.residualized_presence)
        return residual_squares < np.minimum(REGRESSION.min_unconfounded_variation, total_squares / 2)
