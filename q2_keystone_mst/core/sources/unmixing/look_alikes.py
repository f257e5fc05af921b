"""Finding sources that can't be told apart."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import binom

from ...data.tables import Table, replace_nonzero_values, sum_columns, sum_rows
from ..config import SourceConfig
from ..ontology.tree import Ontology

_COMPARED = 200  # samples of a source
_FEW = 8


def find_indistinguishable_groups(
    table: Table, source_of: np.ndarray, sources: np.ndarray, ontology: Ontology, config: SourceConfig
) -> np.ndarray:
    """For each source, the first that it can't be told from.

    Two can't be if their centres are close, no further apart than sampling explains, and a sample's nearest neighbour
    is from its own source no more often than chance has it.
    """
    members = (np.flatnonzero(source_of == source) for source in range(len(sources)))
    picked = [own[np.linspace(0, len(own) - 1, min(len(own), _COMPARED)).astype(int)] for own in members]
    roots = [
        replace_nonzero_values(rows, np.sqrt(rows.data)) for rows in (table.relative_abundances[own] for own in picked)
    ]
    centres = sparse.vstack([sparse.csr_matrix(sum_columns(own) / own.shape[0]) for own in roots]).tocsr()
    products, sizes = (centres @ centres.T).toarray(), np.array([len(own) for own in picked])
    # With one sample the only spread to go by is that of drawing its reads.
    sampling = np.array([(sum_rows(own > 0) / (4 * table.depths[rows])).mean() for own, rows in zip(roots, picked)])
    spread = np.where(sizes > 1, (1 - np.diag(products)) * sizes / np.maximum(sizes - 1, 1), sampling)
    alike = np.zeros(products.shape, bool)
    for one, other in combinations(np.flatnonzero(ontology.is_terminal(sources)), 2):
        gap = products[one, one] + products[other, other] - 2 * products[one, other]
        by_chance = spread[one] / sizes[one] + spread[other] / sizes[other]
        close = (
            config.min_source_distance if min(sizes[one], sizes[other]) >= _FEW else config.min_source_distance_if_small
        )
        if gap <= min(config.min_distance_to_null_ratio * by_chance + 1e-9, close):
            alike[one, other] = not _separable(roots[one], roots[other])
    sets = connected_components(alike, directed=False)[1]
    return np.unique(sets, return_index=True)[1][sets]


def _separable(first: sparse.csr_matrix, second: sparse.csr_matrix) -> bool:
    size = min(first.shape[0], second.shape[0])
    both = sparse.vstack([first[:size], second[:size]])
    likeness = (both @ both.T).toarray() - 2 * np.eye(2 * size)
    side = np.arange(2 * size) < size
    return binom.sf((side[likeness.argmax(axis=1)] == side).sum() - 1, 2 * size, 0.5) < 0.02
