"""A habitat's model, applied in batches to the samples of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from ...compute import get_chunk_size, show_progress, split_range, to_tensor
from ...errors import InputError, format_ids
from ..communities import ABSENT_LOGIT, Communities, TaxonIndexer, gather_padded
from .batches import SampleBatch
from .feature_checks import check_known_features
from .fit_record import RESOLUTION
from .methods.base import load_method
from .model import HabitatModel
from .responses import sum_responses

Distance = Callable[[Tensor, Tensor], Tensor]
_VECTOR_WIDTH = 8  # products whose width is not a multiple of this run below the processor's peak rate
_MAX_SIZE_RATIO = 1.2  # between the samples of one batch
_MAX_RESPONSE_TAXA = 500  # a richer sample would take longer than the fit
_MIN_RESPONSE_SAMPLES = 3
_RESPONSE_COUNT = 30


class Predictor:
    """A `KeystoneMethod` with the communities that it is applied to."""

    def __init__(self, model: HabitatModel, communities: Communities, device: torch.device) -> None:
        check_known_features(model, communities)
        self.model = model
        self.communities = communities
        self.device = device
        self.method = load_method(model, device)
        self.indexer = TaxonIndexer(communities, model.taxa)
        self._intercepts = model.get_intercepts(communities.features)
        self._design = model.build_design(communities.covariates)

    def iterate_batches(self, rows: np.ndarray | None = None, output_width: int = 0) -> Iterator[SampleBatch]:
        """Yield cache-sized batches of samples that have similar numbers of modeled taxa.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,), optional
            Sample indices. By default, all.
        output_width : int
            The number of columns that the caller will map each composition to.
        """
        rows = np.arange(len(self.communities)) if rows is None else rows
        modeled_counts = self.indexer.modeled_counts
        rows = rows[np.argsort(modeled_counts[rows], kind="stable")]
        size_classes = np.ceil(np.log1p(modeled_counts[rows]) / np.log(_MAX_SIZE_RATIO))
        batches = []
        for size_class in np.unique(size_classes):
            class_rows = rows[size_classes == size_class]
            removal_count = max(int(modeled_counts[class_rows].max()), 1)
            column_count = max(int(self.communities.richness[class_rows].max()), output_width // 8)
            batch_size = get_chunk_size(self.device) // (removal_count * column_count)
            batches += [class_rows[chunk] for chunk in split_range(len(class_rows), batch_size)]
        return map(self._build_batch, show_progress(batches, "Predicting"))

    def predict(self, member: int = 0) -> np.ndarray:
        """Return the relative abundances (n_nonzero,) that one ensemble `member` predicts from presence."""
        return self._collect(lambda batch: self.method.predict(batch, member))

    def predict_without(self, is_removed: np.ndarray) -> np.ndarray:
        """Return the relative abundances (n_nonzero,) after the removals that `is_removed` (n_nonzero,) marks."""
        return self._collect(self.method.predict_without, ~is_removed)

    def predict_changes(self, is_added: np.ndarray, is_removed: np.ndarray) -> np.ndarray:
        """Return the relative abundances from presence after additions and removals. All shapes are (n_nonzero,)."""
        return self._collect(self.method.predict_changes, is_added, ~is_removed)

    def compute_impacts(
        self,
        bind_features: Callable[[np.ndarray], Distance],
        null: str = "predicted",
        rows: np.ndarray | None = None,
        member_count: int = 1,
        output_width: int = 0,
    ) -> np.ndarray:
        """Compute the dissimilarity that each removal causes.

        Parameters
        ----------
        bind_features : callable
            Returns the dissimilarity function for a batch's feature indices (B, K).
        null : {"predicted", "observed"}
        rows, output_width
            As in `iterate_batches`.
        member_count : int
            The number of members of the model to use, from the first.

        Returns
        -------
        ndarray of shape (member_count, n_nonzero)
            NaN for a rare taxon, the only taxon of a sample, or a sample that is not in `rows`.
        """
        communities = self.communities
        padded = np.full((member_count, len(communities.rows) + 1), np.nan, np.float32)  # the last takes the padding
        min_impact = RESOLUTION if self.method.has_effects(null) else np.inf
        for batch in self.iterate_batches(rows, output_width):
            compute_distance = bind_features(batch.feature_indices)
            for member, impacts in enumerate(padded):
                for removals in self.method.predict_removals(batch, null, member):
                    distances = compute_distance(removals.after, removals.null).cpu().numpy()
                    self._check_finite(distances, batch.nonzero_indices[:, removals.removed])
                    impacts[batch.nonzero_indices[:, removals.removed]] = distances.clip(max=1) * (
                        distances >= min_impact
                    )
        is_alive = communities.observed > 0
        alive_counts = np.add.reduceat(is_alive, communities.present.indptr[:-1], dtype=np.int32)
        padded[:, :-1][:, alive_counts[communities.rows] <= is_alive] = np.nan
        return padded[:, :-1]

    def find_strongest_responses(self) -> list[tuple[str, str, float]]:
        """Return the removed taxon, the responding taxon and the mean change in its abundance, largest first."""

        def compute_changes(batch: SampleBatch) -> Iterator[Tensor]:
            return (removals.after - removals.null for removals in self.method.predict_removals(batch))

        taxa = self.model.taxa
        batches = self.iterate_batches(np.flatnonzero(self.indexer.modeled_counts <= _MAX_RESPONSE_TAXA))
        sums, pair_counts = sum_responses(batches, compute_changes, len(taxa))
        counts = pair_counts.diagonal()
        means = torch.as_tensor(sums * ((counts >= _MIN_RESPONSE_SAMPLES) / counts.clip(min=1))[:, None]).ravel()
        magnitudes, cells = means.abs().topk(min(_RESPONSE_COUNT, len(means)))
        return [
            (taxa[cell // len(taxa)], taxa[cell % len(taxa)], float(means[cell]))
            for cell in cells[magnitudes > RESOLUTION].tolist()
        ]

    def _build_batch(self, rows: np.ndarray) -> SampleBatch:
        modeled, rare = self.indexer.get_nonzero_indices(rows)
        modeled = np.pad(modeled, ((0, 0), (0, -modeled.shape[1] % _VECTOR_WIDTH)), constant_values=-1)
        nonzero_indices = np.hstack([modeled, rare])
        taxon_indices = gather_padded(self.indexer.taxon_indices, modeled, self.indexer.taxon_count - 1)
        rare_logits = np.where(rare >= 0, self._intercepts[self.communities.columns[rare]], ABSENT_LOGIT)
        return SampleBatch(
            nonzero_indices=nonzero_indices,
            feature_indices=self.communities.columns[nonzero_indices],
            taxon_indices=torch.as_tensor(taxon_indices, dtype=torch.long, device=self.device),
            present=to_tensor(modeled >= 0, self.device)[:, None],
            rare_logits=to_tensor(rare_logits, self.device)[:, None],
            observed=to_tensor(gather_padded(self.communities.observed, nonzero_indices, 0), self.device)[:, None],
            design=to_tensor(self._design[rows], self.device)[:, None],
            taxon_count=self.indexer.taxon_count,
        )

    def _check_finite(self, distances: np.ndarray, nonzero_indices: np.ndarray) -> None:
        if len(invalid := nonzero_indices[np.isnan(distances) & (nonzero_indices >= 0)]):
            features = self.communities.features[np.unique(self.communities.columns[invalid])]
            samples = self.communities.samples[np.unique(self.communities.rows[invalid])]
            raise InputError(
                f"The model's prediction is not a number when it removes {format_ids(features)} from samples "
                f"{format_ids(samples)}. Fit it again by another `method`."
            )

    def _collect(self, predict: Callable[..., Tensor], *masks: np.ndarray) -> np.ndarray:
        """Call `predict` on each batch and its part of each mask, and renormalize in double precision."""
        rows = self.communities.rows
        padded = np.zeros(len(rows) + 1)  # the last element takes the padding
        for batch in self.iterate_batches():
            batch_masks = [to_tensor(gather_padded(mask, batch.nonzero_indices, 0), self.device) for mask in masks]
            compositions = predict(batch, *(mask[:, None] for mask in batch_masks))
            padded[batch.nonzero_indices] = compositions[:, 0].cpu().numpy()
        return padded[:-1] / np.bincount(rows, padded[:-1]).clip(min=1e-300)[rows]
