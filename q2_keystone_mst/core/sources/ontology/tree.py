"""The ontology: a tree of biomes, each identified by its path from the root."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from ...errors import InputError, format_count, format_ids
from .labels import ROOT, Names, fold_text, merge_spellings, normalize_biome_name, split_label, strip_root

MAX_LAYERS = 32
MAX_NODES = 2000


def join_path(names: Iterable[str]) -> str:
    """Join the `names` below the root into a path such as 'root:A:B', and reject invalid names."""
    names = list(names)
    path = ":".join([ROOT, *names])
    if "" in names:
        raise InputError(f"The biome path {path!r} has an empty name. Name every layer down to the last one used.")
    if invalid := [name for name in names if re.search("[:\t\r\n]", name)]:
        raise InputError(f"Biome names can't contain ':', tabs or line breaks: {format_ids(invalid)}. Rename them.")
    return path


def get_node_name(path: str) -> str:
    """Return the last name in `path`."""
    return path.rpartition(":")[2]


def get_parent_path(path: str) -> str:
    """Return `path` without its last name, which is empty for the root."""
    return path.rpartition(":")[0]


def get_layer(path: str) -> int:
    """Return the layer of `path`. The root is in layer 1."""
    return path.count(":") + 1


class Ontology:
    """A tree of biomes. Nodes are sorted by layer and then path, so the root is node 0.

    Parameters
    ----------
    paths : iterable of str
        Biome labels, in any form that `split_label` accepts. Their ancestors are added.

    Attributes
    ----------
    paths : Index of shape (n_nodes,)
    layers : ndarray of shape (n_nodes,)
        The root is in layer 1.
    parents : ndarray of shape (n_nodes,)
        The root's parent is -1.
    """

    def __init__(self, paths: Iterable[str]) -> None:
        labels = strip_root([split_label(text) for text in set(paths)])
        deepest = max(labels, key=len, default=())
        if not deepest:
            raise InputError("The ontology has no biome below the root. Give paths such as 'root:Host:Gut'.")
        if len(deepest) >= MAX_LAYERS:
            raise InputError(
                f"The biome {deepest[-1]!r} is {len(deepest) + 1} layers deep, over the limit of {MAX_LAYERS}. "
                "Merge some layers."
            )
        nodes = {join_path(names[:depth]) for names in labels for depth in range(len(names), -1, -1)}
        if len(nodes) > MAX_NODES:
            raise InputError(
                f"The ontology has {len(nodes):,} nodes, over the limit of {MAX_NODES:,}. Check that the biome "
                "column doesn't contain sample IDs, or omit the deepest layer."
            )
        self.paths = pd.Index(sorted(nodes, key=lambda path: (get_layer(path), path)), dtype=object)
        self.layers = np.array([get_layer(path) for path in self.paths])
        self.parents = self.paths.get_indexer(self.paths.map(get_parent_path))

    @classmethod
    def from_columns(cls, metadata: pd.DataFrame) -> Ontology:
        """Build an ontology from sample labels.

        Parameters
        ----------
        metadata : DataFrame of shape (n_samples, n_columns)
            One column of paths, or one column for each layer from the top down.

        Returns
        -------
        Ontology
        """
        return cls(parse_biome_paths(metadata).dropna())

    def __len__(self) -> int:
        return len(self.paths)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Ontology) and self.paths.equals(other.paths)

    @property
    def depth(self) -> int:
        """The number of layers."""
        return int(self.layers[-1])

    @cached_property
    def ancestry(self) -> np.ndarray:
        """Mask of shape (n_nodes, n_nodes): whether the column is the row or one of its ancestors."""
        ancestry = np.eye(len(self), dtype=bool)
        for node in range(1, len(self)):
            ancestry[node] |= ancestry[self.parents[node]]
        return ancestry

    @cached_property
    def is_leaf(self) -> np.ndarray:
        """Mask of shape (n_nodes,): whether a node has no children."""
        return ~np.isin(np.arange(len(self)), self.parents)

    def get_layer_nodes(self, layer: int) -> np.ndarray:
        """Select the nodes of a layer, and the leaves above it.

        Parameters
        ----------
        layer : int

        Returns
        -------
        ndarray of shape (n_layer_nodes,)
        """
        return np.flatnonzero((self.layers == layer) | (self.is_leaf & (self.layers < layer)))

    def is_terminal(self, nodes: np.ndarray, sources: np.ndarray | None = None) -> np.ndarray:
        """Test which nodes have no source among their proper descendants.

        Parameters
        ----------
        nodes : ndarray of shape (n_selected,)
        sources : ndarray of shape (n_sources,), optional
            By default, `nodes`.

        Returns
        -------
        ndarray of bool, of shape (n_selected,)
        """
        parents = self.parents[np.setdiff1d(nodes if sources is None else sources, 0)]
        return ~self.ancestry[parents].any(axis=0)[nodes]

    def find_nodes(self, labels: pd.Series, parameter: str | None = None) -> np.ndarray:
        """Find the node of each label.

        Parameters
        ----------
        labels : Series of shape (n_samples,)
            Full paths, or suffixes of exactly one path, indexed by sample ID.
        parameter : str, optional
            The parameter that lists `labels`, which errors then name instead of sample IDs.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        nodes = {}
        folded_paths = self.paths.map(fold_text)
        for label in labels.unique():
            paths = self._match_label(split_label(label), folded_paths)
            if len(paths) != 1:
                samples = labels.index[labels == label]
                origin = f"of {format_count(samples, 'sample')} ({format_ids(samples)})"
                subject = f"The biome {label!r} {f'in `{parameter}`' if parameter else origin}"
                if len(paths):
                    raise InputError(f"{subject} could be any of {format_ids(paths)}. Give its whole path.")
                choices = format_ids(self.paths[::-1])
                raise InputError(f"{subject} is not in the ontology. Add it, or use one of {choices}.")
            nodes[label] = self.paths.get_loc(paths[0])
        return labels.map(nodes).to_numpy(int)

    def _match_label(self, names: Names, folded_paths: pd.Index) -> pd.Index:
        """Select the paths that match a label. Of paths that differ only in spelling, only the first is returned."""
        join_path(names)  # rejects an empty name
        text = fold_text(":".join(names))
        is_rooted = names[0] == ROOT and len(names) > 1
        for paths, query in ((folded_paths, text), (folded_paths.str.replace(" - ", ":"), text.replace(" - ", ":"))):
            is_equal = paths == query
            has_suffix = paths.str.endswith(":" + query)
            for is_match in (is_equal, has_suffix) if is_rooted else (has_suffix, is_equal):
                if is_match.any():
                    return self.paths[is_match & ~folded_paths.duplicated()]
        return self.paths[:0]

    def find_spelling_corrections(self, labels: pd.Series) -> dict[str, str]:
        """Find the labels that match a node with a different spelling.

        Parameters
        ----------
        labels : Series of shape (n_samples,)

        Returns
        -------
        dict of str to str
            The matching node's path, by label.
        """
        labels = labels.drop_duplicates()
        paths = self.paths[self.find_nodes(labels)]
        return {label: path for label, path in zip(labels, paths) if not path.endswith(split_label(label)[-1])}


def parse_biome_paths(metadata: pd.DataFrame) -> pd.Series:
    """Convert each sample's labels to a full path.

    Parameters
    ----------
    metadata : DataFrame of shape (n_samples, n_columns)
        One column of paths, or one column for each layer from the top down.

    Returns
    -------
    Series of shape (n_samples,)
        NaN for an unlabelled sample.
    """
    has_name = metadata.notna()
    if len(invalid := metadata.index[(has_name & ~has_name.cummin(axis=1)).any(axis=1)]):
        raise InputError(
            f"{format_count(invalid, 'sample')} name a lower layer but leave a higher one blank: {format_ids(invalid)}."
            f" Fill the gaps, and give the columns from the top layer down (now {format_ids(metadata.columns)})."
        )
    is_labelled = has_name.any(axis=1).to_numpy()
    rows = [tuple(cell for cell in row if isinstance(cell, str)) for row in metadata.to_numpy()[is_labelled]]
    is_path = metadata.shape[1] == 1
    parsed = {row: split_label(row[0]) if is_path else tuple(map(normalize_biome_name, row)) for row in set(rows)}
    paths = pd.Series(np.nan, metadata.index, dtype=object)
    paths[is_labelled] = list(map(join_path, merge_spellings(strip_root([parsed[row] for row in rows]))))
    return paths
