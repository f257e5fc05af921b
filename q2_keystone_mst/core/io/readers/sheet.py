"""A delimited text file as a grid of strings, which is the input of every reader."""

from __future__ import annotations

import csv
import re
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from ...errors import InputError

ID_HEADERS = {"id", "otu", "otuid", "asv", "asvid", "feature", "featureid", "cladename", "sequence", "sampleid"}
# Also matches a decimal comma, which would otherwise be mistaken for the separator.
NUMBER_PATTERN = re.compile(r"\s*[-+]?(?=[.,]?\d)[\d.,]+(e[-+]?\d+)?%?\s*", re.IGNORECASE)
SEPARATORS = "\t,;"
SCAN_LIMIT = 60  # lines, and cells of a line, that are searched for the header and the separator


def read_text(path: Path) -> str:
    """Read a UTF-8 file, which may be compressed."""
    from skbio.io import open as open_text

    try:
        with open_text(str(path.absolute()), encoding="utf-8-sig") as file:
            text = file.read()
    except (UnicodeError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} can't be read as UTF-8 text ({error}). Save it as UTF-8 CSV or TSV.") from error
    if "\0" in text:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8 CSV or TSV.")
    return text


def normalize_header(header: str) -> str:
    """Convert `header` to lower case, and delete everything but letters and digits."""
    return re.sub(r"[\W_]", "", header.lower())


def get_headers(table: pd.DataFrame) -> pd.Index:
    """Return the normalized column names of `table`."""
    return table.columns.map(normalize_header)


def get_column(table: pd.DataFrame, header: str) -> pd.Series:
    """Return the first column of `table` whose normalized name is `header`."""
    return table.iloc[:, list(get_headers(table)).index(header)]


@dataclass(frozen=True)
class Sheet:
    """A delimited text file. Its DataFrames hold strings, and are indexed by line number."""

    name: str  # of the file
    text: str
    separator: str

    @classmethod
    def read(cls, path: Path) -> Sheet:
        """Read a file and detect its separator."""
        text = read_text(path)
        return cls(path.name, text, _detect_separator(text))

    @property
    def stem(self) -> str:
        """File name without extension, which is the default sample ID."""
        return Path(re.sub(r"\.(gz|bz2)$", "", self.name, flags=re.IGNORECASE)).stem

    @cached_property
    def raw_cells(self) -> pd.DataFrame:
        """Every cell, with its surrounding whitespace."""
        return self._parse(skip_initial_space=False)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Stripped cells, without empty rows and columns."""
        # A space before an opening quote is the only one that changes how a line is split.
        raw = self._parse(skip_initial_space=True) if ' "' in self.text else self.raw_cells
        cells = _drop_empty(pd.DataFrame(np.frompyfunc(str.strip, 1, 1)(raw.to_numpy()), raw.index))
        if cells.empty:
            raise InputError(f"{self.name} is empty. Give a file that contains a table.")
        return cells

    @cached_property
    def table(self) -> pd.DataFrame:
        """`cells` without titles and comments."""
        cells = self.cells
        cell_counts = (cells.to_numpy() != "").sum(axis=1)
        median_count = np.median(cell_counts)
        first_column = cells.iloc[:, 0]
        is_comment = first_column.str.startswith("#").to_numpy()
        # A header's first cell may be empty, and a comment may contain a separator.
        is_header_like = (first_column == "").to_numpy() & (cell_counts >= median_count - 1)
        start = int(((cell_counts > max(1, median_count / 2)) | is_header_like).argmax())
        while (
            is_comment[start]
            and normalize_header(first_column.iloc[start]) not in ID_HEADERS
            and _is_second_row_header(cells[start:], cell_counts[start:])
        ):
            start += 1
        table = cells.iloc[start:][~(is_comment & (cell_counts == 1))[start:]]
        return _drop_empty(table) if len(table) else cells

    def find_table(self, *headers: str) -> pd.DataFrame | None:
        """Find the first row that contains all of `headers`, and return the table below it.

        Parameters
        ----------
        *headers : str
            Normalized column names.

        Returns
        -------
        DataFrame or None
            The rows below, without comments, with the row's cells as column names. None if there is no such row.
        """
        for index, row in enumerate(self.cells.iloc[:SCAN_LIMIT].to_numpy()):
            if set(headers) <= set(map(normalize_header, row[:SCAN_LIMIT])):
                body = self.cells.iloc[index + 1 :]
                is_filled = body.to_numpy() != ""
                is_data = ~body.iloc[:, 0].str.startswith("#").to_numpy(bool) | (is_filled.sum(axis=1) != 1)
                return body.set_axis(row, axis=1).loc[is_data, (row != "") | is_filled[is_data].any(axis=0)]
        return None

    def _parse(self, skip_initial_space: bool) -> pd.DataFrame:
        column_count = max(line.count(self.separator) for line in self.text.split("\n")) + 1
        try:
            cells = pd.read_csv(
                StringIO(self.text),
                sep=self.separator,
                header=None,
                names=range(column_count),
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=skip_initial_space,
                low_memory=False,
            ).to_numpy()
        except (pd.errors.ParserError, pd.errors.EmptyDataError) as error:
            raise InputError(f"{self.name} can't be parsed ({error}). Look for an unmatched quote.") from error
        return pd.DataFrame(cells, index=np.arange(len(cells)) + 1)


def _drop_empty(cells: pd.DataFrame) -> pd.DataFrame:
    is_filled = cells.to_numpy() != ""
    return cells.loc[is_filled.any(axis=1), is_filled.any(axis=0)]


def _is_second_row_header(cells: pd.DataFrame, cell_counts: np.ndarray) -> bool:
    if len(cells) < 3:
        return False
    row = cells.iloc[1]
    has_numbers = any(map(NUMBER_PATTERN.fullmatch, row.iloc[1:]))
    return not has_numbers or (cell_counts[0] < cell_counts[1] and normalize_header(row.iloc[0]) in ID_HEADERS)


def _detect_separator(text: str) -> str:
    """Select the separator that yields the most numeric cells: lineages contain semicolons, and names commas."""
    max_lines = 20 * SCAN_LIMIT
    lines = [line[:5000] for line in text.split("\n", max_lines)[:max_lines] if line.strip(' \t,;"')]
    lines = ([line for line in lines if not line.lstrip('" ').startswith("#")] or lines)[:SCAN_LIMIT]
    if sum("\t" in line for line in lines) > len(lines) / 2:
        return "\t"
    scores = {}  # the number of numeric cells, and of rows with the most frequent length
    for separator in SEPARATORS:
        rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
        rows = [row for row in rows if len(row) > 1]
        number_count = sum(bool(NUMBER_PATTERN.fullmatch(cell)) for row in rows for cell in row)
        scores[separator] = number_count, max(Counter(map(len, rows)).values(), default=0)
    # Splitting at decimal commas doubles the count of numbers.
    if sum(";" in line for line in lines) > len(lines) / 2 and 0 < scores[";"][0] >= scores[","][0] / 2:
        return ";"
    return max(scores, key=scores.__getitem__)
