"""Conversion of `SourceTracker`'s arguments to the types that fitting and tracking take."""

from typing import Any

import pandas as pd

from ..data.conversion import TableLike, align_sample_values, to_table
from ..data.tables import Table
from ..errors import InputError
from .ontology.labels import format_cell
from .ontology.tree import Ontology, parse_biome_paths


def to_abundance_table(counts: TableLike, drop_empty_samples: bool = False) -> Table:
    """Apply `to_table`, but reject a boolean table, as the actions reject `PresenceAbsence`."""
    table = to_table(counts, drop_empty_samples)
    dtypes = counts.dtypes if isinstance(counts, pd.DataFrame) else [counts.X.dtype if hasattr(counts, "X") else float]
    if all(map(pd.api.types.is_bool_dtype, set(dtypes))):
        raise InputError("The table is boolean, but this method needs counts or relative abundances.")
    return table


def align_biomes(biomes: Any, counts: TableLike) -> pd.Series:
    """Convert biome labels to strings by sample ID.

    Parameters
    ----------
    biomes : array-like of shape (n_samples,) or (n_samples, n_layers)
        Names or paths, or a column of names for each layer from the top down.
    counts : table of shape (n_samples, n_features)
        The table as the caller passed it.

    Returns
    -------
    Series
        Missing labels are NaN.
    """
    if biomes is None:
        raise InputError("`biomes` is None. Pass each source sample's biome, such as 'Gut' or 'root:Host:Gut'.")
    labels = align_sample_values(biomes, counts, "biomes").map(format_cell, na_action="ignore")
    return parse_biome_paths(labels).rename("biomes") if isinstance(labels, pd.DataFrame) else labels


def build_ontology(paths: Any, biomes: pd.Series, *tables: Table) -> Ontology:
    """Build the ontology of `paths`, or by default that of the samples' labels.

    Parameters
    ----------
    paths : Ontology, list of str or None
        An Ontology is returned as it is.
    biomes : Series
        Labels by sample ID. Those of samples that are not in `tables` are ignored.
    *tables : Table
        The labelled samples.

    Returns
    -------
    Ontology
    """
    if paths is None:
        return Ontology.from_columns(pd.concat(table.get_labels(biomes) for table in tables).to_frame())
    return paths if isinstance(paths, Ontology) else Ontology(to_biome_list(paths))


def to_biome_list(biomes: Any) -> list[str]:
    """Convert None, one biome label, or a collection of labels to a list of strings."""
    if biomes is None:
        return []
    return [format_cell(biome) for biome in (biomes if pd.api.types.is_list_like(biomes) else [biomes])]
