"""Conversion of the estimators' label arguments: one label for each sample, and a lineage for each feature."""

from typing import Any

import pandas as pd

from ..errors import InputError, format_ids
from .conversion import TableLike, align_feature_values, align_sample_values


def align_labels(values: Any, counts: TableLike, name: str) -> pd.Series | None:
    """Align one label for each sample, such as its subject or habitat, with a table.

    Parameters
    ----------
    values : array-like of shape (n_samples,) or (n_samples, 1), qiime2.MetadataColumn or None
        Aligned as in `align_sample_values`.
    counts : table of shape (n_samples, n_features)
        The table as the caller passed it.
    name : str
        Parameter name, for error messages and an unnamed column.

    Returns
    -------
    Series or None
        Indexed by string sample ID. Empty strings are missing values, as in QIIME 2 metadata.
    """
    if values is None:
        return None
    if hasattr(values, "to_dataframe"):
        values = values.to_dataframe()
    frame = pd.DataFrame(align_sample_values(values, counts, name))
    if frame.shape[1] != 1:
        raise InputError(f"`{name}` must be one column, but has the columns {format_ids(frame)}. Select one.")
    labels = frame.iloc[:, 0]
    return labels.mask(labels.isin([""]))


def align_taxonomy(taxonomy: Any, counts: TableLike) -> pd.Series | None:
    """Convert a taxonomy to lineage strings by feature ID.

    Parameters
    ----------
    taxonomy : Series, DataFrame, mapping, array-like of shape (n_features,) or None
        A DataFrame needs the column `Taxon`. Its feature IDs are the column `Feature ID`, or else the index.
    counts : table of shape (n_samples, n_features)
        The table as the caller passed it.

    Returns
    -------
    Series or None
    """
    if isinstance(taxonomy, pd.DataFrame) and "Feature ID" in taxonomy:
        taxonomy = taxonomy.set_index("Feature ID")
    lineages = align_feature_values(taxonomy, counts, "taxonomy")
    if lineages is None:
        return None
    if isinstance(lineages, pd.DataFrame):
        if "Taxon" not in lineages:
            raise InputError(
                f"`taxonomy` has no column 'Taxon', only {format_ids(lineages.columns)}. Pass a Series of lineages. "
                "If there is a column for each rank, join them with ';'."
            )
        lineages = lineages["Taxon"]
    if len(invalid := [key for key, lineage in lineages.dropna().items() if not isinstance(lineage, str)]):
        raise InputError(
            f"`taxonomy` has values that are not strings, for features {format_ids(invalid)}. Pass lineages such as "
            "'k__Bacteria; p__Firmicutes'."
        )
    return lineages.astype(object)
