"""Kraken's reports, which have no header: the standard format, which Bracken also writes, and mpa style."""

import re

import numpy as np
import pandas as pd

from ...data.lineages import get_lineages, is_unassigned
from ...errors import InputError, format_ids
from .abundances import UNCLASSIFIED, Abundances, read_values
from .generic import read_feature_rows
from .ranks import RANKS_BY_CODE, join_ranks, split_rank_prefix
from .sheet import NUMBER_PATTERN, Sheet

_RANK_CODE = re.compile(r"[URDKPCOFGS]\d*|-")
_DOMAIN_NAMES = {"Bacteria", "Archaea", "Eukaryota", "Viruses"}
_ROOT_NAMES = {"root", "cellular organisms", "unclassified"}


def read_kraken_report(sheet: Sheet) -> Abundances | None:
    """Read a standard report, or return None for another format.

    The columns are: percentage, clade reads, direct reads, optionally two minimizer counts, rank code, taxonomy ID and
    name. Direct reads are summed by lineage of the main ranks, so a strain's reads count toward its species.
    """
    table = sheet.table
    if table.shape[1] not in (6, 8) or not _RANK_CODE.fullmatch(table.iloc[0, -3].upper()):
        return None
    if not any(map(NUMBER_PATTERN.fullmatch, table.iloc[0, :3])) or not NUMBER_PATTERN.fullmatch(table.iloc[0, -2]):
        return None
    codes = table.iloc[:, -3].str.upper()
    names = table.iloc[:, -1]
    if len(invalid_lines := table.index[~codes.str.fullmatch(_RANK_CODE) | (names == "")]):
        raise InputError(
            f"Lines {format_ids(invalid_lines)} of the Kraken report {sheet.name} lack a rank code or a name, so it "
            "may be truncated. Use the original file."
        )
    line_ids = "line " + table.index.to_series().astype(str)
    reads = read_values(table.iloc[:, 1:3].set_axis(["clade", "direct"], axis=1), line_ids, sheet)
    raw_names = sheet.raw_cells.loc[table.index, table.columns[-1]]
    indents = (raw_names.str.len() - raw_names.str.lstrip(" ").str.len()).to_numpy()
    clade_total = reads["clade"][indents == indents.min()].sum()
    direct_total = reads["direct"].sum()
    # Bracken rounds each of its estimates.
    if abs(clade_total - direct_total) > len(table) + clade_total / 1e4:
        raise InputError(
            f"The taxa of the Kraken report {sheet.name} have {direct_total:,.0f} reads, and its top-level clades "
            f"{clade_total:,.0f}. Rows are missing, or the names have lost their indentation. Use the original file."
        )
    if not direct_total:
        raise InputError(f"The Kraken report {sheet.name} has no reads. Omit that sample.")
    by_lineage = reads["direct"].groupby(pd.Index(_build_lineages(indents, codes, names)), sort=False).sum()
    return Abundances.from_lineage_ids(by_lineage[by_lineage > 0].to_frame(sheet.stem))


def _build_lineages(indents: np.ndarray, codes: pd.Series, names: pd.Series) -> list[str]:
    """Build each row's lineage. Rank codes depend on the index: GTDB's are R1 to R7, and NCBI's domains are R2."""
    prefixed_names = map(split_rank_prefix, names)
    taxa = [(rank or RANKS_BY_CODE.get(code, ""), name) for code, (rank, name) in zip(codes, prefixed_names)]
    # An index with no ranks below the domain still has a hierarchy, of which every level is kept.
    is_unranked = all(rank in ("", "domain") or name in _DOMAIN_NAMES for rank, name in taxa)
    lineages = []
    ancestors: list[tuple[int, str, str]] = []
    for indent, code, (rank, name) in zip(indents, codes, taxa):
        ancestors = [ancestor for ancestor in ancestors if ancestor[0] < indent]
        if not ancestors and name in _DOMAIN_NAMES:  # 'Bacteria' is also a genus of insects
            rank = "domain"
        if rank or (is_unranked and code != "U" and name.lower() not in _ROOT_NAMES):
            ancestors.append((indent, rank, name))
        lineage = join_ranks((ancestor[1] for ancestor in ancestors), (ancestor[2] for ancestor in ancestors))
        lineages.append(lineage or (UNCLASSIFIED if code == "U" else "unassigned"))
    return lineages


def read_mpa_style(sheet: Sheet) -> Abundances | None:
    """Read a report with a lineage and a number on each line, or return None for another format."""
    table = sheet.table
    if table.shape[1] != 2:
        return None
    ids = pd.Index(table.iloc[:, 0])
    first_cell = sheet.cells.iloc[0, 0]
    starts_with_lineage = any(get_lineages(ids[:1], None)) or is_unassigned(ids[:1])[0]
    # An ancestor of later rows is neither a header nor a title, even if its number is missing or malformed.
    if first_cell and ids.str.startswith((f"{first_cell}|", f"{first_cell};")).any():
        table = sheet.cells.loc[table.index.union(sheet.cells.index[:1]), table.columns]
    elif not starts_with_lineage or not NUMBER_PATTERN.fullmatch(table.iloc[0, 1]):
        return None
    return read_feature_rows(sheet, table.set_axis(["", "reads"], axis=1))
