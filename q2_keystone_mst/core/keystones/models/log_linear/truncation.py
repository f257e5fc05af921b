"""Correction of log abundances for the detection limit.

A taxon is observed only above its sample's limit. This is left-censoring, and because a censored taxon cannot be told
from an absent one, truncation. It attenuates every effect on a taxon, and makes the taxon's mean rise with the limit.
Each taxon's log abundance is modeled as a truncated normal, and replaced by the working response of that likelihood
(as in Fisher scoring), on which a linear regression is not attenuated.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...communities import Communities
from ...config import REGRESSION
from .sparse_pattern import SparsePattern

_INTERCEPT_STEP_SIZE = 0.7  # a full step overshoots
_MIN_ATTENUATION = 0.15
_MIN_VARIANCE = 1e-4
_PRIOR_SAMPLE_COUNT = 3  # so that a taxon in very few samples has a variance


@dataclass(frozen=True)
class LogAbundances:
    """Log abundances, less each sample's intercept and each taxon's mean.

    Attributes
    ----------
    responses : Tensor of shape (n_entries,)
        Working responses.
    uncorrected : Tensor of shape (n_entries,)
        Values without the correction.
    variances : Tensor of shape (n_taxa,)
        Variances of `responses`.
    attenuation : Tensor of shape (n_taxa,)
        Derivative of the observed mean with respect to the true mean.
    """

    responses: Tensor
    uncorrected: Tensor
    variances: Tensor
    attenuation: Tensor


def compute_log_limits(communities: Communities) -> np.ndarray:
    """Compute the log of each sample's detection limit.

    The limit is the sample's smallest relative abundance. If the rarest taxon is nearly always one of a few, that
    value is only their abundance, and the smallest value in the table is the limit of all samples.

    Parameters
    ----------
    communities : Communities

    Returns
    -------
    ndarray of shape (n_samples,)
        Far below any abundance if there is an inoculum, because presence is then known.
    """
    if communities.has_inoculum:
        return np.full(len(communities), -1e3)
    limits = -np.log(communities.table.depths)
    is_rarest = communities.observed <= communities.table.detection_limits[communities.rows] * (1 + 1e-6)
    rows = communities.rows[is_rarest]
    rarest_frequency = np.bincount(communities.columns[is_rarest], 1 / np.bincount(rows)[rows]) / len(communities)
    effective_count = 1 / (rarest_frequency**2).sum()
    return limits if effective_count >= REGRESSION.min_rarest_taxon_count else np.full_like(limits, limits.min())


def correct_truncation(presence: SparsePattern, log_abundance: Tensor, log_limits: Tensor) -> LogAbundances:
    """Fit a truncated normal to each taxon, with an intercept for each sample.

    Parameters
    ----------
    presence : SparsePattern of shape (n_samples, n_taxa)
    log_abundance : Tensor of shape (n_entries,)
    log_limits : Tensor of shape (n_samples,)

    Returns
    -------
    LogAbundances
    """
    counts = presence.column_counts
    limits = presence.expand_rows(log_limits)
    intercepts = torch.zeros_like(limits)
    means = presence.average_columns(log_abundance)
    variances = pool_variances(presence.sum_columns(presence.center_columns(log_abundance) ** 2), counts)
    for _ in range(REGRESSION.truncation_iterations):
        deviations = presence.expand_columns(variances.sqrt())
        fitted = intercepts + presence.expand_columns(means)
        cutoffs = ((limits - fitted) / deviations).clamp(-8, 8)
        inverse_mills = math.sqrt(2 / math.pi) * torch.exp(-(cutoffs**2) / 2) / torch.erfc(cutoffs / math.sqrt(2))
        attenuation = 1 - presence.average_columns(inverse_mills * (inverse_mills - cutoffs))
        attenuation = attenuation.clamp(_MIN_ATTENUATION, 1)
        residuals = log_abundance - fitted - deviations * inverse_mills
        responses = residuals / presence.expand_columns(attenuation)
        variances = pool_variances(presence.sum_columns(residuals**2), counts) / attenuation
        weights = presence.expand_columns(compute_taxon_weights(variances / attenuation, attenuation))
        steps = presence.sum_rows(responses * weights) / presence.sum_rows(weights).clamp(min=1e-9)
        intercepts += presence.expand_rows(_INTERCEPT_STEP_SIZE * steps)
        # A mean below the limit would be an extrapolation from the tail alone.
        means = torch.maximum(
            means + presence.average_columns(responses), presence.average_columns(limits - intercepts)
        )
    uncorrected = presence.center_columns(log_abundance - intercepts)
    return LogAbundances(presence.center_columns(responses), uncorrected, variances / attenuation, attenuation)


def pool_variances(sums_of_squares: Tensor, counts: Tensor) -> Tensor:
    """Estimate each taxon's variance, shrunk toward the median taxon's. All shapes are (n_taxa,)."""
    variances = torch.where(counts > 0, sums_of_squares / counts, torch.nan)
    median = variances.nanquantile(0.5).nan_to_num(1)
    return ((sums_of_squares + _PRIOR_SAMPLE_COUNT * median) / (counts + _PRIOR_SAMPLE_COUNT)).clamp(min=_MIN_VARIANCE)


def compute_bounded_precisions(variances: Tensor) -> Tensor:
    """Invert `variances` (n_taxa,), with a bound so that the least variable taxon does not take all the weight."""
    return 2 / (variances + variances.quantile(0.5))


def compute_taxon_weights(variances: Tensor, attenuation: Tensor) -> Tensor:
    """Weight taxa for estimating a sample's parameters, less if near the limit. All shapes are (n_taxa,)."""
    return compute_bounded_precisions(variances) * attenuation**2
