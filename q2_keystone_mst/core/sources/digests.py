"""One-way hashes that identify a model's training samples without their IDs."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from ..data.tables import Table
from ..stats.groups import compute_fingerprints


class SampleDigests(NamedTuple):
    """Hashes of the training samples, sorted by `counts` so that their order doesn't disclose the IDs.

    Attributes
    ----------
    compositions, counts : ndarray of uint64, of shape (n_samples,)
        The results of `hash_samples`. In a model of format 4, `counts` is 0.
    source_indices : ndarray of shape (n_samples,)
        The source whose profiles contain the sample, or -1 in a model of format 4.
    """

    compositions: np.ndarray = np.empty(0, np.uint64)
    counts: np.ndarray = np.empty(0, np.uint64)
    source_indices: np.ndarray = np.empty(0, int)


def compute_digests(table: Table, source_indices: np.ndarray) -> SampleDigests:
    """Hash the training samples of a model.

    Parameters
    ----------
    table : Table
    source_indices : ndarray of shape (n_samples,)
        The source whose profiles contain each sample.

    Returns
    -------
    SampleDigests
    """
    compositions, counts = hash_samples(table)
    order = np.lexsort((source_indices, counts))
    return SampleDigests(compositions[order], counts[order], source_indices[order])


def hash_samples(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Hash each sample of a table, independently of its ID and of the table's other samples.

    Parameters
    ----------
    table : Table
        The samples.

    Returns
    -------
    compositions : ndarray of uint64, of shape (n_samples,)
        Hashes of the relative abundances, which don't depend on the units.
    counts : ndarray of uint64, of shape (n_samples,)
        Hashes of the relative abundances and the depth.
    """
    projections = compute_fingerprints(table).view(float).reshape(-1, 2)
    return hash_rows(projections), hash_rows(np.c_[projections, table.read_counts])


def hash_rows(values: np.ndarray) -> np.ndarray:
    """Hash each row of a matrix with BLAKE2b.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Floating-point values.

    Returns
    -------
    ndarray of uint64, of shape (n_rows,)
        The same on every platform.
    """
    digests = [blake2b(row.tobytes(), digest_size=8).digest() for row in values.astype("<f8")]
    return np.frombuffer(b"".join(digests), "<u8")
