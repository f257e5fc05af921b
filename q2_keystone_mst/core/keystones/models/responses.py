"""The responses of other taxa to each removal, averaged over samples."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from .batches import SampleBatch


def sum_responses(
    batches: Iterable[SampleBatch], compute_responses: Callable[[SampleBatch], Iterable[Tensor]], taxon_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Sum the responses of each taxon to each other taxon's removal.

    Parameters
    ----------
    batches : iterable of SampleBatch
    compute_responses : callable
        Yields a tensor (B, R, K) for each chunk of a batch's removals.
    taxon_count : int

    Returns
    -------
    sums, counts : ndarray of shape (n_taxa, n_taxa)
        With the removed taxa as rows. `counts` is the number of samples with both taxa.
    """
    sums, counts = np.zeros((2, taxon_count, taxon_count), np.float32)
    for batch in batches:
        if not batch.modeled_width:
            continue
        responses = torch.cat(list(compute_responses(batch)), 1).cpu().numpy()
        modeled_counts = batch.present.sum((1, 2)).int().tolist()
        for indices, count, response in zip(batch.taxon_indices.cpu().numpy(), modeled_counts, responses):
            cells = np.ix_(indices[:count], indices[:count])
            sums[cells] += response[:count, :count]
            counts[cells] += 1
    return sums, counts
