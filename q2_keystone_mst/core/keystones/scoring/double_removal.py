"""Removal of two taxa at once, compared with what their single removals predict."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ...compute import normalize_, split_range, to_tensor
from ...stats.randomness import create_rng
from ..models.batches import SampleBatch
from ..models.log_linear.removal import shift_composition
from ..models.predictor import Predictor
from .dissimilarity import Dissimilarity

PAIR_SCORE_COLUMNS = ["first_alone", "second_alone", "joint", "expected"]
MAX_SAMPLES_PER_PAIR = 500  # more would hardly change its medians
_MAX_CHUNK_PAIRS = 1000  # in one sample


def score_pairs(
    predictor: Predictor, pairs: np.ndarray, effects: dict[int, np.ndarray], dissimilarity: Dissimilarity
) -> pd.DataFrame:
    """Score pairs of taxa, in the samples that have both and at least one other.

    Parameters
    ----------
    predictor : Predictor
    pairs : ndarray of shape (n_pairs, 2)
        Indices of modeled taxa.
    effects : dict of int to ndarray of shape (3, n_taxa)
        By pair index, log fold changes that replace the model's: for the first removal, the second, and both.
    dissimilarity : Dissimilarity

    Returns
    -------
    DataFrame of shape (n_pairs, 6)
        The medians of `PAIR_SCORE_COLUMNS` and of `excess`, and the number of `samples`.
    """
    has_pair = _find_pair_samples(predictor, pairs)
    order = create_rng(0, "pairs").permutation(len(has_pair))
    is_selected = has_pair.copy()
    is_selected[order] &= has_pair[order].cumsum(axis=0, dtype=np.int32) <= MAX_SAMPLES_PER_PAIR
    pair_counts = is_selected.sum(axis=1)
    # The samples of a batch are padded to the one with the most pairs.
    rows = np.argsort(pair_counts, kind="stable")[np.sort(pair_counts) > 0]
    pair_taxa = torch.as_tensor(pairs, device=predictor.device)
    fold_changes = {index: to_tensor(logs, predictor.device).exp() for index, logs in effects.items()}
    scores = [np.empty((0, len(PAIR_SCORE_COLUMNS)), np.float32)]
    scored_pairs = [np.empty(0, int)]
    for batch in predictor.iterate_batches(rows, dissimilarity.output_width):
        batch_mask = is_selected[predictor.communities.rows[batch.nonzero_indices[:, 0]]]
        pair_indices = np.argsort(~batch_mask, axis=1, kind="stable")[:, : batch_mask.sum(axis=1).max()]
        is_valid = np.take_along_axis(batch_mask, pair_indices, axis=1)
        pair_indices = np.where(is_valid, pair_indices, pair_indices[:, :1])
        for chunk in split_range(pair_indices.shape[1], _MAX_CHUNK_PAIRS):
            chunk_indices = torch.as_tensor(pair_indices[:, chunk], device=predictor.device)
            chunk_scores = _score_batch(predictor, batch, chunk_indices, pair_taxa, fold_changes, dissimilarity)
            scores.append(chunk_scores.cpu().numpy()[is_valid[:, chunk]])
            scored_pairs.append(pair_indices[:, chunk][is_valid[:, chunk]])
    table = pd.DataFrame(np.vstack(scores).astype(float), columns=PAIR_SCORE_COLUMNS)
    table["excess"] = table["joint"] - table["expected"]
    medians = table.groupby(np.concatenate(scored_pairs)).median().reindex(range(len(pairs)))
    return medians.assign(samples=has_pair.sum(axis=0))


def _find_pair_samples(predictor: Predictor, pairs: np.ndarray) -> np.ndarray:
    """Return a mask (n_samples, n_pairs) of the samples that have both taxa, and another that is not extinct."""
    present = predictor.indexer.to_dense(predictor.communities.present.data > 0)
    is_alive = predictor.indexer.to_dense(predictor.communities.observed > 0)
    first, second = pairs.T
    other_counts = is_alive.sum(axis=1, dtype=np.int16)[:, None] - is_alive[:, first] - is_alive[:, second]
    return present[:, first] & present[:, second] & (other_counts > 0)


def _score_batch(
    predictor: Predictor,
    batch: SampleBatch,
    pair_indices: Tensor,
    pair_taxa: Tensor,
    fold_changes: dict[int, Tensor],
    dissimilarity: Dissimilarity,
) -> Tensor:
    """Return the scores (B, R, 4) of each sample's R `pair_indices`."""
    column_count = batch.observed.shape[-1]
    columns = torch.searchsorted(batch.taxon_indices, pair_taxa[pair_indices].flatten(1)).view(*pair_indices.shape, 2)
    is_removed = one_hot(columns, column_count).float()
    # Each taxon is removed alone only once, whatever the number of its pairs. The last row removes nothing.
    is_paired = is_removed.amax(dim=(1, 2))
    paired_columns = is_paired.argsort(dim=1, descending=True, stable=True)[:, : int(is_paired.sum(1).max())]
    single_masks = torch.cat([1 - one_hot(paired_columns, column_count).float(), torch.ones_like(batch.observed)], 1)
    singles = predictor.method.predict_without(batch, single_masks)
    intact = singles[:, -1:].clamp(min=1e-30)
    samples = torch.arange(len(pair_indices), device=pair_indices.device)[:, None, None]
    first, second = singles[samples, (is_paired.cumsum(1).long() - 1)[samples, columns]].unbind(2)
    joint_mask = 1 - is_removed.sum(2)
    joint = predictor.method.predict_without(batch, joint_mask)
    masks = [*(1 - is_removed).unbind(2), joint_mask]
    for pair_index in fold_changes.keys() & pair_indices.unique().tolist():
        rows, positions = torch.nonzero(pair_indices == pair_index, as_tuple=True)
        for after, mask, changes in zip((first, second, joint), masks, fold_changes[pair_index]):
            remaining = intact[rows, 0] * mask[rows, positions]
            after[rows, positions] = shift_composition(remaining, changes[batch.taxon_indices[rows]])
    # If the two removals didn't interact, each remaining taxon's fold changes would multiply.
    expected = first * (second / intact)
    compute_distance = dissimilarity.bind_features(batch.feature_indices)
    scores = [
        compute_distance(normalize_(after), normalize_(intact * mask)) * (batch.observed * mask).sum(-1)
        for after, mask in zip((first, second, joint, expected), (*masks, joint_mask))
    ]
    return torch.stack(scores, -1).clamp_(max=1)
