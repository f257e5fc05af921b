"""The network's inputs that need no estimate of contamination.

The constants that shift and scale them only bring them near 1. A change to any input needs a newly trained network.
"""

from typing import NamedTuple

import numpy as np

from ...data.tables import get_row_indices
from .batch import Batch

ENTRY_INPUT_COUNT = 10
ROW_INPUT_COUNT = 17
FEATURE_INPUT_COUNT = 28
_ANCHOR_COUNT = 32  # features of the controls with which every feature is correlated
_HALF_WEIGHT_DEPTH = 200  # reads at which a row has half of a deep row's weight in means


class _FeatureSummary(NamedTuple):
    mean: np.ndarray  # relative abundance, of shape (n_features,)
    root_mean: np.ndarray  # the mean of its square root
    floor: float  # the mean of half a read
    inputs: list[np.ndarray]


class ObservedStatistics:
    """Statistics of a block with at least one sample and one control, and no feature that all rows lack.

    Arrays of shape (n_rows, n_features) are dense, which the bounded number of rows in a block allows.
    """

    def __init__(self, batch: Batch) -> None:
        is_control, depths = batch.is_control, batch.depths
        self.batch = batch
        self.entries = (get_row_indices(batch.counts), batch.counts.indices)
        self.abundances = batch.counts.toarray() / depths[:, None]
        self.roots = np.sqrt(self.abundances)
        self.row_weights = depths / (depths + _HALF_WEIGHT_DEPTH)
        self.log_concentrations = _center_values(np.log(batch.concentrations), ~is_control)
        self.log_depths = _center_values(np.log(depths), ~is_control)
        self.samples = self._summarize_rows(self.abundances, ~is_control)
        self.controls = self._summarize_rows(self.abundances, is_control)
        self.nearest_samples, self.similarities = _find_nearest_samples(self.roots, is_control, self.controls.mean > 0)
        self.nearest_abundances = self.abundances[self.nearest_samples]
        self.adjacent_abundances = batch.adjacent_abundances.toarray()
        self.has_wells = self.adjacent_abundances.any(axis=1)
        # A control's remainder is what is left without a copy of its nearest sample.
        self.copy_fractions = np.zeros(len(depths))
        self.copy_fractions[is_control] = _estimate_copy_fractions(
            self.abundances[is_control], self.nearest_abundances[is_control], depths[is_control]
        )
        self.remainders = (self.abundances - self.copy_fractions[:, None] * self.nearest_abundances).clip(min=0)

    def compute_initial_fractions(self) -> np.ndarray:
        """Return the contaminant fraction of each entry from which the first round starts."""
        rows, features = self.entries
        fractions = self.controls.mean / (self.controls.mean + 2 * self.samples.mean)
        return np.where(self.batch.is_control[rows], 1, fractions[features])

    def compute_entry_inputs(self) -> np.ndarray:
        """Compare each entry with its feature's means, the nearest sample and the adjacent wells."""
        rows, features = self.entries
        batch, samples, controls = self.batch, self.samples, self.controls
        values, nearest_values = self.abundances[self.entries], self.nearest_abundances[self.entries]
        inputs = [
            batch.is_control[rows],
            np.log(values) / 3 + 2,
            np.sqrt(values) * 3,
            1 / np.sqrt(batch.counts.data),
            np.log(values / (samples.mean + samples.floor)[features]) / 3,
            np.log(values / (controls.mean + controls.floor)[features]) / 3,
            np.log(values / (nearest_values + 0.5 / batch.depths[self.nearest_samples][rows])) / 3,
            nearest_values > 0,
            (1 - self.remainders[self.entries] / values) * 2,
            self.has_wells[rows] * np.log(values / (self.adjacent_abundances[self.entries] + samples.floor)) / 3,
        ]
        return np.column_stack(inputs)

    def compute_row_inputs(self) -> np.ndarray:
        """Describe each row's metadata, and its similarity to the controls and the samples."""
        is_control, depths = self.batch.is_control, self.batch.depths
        rows, presence = self.entries[0], self.abundances > 0
        nearest_detection = -np.expm1(-depths[:, None] * self.nearest_abundances)
        inputs = [
            is_control,
            np.log(depths) / 3 - 3,
            self.log_depths / 2,
            self.log_concentrations / 2,
            np.isfinite(self.batch.concentrations) & ~is_control,
            self.has_wells,
            np.bincount(rows, np.sqrt(self.adjacent_abundances[self.entries]) * self.roots[self.entries]) * 2,
            np.log(presence.sum(axis=1)) / 2 - 2,
            np.full(len(depths), np.log((~is_control).sum()) - 2.5),
            np.full(len(depths), np.log(is_control.sum()) - 1),
            self.similarities * 2,
            self.copy_fractions * 2,
            self.roots @ np.sqrt(self.controls.mean) * 2,
            self.roots @ np.sqrt(self.samples.mean) * 2,
            presence @ self.controls.mean * 2,
            # How much of its nearest sample a row has, and how much a copy of that sample would have at its depth.
            np.bincount(rows, self.nearest_abundances[self.entries]) * 2,
            (self.nearest_abundances * nearest_detection).sum(axis=1) * 2,
        ]
        return np.column_stack(inputs)

    def compute_feature_inputs(self) -> np.ndarray:
        """Describe each feature's abundance in controls against samples, its trends, and its covariation."""
        is_control, samples, controls = self.batch.is_control, self.samples, self.controls
        weights = self.row_weights * ~is_control / self.row_weights[~is_control].sum()
        remainder = self._summarize_rows(self.remainders, is_control)
        log_ratios = np.log((controls.mean + controls.floor) / (samples.mean + samples.floor))
        remainder_ratios = np.log((remainder.mean + controls.floor) / (samples.mean + samples.floor))
        inputs = [
            *samples.inputs,
            *controls.inputs,
            log_ratios / 3,
            _compute_trends(self.roots, self.log_concentrations, weights),
            _compute_trends(self.roots, self.log_depths, weights),
            *_compute_covariation(self.roots, weights, controls.root_mean * (samples.mean > 0), log_ratios),
            remainder_ratios / 3,
            remainder.mean / (controls.mean + 1e-30) * 2,
            remainder.root_mean**2 / (remainder.mean + 1e-30) * 2,
            *_compute_covariation(self.roots, weights, remainder.root_mean * (samples.mean > 0), remainder_ratios),
            # A feature that reaches a control alone is usually one of the most abundant in the samples.
            (samples.mean / samples.mean.max()) ** 2 * 3,
            controls.mean**4 * 3,
        ]
        return np.column_stack(inputs)

    def _summarize_rows(self, abundances: np.ndarray, row_mask: np.ndarray) -> _FeatureSummary:
        return _summarize_features(abundances[row_mask], self.batch.depths[row_mask], self.row_weights[row_mask])


def _summarize_features(abundances: np.ndarray, depths: np.ndarray, row_weights: np.ndarray) -> _FeatureSummary:
    """Summarize each feature over the rows of `abundances`."""
    weights = row_weights / row_weights.sum()
    mean = weights @ abundances
    root_mean = weights @ np.sqrt(abundances)
    floor = 0.5 / depths.sum()
    inputs = [
        np.log(mean + floor) / 3 + 2.5,
        np.sqrt(mean) * 3,
        root_mean**2 / (mean + 1e-30) * 2,  # evenness across the rows
        weights @ (abundances > 0) * 2,
        np.log1p(np.count_nonzero(abundances, axis=0)),
        np.log1p(depths @ abundances) / 3,
    ]
    return _FeatureSummary(mean, root_mean, floor, inputs)


def _estimate_copy_fractions(controls: np.ndarray, samples: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Estimate the fraction of each row of `controls` that is a copy of the same row of `samples`.

    It is the lower quartile of their ratio over the sample's reads, with one read added to each side.
    """
    ratios = (controls + 1 / depths[:, None]) / (samples + 1 / depths[:, None])
    order = ratios.argsort(axis=1)
    quartile_indices = (np.take_along_axis(samples, order, axis=1).cumsum(axis=1) > 0.2501).argmax(axis=1)
    return np.take_along_axis(ratios, order, axis=1)[np.arange(len(ratios)), quartile_indices].clip(max=1)


def _center_values(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Subtract the mean of the finite values in `mask`, and set all others to 0."""
    mask = mask & np.isfinite(values)
    return np.where(mask, values - values[mask].sum() / max(mask.sum(), 1), 0)


def _compute_trends(roots: np.ndarray, covariate: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average a centred `covariate`, in standard deviations, weighted by each feature's root abundances."""
    return (weights * covariate) @ roots / (weights @ roots + 1e-30) / np.sqrt(weights @ covariate**2 + 0.1)


def _compute_covariation(
    roots: np.ndarray, weights: np.ndarray, anchor_scores: np.ndarray, log_ratios: np.ndarray
) -> list[np.ndarray]:
    """Find each feature's highest and fourth highest correlation with an *anchor*, an abundant feature of the controls.

    The correlations are of root abundances across the samples. They are returned as they are, and discounted by the
    difference in `log_ratios`: two contaminants have the same ratio of controls to samples.
    """
    means = weights @ roots
    deviations = np.sqrt(weights @ roots**2 - means**2 + 1e-12)
    anchors = np.lexsort((-means, -anchor_scores))[: min(_ANCHOR_COUNT, np.count_nonzero(anchor_scores))]
    covariances = roots.T @ (weights[:, None] * roots[:, anchors]) - np.outer(means, means[anchors])
    correlations = covariances / np.outer(deviations, deviations[anchors])
    correlations[anchors, np.arange(len(anchors))] = 0
    correlations = np.arctanh(0.98 * correlations.clip(0, 1))
    agreements = correlations * np.exp(-np.abs(log_ratios[:, None] - log_ratios[anchors]))
    ranked = [np.sort(np.c_[np.zeros((len(means), 4)), values], axis=1) for values in (correlations, agreements)]
    return [values[:, -rank] * 2 for values in ranked for rank in (1, 4)]


def _find_nearest_samples(
    roots: np.ndarray, is_control: np.ndarray, is_in_controls: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Find each row's most similar other sample, and their Bhattacharyya coefficient.

    Samples are compared in the features that no control has, so that contamination doesn't make them similar.
    """
    overall = roots @ roots.T
    outside = overall - roots[:, is_in_controls] @ roots[:, is_in_controls].T
    norms = np.sqrt(np.abs(outside.diagonal()) + 1e-9)
    similarities = np.where(is_control[:, None], overall, outside / np.outer(norms, norms))
    is_candidate = ~is_control & ~np.eye(len(roots), dtype=bool)
    # `overall` breaks ties, so that the order of the rows has no effect.
    nearest = np.where(is_candidate, similarities + 1e-3 * overall, -1.0 - is_control).argmax(axis=1)
    return nearest, (similarities * is_candidate)[np.arange(len(nearest)), nearest]
