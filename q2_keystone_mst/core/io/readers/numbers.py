"""Parsing of cells as numbers. Ambiguous number formats are rejected."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from ...data.tables import parse_numbers
from ...errors import InputError, format_ids
from .sheet import Sheet, get_headers, normalize_header

_TOTAL_HEADERS = {"total", "totals", "sum", "grandtotal", "totalreads", "totalcount", "rowsums", "colsums"}
_TOTAL_TOLERANCE = 1e-3  # relative, for rounded abundances
# Never occurs in a number with a point as thousands separator, such as 1.200.
_UNGROUPED_NUMBER = re.compile(r"\d{4}|(?<!\d)0?\.|\.\d{0,2}(?!\d)|[eE]")
_DECIMAL_COMMA = r"0,\d+|\d+,(\d\d?|\d{4,})|\d,\d+[eE][-+]?\d+"  # cannot be a thousands separator


def check_no_totals(names: Iterable[str]) -> None:
    """Raise InputError if one of a table's row or column `names` denotes a total."""
    if totals := [name for name in names if normalize_header(name) in _TOTAL_HEADERS]:
        raise InputError(
            f"The row or column {format_ids(totals)} looks like a total, which would count twice. Delete or rename it."
        )


def find_total_columns(cells: pd.DataFrame) -> np.ndarray:
    """Find the columns that are named as a total and equal the sum of the other columns.

    Parameters
    ----------
    cells : DataFrame of str, of shape (n_rows, n_columns)

    Returns
    -------
    ndarray of bool, of shape (n_columns,)
    """
    is_total = get_headers(cells).isin(_TOTAL_HEADERS)
    if is_total.any():
        strings = cells.to_numpy()
        numbers = _parse_floats(strings, "\n".join(strings.ravel()))
        row_sums = numbers[:, ~is_total].sum(axis=1, keepdims=True)
        is_total[is_total] = np.isclose(numbers[:, is_total], row_sums, rtol=_TOTAL_TOLERANCE, atol=0).all(axis=0)
    return is_total


def parse_cells(cells: pd.DataFrame, sheet: Sheet, description: str = "abundances") -> pd.DataFrame:
    """Parse cells as non-negative numbers.

    Parameters
    ----------
    cells : DataFrame of str, of shape (n_rows, n_columns)
        Labelled with the file's IDs, which error messages quote.
    sheet : Sheet
        The file. Its separator determines which number formats are ambiguous.
    description : str
        Name of the values in error messages.

    Returns
    -------
    DataFrame of float, of shape (n_rows, n_columns)
    """
    check_no_totals([*cells.index, *cells.columns])
    strings = cells.to_numpy()
    text = "\n".join(strings.ravel())
    numbers = _parse_floats(strings, text)
    if (is_invalid := ~(np.isfinite(numbers) & (numbers >= 0))).any():
        raise InputError(
            f"{is_invalid.sum():,} {description} are not numbers of 0 or more, such as (row / column) "
            f"{_format_cells(cells, is_invalid)}. Write 0 for none, use a decimal point with no thousands separator or "
            "unit, and remove notes."
        )
    # A locale that groups thousands with a point has a decimal comma, and so never separates cells with a comma.
    if sheet.separator != "," and "." in text and not _UNGROUPED_NUMBER.search(text):
        has_point = np.char.find(strings.astype(str), ".") >= 0
        is_percentage = any(np.allclose(numbers.sum(axis), 100, atol=0.1) for axis in (0, 1))
        if not is_percentage and (sheet.separator == ";" or numbers[~has_point].any()):
            raise InputError(
                f"The points in {description} such as (row / column) {_format_cells(cells, has_point)} may be "
                "thousands separators or decimal points. Save the file without thousands separators, or with other "
                "than three decimals."
            )
    return pd.DataFrame(numbers, cells.index, cells.columns)


def _parse_floats(strings: np.ndarray, text: str) -> np.ndarray:
    """Parse `strings`, whose concatenation is `text`, with NaN for each that is not a number."""
    if "_" not in text:  # Python would read 1_2 as 12
        with suppress(ValueError):
            return strings.astype(float)
    flattened = pd.Series(strings.ravel())
    if "." not in text and flattened.str.fullmatch(_DECIMAL_COMMA).any():
        flattened = flattened.str.replace(",", ".")
    return parse_numbers(flattened).to_numpy(float).reshape(strings.shape)


def _format_cells(cells: pd.DataFrame, mask: np.ndarray) -> str:
    return format_ids(
        f"{cells.index[row]} / {cells.columns[column]}: {cells.iat[row, column] or 'blank'}"
        for row, column in np.argwhere(mask)[:5]
    )
