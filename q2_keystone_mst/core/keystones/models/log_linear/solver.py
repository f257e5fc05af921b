"""Block coordinate ascent (mean-field variational Bayes) for the log-linear regression, on one device."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor

from ....compute import get_chunk_size, split_range, to_tensor
from ...communities import TaxonIndexer
from ...config import REGRESSION
from ...covariates import build_design_matrix
from ...splines import build_adjustment_matrix, select_responses
from .bimodality import correct_bimodality
from .cluster_design import ClusterDesign
from .dependence import SampleCorrelation
from .estimates import EffectEstimates
from .latent_factors import PrincipalComponents, compute_sample_steps
from .least_squares import add_intercept, orthonormalize, residualize_in_place, standardize_columns
from .shrinkage import INITIAL_WEIGHTS, iterate_posteriors, unpack_prior_weights
from .sparse_pattern import SparsePattern
from .truncation import compute_log_limits, compute_taxon_weights, correct_truncation, pool_variances

_MIN_INFORMATION = 1e-6
_INTERCEPT_VARIANCE = 1e3
_PRIOR_PSEUDOCOUNT = 3  # in taxa, spread over the grid of priors


class RegressionSolver:
    """State of a fit, as tensors. `Regression` documents the attributes and their shapes.

    Residuals and responses are stored only where a taxon is present, with the pattern `presence`.

    Parameters
    ----------
    indexer : TaxonIndexer
    groups : ndarray of shape (n_samples,)
    device : torch.device
    """

    def __init__(self, indexer: TaxonIndexer, groups: np.ndarray, device: torch.device) -> None:
        communities = indexer.communities
        self.device = device
        self.has_inoculum = communities.has_inoculum
        self.cluster_design = ClusterDesign(groups, device)
        self._read_abundances(indexer)
        self.covariate_design = self.build_design(communities.covariates)
        self.design = self.covariate_design
        inflation = self.cluster_design.compute_variance_inflation(self._residualize_presence(self.design))
        self.effective_sample_size = len(communities) / float(inflation.quantile(0.5))
        self.correlation = SampleCorrelation.from_independent_samples(len(communities), indexer.taxon_count, device)
        self.initial_scores = torch.empty((len(communities), 0), device=device)
        if not self.has_inoculum:  # otherwise the experimenter determines presence, so nothing confounds it
            richness = standardize_columns(to_tensor(np.log(communities.richness)[:, None], device))
            self.design = torch.hstack([self.design, richness])
            self._select_factors()
        self.factor_scores = self.initial_scores
        self._sample_intercepts = torch.zeros(len(communities), device=device)
        self.coefficient_variances: Tensor | None = None
        self.means = torch.zeros((indexer.taxon_count, indexer.taxon_count), device=device)
        self.posterior_variances = torch.zeros_like(self.means)
        self.estimates = torch.zeros_like(self.means)
        self.sampling_variances = torch.zeros_like(self.means)
        self.prior_weights = to_tensor(INITIAL_WEIGHTS, device)

    def run_sweeps(self, known: EffectEstimates | None) -> None:
        """Update all parameters in turn, or all but the effects if those are `known`."""
        if known is not None:
            self.means = to_tensor(known.means, self.device)
            self.estimates = to_tensor(known.estimates, self.device)
            self.sampling_variances = to_tensor(known.variances, self.device)
            self.prior_weights = to_tensor(unpack_prior_weights(known.prior_weights), self.device)
        for sweep in range(REGRESSION.sweep_count):
            if sweep:
                self._update_sample_parameters()
            if sweep == REGRESSION.correlation_sweep and not self.has_inoculum:
                self._estimate_correlation(self.confounders, self.residuals)
            self.fit_confounders()
            if known is None:
                self._update_effects()

    def build_design(self, covariates: pd.DataFrame) -> Tensor:
        """Build the design matrix (n_samples, n_terms) of `covariates`, with the splines that the taxa need."""
        if covariates.select_dtypes("number").empty:
            return to_tensor(build_design_matrix(covariates), self.device)
        responses = select_responses(
            self.presence.to_dense().cpu().numpy(), self.presence.to_dense(self._responses).cpu().numpy()
        )
        inflation = self.cluster_design.compute_variance_inflation(to_tensor(responses, self.device))
        return to_tensor(build_adjustment_matrix(covariates, responses, inflation.cpu().numpy()), self.device)

    def fit_confounders(self) -> None:
        """Fit the confounders' coefficients, and update the residuals and variances that depend on them."""
        presence = self.presence
        counts = presence.column_counts.clamp(min=1)
        quadratic_terms = standardize_columns(self.factor_scores[:, : REGRESSION.quadratic_factor_count] ** 2)
        self.confounders = torch.hstack([self.factor_scores, quadratic_terms, self.design])
        terms = add_intercept(self.confounders)
        # Only the part of a taxon's presence that no confounder explains is evidence of its effects.
        basis, transform = orthonormalize(terms)
        projections = presence.multiply_transposed(basis).T
        self.residualized_presence = presence.to_dense().addmm_(basis, projections, alpha=-1)
        mediated = projections @ self.means
        fitted_effects = presence.gather(presence.multiply(self.means).addmm_(basis, mediated, alpha=-1))
        responses = self._responses - presence.expand_rows(self._sample_intercepts) - fitted_effects
        coefficients, sums_of_squares = self._fit_ridge(terms, responses)
        self.residuals = responses - presence.gather(terms @ coefficients)
        # Loadings exclude what a factor does through the presence of taxa, or the factor would absorb a keystone.
        self._loadings = (coefficients - transform @ mediated)[1 : 1 + self.factor_scores.shape[1]].T

        self.presence_means = presence.multiply_transposed(self.residualized_presence).T / counts
        presence_squares = presence.multiply_transposed(self.residualized_presence**2).T
        information = (presence_squares - self.presence_means**2 * counts).fill_diagonal_(0)
        self._information = information.clamp_(min=_MIN_INFORMATION).contiguous()
        sums_of_squares += presence.sum_columns(self.residuals**2)
        sums_of_squares += (self._information * self.posterior_variances).sum(dim=0)
        self.noise_variances = pool_variances(sums_of_squares, counts)
        self.design_effects = self._compute_design_effects()
        self.dependent_variances = self._estimate_dependent_variances()

    def compute_effective_noise(self) -> Tensor:
        """Compute noise variances (n_taxa, n_taxa) that allow for declared groups and for sample correlation."""
        coefficients = to_tensor(self.correlation.presence_coefficients, self.device)
        return torch.outer(self.design_effects, self.noise_variances).addr_(coefficients, self.dependent_variances)

    def _read_abundances(self, indexer: TaxonIndexer) -> None:
        communities = indexer.communities
        rows = torch.as_tensor(communities.rows[indexer.is_modeled], device=self.device)
        columns = torch.as_tensor(indexer.taxon_indices[indexer.is_modeled], device=self.device)
        self.presence = SparsePattern(rows, columns, (len(communities), indexer.taxon_count))
        pseudocount = REGRESSION.inoculum_pseudocount * self.has_inoculum
        log_abundance = to_tensor(np.log(communities.observed[indexer.is_modeled] + pseudocount), self.device)
        log_limits = to_tensor(compute_log_limits(communities), self.device)
        abundances = correct_truncation(self.presence, log_abundance, log_limits)
        if not self.has_inoculum:
            abundances = correct_bimodality(self.presence, abundances)
        self._responses = abundances.responses
        self.noise_variances = abundances.variances
        self.attenuation = abundances.attenuation

    def _residualize_presence(self, design: Tensor) -> Tensor:
        return residualize_in_place(self.presence.to_dense(), design)

    def _select_factors(self) -> None:
        """Add latent factors until no more are significant, given the correlation that remains between samples.

        Dependent samples have large principal components by chance. Adjusting for those would hide the dependence
        without removing it.
        """
        components = PrincipalComponents(self.presence, self.design)
        declared_sample_size = self.effective_sample_size
        while True:
            design = torch.hstack([self.design, self.initial_scores])
            residuals = self.presence.gather(residualize_in_place(self.presence.to_dense(self._responses), design))
            self._estimate_correlation(design, residuals)
            self.effective_sample_size = declared_sample_size / self._compute_dependence_inflation(design)
            scores = components.select_factors(self.effective_sample_size)
            if scores.shape[1] <= self.initial_scores.shape[1]:
                return
            self.initial_scores = scores

    def _compute_dependence_inflation(self, design: Tensor) -> float:
        """Return 1 + c², with the coefficient c of presence pooled over taxa."""
        presence = self._residualize_presence(design)
        covariance = self.correlation.estimate_covariances(presence).sum()
        return 1 + float(covariance / presence.square_().mean(dim=0).sum().clamp(min=1e-6)) ** 2

    def _standardize_residuals(self, residuals: Tensor) -> Tensor:
        return residuals * self.presence.expand_columns(self.noise_variances.rsqrt())

    def _estimate_correlation(self, design: Tensor, residuals: Tensor) -> None:
        standardized = self._standardize_residuals(residuals)
        groups = self.cluster_design.groups
        self.correlation = SampleCorrelation.from_residuals(self.presence, design, standardized, groups)

    def _fit_ridge(self, terms: Tensor, responses: Tensor) -> tuple[Tensor, Tensor]:
        """Return coefficients (n_terms, n_taxa), and the sum of squares (n_taxa,) that their uncertainty adds.

        Each term's prior variance is learned from all targets.
        """
        if self.coefficient_variances is None:
            self.coefficient_variances = torch.ones_like(terms[0]).double()
        prior_variances = self.coefficient_variances.clone()
        prior_variances[0] = _INTERCEPT_VARIANCE
        chunks = split_range(terms.shape[1], get_chunk_size(self.device) // terms.numel())
        products = ((terms[:, chunk, None] * terms[:, None]).flatten(1) for chunk in chunks)
        grams = torch.hstack([self.presence.multiply_transposed(product) for product in products])
        grams = grams.unflatten(1, (-1, terms.shape[1])).double()
        noise = self.noise_variances[:, None, None] * (len(terms) / self.effective_sample_size)
        covariances = torch.linalg.inv_ex(grams / noise + prior_variances.reciprocal().diag())[0]
        scores = self.presence.multiply_transposed(terms, responses)[..., None] / noise
        coefficients = (covariances @ scores.double())[..., 0]
        second_moments = coefficients**2 + covariances.diagonal(dim1=1, dim2=2)
        counts = self.presence.column_counts.clamp(min=1).double()
        self.coefficient_variances = counts @ second_moments / counts.sum()
        return coefficients.T.float(), (covariances * grams).sum(dim=(1, 2)).float()

    def _compute_design_effects(self) -> Tensor:
        """Return Moulton's factor for each source, with one intraclass correlation for all targets."""
        clusters = self.cluster_design
        if not clusters.has_repeats:
            return torch.ones_like(self.noise_variances)
        pair_count = clusters.sum_pair_products(self.presence.to_dense()).sum().clamp(min=1)
        standardized = self._standardize_residuals(self.residuals)
        correlation = clusters.sum_pair_products(self.presence.to_dense(standardized)).sum() / pair_count
        return 1 + correlation.clamp(0, 1) * (clusters.compute_variance_inflation(self.residualized_presence) - 1)

    def _estimate_dependent_variances(self) -> Tensor:
        """Return c times the variance, for each taxon's log abundance.

        Only significant effects are subtracted. Chance effects would absorb the variance between subjects, which would
        make further chance effects significant.
        """
        if not len(self.correlation.weights):
            return torch.zeros_like(self.noise_variances)
        cutoff = special.chdtri(1, REGRESSION.significant_effect_alpha / self.means.numel())
        insignificant = self.means * (self.estimates**2 < cutoff * self.sampling_variances)
        residuals = self.residuals + self._compute_fitted_effects(slice(None), insignificant)
        covariances = self.correlation.estimate_covariances(self.presence.to_dense(residuals))
        return covariances * self.presence.shape[0] / self.presence.column_counts.clamp(min=1)

    def _compute_fitted_effects(self, sources: slice, effects: Tensor) -> Tensor:
        """Return the contribution (n_entries,) of these sources' `effects`, centered within each target."""
        fitted = self.presence.gather(self.residualized_presence[:, sources].contiguous() @ effects)
        return fitted.sub_(self.presence.expand_columns((self.presence_means[sources] * effects).sum(dim=0)))

    def _update_sample_parameters(self) -> None:
        weights = compute_taxon_weights(self.noise_variances, self.attenuation)
        prior_offsets = self.initial_scores - self.factor_scores
        steps = compute_sample_steps(self.presence, self.residuals, weights, self._loadings, prior_offsets)
        self._sample_intercepts += steps[:, 0]
        self.factor_scores = standardize_columns(self.factor_scores + steps[:, 1:])

    def _update_effects(self) -> None:
        self.sampling_variances = self.compute_effective_noise() / self._information
        residual_sums = self.presence.sum_columns(self.residuals)  # centered updates leave these unchanged
        counts = to_tensor(_PRIOR_PSEUDOCOUNT * INITIAL_WEIGHTS, self.device)
        # Blocks are strided, because related taxa have adjacent IDs and tend to occur together.
        for start in range(min(REGRESSION.block_count, len(self.means))):
            counts += self._update_block(slice(start, None, REGRESSION.block_count), residual_sums)
        self.prior_weights = counts / counts.sum()

    def _update_block(self, sources: slice, residual_sums: Tensor) -> Tensor:
        """Update these sources' effects in parallel, and return the sum of their posterior weights of the priors."""
        presence = self.residualized_presence[:, sources].contiguous()
        information = self._information[sources]
        scores = self.presence.multiply_transposed(presence, self.residuals).T
        estimates = self.means[sources] + (scores - self.presence_means[sources] * residual_sums) / information
        self.estimates[sources] = torch.where(information > 1e3 * _MIN_INFORMATION, estimates, 0)
        means = torch.empty_like(information)
        variances = self.posterior_variances[sources]
        counts = torch.zeros_like(self.prior_weights)
        posteriors = iterate_posteriors(self.estimates[sources], self.sampling_variances[sources], self.prior_weights)
        for chunk, posterior in posteriors:
            means[chunk], variances[chunk] = posterior.compute_moments()
            counts += posterior.weights.sum(dim=2)
        means[:, sources].diagonal().zero_()
        variances[:, sources].diagonal().zero_()

        # Correlated sources would each claim the same effect. Each target's step is damped by the ratio of its
        # squared length to that of the change in the fit, which is an exact line search on the likelihood.
        steps = means - self.means[sources]
        unit_presence = torch.nn.functional.normalize(presence, dim=0, eps=1e-3)
        scaled_steps = steps * information.sqrt()
        curvatures = (scaled_steps * (unit_presence.T @ unit_presence @ scaled_steps)).sum(dim=0)
        squared_lengths = scaled_steps.square().sum(dim=0).clamp(min=1e-20)
        steps *= squared_lengths / torch.maximum(curvatures, squared_lengths)
        self.means[sources] += steps
        self.residuals -= self._compute_fitted_effects(sources, steps)
        return counts
