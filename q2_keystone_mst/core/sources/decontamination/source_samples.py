"""The counts of a subtracted source's samples: from the table if it has them, and otherwise from the model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import Table, build_indicator_matrix, normalize_rows, replace_nonzero_values, sum_rows
from ..digests import hash_samples
from ..features.taxon_tree import MISSING_INDEX
from ..sinks import Sinks

_IDENTICAL = 0.9999  # the Bhattacharyya coefficient of a source sample to itself in the table


@dataclass(frozen=True)
class SourceSamples:
    """A row for each sample of the subtracted sources, or for each pool of samples that the table doesn't have."""

    counts: sparse.csr_matrix  # over the table's features, and then the model's features that the table lacks
    labels: pd.DataFrame  # by row: `name`, `has_sample_id`, `source` (an index), `reads` and `sample_count`
    is_in_table: np.ndarray  # by sample of the table: whether it is a sample of those sources


def collect_source_samples(sinks: Sinks, sources: np.ndarray) -> SourceSamples:
    """Collect the counts of the subtracted sources.

    A source whose training samples are all in the table, with their counts unchanged, is read from the table, sample by
    sample and under the table's IDs. Any other source, or one of over `config.max_unclustered_samples`, is read from
    the model's profiles.

    Parameters
    ----------
    sinks : Sinks
        The table, matched to the model.
    sources : ndarray
        Indices of the model's sources.

    Returns
    -------
    SourceSamples
        The counts, with their labels.
    """
    table, digests = sinks.table, sinks.model.digests
    composition_hashes, count_hashes = hash_samples(table)
    parts = []
    for source in np.intersect1d(sources, sinks.model.profiles.source_indices):
        expected_hashes = digests.counts[digests.source_indices == source]
        is_complete = len(expected_hashes) > 0 and np.isin(expected_hashes, count_hashes).all()
        if is_complete and len(expected_hashes) <= sinks.config.max_unclustered_samples:
            parts.append(_read_from_table(table, np.isin(count_hashes, expected_hashes), source))
        else:
            parts.append(_read_from_model(sinks, source))
    feature_count = max(part.counts.shape[1] for part in parts)
    is_in_table = np.isin(composition_hashes, digests.compositions[np.isin(digests.source_indices, sources)])
    return SourceSamples(
        sparse.vstack([resize_matrix(part.counts, (len(part.labels), feature_count)) for part in parts], format="csr"),
        pd.concat([part.labels for part in parts], ignore_index=True),
        is_in_table | np.any([part.is_in_table for part in parts], axis=0),
    )


def resize_matrix(matrix: sparse.spmatrix, shape: tuple[int, int]) -> sparse.csr_matrix:
    """Copy a matrix into another shape.

    Parameters
    ----------
    matrix : sparse matrix
        Left unchanged.
    shape : tuple of int
        The numbers of rows and columns of the result.

    Returns
    -------
    csr_matrix
        Cropped, or padded with zeros.
    """
    resized = sparse.csr_matrix(matrix, copy=True)
    resized.resize(shape)
    return resized


def _read_from_table(table: Table, is_in_table: np.ndarray, source: int) -> SourceSamples:
    reads = table.read_counts[is_in_table]
    labels = pd.DataFrame({"name": table.samples[is_in_table], "reads": reads})
    labels = labels.assign(has_sample_id=True, source=source, sample_count=1)
    return SourceSamples(sparse.diags(reads) @ table.relative_abundances[is_in_table], labels, is_in_table)


def _read_from_model(sinks: Sinks, source: int) -> SourceSamples:
    table, profiles = sinks.table, sinks.model.profiles
    indices = np.flatnonzero(profiles.source_indices == source)
    counts = _get_profile_counts(sinks, indices)
    similarities = table.relative_abundances.sqrt() @ normalize_rows(counts)[:, : len(table.features)].sqrt().T
    is_in_table = similarities.max(axis=1).toarray()[:, 0] > _IDENTICAL
    labels = pd.DataFrame({"reads": profiles.read_counts[indices], "sample_count": profiles.sample_counts[indices]})
    if profiles.sample_ids:
        names = [profiles.sample_ids[index] for index in indices]
        labels = labels.assign(name=names, has_sample_id=[bool(name) for name in names], source=source)
        return SourceSamples(counts, labels, is_in_table | table.samples.isin(names))
    names = [f"({sinks.model.source_paths[source]}, pool {number})" for number in range(1, len(indices) + 1)]
    labels = labels.assign(name=names, has_sample_id=False, source=source)
    return SourceSamples(counts, labels, is_in_table | _find_pool_members(sinks, indices))


def _find_pool_members(sinks: Sinks, indices: np.ndarray) -> np.ndarray:
    """Mask the table's samples that are in one of the profiles at `indices`, less any features that were filtered out.

    Such a sample has another hash, and would be reported as a leak into its own pool. It has no more reads of a feature
    than the pool. It has exactly as many of the features that only one sample of the pool has, and at least one.
    """
    table, profiles = sinks.table, sinks.model.profiles
    rows = np.flatnonzero(table.sum_relative_abundances(~sinks.matching.has_known_id) == 0)
    feature_columns = sinks.model.encoder.build_column_matrix(sinks.matching)
    counts = (sparse.diags(table.read_counts[rows]) @ table.relative_abundances[rows] @ feature_columns).tocsr()
    is_member = np.zeros(len(table), bool)
    for index in indices:
        pool_counts = profiles.read_counts[index] * profiles.relative_abundances[index].toarray()[0, counts.indices]
        occurrences = profiles.sample_counts[index] * profiles.prevalence[index].toarray()[0, counts.indices]
        differences, is_exclusive = counts.data - pool_counts, occurrences < 1.5
        is_mismatch = np.where(is_exclusive, np.abs(differences), differences) > 0.5
        mismatches, exclusives = (
            sum_rows(replace_nonzero_values(counts, mask)) for mask in (is_mismatch, is_exclusive)
        )
        is_member[rows] |= (mismatches == 0) & (exclusives > 0)
    return is_member


def _get_profile_counts(sinks: Sinks, indices: np.ndarray) -> sparse.csr_matrix:
    """Return the reads of the profiles at `indices` in the table's features, and then in features that the table lacks.

    The rarest of a large model's IDs share columns, and are left out.
    """
    encoder, matching, profiles = sinks.model.encoder, sinks.matching, sinks.model.profiles
    exact = np.where(encoder.feature_columns >= 0, encoder.feature_columns, encoder.feature_taxa)
    exact = np.where(exact < len(encoder.taxa) + encoder.named_id_count, exact, MISSING_INDEX)
    columns = np.where(matching.has_known_id, exact[encoder.features.get_indexer(sinks.table.features)], MISSING_INDEX)
    absent_columns = np.setdiff1d(exact[exact >= 0], columns)
    # Two spellings of one lineage share a column, and divide it as they do in the table.
    abundances = np.r_[sinks.table.compute_mean_abundances(), np.ones(len(absent_columns))]
    weights = sparse.diags(abundances) @ build_indicator_matrix(np.r_[columns, absent_columns], encoder.column_count)
    return (
        sparse.diags(profiles.read_counts[indices])
        @ profiles.relative_abundances[indices]
        @ normalize_rows(weights.T.tocsr())
    ).tocsr()
