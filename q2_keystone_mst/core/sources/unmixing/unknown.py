"""What each sink's Unknown is: its causes, its taxa, and the reference biome that it resembles."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from ...data.tables import build_indicator_matrix, get_row_indices, sum_rows
from ...io.model_files import Arrays
from ..classifier.network import Classifier
from ..config import SourceConfig
from ..features.encoder import FeatureMatching
from ..features.taxon_tree import MISSING_INDEX
from ..model import SourceModel
from ..reference.loading import load_reference
from .unmixer import SourceAssignment


class UnknownExplainer:
    def __init__(
        self,
        model: SourceModel,
        matching: FeatureMatching,
        labels: np.ndarray,
        config: SourceConfig,
        device: torch.device,
    ) -> None:
        """`labels` numbers the taxon that each feature is listed under."""
        self._matched, self._config = matching.matched, config
        self._labelling = build_indicator_matrix(labels, labels.max() + 1)
        self._reference = load_reference(config.reference_directory)
        ours, theirs = model.encoder.taxa, self._reference.encoder.taxa
        # A feature that comes with no lineage has the one that the model was trained with.
        inherited = ours.fill_from_ancestors(theirs.match_taxa(ours))[matching.taxa]
        placed = theirs.find_taxa(matching.lineages)
        taxa = np.where(placed >= 0, placed, inherited)
        self._named = replace(matching, taxa=taxa, id_columns=np.full(len(taxa), MISSING_INDEX))
        self._classifier = Classifier.from_model(self._reference, self._named, device)

    def explain(self, division: SourceAssignment) -> Arrays:
        """For each sink, `causes` (unmatched, other biome, excess), `resembles`, and its listed taxa and shares."""
        fractions = np.c_[~self._matched[division.shares.indices], division.foreign, division.excess]
        unknown = division.by_feature(fractions.sum(axis=1))
        taxa, shares = _largest(unknown @ self._labelling, self._config)
        resembles = self._resembles(unknown, division)
        return {"causes": division.sum_by_sink(fractions), "resembles": resembles, "taxa": taxa, "taxon_shares": shares}

    def _resembles(self, unknown: sparse.csr_matrix, division: SourceAssignment) -> np.ndarray:
        """A node of the reference's ontology. The root stands for none."""
        nodes, sources = np.zeros(unknown.shape[0], int), self._reference.sources
        named = unknown @ self._named.matched
        rows = (named >= self._config.min_classified_unknown) & (
            named >= self._config.min_matched_fraction * sum_rows(unknown)
        )
        if rows.any():
            scores = self._classifier.predict_probabilities(unknown[rows])
            # The network alone is misled where a source took the taxa that it shares with the missing one.
            if division.foreign_biomes.size:
                scores *= division.foreign_biomes[rows] / named[rows, None] + self._config.unknown_biome_floor
            nodes[rows] = sources[scores.argmax(axis=1)]
        return nodes


def _largest(shares: sparse.csr_matrix, config: SourceConfig) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values (rows, listed taxa) of each row's largest, padded with zeros."""
    listed = shares.data >= config.min_listed_proportion
    rows, columns, values = get_row_indices(shares)[listed], shares.indices[listed], shares.data[listed]
    order = np.lexsort((columns, -values.round(6), rows))
    places = np.arange(len(rows)) - np.searchsorted(rows, rows)
    kept = places < config.max_listed_taxa
    found_columns, found_values = (np.zeros((shares.shape[0], config.max_listed_taxa), kind) for kind in ("i4", "f4"))
    found_columns[rows[kept], places[kept]] = columns[order][kept]
    found_values[rows[kept], places[kept]] = values[order][kept]
    return found_columns, found_values
