"""DKI's matrices, which have no header and no IDs. Rows are taxa, and columns are samples or genes."""

import numpy as np
import pandas as pd

from ...data.tables import is_integer_valued
from ...errors import InputError
from .numbers import parse_cells
from .sheet import Sheet


def read_matrix(sheet: Sheet, column_prefix: str, description: str) -> pd.DataFrame:
    """Read a matrix, and number its rows and columns from 1.

    Parameters
    ----------
    sheet : Sheet
    column_prefix : str
        Prefix of the column IDs. That of the row IDs is "taxon".
    description : str
        Name of the values in error messages.

    Returns
    -------
    DataFrame of float, of shape (n_taxa, n_columns)
    """
    row_count, column_count = sheet.table.shape
    taxa = [f"taxon{index + 1}" for index in range(row_count)]
    columns = [f"{column_prefix}{index + 1}" for index in range(column_count)]
    values = parse_cells(pd.DataFrame(sheet.table.to_numpy(), taxa, columns), sheet, description)
    matrix = values.to_numpy()
    if column_count > 2 and np.array_equal(matrix[0], np.arange(column_count) + matrix[0, 0]):
        raise InputError(
            f"The first row of {sheet.name} has consecutive numbers, like a header. Delete it: DKI's matrix has none."
        )
    first_column = values.iloc[:, 0]
    has_unique_integers = row_count > 3 and first_column.is_unique and is_integer_valued(first_column)
    if has_unique_integers and column_count > 1 and first_column.median() > matrix[:, 1:].max():
        raise InputError(
            f"The first column of {sheet.name} looks like IDs, and its first row is not a header. Add a header, or "
            "delete that column: DKI's matrix has neither."
        )
    return values
