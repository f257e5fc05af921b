"""Microaggregation: pooling a source's similar samples, so that a model stores no single sample's counts."""

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import Table, get_row_indices, replace_nonzero_values
from ...stats.groups import compute_fingerprints
from ...stats.randomness import create_rng
from ..config import SourceConfig

_PROJECTION_DIMENSIONS = 128
_NEARLY_EMPTY = 100  # reads. A sample with fewer masks nothing, so it doesn't count toward a pool's size
_MIN_DEPTH = 1000  # reads: no sample is subsampled to fewer, or assumed to have fewer
_ROUNDING_OFFSET = 0.501  # just off 0.5, so that floating-point error doesn't decide ties at half a read


def assign_pools(table: Table, source_of: np.ndarray, config: SourceConfig) -> np.ndarray:
    """Partition each source's samples into pools of similar samples.

    A pool has at least `settings.min_pool_size` distinct samples. A source with fewer is one pool. Samples with
    identical relative abundances count as one, and share a pool. A sample of under 100 reads doesn't count, and joins
    its nearest neighbour's pool.

    Parameters
    ----------
    table : Table
        The source samples.
    source_of : ndarray of shape (n_samples,)
        Each sample's source index.
    settings : Settings
        Gives the minimum pool size, and the limit on the number of profiles of a large table.

    Returns
    -------
    ndarray of shape (n_samples,)
        Each sample's pool index. It doesn't depend on the user's seed.
    """
    first_rows, distinct_index = _find_distinct_samples(table, source_of)
    distinct_sources = source_of[first_rows]
    is_counted = _choose_depths(table, source_of)[first_rows] >= _NEARLY_EMPTY
    is_counted |= ~np.isin(distinct_sources, distinct_sources[is_counted])
    pool_counts = np.maximum(np.bincount(distinct_sources[is_counted]) // config.min_pool_size, 1)
    is_large = len(table) > config.max_unclustered_samples
    max_pools = compute_cluster_limit(pool_counts, config.max_profiles) if is_large else len(table)
    points = project_samples(table, create_rng(0, "clusters"))[first_rows]
    pools, pool_total = np.empty(len(first_rows), int), 0
    for source in np.unique(distinct_sources):
        counted, others = (np.flatnonzero((distinct_sources == source) & mask) for mask in (is_counted, ~is_counted))
        if pool_counts[source] > max_pools:
            labels = _cluster_points(points[counted], max_pools, config.min_pool_size)
        else:
            labels = _partition_points(points[counted], pool_counts[source])
        pools[counted] = pool_total + labels
        pools[others] = pools[counted[(points[others] @ points[counted].T).argmax(axis=1)]]
        pool_total += labels.max() + 1
    return pools[distinct_index]


def count_pooled_reads(table: Table, pools: np.ndarray) -> sparse.csr_matrix:
    """Count the reads that each sample contributes to its pool.

    The counts are integers, because a mean of relative abundances can be decoded: each sample's values are multiples
    of its own 1 / depth. A sample with more reads than the rest of its pool is subsampled to their number (but to at
    least 1,000), so that the pool isn't a copy of it, unless the rest is nearly empty. A duplicate contributes none.

    Parameters
    ----------
    table : Table
        The source samples. Fractional values are converted to counts.
    pools : ndarray of shape (n_samples,)
        Each sample's pool index.

    Returns
    -------
    csr_matrix of shape (n_samples, n_features)
        Counts, with the stored entries of `table.values`. Some may be zero.
    """
    first_rows = _find_distinct_samples(table, pools)[0]
    depths = np.zeros(len(table))
    depths[first_rows] = _choose_depths(table, pools)[first_rows]
    other_reads = np.bincount(pools, depths)[pools] - depths
    depths = np.where(other_reads >= _NEARLY_EMPTY, np.minimum(depths, np.maximum(other_reads, _MIN_DEPTH)), depths)
    counts = table.relative_abundances.data * depths[get_row_indices(table.relative_abundances)]
    # Systematic sampling: rounding the running total of the fractional parts preserves each sample's depth.
    rounded = counts.round()
    corrections = np.diff(np.floor(np.cumsum(counts - rounded) + _ROUNDING_OFFSET), prepend=0)
    return replace_nonzero_values(table.relative_abundances, rounded + corrections)


def compute_cluster_limit(cluster_counts: np.ndarray, max_total: int) -> int:
    """Compute the largest limit on a source's clusters that keeps their total within `max_total`.

    Parameters
    ----------
    cluster_counts : ndarray of shape (n_sources,)
        The number of clusters that each source would have with no limit.
    max_total : int
        The limit for all sources together.

    Returns
    -------
    int
        At least 1.
    """
    return max(1, int((np.minimum.outer(np.arange(1, max_total + 1), cluster_counts).sum(axis=1) <= max_total).sum()))


def project_samples(table: Table, random: np.random.Generator) -> np.ndarray:
    """Compute the coordinates in which samples are clustered.

    Parameters
    ----------
    table : Table
        The samples.
    random : Generator
        Draws the projection matrix.

    Returns
    -------
    ndarray of shape (n_samples, 128)
        A Gaussian random projection of the fourth roots of the relative abundances, scaled to unit length.
    """
    from sklearn.preprocessing import normalize

    roots = replace_nonzero_values(
        table.relative_abundances, np.sqrt(np.sqrt(table.relative_abundances.data, dtype=np.float32))
    )
    return normalize(roots, copy=False) @ random.standard_normal((roots.shape[1], _PROJECTION_DIMENSIONS), np.float32)


def _choose_depths(table: Table, labels: np.ndarray) -> np.ndarray:
    """Return each sample's reads, or its label's median if no integer counts can be recovered from its values."""
    counts = table.relative_abundances.data * table.read_counts[get_row_indices(table.relative_abundances)]
    has_counts = np.logical_and.reduceat(np.abs(counts - counts.round()) < 0.01, table.relative_abundances.indptr[:-1])
    medians = pd.Series(table.read_counts).groupby(labels).transform("median").clip(lower=_MIN_DEPTH)
    return np.where(has_counts, table.read_counts, medians).round()


def _cluster_points(points: np.ndarray, cluster_count: int, min_size: int) -> np.ndarray:
    """Label k-means clusters. The points of a cluster of under `min_size` go to the nearest of the larger clusters."""
    from sklearn.cluster import KMeans

    # k-means++ would seek out mislabelled samples, and give them profiles with which to claim another biome.
    k_means = KMeans(cluster_count, init="random", n_init=1, max_iter=10, random_state=0).fit(points)
    is_kept = np.bincount(k_means.labels_, minlength=cluster_count) >= min_size
    labels, is_moved = k_means.labels_, ~is_kept[k_means.labels_]
    if is_moved.any():
        labels[is_moved] = np.flatnonzero(is_kept)[k_means.transform(points[is_moved])[:, is_kept].argmin(axis=1)]
    return np.unique(labels, return_inverse=True)[1]


def _partition_points(points: np.ndarray, pool_count: int) -> np.ndarray:
    """Label `pool_count` pools of equal size, within one, by maximum distance to the average vector (MDAV).

    The remaining point that is farthest from the remaining points' mean forms a pool with its nearest neighbours.
    """
    pools, remaining = np.empty(len(points), int), np.arange(len(points))
    points = points.astype(float)
    squared_norms = (points**2).sum(axis=1)
    for pool in range(pool_count):
        candidates, norms = points[remaining], squared_norms[remaining]
        outlier = candidates[np.argmax(norms - candidates @ (2 * candidates.mean(axis=0)))]
        order = np.argsort(norms - candidates @ (2 * outlier), kind="stable")
        pool_size = len(remaining) // (pool_count - pool)
        pools[remaining[order[:pool_size]]] = pool
        remaining = np.sort(remaining[order[pool_size:]])
    return pools


def _find_distinct_samples(table: Table, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct pair of label and relative abundances, and each row's index among those."""
    keys = labels * len(table) + pd.factorize(compute_fingerprints(table))[0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
