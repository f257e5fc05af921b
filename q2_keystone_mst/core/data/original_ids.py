"""Relabelling of results with the caller's IDs, which `Table` has sorted and converted to strings."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .conversion import TableLike, get_table_ids


def restore_sample_index(result: pd.DataFrame, data: TableLike) -> pd.DataFrame:
    """Give a result the sample IDs and row order of the input table.

    Parameters
    ----------
    result : DataFrame of shape (n_rows, n_columns)
        Indexed by string sample ID. Samples may be missing or repeated.
    data : DataFrame, biom.Table, AnnData or Table
        The table as the caller passed it.

    Returns
    -------
    DataFrame of shape (n_rows, n_columns)
        The rows of one sample keep their order.
    """
    string_ids, _ = get_table_ids(data)
    sample_ids = data.index if isinstance(data, pd.DataFrame) else pd.Index(list(string_ids))
    positions = string_ids.get_indexer(result.index)
    order = np.argsort(positions, kind="stable")
    return result.iloc[order].set_axis(sample_ids[positions[order]])


def restore_feature_ids(ids: pd.Index, data: TableLike) -> pd.Index:
    """Map string feature IDs to those of the input table.

    Parameters
    ----------
    ids : Index of shape (n_ids,)
        IDs that `data` lacks are unchanged.
    data : DataFrame, biom.Table, AnnData or Table
        The table as the caller passed it.

    Returns
    -------
    Index of shape (n_ids,)
    """
    original_ids = dict(zip(get_table_ids(data)[1], data.columns)) if isinstance(data, pd.DataFrame) else {}
    codes, unique_ids = ids.factorize()
    restored_ids = [original_ids.get(string_id, string_id) for string_id in unique_ids]
    return pd.Index(restored_ids, name=ids.name, tupleize_cols=False)[codes]


def restore_id_columns(result: pd.DataFrame, data: TableLike, feature_columns: Sequence[str]) -> pd.DataFrame:
    """Give a result in long form the IDs of the input table.

    Parameters
    ----------
    result : DataFrame of shape (n_rows, n_columns)
        If it has the column `sample_id`, its rows are also put in the table's sample order.
    data : DataFrame, biom.Table, AnnData or Table
        The table as the caller passed it.
    feature_columns : sequence of str
        The columns that hold feature IDs.

    Returns
    -------
    DataFrame of shape (n_rows, n_columns)
        With a default index.
    """
    if "sample_id" in result:
        result = restore_sample_index(result.set_axis(pd.Index(result["sample_id"])), data)
        result = result.assign(sample_id=result.index.to_flat_index())
    restored = {column: restore_feature_ids(pd.Index(result[column]), data) for column in feature_columns}
    return result.reset_index(drop=True).assign(**restored)
