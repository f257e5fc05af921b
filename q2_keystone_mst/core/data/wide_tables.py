"""Results for several strata (habitats or groups) in one table.

A table that views as metadata has one row for each feature, so a stratum's columns are named `column[stratum]`.
"""

import pandas as pd

UNNAMED = ""  # the only stratum of an unstratified analysis


def join_by_stratum(
    tables: dict[str, pd.DataFrame], order: list[str], ascending: list[bool], label: str
) -> pd.DataFrame:
    """Join the tables of several strata into one row for each feature.

    Parameters
    ----------
    tables : dict of str to DataFrame
        Each stratum's table, indexed by feature ID. A table under the key `UNNAMED` is returned unchanged.
    order : list of str
        Columns to sort by.
    ascending : list of bool
        Sort direction of each column in `order`.
    label : str
        Name of the column for the stratum in which a feature sorts first.

    Returns
    -------
    DataFrame
        The unsuffixed columns are from that stratum. With several strata, each one's suffixed columns follow.
    """
    if UNNAMED in tables:
        return tables[UNNAMED]
    stacked = pd.concat([table.assign(**{label: stratum}) for stratum, table in tables.items()])
    stacked = stacked.sort_values(order, ascending=ascending, kind="stable")
    first_rows = stacked[~stacked.index.duplicated()]
    if len(tables) == 1:
        return first_rows
    return first_rows.join([table.add_suffix(f"[{stratum}]") for stratum, table in tables.items()])


def split_by_stratum(table: pd.DataFrame, label: str) -> dict[str, pd.DataFrame]:
    """Invert `join_by_stratum`.

    Parameters
    ----------
    table : DataFrame
        A joined table.
    label : str
        Name of its stratum column.

    Returns
    -------
    dict of str to DataFrame
        Each stratum's table, without the features that have no numeric value in it.
    """
    columns = [name for name in table if name == strip_stratum_suffix(name) != label]
    prefix = f"{columns[0]}["
    strata = [name[len(prefix) : -1] for name in table if name.startswith(prefix)]
    if not strata:
        return {table[label].iloc[0] if label in table else UNNAMED: table[columns]}
    tables = {}
    for stratum in strata:
        subset = table[[f"{column}[{stratum}]" for column in columns]].set_axis(columns, axis=1)
        tables[stratum] = subset[subset.select_dtypes("number").notna().any(axis=1)]
    return tables


def concatenate_strata(tables: dict[str, pd.DataFrame], label: str) -> pd.DataFrame:
    """Concatenate the rows of tables that have no key.

    Parameters
    ----------
    tables : dict of str to DataFrame
        Each stratum's table.
    label : str
        Name of the added stratum column. The `UNNAMED` stratum gets none.

    Returns
    -------
    DataFrame
    """
    labelled = [table if stratum == UNNAMED else table.assign(**{label: stratum}) for stratum, table in tables.items()]
    return pd.concat(labelled, ignore_index=True)


def strip_stratum_suffix(column: str) -> str:
    """Return a column name without its `[stratum]` suffix."""
    return column.partition("[")[0]
