"""Tab-separated result tables. IDs remain strings, and are escaped so that spreadsheets don't evaluate them."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

from .model_files import wrap_parse_errors

TextColumns = Callable[[str], bool] | Collection[str]  # a predicate on column names, or the names
_CHUNK_CELLS = 500_000
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")
_NEEDS_QUOTES = re.compile(r'["\t\r\n]')


def write_tsv(frame: pd.DataFrame, path: Path) -> None:
    """Write `frame` without its index. Floats are written exactly, and missing values as empty cells."""
    chunk_rows = max(1, _CHUNK_CELLS // frame.shape[1])
    runs = groupby(range(frame.shape[1]), [dtype.kind == "f" for dtype in frame.dtypes].__getitem__)
    column_runs = [(is_float, list(indices)) for is_float, indices in runs]
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("\t".join(map(_format_cell, frame.columns)) + "\n")
        for start in range(0, len(frame), chunk_rows):
            columns = []
            for is_float, indices in column_runs:
                columns += _format_columns(frame.iloc[start : start + chunk_rows, indices], is_float)
            # A parser would skip an empty line.
            file.write("\n".join([line or '""' for line in map("\t".join, zip(*columns))]) + "\n")


def _format_columns(frame: pd.DataFrame, is_float: bool) -> list[list[str]]:
    """Format columns as lists with a string for each row. Finite floats give one list of tab-joined cells."""
    if is_float and not np.isinf(numbers := frame.to_numpy(float)).any():
        # Python's float formatting would take most of an action's run time.
        text = msgspec.json.encode(numbers.tolist()).decode()
        return [text[2:-2].replace("null", "").replace(",", "\t").split("]\t[")]
    columns = []
    for _, column in frame.items():
        codes, unique_values = pd.factorize(column)
        cells = np.array([*map(_format_cell, unique_values.tolist()), ""], object)  # a missing value has code -1
        columns.append(cells[codes].tolist())
    return columns


def _format_cell(value: object) -> str:
    text = f"'{value}" if isinstance(value, str) and _FORMULA_PREFIX.match(value) else str(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def unescape_formula(text: str) -> str:
    """Remove the apostrophe that `write_tsv` puts before text that a spreadsheet would evaluate."""
    return text[1:] if text.startswith("'") and _FORMULA_PREFIX.match(text) else text


def _unescape_column(column: pd.Series) -> pd.Series:
    has_escapes = any(text.startswith("'") for text in column.unique())
    return column.map(unescape_formula) if has_escapes else column


def read_tsv(path: Path, text_columns: TextColumns) -> pd.DataFrame:
    """Read a whole table. See `read_tsv_chunks` for the parameters."""
    (frame,) = read_tsv_chunks(path, text_columns, chunk_cells=2**62)
    return frame


def read_tsv_head(path: Path, text_columns: TextColumns) -> pd.DataFrame:
    """Read the rows of a table's first 10,000 cells. See `read_tsv_chunks` for the parameters."""
    return next(read_tsv_chunks(path, text_columns, chunk_cells=10_000))


def read_tsv_header(path: Path) -> list[str]:
    """Read the column names of the table at `path`."""
    with wrap_parse_errors(path.name):
        header = pd.read_csv(path, sep="\t", header=None, nrows=1, dtype=str, na_filter=False).iloc[0]
    return [unescape_formula(name) for name in header]


def read_tsv_column(path: Path, name: str) -> pd.Series:
    """Read column `name` of the table at `path` as text, without parsing the other columns."""
    with wrap_parse_errors(path.name):
        frame = pd.read_csv(path, sep="\t", usecols=[name], index_col=False, dtype=object, na_filter=False)
    return _unescape_column(frame[name])


def read_tsv_chunks(path: Path, text_columns: TextColumns, chunk_cells: int = _CHUNK_CELLS) -> Iterator[pd.DataFrame]:
    """Read a table in chunks of rows.

    Parameters
    ----------
    path : Path
    text_columns : callable or collection of str
        Selects the columns to read as strings. The cells of other columns must be numbers or empty.
    chunk_cells : int
        Maximum number of cells in a chunk, which always has at least one row.

    Yields
    ------
    DataFrame
    """
    names = read_tsv_header(path)
    is_text = text_columns if callable(text_columns) else text_columns.__contains__
    text_names = set(filter(is_text, names))
    with (
        wrap_parse_errors(path.name),
        pd.read_csv(
            path,
            sep="\t",
            header=0,
            names=names,
            index_col=False,
            dtype={name: object if name in text_names else float for name in names},
            keep_default_na=False,
            na_values={name: [""] for name in names if name not in text_names},
            chunksize=max(1, chunk_cells // len(names)),
        ) as chunks,
    ):
        for chunk in chunks:
            for name in text_names:
                chunk[name] = _unescape_column(chunk[name])
            yield chunk
