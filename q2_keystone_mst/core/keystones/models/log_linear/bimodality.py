"""Taxa whose log abundance has two modes, as Prevotella copri's has in stool.

The gap between the modes is noise far larger than any effect, and such a taxon can be most of a sample. Effects on it
are estimated from shifts within the modes, by the working response of a mixture of two normals.
"""

from dataclasses import replace

import torch
from torch import Tensor

from ...config import REGRESSION
from .sparse_pattern import SparsePattern
from .truncation import LogAbundances


def correct_bimodality(presence: SparsePattern, abundances: LogAbundances) -> LogAbundances:
    """Replace the responses and variances of bimodal taxa by those within their modes.

    Parameters
    ----------
    presence : SparsePattern of shape (n_samples, n_taxa)
    abundances : LogAbundances

    Returns
    -------
    LogAbundances
    """
    values = abundances.uncorrected  # a truncated normal does not fit a bimodal taxon
    total_variances = presence.average_columns(values**2)
    responsibilities = (values > 0).float()  # of the upper mode
    for _ in range(REGRESSION.mixture_iterations):  # expectation-maximization, with one variance for both modes
        upper_weights = presence.average_columns(responsibilities).clamp(0.02, 0.98)
        upper_moments = presence.average_columns(responsibilities * values)
        upper_means = upper_moments / upper_weights
        lower_means = -upper_moments / (1 - upper_weights)  # because `values` are centered
        gaps = upper_means - lower_means
        variances = (total_variances - upper_moments * gaps).clamp(min=0) + 1e-3
        offsets = upper_weights.logit() - gaps * (upper_means + lower_means) / 2 / variances
        logits = presence.expand_columns(offsets) + presence.expand_columns(gaps / variances) * values
        responsibilities = logits.sigmoid()
    missing_information = presence.average_columns(responsibilities * (1 - responsibilities)) * gaps**2 / variances
    responses = values - presence.expand_columns(lower_means) - responsibilities * presence.expand_columns(gaps)
    responses /= presence.expand_columns((1 - missing_information).clamp(min=1e-3))
    is_bimodal = gaps > REGRESSION.min_mode_gap
    is_bimodal &= presence.average_columns(responses**2) < REGRESSION.max_within_mode_variance * total_variances
    is_effect = _find_explained_gaps(presence, presence.center_columns(responsibilities))
    responses = torch.where(presence.expand_columns(is_effect), values, responses)
    return replace(
        abundances,
        responses=torch.where(presence.expand_columns(is_bimodal), responses, abundances.responses),
        variances=torch.where(is_bimodal, presence.average_columns(responses**2) + 1e-3, abundances.variances),
    )


def _find_explained_gaps(presence: SparsePattern, centered_responsibilities: Tensor) -> Tensor:
    """Return a mask (n_taxa,) of the taxa whose modes another taxon's presence separates, so the gap is an effect."""
    present = presence.to_dense()
    co_occurrences = presence.multiply_transposed(present)
    presence_squares = co_occurrences - co_occurrences**2 / presence.column_counts.clamp(min=1)[:, None]
    square_products = presence_squares * presence.sum_columns(centered_responsibilities**2)[:, None]
    cross_products = presence.multiply_transposed(present, centered_responsibilities)
    return (cross_products**2 > REGRESSION.max_mode_correlation**2 * square_products + 1e-3).any(dim=1)
