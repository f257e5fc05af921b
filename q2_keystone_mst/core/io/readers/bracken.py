"""Bracken's estimates at one rank: for one sample, or merged by combine_bracken_outputs.py."""

import re

import pandas as pd

from ...errors import InputError, format_ids
from .abundances import Abundances, read_values
from .columns import find_text_columns
from .generic import parse_header
from .ranks import RANKS_BY_CODE, join_ranks, split_rank_prefix
from .sheet import Sheet, get_column, get_headers

_BINOMIAL = re.compile(r"(?!Candidatus )([A-Z][a-z]+(?:_[A-Z]+)?) (?!.*(phage|virus))[a-z]")
_GROUPED_COUNT = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_MEASURE_HEADERS = ("newestreads", "krakenassignedreads", "addedreads", "fractiontotalreads")


def read_bracken(sheet: Sheet) -> Abundances | None:
    """Read Bracken's table, or return None for another format. Without names, the taxonomy IDs are the feature IDs."""
    table = _find_table(sheet)
    if table is None:
        return None
    headers = get_headers(table)
    if "newestreads" in headers:
        cells = get_column(table, "newestreads").to_frame(sheet.stem)
    else:
        cells = table.loc[:, table.columns.str.lower().str.endswith("_num")].rename(columns=lambda name: name[:-4])
    levels = get_column(table, "taxonomylvl").str.upper() if "taxonomylvl" in headers else pd.Series("", table.index)
    if not cells.shape[1] or levels[levels != ""].nunique() > 1:
        raise InputError(
            f"Bracken's table has rows of one rank, and a column 'new_est_reads' or '…_num'. {sheet.name} has the "
            f"ranks {format_ids(levels.unique())} and the columns {format_ids(table.columns)}. Use the original file."
        )
    if grouped_counts := list(filter(_GROUPED_COUNT.fullmatch, cells.to_numpy().ravel())):
        raise InputError(
            f"Bracken's read counts are integers, but {sheet.name} has {format_ids(grouped_counts, 3)}. Save the file "
            "without thousands separators."
        )
    names = _find_names(table)
    taxonomy_ids = get_column(table, "taxonomyid") if "taxonomyid" in headers else None
    if names is None:
        if taxonomy_ids is None:
            raise InputError(
                f"The Bracken table {sheet.name} has neither a 'name' nor a 'taxonomy_id' column, only "
                f"{format_ids(table.columns)}. Use the original file."
            )
        return Abundances.from_values(read_values(cells, taxonomy_ids, sheet))
    is_homonym = names.duplicated(keep=False) & (names != "")
    ids = names if taxonomy_ids is None else names.mask(is_homonym, names + " (" + taxonomy_ids + ")")
    values = read_values(cells, ids, sheet)
    return Abundances(values, pd.Series(list(map(_build_lineage, levels, names)), values.index))


def _find_table(sheet: Sheet) -> pd.DataFrame | None:
    """Recognize the table by its descriptive columns or by its measures, because users delete either."""
    for headers in (("name", "taxonomyid", "taxonomylvl"), *((header,) for header in _MEASURE_HEADERS)):
        if (table := sheet.find_table(*headers)) is not None:
            return parse_header(sheet) if table.columns[-1] == "" else table  # R omits the first column's header
    first_row = {name.lower() for name in sheet.table.iloc[0]}
    is_combined = any(name.endswith("_num") and f"{name[:-4]}_frac" in first_row for name in first_row)
    return parse_header(sheet) if is_combined else None


def _find_names(table: pd.DataFrame) -> pd.Series | None:
    """Return the column `name`, or else a text column that precedes Bracken's other columns."""
    headers = get_headers(table)
    if "name" in headers:
        names = get_column(table, "name")
        return names if names.any() else None
    return table.iloc[:, 0] if headers[0] != "taxonomylvl" and find_text_columns(table.iloc[:, :1])[0] else None


def _build_lineage(level: str, name: str) -> str:
    """Build a lineage from one name. The file lists no ancestors, but a binomial contains its genus."""
    rank, name = split_rank_prefix(name)
    rank = rank or RANKS_BY_CODE.get(level, "")
    binomial = _BINOMIAL.match(name) if rank == "species" else None
    return join_ranks(["genus", "species"], [binomial[1], name]) if binomial else join_ranks([rank], [name])
