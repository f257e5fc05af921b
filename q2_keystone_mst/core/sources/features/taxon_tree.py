"""A consensus taxonomy in which taxa are identified by name."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import build_indicator_matrix, to_string_index
from .names import ORGANELLES, has_prokaryotic_domain, parse_taxon_names

MISSING_INDEX = -1
DUPLICATE_SUFFIX = " #"  # precedes the number of a repeated name, which only a migrated model has


@dataclass(frozen=True)
class TaxonTree:
    """A tree of taxa with unique names. Parents precede their children.

    Attributes
    ----------
    names : Index of shape (n_taxa,)
    parents : ndarray of shape (n_taxa,)
        `MISSING_INDEX` for a top-level taxon.
    """

    names: pd.Index
    parents: np.ndarray

    @classmethod
    def build_consensus(cls, lineages: list[str], weights: np.ndarray) -> TaxonTree:
        """Build a tree in which each taxon has the parent with the largest total weight.

        Parameters
        ----------
        lineages : list of str
            They may come from databases that disagree on a taxon's parent.
        weights : ndarray of shape (n_lineages,)

        Returns
        -------
        TaxonTree
        """
        votes: dict[str, Counter[str]] = defaultdict(Counter)
        for lineage, weight in pd.Series(weights).groupby(np.array(lineages, dtype=object)).sum().items():
            names = parse_taxon_names(lineage)
            for parent, name in zip(("", *names), names):
                # A lineage that omits its higher ranks is no evidence that its first taxon has no parent.
                votes[name][parent] += weight if parent else 0
        nodes = {"": MISSING_INDEX}
        parents: list[int] = []

        def add_taxon(name: str, descendants: tuple[str, ...]) -> int:
            if name not in nodes:
                # Excluding descendants prevents a cycle where two databases nest two names in opposite orders.
                parent = next((parent for parent, _ in votes[name].most_common() if parent not in descendants), "")
                parents.append(add_taxon(parent, (*descendants, name)))
                nodes[name] = len(parents) - 1
            return nodes[name]

        for name in sorted(votes):
            add_taxon(name, ())
        return cls(to_string_index(list(nodes)[1:]), np.array(parents, int))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def nodes(self) -> dict[str, int]:
        """The index of each taxon, by name."""
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def ancestry(self) -> sparse.csr_matrix:
        """Indicator matrix of shape (n_taxa, n_taxa): the column is the row or one of its ancestors."""
        adjacency = build_indicator_matrix(self.parents, len(self))
        ancestry = power = sparse.identity(len(self), np.float32, format="csr")
        while (power := power @ adjacency).nnz:
            ancestry = ancestry + power
        return ancestry

    @cached_property
    def is_organellar(self) -> np.ndarray:
        """Mask of shape (n_taxa,): whether a proper ancestor is an organelle."""
        is_organelle = np.array([name.partition(DUPLICATE_SUFFIX)[0] in ORGANELLES for name in self.names], bool)
        return self.ancestry @ is_organelle > is_organelle

    def get_lineage(self, node: int) -> tuple[str, ...]:
        """Return the names from the top of the tree down to `node`, or none for `MISSING_INDEX`."""
        return () if node == MISSING_INDEX else (*self.get_lineage(self.parents[node]), self.names[node])

    def _match_names(self, names: tuple[str, ...], is_prokaryotic: bool = False) -> list[str]:
        """Select the `names` of a lineage that denote a taxon of this tree, and not a homonym of one.

        A name below an organelle matches only a taxon below an organelle: Streptophyta is a plastid in a 16S table, and
        a plant in an 18S or ITS table. Genus names are also reused across kingdoms, so a lineage whose only known name
        has different ancestors here matches nothing, unless it `is_prokaryotic`: those are often reclassified.
        """
        organelle_index = next((index for index, name in enumerate(names) if name in ORGANELLES), len(names))
        matches = [
            name
            for index, name in enumerate(names)
            if name in self.nodes and self.is_organellar[self.nodes[name]] == (index > organelle_index)
        ]
        if len(matches) == 1 and not is_prokaryotic:
            has_ancestors_in_both = matches[0] != names[0] and self.parents[self.nodes[matches[0]]] != MISSING_INDEX
            return [] if has_ancestors_in_both else matches
        return matches

    def match_lineage(self, lineage: str) -> list[str]:
        """Return the names in `lineage` that denote taxa of this tree, from the highest rank down."""
        return self._match_names(parse_taxon_names(lineage), has_prokaryotic_domain(lineage))

    def match_taxa(self, other: TaxonTree) -> np.ndarray:
        """Find each taxon of another tree in this one, excluding homonyms.

        Parameters
        ----------
        other : TaxonTree

        Returns
        -------
        ndarray of shape (len(other),)
            The index of the same taxon in this tree, or `MISSING_INDEX`.
        """
        indices = self.names.get_indexer(other.names)
        for node in np.flatnonzero(indices >= 0):
            if other.names[node] not in self._match_names(other.get_lineage(node)):
                indices[node] = MISSING_INDEX
        return indices

    def find_taxa(self, lineages: list[str]) -> np.ndarray:
        """Find the lowest taxon of each lineage that is in this tree.

        Parameters
        ----------
        lineages : list of str

        Returns
        -------
        ndarray of shape (n_lineages,)
            `MISSING_INDEX` where no name matches.
        """
        matches = {lineage: self.match_lineage(lineage) for lineage in set(lineages)}
        return np.array(
            [self.nodes[names[-1]] if names else MISSING_INDEX for names in map(matches.get, lineages)], int
        )

    def fill_from_ancestors(self, values: np.ndarray) -> np.ndarray:
        """Replace each `MISSING_INDEX` with the value of the nearest ancestor that has one.

        Parameters
        ----------
        values : ndarray of int, of shape (n_taxa,)

        Returns
        -------
        ndarray of shape (n_taxa + 1,)
            The last element is `MISSING_INDEX`, so that indexing with `MISSING_INDEX` preserves it.
        """
        filled = np.append(values, MISSING_INDEX)
        for node in np.flatnonzero(values == MISSING_INDEX):
            filled[node] = filled[self.parents[node]]
        return filled

    def prune(self, is_retained: np.ndarray) -> TaxonTree:
        """Remove taxa, and attach their children to the nearest retained ancestor.

        Parameters
        ----------
        is_retained : ndarray of bool, of shape (n_taxa,)

        Returns
        -------
        TaxonTree
        """
        new_indices = self.fill_from_ancestors(np.where(is_retained, np.cumsum(is_retained) - 1, MISSING_INDEX))
        return TaxonTree(self.names[is_retained], new_indices[self.parents[is_retained]])
