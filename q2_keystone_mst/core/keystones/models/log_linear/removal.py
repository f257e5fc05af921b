"""The log-linear removal: multiply each remaining taxon by its fold change, and renormalize."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ....compute import CPU, normalize_, to_tensor
from ....data.compositions import compute_bray_curtis

_MAX_LOG_CHANGE = 30


def compute_fold_changes(log_changes: Tensor, is_kept: Tensor) -> Tensor:
    """Return the exponentials of `log_changes`, and 0 where the binary `is_kept`, which broadcasts to them, is 0."""
    return log_changes.clamp(-_MAX_LOG_CHANGE, _MAX_LOG_CHANGE).exp_().mul_(is_kept)


def shift_composition(abundances: Tensor, fold_changes: Tensor) -> Tensor:
    """Apply fold changes to compositions.

    Parameters
    ----------
    abundances : Tensor of shape (..., n_columns)
    fold_changes : Tensor of shape (..., n_taxa)
        For the first `n_taxa` columns. The others are rare taxa, which don't respond.

    Returns
    -------
    Tensor of shape (..., n_columns)
    """
    if rare_count := abundances.shape[-1] - fold_changes.shape[-1]:
        fold_changes = pad(fold_changes, (0, rare_count), value=1)
    return normalize_(abundances * fold_changes)


def score_removal(abundances: np.ndarray, taxon: int, effects: np.ndarray) -> np.ndarray:
    """Compute a taxon's Bray-Curtis keystoneness under given log-linear effects.

    Parameters
    ----------
    abundances : ndarray of shape (n_samples, n_taxa + 1)
        Relative abundances, with the rare taxa summed in the last column.
    taxon : int
        Index of the removed taxon.
    effects : ndarray of shape (..., n_taxa)
        The log fold changes that its presence causes.

    Returns
    -------
    ndarray of shape (..., n_samples)
    """
    observed = to_tensor(abundances, CPU)
    is_kept = (torch.arange(effects.shape[-1]) != taxon).float()
    after = shift_composition(observed, compute_fold_changes(-to_tensor(effects, CPU)[..., None, :], is_kept))
    return compute_bray_curtis(after, shift_composition(observed, is_kept)).numpy() * (1 - abundances[:, taxon])
