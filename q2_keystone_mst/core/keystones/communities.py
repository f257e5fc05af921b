"""Samples as assemblages: the taxa that each has, and the relative abundances that they reached."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ..data.tables import Table, build_alignment_matrix
from ..errors import InputError, check_ids_present, format_ids
from ..stats.groups import compute_fingerprints, encode_sample_groups, join_groups

# A log abundance whose exponential is exactly zero. Unlike minus infinity it never produces a NaN.
ABSENT_LOGIT = -1e30


@dataclass(frozen=True)
class Communities:
    """A feature table with its assemblages and covariates.

    Arrays of shape (n_nonzero,) follow the stored elements of `present`: one for each taxon in each sample. A taxon
    that was inoculated and went extinct has an element, with a relative abundance of 0.
    """

    assemblages: Table
    table: Table
    covariates: pd.DataFrame  # by sample, possibly with no columns

    @classmethod
    def from_table(
        cls, table: Table, assemblages: Table | None = None, covariates: pd.DataFrame | None = None
    ) -> Communities:
        """Join `table` with its inocula and covariates.

        Parameters
        ----------
        table : Table of shape (n_samples, n_features)
        assemblages : Table, optional
            The taxa that each sample was inoculated with. By default, those that were detected.
        covariates : DataFrame, optional
            Indexed by sample ID.
        """
        covariates = pd.DataFrame(index=table.samples) if covariates is None else covariates.loc[table.samples]
        if assemblages is None:
            return cls(table, table, covariates)
        table.check_orientation(samples=assemblages.samples)
        check_ids_present(table.samples, assemblages.samples, "sample", "`assemblages`")
        communities = cls(assemblages.select_samples(table.samples), table, covariates)
        communities._check_inoculated()
        return communities

    def __len__(self) -> int:
        return len(self.table)

    @property
    def has_inoculum(self) -> bool:
        """Whether these are synthetic communities, and not an observational cohort."""
        return self.assemblages is not self.table

    @property
    def samples(self) -> pd.Index:
        """The sample IDs."""
        return self.table.samples

    @property
    def features(self) -> pd.Index:
        """The feature IDs of the assemblages."""
        return self.assemblages.features

    @cached_property
    def present(self) -> sparse.csr_matrix:
        """The binary presence matrix, of shape (n_samples, n_features)."""
        return self.to_sparse(np.ones(self.assemblages.values.nnz, np.float32))

    @cached_property
    def rows(self) -> np.ndarray:
        """The sample indices, of shape (n_nonzero,)."""
        return np.repeat(np.arange(len(self), dtype=np.int32), self.richness)

    @property
    def columns(self) -> np.ndarray:
        """The feature indices, of shape (n_nonzero,)."""
        return self.present.indices

    @property
    def richness(self) -> np.ndarray:
        """The number of taxa in each sample."""
        return np.diff(self.present.indptr)

    @cached_property
    def observed(self) -> np.ndarray:
        """The relative abundances, of shape (n_nonzero,)."""
        if not self.has_inoculum:
            return self.table.relative_abundances.data
        aligned = self.table.relative_abundances @ build_alignment_matrix(self.table.features, self.features)
        return np.asarray(aligned[self.rows, self.columns]).ravel()

    def to_sparse(self, nonzero_values: np.ndarray) -> sparse.csr_matrix:
        """Return `nonzero_values` (n_nonzero,) as a matrix (n_samples, n_features). No array is copied."""
        structure = self.assemblages.values
        return sparse.csr_matrix((nonzero_values, structure.indices, structure.indptr), structure.shape)

    def take(self, rows: np.ndarray) -> Communities:
        """Return the samples that `rows`, an array of indices or a mask, selects."""
        table = self.table.take(rows)
        assemblages = self.assemblages.take(rows) if self.has_inoculum else table
        return Communities(assemblages, table, self.covariates.loc[table.samples])

    def drop_single_taxon_samples(self) -> Communities:
        """Drop the samples with one taxon, which every model predicts exactly."""
        return self if self.richness.min() > 1 else self.take(self.richness > 1)

    def replace_covariates(self, covariates: pd.DataFrame) -> Communities:
        """Return the same samples with other `covariates`, which are indexed by sample ID."""
        return replace(self, covariates=covariates.reindex(self.samples))

    def encode_groups(self, groups: pd.Series | None) -> np.ndarray:
        """Return a group index for each sample. Identical samples share one, unless their inocula differ.

        Parameters
        ----------
        groups : Series, optional
            Subject or study by sample ID. By default each sample is its own group.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        group_indices = encode_sample_groups(self.table, groups, self.assemblages if self.has_inoculum else None)
        if not group_indices.any():
            raise InputError(
                "No sample can be held out, as all are copies of one another or share a group with a copy: "
                f"{format_ids(self.samples)}. Remove the duplicates, or add other samples."
            )
        return group_indices

    def compute_assemblage_fingerprints(self) -> np.ndarray:
        """Return a complex number for each sample, which only samples with the same taxa have in common."""
        return compute_fingerprints(Table(self.to_sparse(np.ones(self.present.nnz)), self.samples, self.features))

    def join_groups_by_assemblage(self, groups: np.ndarray) -> np.ndarray:
        """Merge the `groups` (n_samples,) that share an assemblage, as replicates of a synthetic community do."""
        return join_groups(groups, self.compute_assemblage_fingerprints())

    def _check_inoculated(self) -> None:
        rows, columns = self.table.values.nonzero()
        feature_indices = self.features.get_indexer(self.table.features)[columns]
        is_missing = (feature_indices < 0) | (np.asarray(self.present[rows, feature_indices]).ravel() == 0)
        if is_missing.any():
            raise InputError(
                f"Features {format_ids(self.table.features[np.unique(columns[is_missing])])} are in the table but not "
                f"in `assemblages` for samples {format_ids(self.samples[np.unique(rows[is_missing])])}. Mark them as "
                "added, or filter them out of the table if they are contaminants."
            )


class TaxonIndexer:
    """A map from the nonzero elements of `communities` to the columns of a model's `taxa`.

    Attributes
    ----------
    taxon_indices : ndarray of shape (n_nonzero,)
        Index in `taxa`, or -1 for a rare taxon, which is not modeled.
    modeled_counts : ndarray of shape (n_samples,)
        The number of modeled taxa in each sample.
    """

    def __init__(self, communities: Communities, taxa: pd.Index) -> None:
        self.communities = communities
        self.taxa = taxa
        self.taxon_count = len(taxa)
        self.taxon_indices = taxa.get_indexer(communities.features).astype(np.int32)[communities.columns]
        self.is_modeled = self.taxon_indices >= 0
        self.modeled_counts = np.add.reduceat(self.is_modeled, communities.present.indptr[:-1], dtype=np.int32)

    def get_nonzero_indices(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nonzero indices of the modeled and of the rare taxa of some samples, padded with -1.

        Parameters
        ----------
        rows : ndarray of shape (n_rows,)
            Sample indices.

        Returns
        -------
        modeled : ndarray of shape (n_rows, max_modeled_count)
        rare : ndarray of shape (n_rows, max_rare_count)
        """
        row_pointers = self.communities.present.indptr
        richness = row_pointers[rows + 1] - row_pointers[rows]
        indices = (row_pointers[rows, None] + np.arange(richness.max()))[_build_prefix_mask(richness)]
        modeled_counts = self.modeled_counts[rows]
        is_modeled = self.is_modeled[indices]
        return _pad_rows(indices[is_modeled], modeled_counts), _pad_rows(
            indices[~is_modeled], richness - modeled_counts
        )

    def to_sparse(self, nonzero_values: np.ndarray) -> sparse.csr_matrix:
        """Arrange values by sample and taxon, with the rare taxa summed in the last column.

        Parameters
        ----------
        nonzero_values : ndarray of shape (n_nonzero,)

        Returns
        -------
        csr_matrix of shape (n_samples, n_taxa + 1)
            It may have duplicate elements, which stand for their sum.
        """
        columns = np.where(self.is_modeled, self.taxon_indices, self.taxon_count)
        shape = len(self.communities), self.taxon_count + 1
        return sparse.csr_matrix((nonzero_values, columns, self.communities.present.indptr), shape, copy=True)

    def to_dense(self, nonzero_values: np.ndarray) -> np.ndarray:
        """Return `to_sparse` as an array of shape (n_samples, n_taxa + 1), with the dtype of `nonzero_values`."""
        return self.to_sparse(nonzero_values).toarray()


def gather_padded(nonzero_values: np.ndarray, nonzero_indices: np.ndarray, fill_value: float) -> np.ndarray:
    """Return `nonzero_values[nonzero_indices]`, with `fill_value` where an index is -1."""
    return np.where(nonzero_indices >= 0, nonzero_values[nonzero_indices], fill_value)


def _build_prefix_mask(counts: np.ndarray) -> np.ndarray:
    return np.arange(counts.max()) < counts[:, None]


def _pad_rows(indices: np.ndarray, counts: np.ndarray) -> np.ndarray:
    mask = _build_prefix_mask(counts)
    padded = np.full(mask.shape, -1)
    padded[mask] = indices
    return padded
