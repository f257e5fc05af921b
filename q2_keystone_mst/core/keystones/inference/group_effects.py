"""A test of whether a taxon's effects on the others differ between groups of samples.

One model's scores can't show that: they differ between groups whenever abundances do, and not when only the effects
do. So the association test is applied to the interaction between the taxon's presence and the group.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..communities import Communities, TaxonIndexer
from ..config import REGRESSION
from ..models.log_linear.regression import Regression
from ..models.log_linear.removal import score_removal
from ..models.log_linear.shrinkage import rescale_posterior_means
from .association import estimate_null_effect_variance, measure_association, measure_contrasts
from .slopes import fit_slopes, shrink_estimates
from .testability import COMMON_PREVALENCE, TESTED, classify_taxa


class GroupEffects:
    """One regression of all groups' samples, with the group as an additional covariate.

    Parameters
    ----------
    communities : Communities
    taxa : Index of shape (n_taxa,)
        The taxa to model.
    labels : Series of shape (n_samples,)
        Each sample's group, in the order of `communities`.
    subjects : Series of shape (n_samples,)
        Samples that share a value are not independent.

    Attributes
    ----------
    present : DataFrame of shape (n_samples, n_taxa)
    scores : DataFrame of shape (n_samples, n_taxa)
        Keystoneness under the effects in the sample's own group. NaN if the taxon is absent or untestable there.
    clusters : Series of shape (n_samples,)
        A code that correlated samples share.
    """

    def __init__(self, communities: Communities, taxa: pd.Index, labels: pd.Series, subjects: pd.Series) -> None:
        covariates = communities.covariates.assign(**{"": labels})  # no metadata column has an empty name
        indexer = TaxonIndexer(communities.replace_covariates(covariates), taxa)
        regression = self._regression = Regression.fit(indexer, communities.encode_groups(subjects))
        self._effect_variances = measure_association(regression, np.arange(len(taxa))).effect_variance.clip(min=0)
        self.present = pd.DataFrame(regression.present > 0, communities.samples, taxa)
        self.clusters = pd.Series(regression.correlation.find_clusters(), communities.samples)
        abundances = indexer.to_sparse(indexer.communities.observed.astype(np.float32))
        scores = np.full(regression.present.shape, np.nan)
        for label in labels.unique():
            in_group = (labels == label).to_numpy()
            sources = np.flatnonzero(classify_taxa(regression, in_group) == TESTED)
            slopes = fit_slopes(regression, in_group, sources)
            variances = regression.compute_effective_noise(sources) / slopes.information
            means, variances = shrink_estimates(slopes.estimates, variances, regression.prior_weights)
            for source, effects in zip(
                sources, rescale_posterior_means(means, variances, regression.abundance_weights)
            ):
                rows = in_group & (regression.present[:, source] > 0)
                scores[rows, source] = score_removal(abundances[rows].toarray(), source, effects)
        self.scores = pd.DataFrame(scores, communities.samples, taxa)

    def compare_groups(self, group: pd.Index, reference: pd.Index) -> pd.DataFrame:
        """Test each taxon for a difference in its effects between two sets of samples.

        Parameters
        ----------
        group, reference : Index
            Sample IDs.

        Returns
        -------
        DataFrame of shape (n_taxa, 2)
            `status`, and `p_value`, which is NaN unless that is `TESTED`.
        """
        regression = self._regression
        masks = np.array([self.present.index.isin(samples) for samples in (group, reference)])
        group_status, reference_status = (classify_taxa(regression, mask) for mask in masks)
        results = pd.DataFrame(index=self.present.columns)
        results["status"] = np.where(group_status == TESTED, reference_status, group_status)
        taxa = np.flatnonzero(results["status"] == TESTED)

        def build_contrasts(targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            """Weight each set by the other's information, so that a target's score is its difference in slope."""
            for presence, residuals in regression.iterate_partial_residuals(taxa, targets):
                information = masks @ presence**2
                total_information = information.sum(axis=0).clip(min=1e-6)
                weights = masks.T @ np.array([information[1], -information[0]]) / total_information
                common_slopes = (masks @ (presence * residuals)).sum(axis=0) / total_information
                yield presence * weights, residuals - presence * common_slopes

        differences = measure_contrasts(regression, build_contrasts, regression.correlation.presence_coefficients[taxa])
        is_common = regression.present.mean(axis=0)[taxa] >= COMMON_PREVALENCE
        null_variance = estimate_null_effect_variance(differences.effect_variance[is_common], regression)
        # The regression's error in the size of effects that the groups share can differ between them.
        p_values = differences.compute_p_values(
            null_variance + 2 * REGRESSION.model_error**2 * self._effect_variances[taxa]
        )
        return results.assign(p_value=pd.Series(p_values, results.index[taxa]))
