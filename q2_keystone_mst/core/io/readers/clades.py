"""Cumulative tables, in which a clade's row includes the rows of its descendants."""

from collections.abc import Container

import numpy as np
import pandas as pd

from ...errors import InputError, format_ids

_ROUNDING_TOLERANCE = 1e-4  # by which rounded children may exceed their parent, relative to the sample's total
_MIN_SUM_ROWS = 2  # parents equal to the sum of their children that indicate a cumulative table


def find_nearest_ancestor(path: str, separator: str, known_paths: Container[str]) -> str:
    """Return the longest proper prefix of `path` that ends at a `separator` and is in `known_paths`, or ''."""
    ancestor = path.rpartition(separator)[0]
    while ancestor and ancestor not in known_paths:
        ancestor = ancestor.rpartition(separator)[0]
    return ancestor


def subtract_descendants(values: pd.DataFrame, separator: str) -> pd.DataFrame:
    """Convert cumulative abundances to the abundance assigned directly to each clade.

    Parameters
    ----------
    values : DataFrame of shape (n_clades, n_samples)
        Indexed by lineage.
    separator : str
        Separator of the lineages' ranks.

    Returns
    -------
    DataFrame of shape (n_kept, n_samples)
        Parents with no direct abundance are removed.
    """
    direct, is_parent, tolerances = _compute_direct_abundances(values, separator)
    if len(negative := direct.index[(direct < -tolerances).any(axis=1)]):
        raise InputError(
            f"The clades {format_ids(negative, 3)} are less than the sum of their children, so the table is not "
            "cumulative as MetaPhlAn's and Kraken's are. If the rows are not cumulative, write the lineages with ';' "
            "instead of '|', under the header 'taxon'."
        )
    # Counts are exact, but a parent's very small remainder of a percentage is rounding error.
    is_rounding_error = direct.le(tolerances / 100 * (values % 1).any()) & is_parent[:, None]
    direct = direct.mask(is_rounding_error, 0).clip(lower=0)
    return direct[direct.any(axis=1) | ~is_parent]


def check_not_cumulative(values: pd.DataFrame, lineages: pd.Series, remedy: str) -> None:
    """Raise InputError if at least half of the parent rows equal the sum of their children.

    Parameters
    ----------
    values : DataFrame of shape (n_features, n_samples)
    lineages : Series of shape (n_features,)
        Separated by semicolons.
    remedy : str
        Last sentence of the message.
    """
    lineages = lineages.str.replace(r"\s*;\s*", ";", regex=True).str.replace(r"(;([a-z]?__)?)+$", "", regex=True)
    has_lineage = lineages.to_numpy() != ""
    values = values[has_lineage].set_axis(lineages[has_lineage])
    if values.index.has_duplicates or values.empty:
        return
    direct, is_parent, tolerances = _compute_direct_abundances(values, ";")
    parents = direct[is_parent & values.any(axis=1).to_numpy()]
    sum_rows = parents.index[(parents.abs() <= tolerances).all(axis=1)]
    if len(sum_rows) >= max(_MIN_SUM_ROWS, len(parents) / 2) and (parents >= -tolerances).all(axis=None):
        raise InputError(
            f"The rows {format_ids(sum_rows, 3)} are the sums of their children, so their reads would count twice. "
            + remedy
        )


def _compute_direct_abundances(values: pd.DataFrame, separator: str) -> tuple[pd.DataFrame, np.ndarray, pd.Series]:
    """Return each row minus its children, a mask of the parent rows, and each sample's rounding tolerance."""
    clades = set(values.index)
    parents = np.array([find_nearest_ancestor(clade, separator, clades) for clade in values.index], object)
    direct = values - values.groupby(parents).sum().reindex(values.index, fill_value=0)
    return direct, values.index.isin(parents), _ROUNDING_TOLERANCE * values[parents == ""].sum()
