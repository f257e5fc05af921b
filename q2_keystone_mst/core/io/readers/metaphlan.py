"""MetaPhlAn 2 to 4: one sample's profile, or a merged table. Rows are cumulative, also with GTDB's lineages."""

import re

import pandas as pd

from .abundances import Abundances, read_values
from .clades import subtract_descendants
from .columns import drop_text_columns, find_annotation_columns
from .sheet import Sheet, get_column, get_headers, normalize_header


def read_metaphlan(sheet: Sheet) -> Abundances | None:
    """Read a profile or a merged table, or return None for another format."""
    table = sheet.find_table("cladename")
    table = _find_version_2_table(sheet) if table is None else table
    if table is None:
        return None
    headers = get_headers(table)
    clades = get_column(table, "cladename") if "cladename" in headers else table.iloc[:, 0]
    ignored_columns: list[str] = []
    if "relativeabundance" in headers:  # the other columns are statistics of the same sample
        cells = get_column(table, "relativeabundance").to_frame(_get_sample_id(sheet))
    else:
        is_sample = (table.columns != clades.name) & ~find_annotation_columns(table)
        cells, ignored_columns = drop_text_columns(table.loc[:, is_sample])
        cells = cells.rename(columns=lambda name: sheet.stem if _is_default_sample_id(name) else name)
    separator = "|" if clades.str.contains("|", regex=False).any() else ";"
    values = subtract_descendants(read_values(cells, clades, sheet), separator)
    return Abundances.from_lineage_ids(values, ignored_columns)


def _is_default_sample_id(name: str) -> bool:
    return bool(re.fullmatch(r"metaphlan\d?analysis", normalize_header(name)))


def _find_version_2_table(sheet: Sheet) -> pd.DataFrame | None:
    """Find a profile, whose header is `#SampleID`, or a merged table, whose header is `ID` with that line below it."""
    table = sheet.find_table("id")
    if table is not None and (is_id_row := table.iloc[:, 0].map(normalize_header) == "sampleid").any():
        return table[~is_id_row]
    table = sheet.find_table("sampleid")
    return table if table is not None and any(map(_is_default_sample_id, table.columns)) else None


def _get_sample_id(sheet: Sheet) -> str:
    table = sheet.find_table("sampleid")
    names = [] if table is None else [name for name in table.columns[1:] if name]
    return names[0] if names and not _is_default_sample_id(names[0]) else sheet.stem
