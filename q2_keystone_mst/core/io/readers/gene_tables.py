"""Gene copy numbers from PICRUSt2, DKI or any table of taxa by genes."""

import re
from pathlib import Path

import pandas as pd

from ...errors import InputError, format_ids
from ..tsv import unescape_formula
from .abundances import label_rows
from .columns import find_text_columns
from .dki import read_matrix
from .generic import LINEAGE_HEADERS, parse_header
from .humann import check_not_humann
from .numbers import parse_cells
from .sheet import NUMBER_PATTERN, Sheet, get_headers

_NON_GENE_HEADERS = {"metadatansti", "closestreferencegenome"}
_MARKER_HEADER = "16srrnacount"
_GENE_ID = re.compile(r"(ko:)?K\d{5}$|EC:\d|COG\d{4}$|PF\d{5}|TIGR\d{5}$|UniRef\d", re.IGNORECASE)


def read_gene_content(path: Path) -> pd.DataFrame:
    """Read copy numbers as a DataFrame of shape (n_taxa, n_genes)."""
    sheet = Sheet.read(path)
    if all(map(NUMBER_PATTERN.fullmatch, sheet.table.iloc[0])):
        return read_matrix(sheet, "gene", "copy numbers").rename_axis("feature-id")
    table = parse_header(sheet)
    cells = table.iloc[:, 1:].rename(columns=unescape_formula)
    headers = get_headers(cells)
    is_text = find_text_columns(cells)
    if (headers.isin(LINEAGE_HEADERS) & is_text).any() and not _compute_gene_fraction(cells.columns):
        raise InputError(
            f"{path.name} has a column of lineages, so it appears to be a table of samples "
            f"({format_ids(cells.columns, 3)}). If those are genes, delete that column."
        )
    cells = cells.loc[:, ~headers.isin(_NON_GENE_HEADERS) & ~is_text]
    if not cells.shape[1]:
        raise InputError(f"{path.name} has no column of copy numbers, only {format_ids(table.columns)}. Add the genes.")
    cells = label_rows(cells, table.iloc[:, 0].map(unescape_formula), sheet, "taxa of the gene content")
    check_not_humann(cells.index)
    has_gene_rows = _compute_gene_fraction(cells.index) > max(0.5, _compute_gene_fraction(cells.columns))
    if has_gene_rows or get_headers(table)[0] in ("function", "pathway"):
        raise InputError(
            f"The rows of {path.name} are genes ({format_ids(cells.index, 3)}). If its columns "
            f"({format_ids(cells.columns, 3)}) are taxa, it is transposed: save it with taxa as rows. If they are "
            "samples, it is a genes-by-samples table: use copy numbers by taxon, such as PICRUSt2's "
            "KO_predicted.tsv.gz."
        )
    return parse_cells(cells, sheet, "copy numbers").rename_axis("feature-id")


def check_not_marker_file(copy_numbers: pd.DataFrame) -> None:
    """Raise InputError if the only column of `copy_numbers` is PICRUSt2's 16S rRNA count."""
    if list(get_headers(copy_numbers)) == [_MARKER_HEADER]:
        raise InputError(
            f"This is PICRUSt2's file of marker copy numbers ({format_ids(copy_numbers.columns)}), and has no gene "
            "content. Import KO_predicted.tsv.gz or EC_predicted.tsv.gz."
        )


def _compute_gene_fraction(ids: pd.Index) -> float:
    return sum(bool(_GENE_ID.match(name)) for name in ids) / max(len(ids), 1)
