"""A two-sample permutation test of many variables at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_BATCH_SIZE = 500  # permutations
_MIN_EXCEEDANCE_COUNT = 10


@dataclass(frozen=True)
class PermutationDesign:
    """The exchangeable units, each of which is one subject in one group. Arrays have shape (n_units,)."""

    in_group: np.ndarray
    subjects: np.ndarray  # codes from 0
    strata: np.ndarray

    def permute_labels(self, permutation_count: int, rng: np.random.Generator) -> np.ndarray:
        """Permute `in_group` within strata, or within the subject if that is in both groups.

        Parameters
        ----------
        permutation_count : int
        rng : Generator

        Returns
        -------
        ndarray of shape (permutation_count, n_units)
        """
        labels = np.tile(self.in_group, (permutation_count, 1))
        is_paired = np.bincount(self.subjects)[self.subjects] > 1
        for stratum in np.unique(self.strata[~is_paired]):
            in_stratum = ~is_paired & (self.strata == stratum)
            labels[:, in_stratum] = rng.permuted(labels[:, in_stratum], axis=1)
        swaps = rng.integers(2, size=(permutation_count, self.subjects.max() + 1), dtype=bool)
        labels[:, is_paired] ^= swaps[:, self.subjects[is_paired]]
        return labels


def compute_permutation_p_values(
    values: np.ndarray, design: PermutationDesign, min_count: int, max_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Compute two-sided sequential permutation p-values of Welch's t (Besag and Clifford 1991).

    Parameters
    ----------
    values : ndarray of shape (n_units, n_variables)
        NaN is ignored.
    design : PermutationDesign
    min_count, max_count : int
        Every variable gets `min_count` permutations. One whose statistic was reached fewer than ten times gets more,
        up to `max_count`.
    rng : Generator

    Returns
    -------
    ndarray of shape (n_variables,)
    """
    is_observed = ~np.isnan(values)
    centered = np.nan_to_num(values - np.nansum(values, axis=0) / np.maximum(is_observed.sum(axis=0), 1))
    powers = np.stack([is_observed, centered, centered**2])
    thresholds = _compute_absolute_t(design.in_group[None], powers) - 1e-9
    exceedance_counts, trial_counts = np.ones((2, values.shape[1]))  # the observed labels count as one trial
    active = np.arange(values.shape[1])
    total_count = 0
    while len(active) and total_count < max(min_count, max_count):
        batch_size = min(_BATCH_SIZE, min_count - total_count) if total_count < min_count else _BATCH_SIZE
        statistics = _compute_absolute_t(design.permute_labels(batch_size, rng), powers)
        exceedance_counts[active] += (statistics >= thresholds).sum(axis=0)
        trial_counts[active] += batch_size
        total_count += batch_size
        if total_count >= min_count:
            is_active = exceedance_counts[active] <= _MIN_EXCEEDANCE_COUNT
            active, powers, thresholds = (array[..., is_active] for array in (active, powers, thresholds))
    return exceedance_counts / trial_counts


def _compute_absolute_t(labels: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Return |t| (n_permutations, n_variables) from the values' powers 0, 1 and 2 (3, n_units, n_variables)."""
    total_sums = powers.sum(axis=1, keepdims=True)
    group_sums = labels.astype(float) @ powers
    counts, sums, sums_of_squares = np.stack([group_sums, total_sums - group_sums], axis=1)
    counts = np.maximum(counts, 1)
    # One observation's worth of the pooled variance keeps t finite when a group's values are all equal.
    pooled_variance = total_sums[2] / np.maximum(total_sums[0], 1) + 1e-12
    variances = (sums_of_squares - sums**2 / counts + pooled_variance) / counts**2
    return np.abs(sums[0] / counts[0] - sums[1] / counts[1]) / np.sqrt(variances.sum(axis=0))
