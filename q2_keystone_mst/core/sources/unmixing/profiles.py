"""Summing up each source's samples in a bounded number of profiles, and how much of each feature it can supply."""

from typing import TypeVar

import numpy as np
from scipy import sparse
from torch import Tensor

from ...data.tables import (
    Table,
    build_indicator_matrix,
    get_row_indices,
    normalize_rows,
    replace_nonzero_values,
    sum_rows,
)
from ...stats.randomness import create_rng
from ..config import SourceConfig
from ..features.encoder import FeatureEncoder
from ..model import Profiles
from .pooling import compute_cluster_limit, count_pooled_reads, project_samples

_Values = TypeVar("_Values", np.ndarray, Tensor)
_MOST_JUDGED = 100  # samples of a source, for its usual excess


def cluster_samples(table: Table, source_of: np.ndarray, most: int) -> np.ndarray:
    """A cluster for each sample, within its source. A small source keeps every sample apart."""
    if len(table) <= most:
        return np.arange(len(table))
    from sklearn.cluster import KMeans

    # The same whatever the user's seed, which would otherwise move shares through the clusters.
    sizes, random = np.bincount(source_of), create_rng(0, "clusters")
    cap, points = compute_cluster_limit(sizes, most), project_samples(table, random)
    clusters = np.empty(len(table), int)
    for source in np.flatnonzero(sizes):
        distinct, rows = np.unique(points[source_of == source], axis=0, return_inverse=True)
        # k-means++ would seek out mislabelled samples, and give each a profile with which to claim another biome.
        k_means = KMeans(cap, init="random", n_init=1, max_iter=10, random_state=int(random.integers(2**31)))
        own = k_means.fit_predict(distinct) if len(distinct) > cap else np.arange(len(distinct))
        clusters[source_of == source] = source * cap + own[rows.ravel()]
    return np.unique(clusters, return_inverse=True)[1]


def build_group_mean_matrix(labels: np.ndarray, width: int) -> sparse.csr_matrix:
    """Labels by rows: the matrix that takes each label's mean."""
    return normalize_rows(build_indicator_matrix(labels, width).T.tocsr()).astype(np.float32)


def sampling_room(expected: _Values, reads: _Values) -> _Values:
    """An expected share with two Poisson standard deviations on top."""
    return expected + 2 * (expected / reads) ** 0.5


def build_profiles(
    table: Table,
    vocabulary: FeatureEncoder,
    source_of: np.ndarray,
    sources: int,
    pools: np.ndarray,
    groups: np.ndarray,
    config: SourceConfig,
) -> Profiles:
    """Every stored matrix is a function of the pools' summed counts and prevalences. No pool spans two sources."""
    shares, placing = (
        table.relative_abundances.astype(np.float32),
        vocabulary.build_column_matrix(vocabulary.training_matching),
    )
    counts, membership = count_pooled_reads(table, pools), build_indicator_matrix(pools, pools.max() + 1).T.tocsr()
    pool_sources = source_of[np.unique(pools, return_index=True)[1]]
    reads, sample_counts = membership @ sum_rows(counts), np.bincount(pools, sum_rows(counts) > 0).astype(int)

    def summarise_pools(sample_values: sparse.csr_matrix) -> tuple[sparse.csr_matrix, sparse.csr_matrix]:
        """Return the pools' relative abundances and prevalences, from counts (samples, columns)."""
        return (
            _divide_rows(membership @ sample_values, reads),
            _divide_rows(membership @ sample_values.sign(), sample_counts),
        )

    pooled, prevalence = summarise_pools(counts @ placing)
    # Good-Turing: IDs that were seen once stand for those not seen yet. A source's only sample has just its singletons.
    only_sample = (np.bincount(source_of)[source_of] == 1)[get_row_indices(shares)]
    once = (
        np.where(only_sample, counts.data == 1, shares.getnnz(axis=0)[shares.indices] == 1)
        & vocabulary.has_sequence_variants
    )
    unseen, unseen_prevalence = summarise_pools(
        replace_nonzero_values(counts, counts.data * once)
        @ build_indicator_matrix(vocabulary.feature_taxa, vocabulary.column_count)
    )

    # The fourth-power mean reaches what a tenth of a source's samples hold, but not what one in thousands does. The
    # samples' own would disclose their largest values, so this is its bound: one sample has all of a pool's reads.
    powers = (sparse.diags(sample_counts.astype(float)) @ pooled @ vocabulary.column_ancestry).power(4)
    source_sizes = np.bincount(pool_sources, sample_counts, sources).clip(1)
    ceilings = (sparse.diags(1 / source_sizes) @ build_indicator_matrix(pool_sources, sources).T @ powers).power(1 / 4)

    usual_excess = np.zeros((2, 2, sources))
    for source in np.flatnonzero(np.bincount(source_of) > 1):
        own = np.flatnonzero(source_of == source)
        placed, taxa = shares[own] @ placing, len(vocabulary.taxa)
        # A new ID with no lineage matches nothing, so it is Unknown whatever is usual.
        counted = (vocabulary.feature_taxa >= 0) | (shares.getnnz(axis=0) > 1)
        by_id = shares[own] @ sparse.diags(counted.astype(np.float32))
        by_lineage = placed[:, :taxa], (placed @ vocabulary.column_ancestry)[:, :taxa].astype(float).power(4)
        for mode, parts in enumerate((by_lineage, (by_id, by_id.astype(float).power(4)))):
            excess = _excess_over_others(*parts, groups[own], table.read_counts[own], config)
            usual_excess[mode, :, source] = np.quantile(excess, [0.5, config.exceedance_quantile])
    return Profiles(
        relative_abundances=pooled,
        prevalence=prevalence,
        source_indices=pool_sources,
        sample_counts=sample_counts,
        read_counts=reads,
        unseen_feature_mass=unseen.multiply(unseen_prevalence).tocsr(),
        upper_bounds=sparse.csr_matrix(ceilings * config.upper_bound_factor, dtype=np.float32).sorted_indices(),
        exceedance_quantiles=usual_excess,
    )


def _divide_rows(matrix: sparse.csr_matrix, divisors: np.ndarray) -> sparse.csr_matrix:
    """Divide each row by its divisor, and sort its entries: a sparse product stores them in order of sample."""
    return replace_nonzero_values(
        matrix, (matrix.data / divisors[get_row_indices(matrix)]).astype(np.float32)
    ).sorted_indices()


def _excess_over_others(
    shares: sparse.csr_matrix, powers: sparse.csr_matrix, groups: np.ndarray, reads: np.ndarray, config: SourceConfig
) -> np.ndarray:
    """The share of some of a source's samples that lies above the ceilings of the other groups' samples."""
    judged = np.unique(np.linspace(0, len(groups) - 1, _MOST_JUDGED).astype(int))
    groups = groups if len(set(groups)) > 1 else np.arange(len(groups))
    own, everyone = shares[judged], np.asarray(powers.sum(axis=0)).ravel()
    if not own.nnz:
        return np.zeros(1)
    same_group, rows = sparse.csr_matrix(groups[judged, None] == groups), get_row_indices(own)
    others = everyone[own.indices] - np.asarray((same_group @ powers)[rows, own.indices]).ravel()
    ceilings = config.upper_bound_factor * (others.clip(0) / (len(groups) - sum_rows(same_group))[rows]) ** (1 / 4)
    return np.bincount(rows, (own.data - sampling_room(ceilings, reads[judged][rows])).clip(0), len(judged))
