"""mothur's shared, count_table, tax.summary, cons.taxonomy and taxonomy files."""

import pandas as pd

from ...data.tables import parse_numbers
from ...errors import InputError, format_ids
from .abundances import Abundances, label_rows, read_values
from .clades import subtract_descendants
from .columns import drop_text_columns, find_text_columns
from .ranks import LINEAGE_PATTERN
from .sample_metadata import check_no_numeric_metadata
from .sheet import Sheet, get_column, get_headers


def read_shared_file(sheet: Sheet) -> Abundances | None:
    """Read a shared file, which has a row for each sample and distance (`label`), or return None."""
    table = sheet.find_table("label", "group")
    if table is None:
        return None
    headers = get_headers(table)
    is_otu_count = headers.str.fullmatch("num(otus|asvs|phylos)")
    if not is_otu_count.any():
        return None
    cells, ignored_columns = drop_text_columns(table.loc[:, ~(is_otu_count | headers.isin(["label", "group"]))])
    distances = get_column(table, "label")
    if distances[(cells != "").any(axis=1)].nunique() > 1:
        raise InputError(
            f"{sheet.name} has OTUs at several distances: {format_ids(distances.unique())}. Keep the rows of one "
            "label, or run make.shared with it."
        )
    check_no_numeric_metadata(cells, sheet.name)
    values = read_values(cells, get_column(table, "group"), sheet, "sample IDs").T
    return Abundances.from_values(values, ignored_columns)


def read_count_table(sheet: Sheet) -> Abundances | None:
    """Read an uncompressed count table, or return None for another format."""
    id_header = "representativesequence"
    table = sheet.find_table(id_header, "total")
    if table is None:
        return None
    if "#compressed format" in sheet.text[:1000].lower():
        raise InputError(f"{sheet.name} is a compressed count table. Expand it with count.seqs(count=…, compress=f).")
    cells, ignored_columns = _select_sample_columns(table, [id_header], sheet)
    return Abundances.from_values(read_values(cells, get_column(table, id_header), sheet), ignored_columns)


def read_tax_summary(sheet: Sheet) -> Abundances | None:
    """Read a cumulative summary, which lists taxa in preorder from the root at level 0, or return None."""
    taxon_headers = ["taxlevel", "rankid", "taxon", "daughterlevels"]
    table = sheet.find_table(*taxon_headers, "total")
    if table is None:
        return None
    levels = parse_numbers(get_column(table, "taxlevel"))
    if len(invalid_lines := table.index[~levels.isin(range(100))]):
        raise InputError(
            f"Lines {format_ids(invalid_lines)} of {sheet.name} have no 'taxlevel'. Use the original file."
        )
    lineages = []
    path: list[str] = []
    for level, name in zip(levels.astype(int), get_column(table, "taxon")):
        path = [*path[: level - 1], name] if level else []
        lineages.append(";".join(path))
    cells, ignored_columns = _select_sample_columns(table, taxon_headers, sheet)
    clades = pd.Series(lineages, table.index, dtype=object)
    values = read_values(cells[levels > 0], clades[levels > 0], sheet)
    return Abundances.from_lineage_ids(subtract_descendants(values, ";"), ignored_columns)


def _select_sample_columns(table: pd.DataFrame, excluded: list[str], sheet: Sheet) -> tuple[pd.DataFrame, list[str]]:
    """Return the samples' cells and the names of text columns. In a file without groups, the total is the sample."""
    cells, ignored_columns = drop_text_columns(table.loc[:, ~get_headers(table).isin([*excluded, "total"])])
    return cells if cells.shape[1] else get_column(table, "total").to_frame(sheet.stem), ignored_columns


def read_taxonomy(sheet: Sheet) -> Abundances | None:
    """Read a consensus taxonomy, whose `Size` is not a sample, or a headerless taxonomy, or return None."""
    table = sheet.find_table("otu", "size", "taxonomy")
    if table is not None and (~find_text_columns(table.loc[:, get_headers(table) != "otu"])).sum() == 1:
        ids = get_column(table, "otu")
        lineages = get_column(table, "taxonomy")
    elif _is_headerless_taxonomy(sheet.table):
        ids = sheet.table.iloc[:, 0]
        lineages = sheet.table.iloc[:, 1]
    else:
        return None
    if len(invalid_lines := lineages.index[lineages == ""]):
        raise InputError(f"Lines {format_ids(invalid_lines)} of {sheet.name} have no lineage. Use the original file.")
    lineages = label_rows(lineages.to_frame("lineage"), ids, sheet)["lineage"]
    without_bootstraps = lineages.str.replace(r'\([\d.]+\)(?=;|$)|"', "", regex=True).str.rstrip(";")
    return Abundances(pd.DataFrame(index=lineages.index), without_bootstraps)


def _is_headerless_taxonomy(table: pd.DataFrame) -> bool:
    """Return whether the second column starts with a lineage that is not the header of a numeric column."""
    if table.shape[1] < 2 or not (LINEAGE_PATTERN.search(table.iloc[0, 1]) or table.iloc[0, 1].endswith(";")):
        return False
    return bool(find_text_columns(table.iloc[:, 1:2])[0])
