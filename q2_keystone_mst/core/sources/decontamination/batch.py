"""The samples and negative controls that share reagents."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.tables import normalize_rows, sum_rows

# The largest batch that the network is trained on. A larger one is split into blocks.
MAX_SAMPLES = 96
MAX_CONTROLS = 24


@dataclass(frozen=True)
class Batch:
    """The observed data of one batch. A *row* is a sample or a negative control, and has at least one read.

    Attributes
    ----------
    counts : csr_matrix of shape (n_rows, n_features)
        Reads. Each stored value is an *entry*, and arrays of shape (n_entries,) are in the order of `counts.data`.
    is_control : ndarray of bool, of shape (n_rows,)
    concentrations : ndarray of shape (n_rows,)
        Positive DNA concentrations, or NaN. Those of controls are ignored.
    adjacent_abundances : csr_matrix of shape (n_rows, n_features)
        For a control with a known well, the mean relative abundances of the samples in adjacent wells. Otherwise 0.
    """

    counts: sparse.csr_matrix
    is_control: np.ndarray
    concentrations: np.ndarray
    adjacent_abundances: sparse.csr_matrix

    @cached_property
    def depths(self) -> np.ndarray:
        """Reads of each row, of shape (n_rows,)."""
        return sum_rows(self.counts)

    @cached_property
    def relative_abundances(self) -> sparse.csr_matrix:
        """`counts` divided by `depths`."""
        return normalize_rows(self.counts)

    def select_rows(self, rows: np.ndarray) -> Batch:
        """Select rows by index, and remove the features that they lack. Each row's entries keep their order."""
        counts = self.counts[rows]
        features, columns = np.unique(counts.indices, return_inverse=True)
        counts = sparse.csr_matrix((counts.data, columns, counts.indptr), (len(rows), len(features)))
        adjacent_abundances = self.adjacent_abundances[rows][:, features]
        return Batch(counts, self.is_control[rows], self.concentrations[rows], adjacent_abundances)
