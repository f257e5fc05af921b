"""The CSV of `qiime taxa barplot`: a row for each sample, with counts by lineage followed by metadata."""

from dataclasses import replace

import numpy as np

from .abundances import Abundances
from .generic import read_sample_rows
from .ranks import is_lineage
from .sheet import Sheet, get_headers


def read_barplot(sheet: Sheet) -> Abundances | None:
    """Read a bar plot's CSV, or return None for another format."""
    table = sheet.find_table("index")
    if table is None or get_headers(table)[0] != "index" or not is_lineage(table.columns[1:2]).any():
        return None
    metadata_start = np.flatnonzero(is_lineage(table.columns))[-1] + 1
    abundances = read_sample_rows(sheet, table.iloc[:, :metadata_start])
    return replace(abundances, ignored_columns=[*abundances.ignored_columns, *table.columns[metadata_start:]])
