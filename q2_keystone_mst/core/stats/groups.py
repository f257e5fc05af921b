"""Groups of dependent samples: duplicates, and samples of one subject or study."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..data.tables import Table, build_indicator_matrix
from ..errors import InputError, format_ids
from .randomness import encode_groups


def compute_fingerprints(table: Table) -> np.ndarray:
    """Hash each sample's composition by two pseudorandom projections.

    Parameters
    ----------
    table : Table

    Returns
    -------
    ndarray of complex, of shape (n_samples,)
        Equal for samples with the same relative abundances, also across tables.
    """
    hashes = pd.util.hash_array(table.features.to_numpy())
    projections = table.values @ (np.c_[hashes >> 32, hashes % 2**32] / 2**32) / table.totals[:, None]
    return projections.round(9) @ [1, 1j]


def encode_sample_groups(table: Table, groups: pd.Series | None, paired_table: Table | None = None) -> np.ndarray:
    """Encode a table's groups as integers, merging groups that contain duplicate samples.

    Parameters
    ----------
    table : Table
    groups : Series or None
        Group labels by sample ID, with at least two distinct values. If None, each sample is a separate group.
    paired_table : Table, optional
        Another table of the same samples. Samples that differ in it are not duplicates.

    Returns
    -------
    ndarray of int, of shape (n_samples,)
    """
    labels = None if groups is None else table.get_labels(groups)
    if labels is not None and labels.nunique() < 2:
        raise InputError(
            f"Every sample has the same value of {labels.name!r} ({format_ids(labels.unique())}), so no group can "
            "be held out. Choose a column that identifies subjects or studies, or omit `groups`."
        )
    fingerprints = compute_fingerprints(table)
    if paired_table is not None:
        fingerprints += np.pi * compute_fingerprints(paired_table)
    return join_groups(encode_groups(labels, len(table)), fingerprints)


def join_groups(*groupings: np.ndarray) -> np.ndarray:
    """Find the connected components of samples that share a label in any grouping.

    Parameters
    ----------
    *groupings : ndarray of shape (n_samples,)

    Returns
    -------
    ndarray of int, of shape (n_samples,)
    """
    encoded = [np.unique(labels, return_inverse=True)[1] for labels in groupings]
    membership = sparse.hstack([build_indicator_matrix(codes, int(codes.max()) + 1) for codes in encoded])
    bipartite_graph = sparse.bmat([[None, membership], [membership.T, None]])
    return connected_components(bipartite_graph, directed=False)[1][: membership.shape[0]]
