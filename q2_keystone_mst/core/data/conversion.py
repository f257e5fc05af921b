"""Conversion of estimator inputs: feature tables, and values for each sample or feature.

BIOM tables and AnnData objects are recognized by their attributes, so neither library is imported.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, check_unique_ids, format_count, format_ids
from .tables import Table, check_not_transposed, to_string_index

TableLike = Any  # a DataFrame with samples as rows, a biom.Table, an AnnData or a Table


def to_table(data: TableLike, drop_empty_samples: bool = False) -> Table:
    """Convert a feature table to a `Table`, without densifying or modifying it.

    Parameters
    ----------
    data : DataFrame, biom.Table, AnnData or Table
        Counts, relative abundances or presence. A DataFrame has samples as rows, and numeric or boolean columns,
        which may be sparse or nullable. An AnnData's values are taken from `X`.
    drop_empty_samples : bool
        Remove empty samples instead of raising an error.

    Returns
    -------
    Table
        Sorted by ID, with IDs converted to strings and all-zero features removed.

    Raises
    ------
    InputError
        If `data` has another type, duplicate IDs, an empty sample, or values that are not abundances.
    """
    if isinstance(data, Table):
        return data
    if isinstance(data, pd.DataFrame):
        return Table.from_frame(data, drop_empty_samples)
    samples, features = get_table_ids(data)
    if hasattr(data, "matrix_data"):
        return Table.build(data.matrix_data.T, samples, features, drop_empty_samples=drop_empty_samples)
    if data.X is None:
        raise InputError("The AnnData has no `X`. Assign the layer with the abundances to it.")
    values = data.to_memory().X if data.isbacked else data.X
    return Table.build(values, samples, features, drop_empty_samples=drop_empty_samples)


def get_table_ids(data: TableLike) -> tuple[pd.Index, pd.Index]:
    """Return a table's IDs as strings, in the order of the input.

    Parameters
    ----------
    data : DataFrame, biom.Table, AnnData or Table

    Returns
    -------
    samples : Index of shape (n_samples,)
    features : Index of shape (n_features,)
    """
    if isinstance(data, Table):
        return data.samples, data.features
    if isinstance(data, pd.DataFrame):
        return to_string_index(data.index), to_string_index(data.columns)
    if hasattr(data, "matrix_data"):
        return to_string_index(data.ids("sample")), to_string_index(data.ids("observation"))
    if hasattr(data, "obs_names"):
        return to_string_index(data.obs_names), to_string_index(data.var_names)
    raise InputError(
        f"The table must be a DataFrame with samples as rows, a biom.Table or an AnnData, not {type(data).__name__}. "
        "To use an array, pass `pandas.DataFrame(array, index=sample_ids, columns=feature_ids)`."
    )


def align_sample_values(values: Any, data: TableLike, name: str) -> Any:
    """Index per-sample values by the sample IDs of a table.

    Parameters
    ----------
    values : Series, DataFrame, mapping, array-like or None
        A Series, DataFrame or mapping is matched by ID. It may have additional or missing IDs: coverage is checked
        where the values are used. An array-like of shape (n_samples,) or (n_samples, n_columns) is matched by position.
    data : DataFrame, biom.Table, AnnData or Table
        The table as the user passed it, because `to_table` reorders the samples.
    name : str
        Parameter name, for error messages and as the name of an unnamed Series.

    Returns
    -------
    Series, DataFrame or None
        Indexed by string IDs, with NumPy dtypes. None if `values` is None.

    Raises
    ------
    InputError
        If IDs are duplicated, the length of an array-like is wrong, or the IDs show that the table is transposed.
    """
    return _align_values(values, data, name, "sample")


def align_feature_values(values: Any, data: TableLike, name: str) -> Any:
    """Index per-feature values, such as a taxonomy, by the feature IDs of a table.

    Parameters
    ----------
    values : Series, DataFrame, mapping, array-like or None
        Matched by ID or by position, as in `align_sample_values`.
    data : DataFrame, biom.Table, AnnData or Table
        The table as the user passed it, because `to_table` reorders and removes features.
    name : str
        Parameter name, for error messages and as the name of an unnamed Series.

    Returns
    -------
    Series, DataFrame or None
        Indexed by string IDs, with NumPy dtypes. None if `values` is None.
    """
    return _align_values(values, data, name, "feature")


def _align_values(values: Any, data: TableLike, name: str, axis: str) -> Any:
    if values is None:
        return None
    samples, features = get_table_ids(data)
    table_ids = samples if axis == "sample" else features
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if not isinstance(values, pd.Series | pd.DataFrame):
        values = _label_by_position(values, table_ids, name, axis)
    ids = to_string_index(values.index, values.index.name)
    check_unique_ids(ids, f"{axis} IDs of `{name}`")
    if isinstance(values.index, pd.RangeIndex) and not table_ids.isin(ids).any():
        raise InputError(
            f"`{name}` is indexed by row number, but the table's {axis} IDs are {format_ids(table_ids, 3)}. "
            f"Index it by {axis} ID, or pass a list or array to match by position."
        )
    check_not_transposed(samples, features, ids, axis, name)
    if isinstance(values, pd.Series):
        return _to_numpy_dtype(values).set_axis(ids).rename(name if values.name is None else values.name)
    if not all(isinstance(dtype, np.dtype) for dtype in values.dtypes):
        values = pd.concat([_to_numpy_dtype(column) for _, column in values.items()], axis=1)
    return values.set_axis(ids).rename(columns=str)


def _label_by_position(values: Any, table_ids: pd.Index, name: str, axis: str) -> pd.Series | pd.DataFrame:
    shape = np.asarray(values, dtype=object).shape
    if len(shape) not in (1, 2) or shape[0] != len(table_ids):
        received = f"has shape {shape}" if shape else f"is {values!r}"
        raise InputError(
            f"`{name}` {received}, but the table has {format_count(table_ids, axis)}. "
            f"Pass one value for each {axis}, or a Series indexed by {axis} ID."
        )
    return pd.Series(values, table_ids) if len(shape) == 1 else pd.DataFrame(values, table_ids)


def _to_numpy_dtype(column: pd.Series) -> pd.Series:
    """Convert a categorical, string, sparse or nullable column, with NaN for missing values."""
    if isinstance(column.dtype, np.dtype):
        return column
    values = column.astype(object).where(column.notna().to_numpy(bool), np.nan)
    return values if isinstance(column.dtype, pd.CategoricalDtype) else values.infer_objects()
