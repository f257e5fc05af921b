"""Classification of a table's columns as abundances, text, annotations or summary statistics."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from ...errors import InputError, format_ids
from .ranks import RANK_PREFIXES
from .sheet import get_headers, normalize_header

# Headers that are never samples, even above numbers.
_ANNOTATION = re.compile(
    r"(ncbi|clade)?tax(on|onomy)?ids?|(seq|sequence)?length|confidence|consensus|(percent)?identity|evalue|bitscore"
    r"|gccontent|additionalspecies|notes?|remarks?|comments?|description|pident|qcov(s|hsp)?"
    r"|.*(confidence|bootstrap)(s|scores?|values?)?|(confidence|bootstrap).*"
)
_RANK_NAME = re.compile("|".join(sorted(RANK_PREFIXES, key=len, reverse=True)))
# Combined with a rank name in a header, these are a classifier's statistics.
_STATISTIC = re.compile(r"conf|boot(strap)?s?|score|prob(ability)?|support|identity|(tax)?id")
# A single sample may have such a header. Among several columns, it marks a statistic of the rows.
MEASURE_PATTERN = re.compile(
    r"(n|num|numberof|unique|numunique|tax|est)?(reads?|counts?|kmers)|(read|raw)counts?|(rel|relative)?abundance"
    r"|percent(age)?|perc|pct|fraction|proportion|frequency|coverage|(genome)?size|mean|average|median|stdev"
    r"|prevalence|[pq]value|padj"
)
_RANK_HEADER = re.compile(r"(tax|taxon|taxonomy|taxonomic)?(rank|level|lvl)(type|code)?")
# A number, possibly with a unit or a separator. A column with one is a sample, even if the cell is malformed.
_NUMBER_LIKE = re.compile(r"[-+<>~'$(]*\s*[.,]?\d[\d._]*(e[-+]?\d+|[km])?(\W.*)?", re.IGNORECASE | re.DOTALL)
_NON_TEXT_VALUES = {"", "na", "n/a", "nan", "nd", "n.d.", "null", "none", "-", "–", "#n/a", "true", "false"}
_MIN_SIZE_FOR_SUM_CHECK = 4  # nonzero rows and columns


def find_text_columns(cells: pd.DataFrame) -> np.ndarray:
    """Find the columns that contain text and nothing that resembles a number.

    Parameters
    ----------
    cells : DataFrame of str, of shape (n_rows, n_columns)

    Returns
    -------
    ndarray of bool, of shape (n_columns,)
    """

    def is_text(column: np.ndarray) -> bool:
        has_number = any(map(_NUMBER_LIKE.fullmatch, column))
        return not has_number and any(cell.lower() not in _NON_TEXT_VALUES for cell in column)

    return np.array([is_text(column) for column in cells.to_numpy().T], bool)


def drop_text_columns(cells: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return `cells` without the columns that `find_text_columns` finds, and the names of those columns."""
    is_text = find_text_columns(cells)
    return cells.loc[:, ~is_text], list(cells.columns[is_text])


def find_annotation_columns(cells: pd.DataFrame) -> np.ndarray:
    """Find the columns whose headers name an annotation, such as a taxonomy ID or a classifier's confidence.

    Parameters
    ----------
    cells : DataFrame of shape (n_rows, n_columns)

    Returns
    -------
    ndarray of bool, of shape (n_columns,)
    """
    headers = get_headers(cells)
    # The affix of 'genus_confidence' is 'confidence'. One that occurs with several ranks is an annotation.
    affixes = {header: _RANK_NAME.sub("", header, count=1) if _RANK_NAME.search(header) else "" for header in headers}
    rank_counts = Counter(affix for affix in affixes.values() if affix.isalpha() and len(affix) > 2)
    annotations = {
        header
        for header, affix in affixes.items()
        if _ANNOTATION.fullmatch(header) or _STATISTIC.fullmatch(affix) or rank_counts[affix] > 1
    }
    return headers.isin(annotations)


def check_single_rank(cells: pd.DataFrame) -> None:
    """Raise InputError if `cells` has a column of taxonomic ranks with more than one value."""
    for name, ranks in cells.items():
        if _RANK_HEADER.fullmatch(normalize_header(name)) and ranks.nunique() > 1:
            raise InputError(
                f"Column {name!r} has several ranks ({format_ids(ranks.unique(), 4)}), so some rows may include "
                "others. Keep the rows of one rank, or delete that column if the rows are not cumulative."
            )


def check_no_summaries(values: pd.DataFrame) -> None:
    """Raise InputError for columns of statistics, and for a first or last row or column that sums the others.

    Parameters
    ----------
    values : DataFrame of float, of shape (n_features, n_samples)
    """
    measures = [name for name in values.columns if name == "%" or MEASURE_PATTERN.fullmatch(normalize_header(name))]
    if measures and values.shape[1] > 1:
        raise InputError(
            f"The columns {format_ids(measures)} appear to be statistics of each row, and not samples. Keep one column "
            "of abundances for each sample, with the sample ID as its header."
        )
    numbers = values.to_numpy()
    if min(numbers.any(axis=0).sum(), numbers.any(axis=1).sum()) < _MIN_SIZE_FOR_SUM_CHECK:
        return
    for axis_name, names, matrix in (("column", values.columns, numbers), ("row", values.index, numbers.T)):
        for index in (0, -1):
            if np.allclose(2 * matrix[:, index], matrix.sum(axis=1), rtol=1e-6, atol=0):
                raise InputError(
                    f"The {axis_name} {names[index]!r} is the sum of the others, and would count twice. Delete it."
                )
