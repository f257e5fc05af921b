"""Conversion of a caller's tables and per-sample data to a study design. It does not import torch."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..data.conversion import TableLike, align_sample_values, to_table
from ..data.labels import align_labels
from ..data.tables import to_string_index
from ..errors import InputError, check_unique_ids, format_count, format_ids
from .communities import Communities
from .covariates import select_sample_covariates
from .inference.study_design import StudyDesign
from .scoring.gene_content import GeneContent, check_gene_content


def build_study_design(
    counts: TableLike,
    assemblages: TableLike = None,
    habitats: Any = None,
    groups: Any = None,
    covariates: Any = None,
    metadata: Any = None,
) -> StudyDesign:
    """Validate per-sample data and align it with a table.

    Parameters
    ----------
    counts : table of shape (n_samples, n_features)
        The abundances, as the caller passed them.
    assemblages, habitats, groups, covariates, metadata
        As in `KeystoneEstimator.fit`.

    Returns
    -------
    StudyDesign
        Its `metadata` includes the covariates' values, and its `covariates` are their names.
    """
    communities = build_communities(counts, assemblages)
    metadata = align_variables(metadata, counts, "metadata")
    covariates = [covariates] if isinstance(covariates, str) else covariates
    if _are_column_names(covariates, metadata, len(communities)):
        covariate_names = list(covariates)
    else:
        values = align_variables(covariates, counts, "covariates")
        covariate_names = [] if values is None else list(values)
        if covariate_names and metadata is not None:
            metadata = metadata.drop(columns=covariate_names, errors="ignore").join(values, how="outer")
        elif covariate_names:
            metadata = values
    groups = align_labels(groups, counts, "groups")
    habitats = align_labels(habitats, counts, "habitats")
    return StudyDesign(communities, groups, habitats, metadata, covariate_names)


def attach_covariates(design: StudyDesign) -> Communities:
    """Return the design's communities with the values of its covariates, which must be complete."""
    covariates = select_sample_covariates(design.metadata, design.covariates, design.communities.samples)
    return design.communities.replace_covariates(covariates)


def build_communities(counts: TableLike, assemblages: TableLike = None) -> Communities:
    """Convert tables of abundances and of inoculated taxa, each of shape (n_samples, n_features)."""
    return Communities.from_table(to_table(counts), None if assemblages is None else to_table(assemblages))


def align_variables(values: Any, counts: TableLike, name: str) -> pd.DataFrame | None:
    """Align per-sample variables with a table, and convert them to the dtypes of QIIME 2 metadata.

    Parameters
    ----------
    values : array-like of shape (n_samples,) or (n_samples, n_columns), qiime2.Metadata or None
        Aligned as in `align_sample_values`.
    counts : table of shape (n_samples, n_features)
        As the caller passed it.
    name : str
        The parameter's name, for error messages and an unnamed column.

    Returns
    -------
    DataFrame of shape (n_rows, n_columns) or None
        Indexed by string sample ID. Numbers are floats, and times are days. All other columns are strings.
    """
    if values is None:
        return None
    if hasattr(values, "to_dataframe"):
        values = values.to_dataframe()
    # Numbers in object columns are inferred first, because alignment converts categorical columns to objects too.
    if isinstance(values, pd.Series | pd.DataFrame):
        values = values.infer_objects()
    elif isinstance(values, np.ndarray) and values.dtype == object:
        values = values.tolist()
    frame = pd.DataFrame(align_sample_values(values, counts, name)).rename(columns=str)
    check_unique_ids(frame.columns, f"columns of `{name}`")
    frame = pd.DataFrame({label: _normalize_variable(column) for label, column in frame.items()}, frame.index)
    is_infinite = np.isinf(frame.select_dtypes("number"))
    if is_infinite.any(axis=None):
        raise InputError(
            f"Columns {format_ids(is_infinite.columns[is_infinite.any()])} of `{name}` are infinite in samples "
            f"{format_ids(frame.index[is_infinite.any(axis=1)])}. Correct those values."
        )
    return frame


def _normalize_variable(column: pd.Series) -> pd.Series:
    if types.is_datetime64_any_dtype(column):
        column = column - pd.Timestamp(0, tz=column.dt.tz)
    if types.is_timedelta64_dtype(column):
        return column.dt.total_seconds() / (24 * 60 * 60)
    if types.is_numeric_dtype(column) and not types.is_bool_dtype(column):
        return column.astype(float)
    strings = column.map(str).astype(object)
    return strings.where(column.notna() & (strings != ""))


def _are_column_names(covariates: Any, metadata: pd.DataFrame | None, sample_count: int) -> bool:
    if not isinstance(covariates, list | tuple) or not all(isinstance(name, str) for name in covariates):
        return False
    if metadata is None and len(covariates) not in (0, sample_count):
        raise InputError(
            f"`covariates` has {format_count(covariates, 'string')} ({format_ids(covariates)}) for "
            f"{format_count(sample_count, 'sample')}. If they are column names, give `metadata` too. Otherwise give a "
            "value for each sample."
        )
    return len(covariates) != sample_count or (metadata is not None and set(covariates) <= set(metadata))


def build_gene_content(copy_numbers: Any, communities: Communities, min_coverage: float) -> GeneContent:
    """Validate gene copy numbers and join them to communities.

    Parameters
    ----------
    copy_numbers : DataFrame of shape (n_features, n_genes)
        The `gene_content` argument.
    communities : Communities
        The samples to score.
    min_coverage : float
        Minimum fraction of a sample's reads in features that have gene content.

    Returns
    -------
    GeneContent
    """
    if not isinstance(copy_numbers, pd.DataFrame):
        raise InputError(
            f"`gene_content` must be a DataFrame of features by genes, and not a {type(copy_numbers).__name__}."
        )
    if len(text_columns := copy_numbers.select_dtypes(exclude=["number", "bool"]).columns):
        raise InputError(
            f"Columns {format_ids(text_columns)} of `gene_content` are not numeric. Put feature IDs in the index, and "
            "drop other text columns."
        )
    copy_numbers = copy_numbers.copy(deep=False)
    copy_numbers.index = to_string_index(copy_numbers.index)
    copy_numbers.columns = to_string_index(copy_numbers.columns)
    check_gene_content(copy_numbers)
    return GeneContent(copy_numbers, communities, min_coverage)


def to_feature_ids(ids: Any) -> list[str]:
    """Convert None, one feature ID or a list of them to a list of strings."""
    if ids is None:
        return []
    return list(to_string_index(ids if types.is_list_like(ids) else [ids]))
