"""Splitting of a study's samples into sources and sinks by metadata."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from ...errors import InputError, check_ids_present, format_count, format_ids
from .labels import fold_text, format_cell

# Default column names. The second of each is SourceTracker's.
BIOME_COLUMNS = ("biome", "Env")
ROLE_COLUMNS = ("role", "SourceSink")


def find_column(metadata: pd.DataFrame, name: str | None, default_names: tuple[str, ...], parameter: str) -> str:
    """Find a metadata column, ignoring letter case if there is no exact match.

    Parameters
    ----------
    metadata : DataFrame of shape (n_samples, n_columns)
    name : str or None
        The requested column.
    default_names : tuple of str
        Tried in order if `name` is None.
    parameter : str
        The parameter that sets `name`, for the error message.

    Returns
    -------
    str
        The column's name in `metadata`.
    """
    candidates = [name] if name else default_names
    for candidate in candidates:
        matches = [column for column in metadata if str(column).lower() == candidate.lower()]
        if candidate in matches:
            return candidate
        if len(matches) == 1:
            return matches[0]
    raise InputError(
        f"The metadata has no column {' or '.join(map(repr, candidates))}. Set `{parameter}` to one of "
        f"{format_ids(metadata.columns, 20)}."
    )


class Roles(NamedTuple):
    """Sample IDs by role."""

    sources: pd.Index
    sinks: pd.Index
    excluded_samples: pd.Index


def split_roles(
    samples: pd.Index,
    roles: pd.Series,
    source_roles: Sequence[str] | None = None,
    sink_roles: Sequence[str] | None = None,
) -> Roles:
    """Split samples into sources and sinks.

    Parameters
    ----------
    samples : Index of shape (n_samples,)
    roles : Series
        Roles by sample ID. A missing value or 'NA' excludes the sample, as in SourceTracker.
    source_roles, sink_roles : sequence of str, optional
        The values that denote each role, in any letter case. By default, 'source' and 'sink'.

    Returns
    -------
    Roles
    """
    check_ids_present(samples, roles.index, "sample", "the metadata")
    values = roles.reindex(samples).map(format_cell).map(fold_text)
    source_values = list(map(fold_text, source_roles or ["source"]))
    sink_values = list(map(fold_text, sink_roles or ["sink"]))
    if overlap := set(source_values) & set(sink_values):
        raise InputError(f"{format_ids(overlap)} is in both `source_roles` and `sink_roles`. Remove it from one.")
    valid_values = source_values + sink_values
    if len(invalid := values[~values.isin([*valid_values, "", "na"])]):
        raise InputError(
            f"Column {roles.name!r} must contain {' or '.join(map(repr, valid_values))}, but has "
            f"{format_ids(invalid.unique())} for {format_count(invalid, 'sample')}: {format_ids(invalid.index)}. List "
            "other values in `source_roles` or `sink_roles`, or leave a role empty to exclude the sample. A sample "
            "can't be both, as it would match itself; `evaluate-sources` tests each source sample against the others."
        )
    for role_values in (source_values, sink_values):
        if not values.isin(role_values).any():
            raise InputError(
                f"Column {roles.name!r} marks none of the table's samples ({format_ids(samples, 3)}) as "
                f"{format_ids(role_values)}. Mark at least one source and one sink. To train or test on sources alone, "
                "use `fit-source-model` or `evaluate-sources`."
            )
    is_source = values.isin(source_values)
    is_sink = values.isin(sink_values)
    return Roles(samples[is_source], samples[is_sink], samples[~(is_source | is_sink)])
