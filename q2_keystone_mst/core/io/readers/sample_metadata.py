"""Detection of numeric sample metadata among the features of a table whose rows are samples."""

import re

import numpy as np
import pandas as pd

from ...data.lineages import is_placeholder, is_unassigned
from ...data.tables import parse_numbers
from ...errors import InputError, format_ids
from .columns import find_annotation_columns, find_text_columns
from .sheet import normalize_header

_FEATURE_ID = re.compile(r"(?:[sz]?otu|[ae]?sv|feature|taxon|denovo)[\W_]?\d+|[0-9a-f]{32,}|[acgtn]{20,}", re.I)
_METADATA_NAME = re.compile(
    r"(host|subject|patient|sample|collection)?"
    r"(age|bmi|sex|gender|weight|height|ph|temp(erature)?|salinity|depth|elevation|altitude|lat(itude)?|lon(gitude)?"
    r"|time(point)?|hour|day|week|month|year|visit|dose|group|treatment|batch|run|plate|replicate|cage|subject|patient"
    r"|librarysize|shannon|simpson|richness)"
    r"(id|s|days|weeks|months|years|kg|cm|m|c)?"
)
_MIN_SAMPLES = 3  # for evidence from the values
_SUM_TOLERANCE = 1e-3  # relative, for rounded relative abundances


def is_feature_id(names: pd.Index) -> np.ndarray:
    """Return a mask of the `names` that a pipeline generated: numbered OTUs or ASVs, hashes and sequences."""
    return np.array([bool(_FEATURE_ID.fullmatch(name)) for name in names], bool)


def check_no_numeric_metadata(cells: pd.DataFrame, file_name: str) -> None:
    """Reject a table in which numeric columns differ from the features in name, values or position.

    Parameters
    ----------
    cells : DataFrame of shape (n_samples, n_columns)
        Text of every column but the sample IDs.
    file_name : str
        Name of the file, for the error message.

    Raises
    ------
    InputError
        If a column may be metadata. The message names the columns and the evidence.
    """
    if is_feature_id(cells.columns).all():
        return
    is_annotation = find_annotation_columns(cells)
    is_text = find_text_columns(cells) & ~is_annotation
    is_numeric = ~is_text & ~is_annotation
    names = cells.columns[is_numeric]
    if len(names) < 2:
        return
    numbers = parse_numbers(pd.Series(cells.to_numpy()[:, is_numeric].ravel()))
    values = numbers.fillna(0).to_numpy().reshape(-1, len(names))
    if _has_constant_sum(values.sum(axis=1)):
        return
    headers = names.map(normalize_header)
    evidence = {
        "are not named like the other features": _find_name_outliers(names),
        "have the names of sample variables": headers.str.fullmatch(_METADATA_NAME),
        "are outside the columns that sum to a constant": _find_columns_outside_composition(values),
        "are not on the scale of the other columns": _find_scale_outliers(values),
    }
    # A text column shows that the file mixes metadata with features, so weaker evidence is sufficient.
    if is_text.any():
        evidence[f"are adjacent to the metadata {format_ids(cells.columns[is_text])} and unlike the other columns"] = (
            _find_outliers_near_text(names, values, np.cumsum(is_text)[is_numeric], int(is_text.sum()))
        )
    is_remainder = names.map(is_placeholder).to_numpy(bool) | (headers == "others") | is_unassigned(names)
    is_feature = is_remainder | is_feature_id(names)
    evidence = {reason: mask & ~is_feature for reason, mask in evidence.items()}
    if (is_suspect := np.any(list(evidence.values()), axis=0)).any():
        reasons = "; ".join(f"{format_ids(names[mask])} {reason}" for reason, mask in evidence.items() if mask.any())
        raise InputError(
            f"The rows of {file_name} are samples, and the columns {format_ids(names[is_suspect])} may be metadata and "
            f"not taxa: {reasons}. Move every column that describes the samples to the metadata file. If these are "
            "taxa, save the table with taxa as rows."
        )


def _has_constant_sum(row_sums: np.ndarray) -> bool:
    """Return whether the rows are relative abundances, percentages or rarefied counts."""
    if any(np.allclose(row_sums, total, rtol=_SUM_TOLERANCE, atol=0) for total in (1, 100)):
        return True
    return bool(len(row_sums) >= _MIN_SAMPLES and row_sums[0] > 0 and (row_sums == row_sums[0]).all())


def _find_name_outliers(names: pd.Index) -> np.ndarray:
    """Find columns outside a naming scheme, such as OTU1, OTU2 or sp_1, sp_2, that the features follow."""
    templates = pd.Series(names.str.replace(r"\d+", "0", regex=True))
    is_generated = is_feature_id(names)
    is_numbered = is_generated | (templates.duplicated(keep=False) & templates.str.contains("0")).to_numpy()
    # Named taxa may be mixed with numbered ones. Metadata precedes or follows them all.
    if is_generated.sum() < 2 and is_numbered.mean() <= 0.5:
        return np.zeros(len(names), bool)
    return _select_outer_runs(~(is_generated if is_generated.mean() > 0.5 else is_numbered))


def _find_columns_outside_composition(values: np.ndarray) -> np.ndarray:
    """Find columns before or after a majority of columns that has a constant sum."""
    column_count = values.shape[1]
    if len(values) >= _MIN_SAMPLES:
        for step in (1, -1):
            suffix_sums = values[:, ::step][:, ::-1].cumsum(axis=1)[:, ::-1]
            for start in range(1, column_count // 2 + 1):
                if start < column_count - 1 and _has_constant_sum(suffix_sums[:, start]):
                    return (np.arange(column_count) < start)[::step]
    return np.zeros(column_count, bool)


def _find_scale_outliers(values: np.ndarray) -> np.ndarray:
    """Find fractional columns among counts, and integer columns before or after relative abundances."""
    is_fractional = (values % 1 != 0).any(axis=0)
    if is_fractional.sum() <= values.any(axis=0).sum() / 2:
        return is_fractional
    if values[:, is_fractional].sum(axis=1).max() > 100 * (1 + _SUM_TOLERANCE):  # estimated counts
        return np.zeros(values.shape[1], bool)
    return _select_outer_runs(~is_fractional & (np.count_nonzero(values, axis=0) >= _MIN_SAMPLES))


def _find_outliers_near_text(
    names: pd.Index, values: np.ndarray, preceding_text_counts: np.ndarray, text_count: int
) -> np.ndarray:
    """Find columns that a text column separates from the features, or that adjoin it and differ in case or zeros."""
    is_main_block = preceding_text_counts == np.bincount(preceding_text_counts).argmax()
    is_outlier = np.zeros(is_main_block.sum(), bool)
    is_capitalized = np.array([bool(re.match(r"\[?[A-Z][a-z]", name)) for name in names[is_main_block]])
    has_zero = (values[:, is_main_block] == 0).any(axis=0)
    for is_typical in (is_capitalized, has_zero):
        if is_typical.mean() >= 0.5:
            is_outlier |= ~is_typical
    block_index = preceding_text_counts[is_main_block][0]
    is_suspect = ~is_main_block
    is_suspect[is_main_block] = _select_outer_runs(is_outlier, block_index > 0, block_index < text_count)
    return is_suspect


def _select_outer_runs(mask: np.ndarray, leading: bool = True, trailing: bool = True) -> np.ndarray:
    """Keep the runs of True at the start and at the end of `mask`."""
    return (np.logical_and.accumulate(mask) & leading) | (np.logical_and.accumulate(mask[::-1])[::-1] & trailing)
