"""Tests of whether a taxon's effects have the direction that other samples showed."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from ...compute import CPU
from ...stats.randomness import create_rng
from ..models.log_linear.regression import Regression
from ..models.model import HabitatModel
from ..models.predictor import Predictor
from .habitat_regression import HabitatRegression
from .slopes import Slopes, fit_slopes

_MAX_REMOVAL_SAMPLES = 128


def compute_direction_p_values(
    regression: Regression, rows: np.ndarray, taxa: np.ndarray, slopes: Slopes, directions: np.ndarray
) -> np.ndarray:
    """Apply a one-sided score test of whether each taxon's effects have a positive inner product with a direction.

    Parameters
    ----------
    regression : Regression
    rows : ndarray of shape (n_samples,)
        Indices of the samples to test in.
    taxa : ndarray of shape (n_sources,)
        Taxon indices.
    slopes : Slopes
        Of all targets on `taxa`, in `rows`.
    directions : ndarray of shape (n_sources, n_taxa)
        Effects that were estimated from other samples.

    Returns
    -------
    ndarray of shape (n_sources,)
        NaN where the direction is 0.
    """
    weights = (directions / regression.noise_variances).astype(np.float32)
    weights[np.arange(len(taxa)), taxa] = 0
    centers = slopes.presence_means
    fitted = weights * regression.means[taxa]
    # A sample's score sums weight × (x - center) × (residual + (x - center) × effect) over the targets that it has.
    # Expanded in powers of the residualized presence x, it needs no samples-by-targets array for each taxon.
    residual_terms = np.hsplit(regression.residuals[rows] @ np.vstack([weights, weights * centers]).T, 2)
    fitted_terms = np.hsplit(regression.present[rows] @ np.vstack([fitted * centers**power for power in range(3)]).T, 3)
    presence = regression.residualized_presence[np.ix_(rows, taxa)]
    scores = presence * residual_terms[0] - residual_terms[1]
    scores += presence**2 * fitted_terms[0] - 2 * presence * fitted_terms[1] + fitted_terms[2]
    group_scores = regression.cluster_design.membership[:, rows] @ scores
    covariances = (slopes.information * weights**2) @ regression.dependent_variances
    variances = (group_scores**2).sum(axis=0) + regression.correlation.presence_coefficients[taxa] * covariances
    return stats.norm.sf(group_scores.sum(axis=0) / np.sqrt(np.where(variances > 0, variances, np.nan)))


def compare_directions(discovery_model: HabitatModel, fit: HabitatRegression, taxa: pd.Index) -> pd.DataFrame:
    """Compare the effects of `taxa` in a replication cohort with those that `discovery_model` predicts.

    Parameters
    ----------
    discovery_model : HabitatModel
    fit : HabitatRegression
        Of the replication cohort.
    taxa : Index of shape (n_sources,)

    Returns
    -------
    DataFrame of shape (n_sources, 2)
        `direction_agreement`, the precision-weighted correlation between the two sets of effects over the targets,
        and `direction_p_value`. Both are NaN if the model predicts no effect, or the cohort has no information.
    """
    communities = fit.indexer.communities.replace_covariates(pd.DataFrame())
    predictor = Predictor(discovery_model, communities, CPU)
    batches = predictor.iterate_batches(create_rng(0, "direction").permutation(len(communities))[:_MAX_REMOVAL_SAMPLES])
    predicted = pd.DataFrame(predictor.method.compute_mean_effects(batches), discovery_model.taxa, discovery_model.taxa)
    predicted = predicted.reindex(index=taxa, columns=fit.indexer.taxa).to_numpy()
    rows = np.arange(len(communities))
    sources = fit.indexer.taxa.get_indexer(taxa)
    slopes = fit_slopes(fit.regression, rows, sources)
    is_compared = ~np.isnan(predicted) & (slopes.estimates != 0)
    weights = is_compared * slopes.information / fit.regression.noise_variances
    weights /= weights.sum(axis=1, keepdims=True).clip(min=1e-30)
    # Relative abundances can't show a change that all targets have in common, so the effects are centered.
    directions, estimates = (
        (effects - (weights * effects).sum(axis=1, keepdims=True)) * is_compared
        for effects in (np.nan_to_num(predicted), slopes.estimates)
    )
    scales = np.sqrt((weights * directions**2).sum(axis=1) * (weights * estimates**2).sum(axis=1))
    columns = {
        "direction_agreement": (weights * directions * estimates).sum(axis=1) / np.where(scales > 0, scales, np.nan),
        "direction_p_value": compute_direction_p_values(fit.regression, rows, sources, slopes, directions),
    }
    return pd.DataFrame(columns, taxa, dtype=float)
