"""Arithmetic on compositions, for NumPy arrays, SciPy sparse matrices and torch tensors."""

from typing import Any


def compute_bray_curtis(first: Any, second: Any) -> Any:
    """Compute the Bray-Curtis dissimilarity of compositions, which is half their L1 distance.

    Parameters
    ----------
    first, second : array of shape (..., n_taxa)
        Relative abundances that sum to 1 along the last axis.

    Returns
    -------
    array of shape (...)
    """
    return abs(first - second).sum(axis=-1) / 2
