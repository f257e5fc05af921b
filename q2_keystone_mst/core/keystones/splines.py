"""Adjustment for numeric covariates whose effect is not quadratic, such as a run number or a collection date."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats
from scipy.interpolate import BSpline

from .config import REGRESSION
from .covariates import MAX_TERM_COUNT, build_design_matrix, compute_residuals

_FIRST_KNOT_COUNT = 6
_MIN_PREVALENCE = 0.15


def select_responses(present: np.ndarray, log_abundance: np.ndarray | None = None) -> np.ndarray:
    """Select the responses for the lack-of-fit test.

    They are the presence of taxa of intermediate prevalence, and the sign of common taxa's centered log abundance. An
    F-test's p-value is far too small for rare or extreme values.

    Parameters
    ----------
    present : ndarray of shape (n_samples, n_taxa)
    log_abundance : ndarray of shape (n_samples, n_taxa), optional

    Returns
    -------
    ndarray of shape (n_samples, n_responses)
        With centered columns.
    """
    prevalence = present.mean(axis=0)
    is_common = prevalence >= _MIN_PREVALENCE
    responses = present[:, is_common & (prevalence <= 1 - _MIN_PREVALENCE)]
    if log_abundance is not None:
        responses = np.c_[responses, np.sign(log_abundance[:, is_common])]
    return responses - responses.mean(axis=0)


def build_adjustment_matrix(
    covariates: pd.DataFrame, responses: np.ndarray, design_effects: np.ndarray | float = 1.0
) -> np.ndarray:
    """Build the design matrix, with as flexible a linear spline for each numeric covariate as the responses need.

    The number of knots doubles up to one for each distinct value, which treats the covariate as categorical. The
    first basis that no response rejects against a later one, by a lack-of-fit F-test, is used.

    Parameters
    ----------
    covariates : DataFrame of shape (n_samples, n_covariates)
    responses : ndarray of shape (n_samples, n_responses)
        From `select_responses`.
    design_effects : ndarray of shape (n_responses,) or float
        Variance inflation from repeated samples, by which the F statistics are divided.

    Returns
    -------
    ndarray of shape (n_samples, n_terms)
        The columns of `build_design_matrix`, then any spline terms.
    """
    design = build_design_matrix(covariates)
    for _, values in covariates.select_dtypes("number").items():
        max_knot_count = min(len(design) // 2, MAX_TERM_COUNT) - design.shape[1]
        designs = [design, *(np.c_[design, basis] for basis in _build_bases(values, max_knot_count))]
        design = _select_design(designs, responses, design_effects)
    return design


def _build_bases(values: pd.Series, max_knot_count: int) -> list[np.ndarray]:
    """Return centered bases (n_samples, n_knots) of increasing size. A missing value counts as the median."""
    positions = np.unique(values.fillna(values.median()), return_inverse=True)[1]
    last_count = min(positions.max() + 1, max_knot_count)
    if last_count <= 3:  # the quadratic already passes through three values
        return []
    doubled_counts = _FIRST_KNOT_COUNT * 2 ** np.arange(MAX_TERM_COUNT.bit_length())
    bases = []
    for knot_count in [*doubled_counts[doubled_counts < last_count], last_count]:
        knots = np.pad(np.linspace(0, positions.max(), knot_count), 1, mode="edge")
        basis = BSpline.design_matrix(positions, knots, k=1).toarray()
        bases.append((basis - basis.mean(axis=0)).astype(np.float32))
    return bases


def _select_design(designs: list[np.ndarray], responses: np.ndarray, design_effects: np.ndarray | float) -> np.ndarray:
    """Return the first design that fits every response as well as the later ones do."""
    if len(designs) == 1 or not responses.shape[1]:
        return designs[0]
    sums_of_squares = np.array([(compute_residuals(responses, design) ** 2).sum(axis=0) for design in designs], float)
    degrees = np.array([len(design) - 1 - np.linalg.matrix_rank(design) for design in designs])
    for index, design in enumerate(designs[:-1]):
        extra_degrees = (degrees[index] - degrees[index + 1 :, None]).clip(min=1)
        error_degrees = degrees[index + 1 :, None]
        explained = (sums_of_squares[index] - sums_of_squares[index + 1 :]) / extra_degrees
        unexplained = (sums_of_squares[index + 1 :] + 1e-3) / error_degrees
        p_values = stats.f.sf(explained / unexplained / design_effects, extra_degrees, error_degrees)
        if p_values.min() * p_values.size > REGRESSION.lack_of_fit_alpha:
            return design
    return designs[-1]
