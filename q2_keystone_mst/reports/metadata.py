"""Reduction of sample metadata to the groups and sort orders that a report embeds.

Reports get shared, so no metadata value is embedded unless it labels a group of several samples.
"""

import re
from dataclasses import dataclass
from math import isqrt

import numpy as np
import pandas as pd

from ..core.errors import check_ids_present, format_ids
from ..core.sources.ontology.labels import format_cell
from .page import Report

NO_VALUE = "(no value)"
RARE_VALUES = "(rare values)"
_MIN_GROUP_SIZE = 3
_MAX_RARE_FRACTION = 0.25
_GROUP_LIMIT_RANGE = (12, 60)  # bounds on the maximum number of groups, which is sqrt(n_samples)
_MAX_SIGNIFICANT_DIGITS = 4  # enough for a year, and too few for a record number or a coordinate
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_DATE = re.compile(r"\d+[-/.](?:\d+|[A-Za-z]{3})[-/.]\d+")


@dataclass(frozen=True)
class EncodedColumn:
    """A metadata column as a report embeds it."""

    name: str
    codes: pd.Series  # by sample: index in the sort order, with missing values last
    labels: list[str] | None  # by code, or None if the column is only a sort order


def select_varying_columns(metadata: pd.DataFrame | None, samples: pd.Index) -> pd.DataFrame:
    """Select the metadata of `samples`, without constant columns.

    Parameters
    ----------
    metadata : DataFrame of shape (n_metadata_samples, n_columns) or None
    samples : Index of shape (n_samples,)
        Each must be in `metadata`.

    Returns
    -------
    DataFrame of shape (n_samples, n_varying_columns)
        Raw values, which must pass through `encode_metadata` before they are embedded.
    """
    if metadata is None:
        return pd.DataFrame(index=samples)
    check_ids_present(samples, metadata.index, "sample", "the metadata")
    frame = metadata.loc[samples]
    return frame.loc[:, frame.nunique(dropna=False) > 1]


def encode_metadata(report: Report, metadata: pd.DataFrame, time_column: str | None = None) -> list[EncodedColumn]:
    """Encode each column as labelled groups or as an unlabelled sort order, or omit it.

    Parameters
    ----------
    report : Report
        Gets a note that names the omitted columns.
    metadata : DataFrame of shape (n_samples, n_columns)
        Metadata of the samples that the report shows.
    time_column : str, optional
        A column that the user asked to plot. If it is numeric, its exact order is kept.

    Returns
    -------
    list of EncodedColumn
        The columns that can be embedded, in the order of `metadata`.
    """
    max_group_count = int(np.clip(isqrt(len(metadata)), *_GROUP_LIMIT_RANGE))
    columns = {
        name: _encode_groups(values, max_group_count) or _encode_order(values, max_group_count, name == time_column)
        for name, values in metadata.items()
    }
    if omitted := [name for name, column in columns.items() if column is None]:
        report.notes.append(
            f"Metadata columns left out of the menus, because they could identify samples: {format_ids(omitted)}."
        )
    return [column for column in columns.values() if column is not None]


def _contains_identifiers(values: pd.Series) -> bool:
    """Test whether any value contains a date or a number with many significant digits."""
    text = "\n".join(map(format_cell, values.dropna().unique()))
    digit_counts = (len(number.replace(".", "").strip("0")) for number in _NUMBER.findall(text))
    return bool(_DATE.search(text)) or any(digit_count > _MAX_SIGNIFICANT_DIGITS for digit_count in digit_counts)


def _encode_groups(values: pd.Series, max_group_count: int) -> EncodedColumn | None:
    """Encode `values` as groups. Return None if it has many levels, as a subject ID has, or contains identifiers."""
    counts = values.value_counts().sort_index()
    is_rare = counts < _MIN_GROUP_SIZE
    if len(counts) > max_group_count or counts[is_rare].sum() > _MAX_RARE_FRACTION * counts.sum():
        return None
    if _contains_identifiers(values):
        return None
    levels = counts.index[~is_rare]
    indices = levels.get_indexer(values)
    indices = np.where(indices >= 0, indices, len(levels) + values.isna())
    codes, used_indices = pd.factorize(indices, sort=True)
    labels = [*map(format_cell, levels), RARE_VALUES, NO_VALUE]
    return EncodedColumn(str(values.name), pd.Series(codes, values.index), [labels[index] for index in used_indices])


def _encode_order(values: pd.Series, max_bin_count: int, is_exact: bool) -> EncodedColumn | None:
    """Encode numeric `values` as ranks. Bin integers by quantile, because ranks would reveal serial numbers."""
    if not pd.api.types.is_numeric_dtype(values):
        return None
    ranks = values.rank(method="min") - 1
    if not is_exact and not (values.dropna() % 1).any():
        bin_count = min(max_bin_count, values.count() // _MIN_GROUP_SIZE)
        if bin_count < 2 or _contains_identifiers(values):
            return None
        ranks = ranks * bin_count // values.count()
    codes, _ = pd.factorize(ranks, sort=True, use_na_sentinel=False)
    return EncodedColumn(str(values.name), pd.Series(codes, values.index), None)
