"""The components that sinks are unmixed into: the sources' profiles and the reference's, over the same columns.

The columns are the model's, and then the reference's taxa, for reads that only the reference has a name for.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy import sparse

from ...data.tables import build_indicator_matrix, sum_columns
from ..config import SourceConfig
from ..features.encoder import FeatureMatching
from ..features.names import parse_taxon_names
from ..features.taxon_tree import MISSING_INDEX
from ..model import SourceModel
from ..reference.loading import load_reference
from .kinship import Kinship, find_kinship, temper
from .profiles import build_group_mean_matrix


class Mode(IntEnum):
    """How a sink's features are matched to the sources'."""

    BY_ID = 0  # ASVs or OTUs from the same table
    AS_SPELLED = 1  # lineages, from a table like the sources'
    BY_LINEAGE = 2


def matching_modes(model: SourceModel, known: np.ndarray, config: SourceConfig) -> np.ndarray:
    """From each sink's share in the feature IDs that the model was trained on."""
    if model.encoder.has_sequence_variants:
        return np.where(known >= config.min_id_fraction, Mode.BY_ID, Mode.BY_LINEAGE)
    return np.where(known >= config.min_exact_lineage_fraction, Mode.AS_SPELLED, Mode.BY_LINEAGE)


@dataclass(frozen=True)
class Resolution:
    """The components for sinks that are matched one way."""

    feature_columns: np.ndarray  # of the sinks' features, or NOWHERE
    components: sparse.csr_matrix  # tempered: the sources' profiles, then the reference's
    means: sparse.csr_matrix  # sources by columns, not tempered
    upper_bounds: sparse.csr_matrix  # sources by columns
    limited: np.ndarray  # by column: whether the ceilings apply
    exceedance_quantiles: np.ndarray  # (2, sources)
    kinship: Kinship


class Basis:
    def __init__(self, model: SourceModel, matching: FeatureMatching, config: SourceConfig) -> None:
        self._model, self._matching, self._config = model, matching, config
        words = model.encoder
        is_useful = config.reference_weight and len(words.taxa) and not model.summary.is_reference
        self.reference = load_reference(config.reference_directory) if is_useful else None
        theirs = self.reference.encoder.taxa if self.reference else words.taxa.prune(np.zeros(len(words.taxa), bool))
        self._theirs, self.column_count = theirs, words.column_count + len(theirs)
        same_name = theirs.match_taxa(words.taxa)
        # For each column, the lowest of the reference's taxa that holds it.
        self._reference_taxa = np.r_[
            words.taxa.fill_from_ancestors(same_name)[words.column_taxa], np.arange(len(theirs))
        ]
        self._is_their_taxon = np.r_[
            same_name >= 0, np.zeros(words.column_count - len(words.taxa), bool), np.ones(len(theirs), bool)
        ]

    def _widened(self, matrix: sparse.csr_matrix) -> sparse.csr_matrix:
        return sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], self.column_count))

    @cached_property
    def _taxon_columns(self) -> np.ndarray:
        """For each of the sinks' features, the lowest name that the model or the reference knows."""
        matching, words = self._matching, self._model.encoder

        def only_theirs(lineage: str) -> int:
            model_names, reference_names = words.taxa.match_lineage(lineage), self._theirs.match_lineage(lineage)
            lowest = max([*model_names, *reference_names], key=parse_taxon_names(lineage).index, default="")
            return MISSING_INDEX if lowest in model_names else self._theirs.nodes.get(lowest, MISSING_INDEX)

        found = {lineage: only_theirs(lineage) for lineage in set(matching.lineages)}
        theirs = np.array([found[lineage] for lineage in matching.lineages], int)
        return np.where(
            (theirs >= 0) & (matching.taxa >= 0) & ~matching.has_known_id, words.column_count + theirs, matching.taxa
        )

    def _kinship(self, kindred: tuple[float, float]) -> Kinship:
        profiles, sources = self._model.profiles, len(self._model.sources)
        if self.reference is None:
            return Kinship(np.zeros(0), np.zeros((sources, 0)))
        taxa = len(self._model.encoder.taxa)
        theirs = profiles.centroids[:, :taxa] @ build_indicator_matrix(self._reference_taxa[:taxa], len(self._theirs))
        means = build_group_mean_matrix(profiles.source_indices, sources) @ temper(theirs, self._config)
        return find_kinship(means, self.reference, kindred, self._config)

    def resolution(self, mode: Mode) -> Resolution:
        return self._by_id() if mode == Mode.BY_ID else self._by_lineage(mode == Mode.AS_SPELLED)

    def _by_id(self) -> Resolution:
        """A source stands for itself: it can supply its own strains, and as many new ones as is usual for it."""
        matching, profiles = self._matching, self._model.profiles
        is_id = sparse.diags((np.arange(self.column_count) >= len(self._model.encoder.taxa)).astype(np.float32))
        shares, centroids = (
            self._widened(matrix) @ is_id for matrix in (profiles.relative_abundances, profiles.centroids)
        )
        return Resolution(
            np.where(matching.id_columns >= 0, matching.id_columns, self._taxon_columns),
            self._with_reference(temper(centroids + self._widened(profiles.unseen_feature_mass), self._config)),
            build_group_mean_matrix(profiles.source_indices, len(self._model.sources)) @ shares,
            self._widened(profiles.upper_bounds) @ is_id,
            np.ones(self.column_count, bool),
            profiles.exceedance_quantiles[1],
            self._kinship(self._config.similarity_range_by_id),
        )

    def _by_lineage(self, as_spelled: bool) -> Resolution:
        """A source stands for its biome, as far as the reference knows the taxa.

        `as_spelled` keeps apart the features of one taxon.
        """
        matching, words, profiles = self._matching, self._model.encoder, self._model.profiles
        with_ids = (words.feature_columns >= 0) & (as_spelled | (words.feature_taxa < 0))
        in_use = np.arange(words.column_count) < len(words.taxa)
        in_use[words.feature_columns[with_ids]] = True
        shares, centroids = (
            matrix @ sparse.diags(in_use.astype(np.float32))
            for matrix in (profiles.relative_abundances, profiles.centroids)
        )
        # A taxon whose features are kept apart still has its column, for new spellings, but its reads count once.
        counted = ~np.isin(np.arange(words.column_count), words.feature_taxa[with_ids])
        smoothing, power = self._config.rank_smoothing, self._config.power_exponent
        smoothed = ((1 - smoothing) * centroids + smoothing * centroids @ words.column_ancestry).power(power)
        tempered = sparse.diags(1 / np.maximum(centroids.power(power) @ counted, 1e-30)) @ smoothed
        by_id = (matching.id_columns >= 0) & (as_spelled | (self._taxon_columns < 0))
        is_theirs = np.append(self._is_their_taxon[: len(words.taxa)], False)
        covered = self._is_their_taxon.copy()
        covered[: len(words.taxa)] |= is_theirs[words.taxa.parents]
        taxa = words.column_taxa[len(words.taxa) :]
        covered[len(words.taxa) : words.column_count] = np.where(taxa >= 0, covered[taxa], is_theirs.any())
        return Resolution(
            np.where(by_id, matching.id_columns, self._taxon_columns),
            self._with_reference(self._widened(tempered.tocsr())),
            self._widened(build_group_mean_matrix(profiles.source_indices, len(self._model.sources)) @ shares),
            self._widened(profiles.upper_bounds),
            ~covered & (not self._model.summary.is_reference),
            profiles.exceedance_quantiles[0],
            self._kinship(self._config.similarity_range),
        )

    def _with_reference(self, own: sparse.csr_matrix) -> sparse.csr_matrix:
        """The reference stops at the genus. Among the columns below that, it takes the sources' own proportions."""
        if self.reference is None:
            return own.astype(np.float32)
        holding = build_indicator_matrix(self._reference_taxa, len(self._theirs))
        pooled = sum_columns(
            build_group_mean_matrix(self._model.profiles.source_indices, len(self._model.sources)) @ own
        )
        pooled = pooled * ~self._is_their_taxon
        within = self._config.reference_id_weight * pooled / np.maximum(holding @ (holding.T @ pooled), 1e-30)
        spreading = holding.T @ sparse.diags(np.where(self._is_their_taxon, 1, within))
        theirs = temper(self.reference.profiles.relative_abundances, self._config) @ spreading
        return sparse.vstack([own, theirs], format="csr", dtype=np.float32)
