"""Batches of samples, each of which keeps only its own taxa.

Absent taxa stay absent, so a sample with k modeled taxa needs only a k-by-k block of the weights, and all its removals
are one batched product.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...compute import normalize_
from .registry import Axes


@dataclass(frozen=True)
class SampleBatch:
    """B samples: their modeled taxa, padded to k columns, and then their rare taxa, padded to K columns in all."""

    nonzero_indices: np.ndarray  # (B, K), -1 where padded
    feature_indices: np.ndarray  # (B, K) in the communities
    taxon_indices: Tensor  # (B, k) in the model, in increasing order. The padding has the last index
    present: Tensor  # (B, 1, k), 0 where padded
    rare_logits: Tensor  # (B, 1, K - k)
    observed: Tensor  # (B, 1, K)
    design: Tensor  # (B, 1, n_terms) of the covariates
    taxon_count: int  # of the model

    @property
    def modeled_width(self) -> int:
        """The value of k."""
        return self.taxon_indices.shape[1]

    @property
    def max_modeled_count(self) -> int:
        """The number of the k columns that hold a taxon in any sample."""
        return int((self.nonzero_indices[:, : self.modeled_width] >= 0).any(axis=0).sum())

    @cached_property
    def observed_null(self) -> Tensor:
        """The observed compositions (B, k, K), renormalized without each modeled taxon in turn."""
        return normalize_(self.observed * self.build_leave_one_out_mask(slice(0, self.modeled_width))[:, :-1])

    @cached_property
    def _pair_indices(self) -> Tensor:
        indices = self.taxon_indices.int()
        return (indices * self.taxon_count)[:, :, None] + indices[:, None]

    def gather(self, array: Tensor, axes: Axes) -> Tensor:
        """Select each sample's taxa from a model's array.

        Parameters
        ----------
        array : Tensor of shape (n_rows, n_columns)
        axes : tuple of str
            Its axes' names. Those named "taxa" are reduced to k.

        Returns
        -------
        Tensor of shape (B or 1, n_rows or k, n_columns or k)
        """
        if axes == ("taxa", "taxa"):
            return array.view(-1).index_select(0, self._pair_indices.view(-1)).view(self._pair_indices.shape)
        if axes[0] == "taxa":
            return array[self.taxon_indices]
        return array.mT[self.taxon_indices].mT if axes[1] == "taxa" else array[None]

    def build_leave_one_out_mask(self, removed: slice) -> Tensor:
        """Return a binary mask (1, R + 1, K): a row without each of the R `removed` columns, then a row of ones."""
        row_count = removed.stop - removed.start + 1
        is_kept = torch.ones(1, row_count, self.observed.shape[-1], device=self.observed.device)
        is_kept[0, :-1, removed].diagonal().zero_()
        return is_kept


@dataclass(frozen=True)
class Removals:
    """A batch's compositions after R removals, and what they would be if no other taxon responded."""

    removed: slice  # of the batch's k columns. The result of removing the padding has no meaning
    after: Tensor  # (B, R, K)
    null: Tensor  # (B, R, K), all zero where no taxon would be left
    intact: Tensor  # (B, 1, K)
