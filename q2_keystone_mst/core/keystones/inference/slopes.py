"""Estimates of taxa's effects in any subset of a regression's samples."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...compute import CPU, split_range, to_tensor
from ..models.log_linear.regression import Regression
from ..models.log_linear.shrinkage import iterate_posteriors

_CHUNK_SIZE = 2**22  # elements of a samples-by-targets working array
_MIN_INFORMATION = 1e-6


@dataclass(frozen=True)
class Slopes:
    """Slopes of targets' partial residuals on sources' residualized presence, each of shape (n_sources, n_targets)."""

    estimates: np.ndarray
    variances: np.ndarray  # for independent samples
    information: np.ndarray  # the centered sum of squares of residualized presence
    presence_means: np.ndarray  # of residualized presence


def fit_slopes(
    regression: Regression, rows: np.ndarray, sources: np.ndarray, targets: np.ndarray | None = None
) -> Slopes:
    """Regress each target's partial residuals on each source's residualized presence, where the target is present.

    Parameters
    ----------
    regression : Regression
    rows : ndarray of shape (n_samples,)
        Sample indices or a mask.
    sources : ndarray of shape (n_sources,)
        Taxon indices.
    targets : ndarray of shape (n_targets,), optional
        Taxon indices. By default, all.

    Returns
    -------
    Slopes
        A taxon's effect on itself has no information.
    """
    targets = np.arange(len(regression.means)) if targets is None else targets
    predictors = regression.residualized_presence[np.ix_(rows, sources)]
    squared_predictors = predictors**2
    means, information, scores, sandwich = np.empty((4, len(sources), len(targets)), np.float32)
    for chunk in split_range(len(targets), _CHUNK_SIZE // max(len(predictors), 1)):
        present, residuals = (
            array[np.ix_(rows, targets[chunk])] for array in (regression.present, regression.residuals)
        )
        counts = np.maximum(present.sum(axis=0), 1)
        squares = residuals**2
        centers = means[:, chunk] = predictors.T @ present / counts
        information[:, chunk] = squared_predictors.T @ present - centers**2 * counts
        scores[:, chunk] = predictors.T @ residuals - centers * residuals.sum(axis=0)
        sandwich[:, chunk] = squared_predictors.T @ squares - 2 * centers * (predictors.T @ squares)
        sandwich[:, chunk] += centers**2 * squares.sum(axis=0)
    is_informative = (information > _MIN_INFORMATION) & (sources[:, None] != targets)
    information[~is_informative] = _MIN_INFORMATION
    estimates = (regression.means[np.ix_(sources, targets)] + scores / information) * is_informative
    # The sandwich estimate allows for heteroscedasticity, but can be too small if one side has few samples.
    variances = np.maximum(sandwich / information, regression.noise_variances[targets]) / information
    return Slopes(estimates, variances, information, means)


def shrink_estimates(estimates: np.ndarray, variances: np.ndarray, prior_weights: np.ndarray) -> np.ndarray:
    """Compute the posterior moments of effects under the regression's spike-and-slab priors.

    Parameters
    ----------
    estimates, variances : ndarray of shape (n_sources, n_targets)
        Unbiased estimates and their sampling variances.
    prior_weights : ndarray of shape (n_probabilities, n_slabs)

    Returns
    -------
    ndarray of shape (2, n_sources, n_targets)
        Posterior means and variances.
    """
    moments = np.empty((2, *estimates.shape), np.float32)
    tensors = (to_tensor(array, CPU) for array in (estimates, variances, prior_weights))
    for sources, posterior in iterate_posteriors(*tensors):
        moments[:, sources] = [moment.numpy() for moment in posterior.compute_moments()]
    return moments
