"""Mapping of a table's features to a model's columns."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.lineages import get_lineages
from ...data.tables import Table, build_indicator_matrix, replace_nonzero_values, sum_columns
from ...errors import InputError, format_count, format_ids
from ..config import DEFAULT_CONFIG, SourceConfig
from .names import parse_taxon_names
from .taxon_tree import DUPLICATE_SUFFIX, MISSING_INDEX, TaxonTree


@dataclass(frozen=True)
class FeatureMatching:
    """The model columns of a table's features.

    Attributes
    ----------
    taxa : ndarray of shape (n_features,)
        The lowest known taxon, or `MISSING_INDEX`.
    id_columns : ndarray of shape (n_features,)
        The column of the feature ID, or `MISSING_INDEX`.
    has_known_id : ndarray of bool, of shape (n_features,)
        Whether the feature ID was in the training table.
    lineages : list of str
    """

    taxa: np.ndarray
    id_columns: np.ndarray
    has_known_id: np.ndarray
    lineages: list[str]

    @property
    def matched(self) -> np.ndarray:
        """Mask of shape (n_features,): whether a feature has a taxon or an ID column."""
        return (self.taxa >= 0) | (self.id_columns >= 0)


@dataclass(frozen=True)
class FeatureEncoder:
    """A model's columns: one for each taxon at any rank, then the most abundant feature IDs, then pools of rare IDs.

    Attributes
    ----------
    taxa : TaxonTree
    features : Index of shape (n_training_features,)
    feature_taxa : ndarray of shape (n_training_features,)
        The lowest taxon, or `MISSING_INDEX`.
    feature_columns : ndarray of shape (n_training_features,)
        The ID column, or `MISSING_INDEX` if the lineage alone identifies the feature.
    named_id_count : int
        The number of ID columns that contain a single feature.
    has_sequence_variants : bool
        Whether the IDs have a finer resolution than their lineages, as ASVs and OTUs do.
    """

    taxa: TaxonTree
    features: pd.Index
    feature_taxa: np.ndarray
    feature_columns: np.ndarray
    named_id_count: int
    has_sequence_variants: bool

    @classmethod
    def fit(
        cls, table: Table, taxonomy: pd.Series | None, clusters: np.ndarray, config: SourceConfig = DEFAULT_CONFIG
    ) -> FeatureEncoder:
        """Choose the columns for a training table.

        Parameters
        ----------
        table : Table
        taxonomy : Series or None
            Lineages by feature ID. If None, the IDs may be lineages.
        clusters : ndarray of shape (n_samples,)
            Cluster indices. Rare IDs that are most abundant in the same cluster share a column.
        config : SourceConfig

        Returns
        -------
        FeatureEncoder
        """
        lineages = get_lineages(table.features, taxonomy)
        abundances = table.relative_abundances
        weights = sum_columns(replace_nonzero_values(abundances, np.sqrt(abundances.data))).round(9)
        taxa = TaxonTree.build_consensus(lineages, weights)
        clade_weights = weights @ (build_indicator_matrix(taxa.find_taxa(lineages), len(taxa)) @ taxa.ancestry)
        taxa = taxa.prune(np.isin(np.arange(len(taxa)), np.argsort(-clade_weights, kind="stable")[: config.max_taxa]))
        feature_taxa = taxa.find_taxa(lineages)

        # A collapsed table has unique lineages, although 'g__Blautia' and 'g__Blautia; s__' map to one taxon.
        has_variants = not len(taxa) or len(set(lineages)) < 0.9 * len(lineages)
        needs_id_column = has_variants | (feature_taxa < 0) | pd.Index(feature_taxa).duplicated(keep=False)
        order = np.argsort(-weights, kind="stable")
        named, rare = np.split(order[needs_id_column[order]], [config.max_feature_ids])
        columns = np.full(len(weights), MISSING_INDEX)
        columns[np.sort(named)] = len(taxa) + np.arange(len(named))
        if len(rare):
            cluster_sums = (abundances[:, rare].T @ build_indicator_matrix(clusters, clusters.max() + 1)).tocsr()
            pools = np.unique(np.ravel(cluster_sums.argmax(axis=1)), return_inverse=True)[1]
            columns[rare] = len(taxa) + len(named) + pools
        return cls(taxa, table.features, feature_taxa, columns, len(named), has_variants)

    @property
    def column_count(self) -> int:
        """The number of taxon and ID columns."""
        return max(len(self.taxa), int(self.feature_columns.max(initial=MISSING_INDEX)) + 1)

    @property
    def training_matching(self) -> FeatureMatching:
        """The matching of the training features."""
        count = len(self.features)
        return FeatureMatching(self.feature_taxa, self.feature_columns, np.ones(count, bool), [""] * count)

    @cached_property
    def column_taxa(self) -> np.ndarray:
        """The taxon of each column, of shape (n_columns,). A pool of IDs has `MISSING_INDEX`."""
        taxa = np.r_[np.arange(len(self.taxa)), np.full(self.column_count - len(self.taxa), MISSING_INDEX)]
        is_named = (self.feature_columns >= 0) & (self.feature_columns < len(self.taxa) + self.named_id_count)
        taxa[self.feature_columns[is_named]] = self.feature_taxa[is_named]
        return taxa

    @cached_property
    def column_ancestry(self) -> sparse.csr_matrix:
        """Matrix of shape (n_columns, n_columns) that adds each taxon to its ancestors, and preserves ID columns."""
        identity = sparse.identity(self.column_count - len(self.taxa), np.float32)
        return sparse.block_diag([self.taxa.ancestry, identity], format="csr", dtype=np.float32)

    def format_examples(self) -> str:
        """Format a few feature IDs for an error message, or top-level taxa if the model has no IDs."""
        return format_ids(self.features if len(self.features) else self.taxa.names[self.taxa.parents < 0][::-1], 3)

    def build_column_matrix(self, matching: FeatureMatching) -> sparse.csr_matrix:
        """Build the matrix that maps each feature to its lowest taxon and its ID column.

        Parameters
        ----------
        matching : FeatureMatching

        Returns
        -------
        csr_matrix of shape (n_features, n_columns)
        """
        taxon_matrix = build_indicator_matrix(matching.taxa, self.column_count)
        return taxon_matrix + build_indicator_matrix(matching.id_columns, self.column_count)

    def build_clade_matrix(self, matching: FeatureMatching) -> sparse.csr_matrix:
        """Build the matrix that maps each feature to its taxa at all ranks and its ID column.

        Its product with a table has the distinct entries of the Matrix of Zha et al. 2022.

        Parameters
        ----------
        matching : FeatureMatching

        Returns
        -------
        csr_matrix of shape (n_features, n_columns)
        """
        return self.build_column_matrix(matching) @ self.column_ancestry

    def match(self, features: pd.Index, taxonomy: pd.Series | None, match_ids: bool = True) -> FeatureMatching:
        """Match features to columns, by ID where possible and otherwise by lineage.

        Parameters
        ----------
        features : Index of shape (n_features,)
        taxonomy : Series or None
            Lineages by feature ID. If None, the IDs may be lineages.
        match_ids : bool
            If False, match by lineage only.

        Returns
        -------
        FeatureMatching

        Raises
        ------
        InputError
            If `taxonomy` contradicts the training lineage of a feature ID.
        """
        lineages = get_lineages(features, taxonomy)
        query_taxa = self.taxa.find_taxa(lineages)
        indices = self.features.get_indexer(features) if match_ids else np.full(len(features), MISSING_INDEX)
        training_taxa = np.append(self.feature_taxa, MISSING_INDEX)[indices]
        differing = np.flatnonzero((training_taxa >= 0) & (training_taxa != query_taxa) & (taxonomy is not None))
        if conflicts := [i for i in differing if self._is_conflict(training_taxa[i], query_taxa[i], lineages[i])]:
            first = conflicts[0]
            raise InputError(
                f"The taxonomy and the model give conflicting lineages for {format_count(conflicts, 'feature ID')}: "
                f"{format_ids(features[conflicts])}. For example, {features[first]!r} is {lineages[first]!r} here and "
                f"{'; '.join(self.taxa.get_lineage(training_taxa[first]))!r} in the model. If equal IDs denote "
                "different sequences, turn `match_ids` off. Otherwise, use the model's taxonomy or omit `taxonomy`."
            )
        taxa = np.where(training_taxa >= 0, training_taxa, query_taxa)
        return FeatureMatching(taxa, np.append(self.feature_columns, MISSING_INDEX)[indices], indices >= 0, lineages)

    def _is_conflict(self, training_taxon: int, query_taxon: int, query_lineage: str) -> bool:
        """Return whether two lineages denote different taxa, and not one taxon at different resolutions."""
        names = parse_taxon_names(query_lineage)
        training_names = [name.partition(DUPLICATE_SUFFIX)[0] for name in self.taxa.get_lineage(training_taxon)]
        if not names or names[-1] in training_names:
            return False
        if training_names[-1] in (*names, *self.taxa.get_lineage(query_taxon)):
            return False
        if training_names[-1].split()[0] in {name.split()[0] for name in names}:
            return False  # classifiers often disagree on the species only
        # The query ends in an unknown name, which may be a synonym if the lineages agree just above it.
        return query_taxon == MISSING_INDEX or self.taxa.names[query_taxon] not in training_names[-3:]
