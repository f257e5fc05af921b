"""A variance-component score test of the association between a taxon's presence and the other taxa's abundances.

It uses the log-linear regression, whichever method gave the keystoneness. The null distribution is that of flipping
the sign of each independent group's score. Its first three moments have a closed form, so the test is deterministic.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import stats

from ..config import INFERENCE
from ..models.log_linear.regression import Regression

_MIN_MEDIAN_COUNT = 5
_MAX_SKEWNESS = 2.8  # that of a chi-squared variable with one degree of freedom
ContrastBuilder = Callable[[np.ndarray], Iterable[tuple[np.ndarray, np.ndarray]]]


@dataclass(frozen=True)
class Association:
    """Test statistics and their null distributions. Arrays have shape (n_contrasts,)."""

    statistic: np.ndarray  # the weighted sum of squared scores over the targets
    null_mean: np.ndarray
    information: np.ndarray  # the increase in the statistic's mean for each unit of mean squared effect
    coefficient_of_variation: np.ndarray
    skewness: np.ndarray
    min_p_value: float  # of an exact sign-flip test on this many groups

    @property
    def effect_variance(self) -> np.ndarray:
        """The method-of-moments estimate of each contrast's mean squared effect."""
        return (self.statistic - self.null_mean) / self.information

    def compute_p_values(self, null_effect_variance: np.ndarray | float) -> np.ndarray:
        """Compute upper-tail p-values from a Pearson type III distribution.

        Parameters
        ----------
        null_effect_variance : ndarray of shape (n_contrasts,) or float
            The mean squared effect that the null hypothesis allows.

        Returns
        -------
        ndarray of shape (n_contrasts,)
        """
        ratios = self.statistic / (self.null_mean + null_effect_variance * self.information)
        p_values = stats.pearson3.sf((ratios - 1) / self.coefficient_of_variation, self.skewness)
        return np.maximum(p_values, self.min_p_value)


def measure_association(regression: Regression, taxa: np.ndarray) -> Association:
    """Compute the statistics for the presence of `taxa`, each adjusted for the other taxa's fitted effects.

    Parameters
    ----------
    regression : Regression
    taxa : ndarray of shape (n_contrasts,)
        Taxon indices.

    Returns
    -------
    Association
    """
    build_contrasts = partial(regression.iterate_partial_residuals, taxa)
    return measure_contrasts(regression, build_contrasts, regression.correlation.presence_coefficients[taxa])


def measure_contrasts(regression: Regression, build_contrasts: ContrastBuilder, dependence: np.ndarray) -> Association:
    """Compute the statistics for arbitrary contrasts between samples.

    Parameters
    ----------
    regression : Regression
    build_contrasts : callable
        Takes target indices. Yields each contrast's predictor and residuals, both of shape (n_samples, n_targets).
    dependence : ndarray of shape (n_contrasts,)
        Each contrast's coefficient c in the model of `SampleCorrelation`.

    Returns
    -------
    Association
    """
    precisions = regression.precisions
    targets = np.argsort(-precisions * regression.present.sum(axis=0), kind="stable")[: INFERENCE.max_target_count]
    dropped_count = 0 if regression.has_inoculum else int(len(targets) * INFERENCE.dropped_target_fraction)
    membership = regression.cluster_design.membership
    group_count = membership.shape[0]
    # The fraction of the residuals' degrees of freedom that the intercept and the confounders use.
    leverage = min(1 / group_count + regression.confounders.shape[1] / regression.effective_sample_size, 0.9)
    rows = []
    for (predictor, residuals), coefficient in zip(build_contrasts(targets), dependence):
        weighted = predictor * precisions[targets]
        scores = membership @ (weighted * residuals)
        retained = np.argsort(np.abs(scores.sum(axis=0)))[: len(targets) - dropped_count]
        scores = scores[:, retained]
        information = (np.einsum("sj,sj->j", weighted, predictor)[retained].astype(float) ** 2).sum()
        covariances = coefficient * regression.dependent_variances[targets] * np.einsum("sj,sj->j", weighted, weighted)
        null_mean = (np.einsum("gj,gj->", scores, scores) + covariances[retained].sum()) / (1 - leverage)
        statistic = (scores.sum(axis=0) ** 2).sum()
        rows.append((statistic, null_mean + 1e-12, information + 1e-12, *compute_sign_flip_moments(scores)))
    statistic, null_mean, information, variation, skewness = np.array(rows, float).reshape(-1, 5).T
    return Association(statistic, null_mean, information, variation, skewness, 0.5 ** (group_count - 1))


def estimate_null_effect_variance(effect_variances: np.ndarray, regression: Regression) -> float:
    """Estimate the mean squared effect that unmeasured confounders give a taxon that is no keystone.

    Parameters
    ----------
    effect_variances : ndarray of shape (n_contrasts,)
        `Association.effect_variance` of typical contrasts.
    regression : Regression

    Returns
    -------
    float
        0 for synthetic communities, in which the experimenter decides presence.
    """
    if regression.has_inoculum:
        return 0.0
    median = float(np.median(effect_variances)) if len(effect_variances) >= _MIN_MEDIAN_COUNT else 0.0
    weights = regression.precisions * regression.present.sum(axis=0)
    noise_variance = float(np.average(regression.noise_variances, weights=weights))
    return max(INFERENCE.null_effect_ratio**2 * median, INFERENCE.negligible_effect**2 * noise_variance)


def compute_sign_flip_moments(scores: np.ndarray) -> tuple[float, float]:
    """Compute the shape of the distribution of |Σ ±scores[g]|² over all choices of sign.

    Parameters
    ----------
    scores : ndarray of shape (n_groups, n_targets)

    Returns
    -------
    coefficient_of_variation, skewness : float
        From the traces of powers of the groups' Gram matrix, with its diagonal set to 0.
    """
    scores = scores / max(np.linalg.norm(scores), 1e-20)
    gram = scores.T @ scores
    diagonal = np.einsum("gj,gj->g", scores, scores).astype(float)
    weighted = scores * np.sqrt(diagonal[:, None], dtype=np.float32)
    weighted_gram = weighted.T @ weighted
    square_trace = (gram**2).sum() - (diagonal**2).sum()
    cube_trace = ((gram @ gram) * gram).sum() - 3 * (weighted_gram * gram).sum() + 2 * (diagonal**3).sum()
    variation = np.sqrt(2 * max(square_trace, 1e-4))
    # A weighted sum of chi-squared variables is at least as skewed as a single one with the same mean and variance.
    return variation, float(np.clip(8 * cube_trace / variation**3, min(2 * variation, _MAX_SKEWNESS), _MAX_SKEWNESS))
