"""Tables in no tool-specific format: a header, a column of IDs, and abundances."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.lineages import get_lineages
from ...data.tables import parse_numbers
from ...errors import InputError, format_ids
from .abundances import Abundances, label_rows, read_values
from .clades import check_not_cumulative, subtract_descendants
from .columns import MEASURE_PATTERN, check_no_summaries, check_single_rank, find_annotation_columns, find_text_columns
from .humann import check_not_humann
from .numbers import check_no_totals, find_total_columns
from .ranks import RANK_PREFIXES, find_rank_columns, is_lineage, join_rank_columns
from .sample_metadata import check_no_numeric_metadata, is_feature_id
from .sheet import ID_HEADERS, NUMBER_PATTERN, Sheet, get_headers, normalize_header

LINEAGE_HEADERS = {"taxonomy", "consensuslineage", "lineage", "taxon"}
_SAMPLE_HEADERS = {"sample", "sampleid", "samplename", "samples"}
_ID_HEADER_WORD = re.compile(
    r"^#|(?<![a-z])ids?$|(?-i:ID)|otu|asv|tax|name|feature|sample|sequence|lineage|clade|index|organism|strain|"
    + "|".join(RANK_PREFIXES),
    re.IGNORECASE,
)
_CUMULATIVE_REMEDY = "Keep the rows of one rank, or name the lineage column 'clade_name' to subtract the children."


def parse_header(sheet: Sheet) -> pd.DataFrame:
    """Return the rows of `sheet.table` with its first row as column names, and with the ID column first."""
    if min(sheet.table.shape) < 2:
        raise InputError(
            f"{sheet.name} needs a header, a column of IDs and values, separated by tabs, commas or semicolons."
        )
    header = sheet.table.iloc[0].tolist()
    body = sheet.table.iloc[1:]
    if header[0] and not header[-1] and body.iloc[:, -1].all():  # R omits the ID column's header
        header = ["", *header[:-1]]
    table = body.set_axis(header, axis=1)
    if len(header) > 2 and _has_row_number_column(table):
        table = table.iloc[:, 1:]
    headers = get_headers(table)
    id_indices = np.flatnonzero(headers.isin(ID_HEADERS - {"sequence"}))
    # Sequences are the IDs only if there are no names.
    if not len(id_indices) and not find_text_columns(table.iloc[:, :1])[0]:
        id_indices = np.flatnonzero(headers == "sequence")
    if len(id_indices) and table.columns[0]:
        table = table.iloc[:, [id_indices[0], *np.delete(np.arange(len(headers)), id_indices[0])]]
    return table


def _has_row_number_column(table: pd.DataFrame) -> bool:
    """Return whether the first column has row numbers, as R and pandas write them, and the second has IDs."""
    offsets = parse_numbers(table.iloc[:, 0]) - np.arange(len(table))
    if not (offsets == 0).all() and not (offsets == 1).all():
        return False
    first, second = get_headers(table)[:2]
    if first:
        return first not in ID_HEADERS and second in ID_HEADERS - {"sequence"} and len(table) > 2
    return second in ID_HEADERS or (table.iloc[:, 1].is_unique and find_text_columns(table.iloc[:, 1:2])[0])


def read_generic_table(sheet: Sheet) -> Abundances:
    """Read a table with either features or samples as rows."""
    table = parse_header(sheet)
    _check_header(sheet, table)
    _check_id_column(sheet, table)
    ids = pd.Index(table.iloc[:, 0])
    has_lineage_ids = np.mean([bool(lineage) for lineage in get_lineages(ids, None)]) >= 0.5
    has_sample_header = normalize_header(table.columns[0]) in _SAMPLE_HEADERS
    # MGnify and EXPERT write 'sample' above a column of lineages.
    if not has_lineage_ids and (has_sample_header or is_lineage(table.columns[1:]).mean() > 0.5):
        return read_sample_rows(sheet, table)
    # A table with another first header is imported in its orientation, and users then transpose it.
    if is_feature_id(table.columns).sum() > 1 and not is_feature_id(ids).any():
        check_no_numeric_metadata(table.iloc[:, 1:], sheet.name)
    return read_feature_rows(sheet, table)


def _check_header(sheet: Sheet, table: pd.DataFrame) -> None:
    """Reject a first row that is data and not a header."""
    id_header, *sample_headers = table.columns
    if not id_header or not all(map(NUMBER_PATTERN.fullmatch, sample_headers)):
        return
    if NUMBER_PATTERN.fullmatch(id_header):
        raise InputError(
            f"{sheet.name} starts with a row of numbers, so it has no header or IDs. Add them, or import it with "
            "`--input-format DKIMatrixFormat`."
        )
    first_id = table.iloc[0, 0]
    is_numbered_id = re.search(r"\d", id_header) and re.sub(r"\d+", "", id_header) == re.sub(r"\d+", "", first_id)
    is_hash = len(id_header) == len(first_id) > 20
    # Numbered samples are usually in order. Abundances are not.
    is_ordered = len(sample_headers) > 1 and parse_numbers(pd.Series(sample_headers)).is_monotonic_increasing
    is_unlabelled = not _ID_HEADER_WORD.search(id_header) and not is_ordered
    if is_numbered_id or is_hash or is_unlabelled or any(get_lineages(pd.Index([id_header]), None)):
        raise InputError(
            f"The first row of {sheet.name} is like the others ({format_ids(table.columns, 3)}), so it has no header. "
            "Add a row that names the samples. If it is the header, name its first column 'id'."
        )


def _check_id_column(sheet: Sheet, table: pd.DataFrame) -> None:
    """Reject a first column of numbers that may be abundances, as when the IDs are in the last column."""
    header = table.columns[0]
    numbers = parse_numbers(table.iloc[:, 0])
    if not header or numbers.isna().any() or normalize_header(header) in ID_HEADERS:
        return
    templates = table.columns.str.replace(r"\d+", "0", regex=True)
    is_unlabelled = not _ID_HEADER_WORD.search(header) and not numbers.is_monotonic_increasing
    if templates[0] in templates[1:] or (is_unlabelled and find_text_columns(table).any()):
        raise InputError(
            f"The first column of {sheet.name}, {header!r}, holds numbers ({format_ids(table.iloc[:, 0], 3)}) that may "
            "be measurements and not IDs. Move the column of IDs first, or name it 'id'."
        )


def read_feature_rows(sheet: Sheet, table: pd.DataFrame) -> Abundances:
    """Read a table that has a row for each feature.

    Parameters
    ----------
    sheet : Sheet
    table : DataFrame of str, of shape (n_features, n_columns)
        The first column has the IDs or the first rank. The others have samples, lineages or annotations.

    Returns
    -------
    Abundances
        If the table has rank columns and no IDs, rows with the same lineage are summed.
    """
    headers = get_headers(table)
    if "sample" in headers[1:] and any(map(MEASURE_PATTERN.fullmatch, headers)):
        raise InputError(
            f"{sheet.name} has a row for each taxon in each sample ({format_ids(table.columns, 4)}). Pivot it to a "
            "column for each sample."
        )
    check_single_rank(table)
    is_text = find_text_columns(table)
    lineages, lineage_indices = _find_lineages(table, is_text)
    has_ids = 0 not in lineage_indices
    ids = table.iloc[:, 0] if has_ids else lineages.replace("", "Unassigned")
    is_label = np.isin(np.arange(len(headers)), [0, *lineage_indices])
    is_sample = ~(is_label | is_text | find_annotation_columns(table))
    is_sample[is_sample] = ~find_total_columns(table.loc[:, is_sample])
    if not is_sample.any() and not lineage_indices:
        raise InputError(
            f"{sheet.name} has no column of abundances, only {format_ids(table.columns)}. Add the samples, as numbers."
        )
    if ids.str.fullmatch(r"\d+([.,]\d+)?%?").all() and not ids.str.fullmatch(r"\d+(\.0)?").all():
        raise InputError(
            f"The first column of {sheet.name} holds measurements ({format_ids(ids, 3)}) instead of IDs. Put the "
            "feature IDs first, and keep one column for each sample."
        )
    check_no_totals(() if has_ids else table.iloc[:, 0])

    row_ids = ids if has_ids else "line " + ids.index.to_series().astype(str)
    values = read_values(table.loc[:, is_sample], row_ids, sheet)
    lineages = lineages.set_axis(values.index)
    ignored_columns = list(table.columns[~is_label & ~is_sample])
    check_not_humann(values.index)
    if values.shape[1] == 1 and MEASURE_PATTERN.fullmatch(normalize_header(values.columns[0])):
        values.columns = pd.Index([sheet.stem])
    if values.shape[1] and values.index.str.contains("|", regex=False).any():
        values = subtract_descendants(values, "|")
        # A top-level clade with no rank prefix, such as 'Bacteria', is a lineage too.
        lineages = lineages[values.index] if lineage_indices else values.index.to_series()
        lineages = lineages.str.replace("|", ";", regex=False)
    else:
        check_not_cumulative(values, lineages, _CUMULATIVE_REMEDY)
    check_no_summaries(values)
    if has_ids:
        return Abundances(values, lineages, ignored_columns)
    return Abundances.from_lineage_ids(values.groupby(ids.to_numpy(), sort=False).sum(), ignored_columns)


def _find_lineages(table: pd.DataFrame, is_text: np.ndarray) -> tuple[pd.Series, list[int]]:
    """Return each row's lineage and the indices of its source columns, which are none if the IDs are the source."""
    # A rank column may be entirely empty or NA, and a sample may be named Level1.
    rank_indices = [
        index for index in find_rank_columns(table) if not any(map(NUMBER_PATTERN.fullmatch, table.iloc[:, index]))
    ]
    for index, header in enumerate(get_headers(table)[1:], start=1):
        if header in LINEAGE_HEADERS:
            return table.iloc[:, index], [index, *filter(None, rank_indices)]
    if rank_indices not in ([], [0]):
        return join_rank_columns(table.iloc[:, rank_indices]), rank_indices
    for index in range(1, len(is_text)):
        if is_text[index] and is_lineage(pd.Index(table.iloc[:, index])).mean() > 0.5:
            return table.iloc[:, index], [index]
    return pd.Series(get_lineages(pd.Index(table.iloc[:, 0]), None), table.index, dtype=object), []


def read_sample_rows(sheet: Sheet, table: pd.DataFrame) -> Abundances:
    """Read a table that has a row for each sample, and reject it if numeric columns may be metadata.

    Parameters
    ----------
    sheet : Sheet
    table : DataFrame of str, of shape (n_samples, n_columns)
        The first column has the sample IDs.

    Returns
    -------
    Abundances
    """
    cells = table.iloc[:, 1:]
    is_text = find_text_columns(cells)
    is_annotation = find_annotation_columns(cells)
    is_numeric = ~is_text & ~is_annotation
    is_total = np.zeros_like(is_numeric)
    is_total[is_numeric] = find_total_columns(cells.loc[:, is_numeric])
    is_feature = is_numeric & ~is_total
    features = cells.columns[is_feature]
    ignored_columns = list(cells.columns[~is_feature])
    if features.empty or cells.empty:
        raise InputError(f"{sheet.name} has no column of abundances, only {format_ids(table.columns)}. Add the taxa.")
    has_lineage = is_lineage(features)
    if has_lineage.mean() <= 0.5:
        check_no_numeric_metadata(cells.loc[:, ~is_total], sheet.name)
        if (is_text & ~is_annotation).sum() > 1 and not is_feature_id(features).all():
            raise InputError(
                f"{sheet.name} has sample metadata in {format_ids(ignored_columns)}, so its numeric columns "
                f"({format_ids(features, 3)}) may be metadata too. Keep only the sample IDs and the features."
            )
    elif len(non_lineages := features[~has_lineage & (features.str.lower() != "other")]):
        raise InputError(
            f"The columns of {sheet.name} are lineages, apart from {format_ids(non_lineages)}. Delete those if they "
            "are sample metadata, or else write them as lineages."
        )
    transposed = label_rows(cells.loc[:, is_feature], table.iloc[:, 0], sheet, "sample IDs").T.reset_index(names="")
    abundances = read_feature_rows(sheet, transposed)
    return replace(abundances, ignored_columns=[*ignored_columns, *abundances.ignored_columns])
