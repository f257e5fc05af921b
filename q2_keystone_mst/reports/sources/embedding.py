"""Serialization of source proportions and metadata for assets/contributions.js."""

import base64

import numpy as np
import pandas as pd

from ...core.errors import format_ids
from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.contributions import UNKNOWN, Contributions, get_layer_paths
from ..colors import get_biome_colors
from ..metadata import encode_metadata
from ..page import Report
from .figures import MAX_SERIES
from .ontology import get_node_labels

_MAX_PROPORTION_CELLS = 2_000_000  # samples times nodes
_MAX_METADATA_CELLS = 5_000_000


def embed_proportions(
    report: Report, contributions: Contributions, proportions: pd.DataFrame, ontology: Ontology, unit: str
) -> None:
    """Put the proportions and their bounds in `report.shared_data`, down to the deepest layer that fits.

    Parameters
    ----------
    report : Report
    contributions : Contributions
        Supplies the bounds.
    proportions : DataFrame of shape (n_samples, n_nodes)
        With indistinguishable sources merged. Its columns are `ontology.paths`.
    ontology : Ontology
    unit : str
        The axis label of a proportion.
    """
    depth = ontology.depth
    while depth > 2 and (ontology.layers <= depth).sum() * len(proportions) > _MAX_PROPORTION_CELLS:
        depth -= 1
    if depth < ontology.depth:
        report.notes.append(
            f"Layers below {depth} are too large to draw. They are in the artifact, and `extract-layer` gives them."
        )
    subtree = Ontology(ontology.paths[ontology.layers <= depth])
    paths = subtree.paths
    report.shared_data |= {
        "unit": unit,
        "samples": list(proportions.index),
        "paths": list(paths),
        "labels": list(get_node_labels(ontology)[paths]),
        "parents": subtree.parents.tolist(),
        "colors": get_biome_colors(ontology)[: len(subtree)],
        "layers": {layer: paths.get_indexer(get_layer_paths(subtree, layer)).tolist() for layer in range(2, depth + 1)},
        "proportions": _encode_base64(np.round(proportions[paths].to_numpy() * 1e6), "<u4"),
        "bounds": _encode_bounds(contributions, proportions[paths]),
        "full_depth": ontology.depth,
        "max_series": MAX_SERIES,
    }


def embed_metadata(report: Report, metadata: pd.DataFrame, time_column: str | None) -> None:
    """Put the groups and sort orders of `metadata` in `report.shared_data`.

    Parameters
    ----------
    report : Report
        Gets notes that name the omitted columns.
    metadata : DataFrame of shape (n_samples, n_columns)
        In the order of the embedded samples.
    time_column : str or None
        See `encode_metadata`.
    """
    if len(omitted := metadata.columns[_MAX_METADATA_CELLS // len(metadata) :]):
        report.notes.append(f"Metadata columns left out to keep the page small: {format_ids(omitted)}.")
    columns = report.shared_data.setdefault("metadata", [])
    for column in encode_metadata(report, metadata.drop(columns=omitted), time_column):
        item_size = np.min_scalar_type(column.codes.max()).itemsize
        codes = _encode_base64(column.codes.to_numpy(), f"<u{item_size}")
        columns.append({"name": column.name, "codes": codes, "item_size": item_size, "levels": column.labels})


def _encode_bounds(contributions: Contributions, proportions: pd.DataFrame) -> list[str]:
    """Encode the lower and upper bounds of each node and of Unknown, in units of 1e-4 and rounded outward."""
    if contributions.lower is None or contributions.upper is None:
        return []
    columns = [*proportions.columns, UNKNOWN]
    lower = contributions.lower.reindex(columns=columns, fill_value=0.0)
    upper = contributions.upper.reindex(columns=columns, fill_value=1.0)
    # Merging sources moves them out of their branches, whose proportions can then be below the stored bounds.
    if contributions.summary.indistinguishable_groups:
        lower[proportions.columns] = np.minimum(lower[proportions.columns], proportions)
    return [
        _encode_base64(np.floor((lower.to_numpy() * 1e4).round(4)), "<u2"),
        _encode_base64(np.ceil((upper.to_numpy() * 1e4).round(4)), "<u2"),
    ]


def _encode_base64(values: np.ndarray, dtype: str) -> str:
    return base64.b64encode(values.clip(0, np.iinfo(dtype).max).astype(dtype).tobytes()).decode()
