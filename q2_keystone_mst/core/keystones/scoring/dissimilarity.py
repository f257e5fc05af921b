"""Dissimilarities between compositions (B, R, K) over a batch's taxa. Each lies between 0 and 1."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from torch import Tensor

from ...compute import to_tensor
from ...data.compositions import compute_bray_curtis
from ...errors import InputError, check_ids_present
from ..models.predictor import Distance

if TYPE_CHECKING:
    from skbio import TreeNode


def compute_jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """Return the Jensen-Shannon distance in bits over the last axis, in a form that is precise near zero."""
    total = first + second
    contrast = ((first - second) / total.clamp(min=1e-37)).abs_().clamp_(max=1 - 1e-7)
    log_ratio = (2 * contrast / (1 - contrast)).log1p_()
    divergence = total * torch.addcmul((-contrast * contrast).log1p_(), contrast, log_ratio)
    return (divergence.sum(-1) / (4 * math.log(2))).clamp_(0, 1).sqrt_()


_DISTANCES: dict[str, Distance] = {"braycurtis": compute_bray_curtis, "jensenshannon": compute_jensen_shannon}


class Dissimilarity:
    """A `metric`, "braycurtis" or "jensenshannon", between taxonomic compositions."""

    output_width = 0  # the number of columns that a composition is mapped to

    def __init__(self, metric: str) -> None:
        self._compute_distance = _DISTANCES[metric]

    def bind_features(self, feature_indices: np.ndarray) -> Distance:
        """Return the dissimilarity function for samples that have these `feature_indices` (B, K)."""
        return self._compute_distance


class GeneDissimilarity(Dissimilarity):
    """A `metric` between functional profiles: compositions times `copy_numbers` (n_features, n_genes), normalized."""

    def __init__(self, metric: str, copy_numbers: sparse.csr_matrix, device: torch.device) -> None:
        super().__init__(metric)
        feature_count, self.output_width = copy_numbers.shape
        annotated = np.flatnonzero(copy_numbers.getnnz(axis=1))
        self._rows = np.full(feature_count, len(annotated))  # the taxa with no genes have one last row of zeros
        self._rows[annotated] = np.arange(len(annotated))
        self._copy_numbers = to_tensor(np.pad(copy_numbers[annotated].toarray(), ((0, 1), (0, 0))), device)
        self._genome_sizes = self._copy_numbers.sum(1, keepdim=True)

    def gather_genomes(self, feature_indices: np.ndarray) -> Genomes:
        """Return the genomes of `feature_indices` (B, K)."""
        rows = torch.as_tensor(self._rows[feature_indices], device=self._copy_numbers.device)
        return Genomes(torch.nn.functional.embedding(rows, self._copy_numbers), self._genome_sizes[rows])

    def bind_features(self, feature_indices: np.ndarray) -> Distance:
        """Return the dissimilarity function for samples that have these `feature_indices` (B, K)."""
        genomes = self.gather_genomes(feature_indices)
        if self._compute_distance is compute_bray_curtis:
            return genomes.compute_bray_curtis
        return lambda *compositions: self._compute_distance(*map(genomes.compute_profile, compositions))


@dataclass(frozen=True)
class Genomes:
    """The genomes of a batch's taxa."""

    copy_numbers: Tensor  # (B, K, n_genes)
    sizes: Tensor  # (B, K, 1)

    def compute_profile(self, composition: Tensor) -> Tensor:
        """Return the relative gene abundances (B, R, n_genes) of `composition` (B, R, K)."""
        return self._scale(composition) @ self.copy_numbers

    def compute_bray_curtis(self, first: Tensor, second: Tensor) -> Tensor:
        """Compare the profiles of two compositions (B, R, K). A profile is linear, so this takes one product."""
        return ((self._scale(first) - self._scale(second)) @ self.copy_numbers).abs_().sum(-1) / 2

    def _scale(self, composition: Tensor) -> Tensor:
        return composition / (composition @ self.sizes).clamp_(min=1e-30)


class WeightedUnifrac(Dissimilarity):
    """Normalized weighted UniFrac (Lozupone et al. 2007).

    With `features` numbered in the postorder of `tree`, those below a branch are a range of tip indices.
    """

    def __init__(self, tree: TreeNode, features: pd.Index, device: torch.device) -> None:
        check_ids_present(features, pd.Index([tip.name for tip in tree.tips()]), "feature", "the phylogeny")
        if not any((node.length or 0) > 0 for node in tree.postorder(include_self=False)):
            raise InputError("The phylogeny has no branch lengths, which UniFrac needs. Give a tree that has them.")
        self._tip_indices, lengths = _find_clade_ranges(tree, features)
        self._starts, self._stops = torch.tensor(list(lengths), device=device).T.contiguous()
        self._lengths = to_tensor(list(lengths.values()), device)
        self.output_width = min(len(lengths), 2000)

    def bind_features(self, feature_indices: np.ndarray) -> Distance:
        """Return the dissimilarity function for samples that have these `feature_indices` (B, K)."""
        tips = torch.as_tensor(self._tip_indices[feature_indices], device=self._lengths.device)
        sorted_tips = tips.sort().values
        lower = torch.searchsorted(sorted_tips, self._starts.repeat(len(tips), 1))
        upper = torch.searchsorted(sorted_tips, self._stops.repeat(len(tips), 1))
        # The branches that lead to a sample's taxa come first. Any others are padding.
        has_taxa = (upper > lower).to(torch.uint8)
        branches = has_taxa.argsort(dim=1, descending=True, stable=True)[:, None, : int(has_taxa.sum(1).max())]
        is_descendant = (self._starts[branches] <= tips[..., None]) & (tips[..., None] < self._stops[branches])
        lengths = is_descendant * self._lengths[branches]
        depths = lengths.sum(-1, keepdim=True)

        def compute_distance(first: Tensor, second: Tensor) -> Tensor:
            max_distance = ((first + second) @ depths)[..., 0].clamp_(min=1e-30)
            return ((first - second) @ lengths).abs_().sum(-1) / max_distance

        return compute_distance


def _find_clade_ranges(tree: TreeNode, features: pd.Index) -> tuple[np.ndarray, dict[tuple[int, int], float]]:
    """Return each feature's tip index, and the total length of the branches above each range of tip indices."""
    feature_ids = set(features)
    tip_indices: dict[str, int] = {}
    starts: dict[int, int] = {}
    lengths: dict[tuple[int, int], float] = defaultdict(float)
    for node in tree.postorder(include_self=False):
        start = starts[id(node.children[0])] if node.children else len(tip_indices)
        starts[id(node)] = start
        if not node.children and node.name in feature_ids:
            tip_indices.setdefault(node.name, len(tip_indices))
        if start < len(tip_indices):
            lengths[start, len(tip_indices)] += max(node.length or 0, 0)
    return np.array([tip_indices[feature_id] for feature_id in features]), lengths
