"""taxpasta's tables: single-sample, wide or long. Rows are not cumulative, unless the profiler was MetaPhlAn."""

import numpy as np
import pandas as pd

from ...errors import InputError, format_ids
from .abundances import UNCLASSIFIED, Abundances, read_values
from .clades import check_not_cumulative
from .columns import drop_text_columns, find_text_columns
from .ranks import RANK_PREFIXES, join_ranks
from .sheet import ID_HEADERS, Sheet, get_column, get_headers

_TAXON_HEADERS = ["taxonomyid", "name", "rank", "lineage", "idlineage", "ranklineage"]
_DOMAIN_IDS = ["2", "2157", "2759", "10239"]
_REMEDY = "Import the profiler's own files instead."


def read_taxpasta(sheet: Sheet) -> Abundances | None:
    """Read a taxpasta table, or return None for another format."""
    table = sheet.find_table("taxonomyid")
    if table is None:
        return None
    headers = get_headers(table)
    # In a table that has other IDs, the taxonomy ID is only an annotation.
    starts_with_ids = headers[0] not in (*_TAXON_HEADERS, "sample") and find_text_columns(table.iloc[:, :1])[0]
    if starts_with_ids or headers.isin(ID_HEADERS).any():
        return None
    ids = get_column(table, "taxonomyid").replace("0", UNCLASSIFIED)
    ignored_columns: list[str] = []
    if "count" not in headers:
        cells, ignored_columns = drop_text_columns(table.loc[:, ~headers.isin(_TAXON_HEADERS)])
        values = read_values(cells, ids, sheet)
    elif "sample" not in headers:
        values = read_values(get_column(table, "count").to_frame(sheet.stem), ids, sheet)
    else:
        samples = get_column(table, "sample")
        counts = read_values(get_column(table, "count").to_frame("count"), ids + " in " + samples, sheet, "rows")
        if len(invalid_lines := table.index[(ids == "") | (samples == "")]):
            raise InputError(f"Lines {format_ids(invalid_lines)} of {sheet.name} lack a taxon or a sample. Add it.")
        counts.index = pd.MultiIndex.from_arrays([ids.to_numpy(), samples.to_numpy()])
        values = counts["count"].unstack(fill_value=0.0).loc[ids.unique(), samples.unique()]
    lineages = _build_lineages(table[~ids.duplicated()]).set_axis(values.index)
    _check_not_metaphlan(values, sheet)
    check_not_cumulative(values, lineages, _REMEDY)
    return Abundances(values, lineages, ignored_columns)


def _build_lineages(table: pd.DataFrame) -> pd.Series:
    columns = {header: get_column(table, header) for header in _TAXON_HEADERS if header in get_headers(table)}
    if "lineage" in columns and "ranklineage" in columns:
        pairs = zip(columns["ranklineage"], columns["lineage"])
        rows = [zip(ranks.split(";"), names.split(";")) for ranks, names in pairs]
    elif "lineage" not in columns and "name" in columns and "rank" in columns:
        rows = [zip([rank], [name]) for rank, name in zip(columns["rank"], columns["name"])]
    else:
        return columns.get("lineage", columns.get("name", pd.Series("", table.index)))
    names_by_rank = [{rank: name for rank, name in row if rank in RANK_PREFIXES} for row in rows]
    return pd.Series([join_ranks(names.keys(), names.values()) for names in names_by_rank], dtype=object)


def _check_not_metaphlan(values: pd.DataFrame, sheet: Sheet) -> None:
    """Detect MetaPhlAn's five-decimal percentages, which taxpasta multiplies by a million and rounds down."""
    domain_totals = values[values.index.isin(_DOMAIN_IDS)].sum()
    counts = values.to_numpy()[values.index != UNCLASSIFIED]
    has_five_decimals = np.count_nonzero(counts) > 7 and np.isin(counts % 10, (0, 9)).all()
    if np.isclose(domain_totals, 1e8, rtol=1e-5).any() or (domain_totals.max() >= 1e6 and has_five_decimals):
        raise InputError(
            f"{sheet.name} was made from MetaPhlAn's profiles. Its rows are cumulative, and taxon 0 sums unnamed "
            f"clades of every rank, so abundances cannot be derived from it. {_REMEDY}"
        )
