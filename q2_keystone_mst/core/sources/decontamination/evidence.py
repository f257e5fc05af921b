"""Each feature's probability of being a contaminant, beside the observations that a reader can check it against."""

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ...data.tables import get_row_indices, normalize_rows, replace_nonzero_values, sum_columns, sum_rows
from .estimation import Contamination, Run

_SIGNIFICANCE_LEVEL = 0.05  # of a correlation that a reason mentions


def describe_features(run: Run, contamination: Contamination) -> pd.DataFrame:
    """Compute the probability and the evidence of each feature.

    Returns
    -------
    DataFrame of shape (n_features, 8)
        `probability`, `reason`, the mean abundance and the prevalence in controls and in samples, and the correlations
        with the samples' other contaminants and with their DNA concentration.
    """
    is_sample, is_control = ~run.is_control & (run.depths > 0), run.is_control & (run.depths > 0)
    abundances = normalize_rows(run.values)
    contaminants = replace_nonzero_values(abundances, abundances.data * contamination.probabilities)
    samples, controls = abundances[is_sample], abundances[is_control]
    sample_contaminants = contaminants[is_sample]
    sample_totals, control_totals = sum_columns(samples), sum_columns(controls)
    control_probabilities = _compute_ratios(sum_columns(contaminants[is_control]), control_totals)
    probabilities = _compute_ratios(sum_columns(sample_contaminants), sample_totals)

    levels = sum_rows(sample_contaminants)
    other_levels = (levels[get_row_indices(samples)] - sample_contaminants.data).clip(min=0)
    concentrations = run.concentrations[is_sample]
    is_measured = np.isfinite(concentrations)
    frame = pd.DataFrame(
        {
            "probability": np.where(sample_totals > 0, probabilities, control_probabilities).clip(0, 1),
            "control_abundance": _compute_ratios(control_totals, controls.shape[0]),
            "sample_abundance": sample_totals / samples.shape[0],
            "control_prevalence": _compute_ratios(controls.getnnz(axis=0), controls.shape[0]),
            "sample_prevalence": samples.getnnz(axis=0) / samples.shape[0],
            "contaminant_correlation": _compute_correlations(samples, np.sqrt(levels), np.sqrt(other_levels)),
            "concentration_correlation": _compute_correlations(
                samples[is_measured], np.log(concentrations[is_measured])
            ),
        }
    )

    is_contaminant = frame["probability"].to_numpy() >= 0.5
    # Without contaminants, the levels are a by-product of the uncertainty, and a correlation with them says nothing.
    has_contaminants = contamination.fractions[is_sample[get_row_indices(abundances)]].any()
    level_signs = _test_correlations(frame["contaminant_correlation"], len(levels)) * has_contaminants
    concentration_signs = _test_correlations(frame["concentration_correlation"], is_measured.sum())
    is_in_contaminated_samples = levels @ samples > levels.mean() * sample_totals
    clauses = [
        np.select(
            [sample_totals == 0, control_totals == 0, frame["control_abundance"] > frame["sample_abundance"]],
            ["Only in controls", "Not in controls", "More abundant in controls than in samples"],
            "No more abundant in controls than in samples",
        ),
        np.where(control_probabilities < 0.5, "its reads in controls are probably cross-contamination", ""),
        np.select(
            [level_signs > 0, level_signs < 0, is_contaminant & is_in_contaminated_samples],
            ["rises with the other contaminants", "falls as contaminants rise", "in the more contaminated samples"],
            "",
        ),
        np.select(
            [concentration_signs < 0, concentration_signs > 0],
            ["falls as DNA concentration rises", "rises with DNA concentration"],
            "",
        ),
    ]
    frame.insert(1, "reason", ["; ".join(filter(None, parts)) for parts in zip(*clauses)])
    return frame


def _compute_ratios(numerators: np.ndarray, denominators: np.ndarray | int) -> np.ndarray:
    """Divide, with NaN where the denominator is 0."""
    return numerators / np.where(denominators, denominators, np.nan)


def _compute_correlations(
    abundances: sparse.csr_matrix, row_values: np.ndarray, entry_values: np.ndarray | None = None
) -> np.ndarray:
    """Compute Pearson's correlation of each feature's root abundances with a covariate, in time linear in the entries.

    The covariate is `row_values`, except at the stored values of `abundances`, where it is `entry_values`.
    """
    row_count = abundances.shape[0]
    roots = np.sqrt(abundances.data)
    replaced_values = row_values[get_row_indices(abundances)]
    values = replaced_values if entry_values is None else entry_values

    def compute_means(entry_terms: np.ndarray, constant: float = 0) -> np.ndarray:
        return _compute_ratios(np.bincount(abundances.indices, entry_terms, abundances.shape[1]) + constant, row_count)

    root_means, value_means = compute_means(roots), compute_means(values - replaced_values, row_values.sum())
    root_variances = compute_means(abundances.data) - root_means**2
    value_variances = compute_means(values**2 - replaced_values**2, row_values @ row_values) - value_means**2
    is_constant = np.minimum(root_variances, value_variances) < 1e-12
    scales = np.sqrt(np.where(is_constant, np.nan, root_variances * value_variances))
    return ((compute_means(roots * values) - root_means * value_means) / scales).clip(-1, 1)


def _test_correlations(correlations: pd.Series, sample_count: int) -> np.ndarray:
    """Return the sign of each correlation that is significant by a two-sided t test, and 0 for the others."""
    degrees_of_freedom = sample_count - 2
    if degrees_of_freedom < 1:
        return np.zeros(len(correlations))
    critical_t = stats.t.isf(_SIGNIFICANCE_LEVEL / 2, degrees_of_freedom)
    is_significant = correlations.abs() > critical_t / np.sqrt(degrees_of_freedom + critical_t**2)
    return np.where(is_significant, np.sign(correlations), 0)
