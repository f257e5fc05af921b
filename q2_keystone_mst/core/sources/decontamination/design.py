"""Validation of a run's metadata: its negative controls, batches, DNA concentrations and wells."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import check_numeric_ids, get_sample_labels, parse_numbers
from ...errors import InputError, format_count, format_ids

_WELL = re.compile(r"(?:(.*?)[\s_:.-]+)?([a-p])\s*0*([1-9]|1[0-9]|2[0-4])")
_MISSING_VALUES = ("na", "n/a", "nan", "not applicable")
_ADJACENT_OFFSETS = [offset for offset in product((-1, 0, 1), repeat=2) if any(offset)]


def format_label(value: object) -> str:
    """Format a metadata value as text. QIIME 2 reads 1 in a numeric column as 1.0."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value).strip()


def get_column(metadata: pd.DataFrame, name: str | None, parameter: str) -> Any:
    """Look up a column, in any letter case if that is unambiguous.

    Parameters
    ----------
    metadata : DataFrame
        With string column names.
    name : str or None
    parameter : str
        The parameter that `name` came from, for the error message.

    Returns
    -------
    Series or None
        Empty strings are missing values. None if `name` is None.
    """
    if name is None:
        return None
    matches = [column for column in metadata if column == str(name)]
    matches = matches or [column for column in metadata if column.casefold() == str(name).casefold()]
    if len(matches) != 1:
        raise InputError(
            f"`{parameter}` is {name!r}, which does not name one column of the metadata. Choose from "
            f"{format_ids(metadata.columns, 30)}."
        )
    return metadata[matches[0]].mask(metadata[matches[0]].isin([""]))


def _to_texts(column: pd.Series) -> pd.Series:
    """Format the values of `column`, without missing ones, which may be spelled as R and spreadsheets write them."""
    texts = column.dropna().map(format_label).astype(object)
    return texts[~texts.map(str.casefold).isin(_MISSING_VALUES)]


def find_controls(sample_ids: pd.Index, column: pd.Series, control_values: Sequence[object]) -> np.ndarray:
    """Mark the negative controls.

    Parameters
    ----------
    sample_ids : Index of shape (n_rows,)
        The table's IDs, all of which are in `column`.
    column : Series
        Metadata values by ID. A missing value marks a sample.
    control_values : sequence
        The values that mark a control, in any letter case. Each must occur in `column`.

    Returns
    -------
    ndarray of bool, of shape (n_rows,)
    """
    labels = column.dropna().map(format_label).astype(object)
    keys = labels.map(str.casefold)
    requested = {format_label(value).casefold(): value for value in control_values}
    if not requested or not set(requested) <= set(keys):
        absent = [value for key, value in requested.items() if key not in set(keys)]
        raise InputError(
            f"`control_values` must be values of the column {column.name!r}, but has {format_ids(absent)}. Choose "
            f"those that mark negative controls from {format_ids(labels.unique(), 20)}."
        )
    control_ids = labels.index[keys.isin(list(requested))]
    is_control = sample_ids.isin(control_ids)
    if not is_control.any():
        raise InputError(
            f"The negative controls {format_ids(control_ids)} are not in the table. Use the table from before any "
            "filtering by depth, which removes shallow controls."
        )
    if is_control.all():
        raise InputError(
            f"Every sample of the table is a negative control by `control_values` ({format_ids(control_values)}). "
            "Give the whole run's table, and only the values that mark controls."
        )
    return is_control


def format_batch_labels(sample_ids: pd.Index, column: pd.Series | None) -> np.ndarray:
    """Return each row's batch as text, which is empty where `column` has no value or is None."""
    values = [None] * len(sample_ids) if column is None else column.reindex(sample_ids)
    return np.array(["" if pd.isna(value) else format_label(value) for value in values], object)


def split_batches(sample_ids: pd.Index, is_control: np.ndarray, column: pd.Series | None) -> list[np.ndarray]:
    """Find the row indices of each batch.

    Parameters
    ----------
    sample_ids : Index of shape (n_rows,)
    is_control : ndarray of bool, of shape (n_rows,)
    column : Series or None
        Each row's batch, by ID. A control with a missing value is in every batch. None makes one batch.

    Returns
    -------
    list of ndarray
    """
    if column is None:
        return [np.arange(len(sample_ids))]
    check_numeric_ids(column.reindex(sample_ids))
    get_sample_labels(sample_ids[~is_control], column)  # raises for a sample with no batch
    labels = pd.Series(format_batch_labels(sample_ids, column))
    rows_by_label = labels.groupby(labels).indices
    names = pd.Index(list(rows_by_label), dtype=object)
    if len(variants := names[names.str.casefold().duplicated(keep=False)]):
        raise InputError(
            f"Batches {format_ids(variants)} of {column.name!r} differ only in letter case. Spell each batch one way."
        )
    shared_controls = rows_by_label.pop("", np.zeros(0, int))
    batches = {label: np.union1d(rows, shared_controls) for label, rows in rows_by_label.items()}
    for label, rows in batches.items():
        if not is_control[rows].any():
            raise InputError(
                f"Batch {label!r} of {format_count(rows, 'sample')} ({format_ids(sample_ids[rows])}) has no negative "
                f"control. Put them in a batch that has one, or leave a control's {column.name!r} empty to use it in "
                "every batch."
            )
    return list(batches.values())


def parse_concentrations(sample_ids: pd.Index, is_control: np.ndarray, column: pd.Series | None) -> np.ndarray:
    """Return each sample's DNA concentration, with NaN for controls and missing values.

    A value of 0 or less is below the detection limit, and becomes half of the smallest positive one.
    """
    if column is None:
        return np.full(len(sample_ids), np.nan)
    texts = _to_texts(column.reindex(sample_ids[~is_control]))
    numbers = parse_numbers(texts)
    if len(invalid := texts[numbers.isna()]):
        raise InputError(
            f"Concentrations in {column.name!r} must be numbers with a decimal point and no unit, but samples "
            f"{format_ids(invalid.index)} have {format_ids(invalid.unique())}. Write 0 for a value below the "
            "detection limit, and leave an unmeasured one empty."
        )
    if not (numbers > 0).any():
        raise InputError(
            f"No sample has a positive concentration in {column.name!r}. Choose another `concentration_column`, or "
            "leave it out."
        )
    return numbers.mask(numbers <= 0, numbers[numbers > 0].min() / 2).reindex(sample_ids).to_numpy(float)


def build_adjacency(wells: pd.Series, is_control: np.ndarray) -> sparse.csr_matrix:
    """Link each control of one batch to the samples in the eight wells around it.

    Parameters
    ----------
    wells : Series of shape (n_rows,)
        Wells such as "B7" or "plate2_B07", by ID. A row with a missing value is adjacent to nothing.
    is_control : ndarray of bool, of shape (n_rows,)

    Returns
    -------
    csr_matrix of shape (n_rows, n_rows)
    """
    texts = _to_texts(wells)
    known_rows = wells.index.get_indexer(texts.index)
    matches = [_WELL.fullmatch(text.casefold()) for text in texts]
    if len(invalid := texts[[match is None for match in matches]]):
        raise InputError(
            f"Wells in {wells.name!r} must be from A1 to P24, such as 'B7' or 'plate2_B07', but samples "
            f"{format_ids(invalid.index)} have {format_ids(invalid.unique())}. Correct them, or leave them empty."
        )
    positions = [(match[1] or "", ord(match[2]), int(match[3])) for match in matches if match]
    if len(duplicates := texts[pd.Series(positions, dtype=object).duplicated(keep=False).to_numpy()].sort_values()):
        raise InputError(
            f"Samples {format_ids(duplicates.index)} of one batch share the wells {format_ids(duplicates.unique())}. "
            "Put the plate before each well, as in 'plate2_B07', or give the plates as `batch_column`."
        )
    sample_by_position = {position: row for position, row in zip(positions, known_rows) if not is_control[row]}
    adjacency = sparse.lil_matrix((len(wells), len(wells)))
    for (plate, letter, number), row in zip(positions, known_rows):
        for letter_offset, number_offset in _ADJACENT_OFFSETS if is_control[row] else ():
            neighbor = sample_by_position.get((plate, letter + letter_offset, number + number_offset))
            if neighbor is not None:
                adjacency[row, neighbor] = 1
    return adjacency.tocsr()
