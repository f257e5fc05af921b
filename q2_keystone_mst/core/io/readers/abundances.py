"""The result type of the abundance table readers, and the steps that they share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ...data.tables import to_string_index
from ...errors import InputError, check_unique_ids, format_ids
from .numbers import parse_cells
from .sheet import Sheet

UNCLASSIFIED = "unclassified"


@dataclass(frozen=True)
class Abundances:
    """The content of an abundance file.

    Attributes
    ----------
    values : DataFrame of shape (n_features, n_samples)
        Has no columns if the file contains only a taxonomy.
    lineages : Series of shape (n_features,)
        Empty strings for features without a lineage.
    ignored_columns : sequence of str
        Columns that the format does not define and that contain no abundances.
    """

    values: pd.DataFrame
    lineages: pd.Series
    ignored_columns: Sequence[str] = ()

    @classmethod
    def from_lineage_ids(cls, values: pd.DataFrame, ignored_columns: Sequence[str] = ()) -> Abundances:
        """Build the result for `values` whose feature IDs are lineages."""
        return cls(values, values.index.to_series().str.replace("|", ";", regex=False), ignored_columns)

    @classmethod
    def from_values(cls, values: pd.DataFrame, ignored_columns: Sequence[str] = ()) -> Abundances:
        """Build the result for `values` whose features have no lineages."""
        return cls(values, pd.Series("", values.index), ignored_columns)

    def get_table(self) -> pd.DataFrame:
        """Return `values`, or raise InputError if the file has no samples."""
        if self.values.empty:
            raise InputError(
                f"The file has lineages ({format_ids(self.lineages, 1)}) and no abundances. Import it as "
                "FeatureData[Taxonomy], and the table from its own file."
            )
        return self.values

    def get_taxonomy(self) -> pd.DataFrame:
        """Return the lineages as a QIIME 2 taxonomy, or raise InputError if the file has none."""
        if not self.lineages.any():
            raise InputError(
                f"The file has no lineages, neither as feature IDs ({format_ids(self.values.index, 3)}) nor in a "
                "'taxonomy' column or a column for each rank. Import it as a feature table only."
            )
        return self.lineages.replace("", "Unassigned").rename_axis("Feature ID").to_frame("Taxon")


def label_rows(cells: pd.DataFrame, ids: pd.Series, sheet: Sheet, description: str = "feature IDs") -> pd.DataFrame:
    """Index cells by their row IDs, and check that all IDs and headers are present and unique.

    Parameters
    ----------
    cells : DataFrame of shape (n_rows, n_columns)
    ids : Series of shape (n_rows,)
        Indexed by line number.
    sheet : Sheet
        The file, for error messages.
    description : str
        Name of the IDs in error messages.

    Returns
    -------
    DataFrame of str, of shape (n_rows, n_columns)
    """
    if ids.empty:
        raise InputError(f"{sheet.name} has a header and no rows. Give a file with at least one taxon.")
    if cells.shape[1] > 1 and ids.iloc[-1] and not cells.iloc[-1].any():
        raise InputError(
            f"The last line of {sheet.name} ({ids.index[-1]}: {ids.iloc[-1]!r}) has no values, so the file may be "
            "truncated. Download it again, or delete that line if it is a comment."
        )
    if not ids.all() or not all(cells.columns):
        preceding = [previous for previous, name in zip(["the IDs", *cells.columns], cells.columns) if not name]
        raise InputError(
            f"{sheet.name} has values with no ID (lines: {format_ids(ids.index[ids == ''])}; columns after: "
            f"{format_ids(preceding)}). Name or delete them."
        )
    index = to_string_index(ids)
    check_unique_ids(index, description)
    check_unique_ids(cells.columns, "column headers")
    return pd.DataFrame(cells.to_numpy(), index, to_string_index(cells.columns))


def read_values(cells: pd.DataFrame, ids: pd.Series, sheet: Sheet, description: str = "feature IDs") -> pd.DataFrame:
    """Apply `label_rows`, which has the same parameters, and parse the cells as abundances."""
    return parse_cells(label_rows(cells, ids, sheet, description), sheet)
