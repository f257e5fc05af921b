"""Conversion between QIIME 2's views and the core's types."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import biom
import numpy as np
import pandas as pd
import qiime2
from scipy import sparse

from ..core.data.tables import Table
from ..core.errors import InputError, format_ids
from ..core.keystones.models.habitats import AssemblyModel

if TYPE_CHECKING:
    from ..core.keystones.estimator import KeystoneEstimator


def create_estimator(model: AssemblyModel | None = None, **parameters: Any) -> "KeystoneEstimator":
    """Create a `KeystoneEstimator`, fitted if `model` is given. It is imported here because it imports torch."""
    from ..core.keystones.estimator import KeystoneEstimator

    return KeystoneEstimator(**parameters) if model is None else KeystoneEstimator.from_model(model, **parameters)


def use_compute_resources(device: str, threads: int) -> AbstractContextManager:
    """Call `compute.use_compute_resources`, which is imported here because it imports torch."""
    from ..core import compute

    return compute.use_compute_resources(device, threads)


def column_to_series(column: qiime2.MetadataColumn | None) -> Any:
    """Convert an optional metadata column to a Series by sample ID."""
    return None if column is None else column.to_series()


def metadata_to_frame(metadata: qiime2.Metadata | None) -> Any:
    """Convert optional metadata to a DataFrame by sample ID."""
    return None if metadata is None else metadata.to_dataframe()


def get_checked_sample_ids(table: qiime2.Artifact, metadata: qiime2.Metadata | None) -> pd.Index:
    """Return a table's sample IDs, after checking its orientation against the metadata."""
    abundances = table.view(Table)
    if metadata is not None:
        abundances.check_orientation(samples=pd.Index(metadata.ids))
    return abundances.samples


def check_categorical_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Return biome columns with dtype object. Reject numeric ones, in which QIIME 2 has merged labels 1 and 01."""
    if numeric_columns := [name for name in frame.select_dtypes("number") if frame[name].notna().any()]:
        raise InputError(
            f"Metadata columns {format_ids(numeric_columns)} were read as numbers, which merges the biomes 1 and 01. "
            "Mark them as categorical in a `#q2:types` row under the header."
        )
    return frame.astype(object)


def get_biome_labels(column: qiime2.MetadataColumn) -> pd.Series:
    """Convert a metadata column of biomes to a Series of strings."""
    return check_categorical_columns(column.to_dataframe()).iloc[:, 0]


def matrix_to_biom(values: sparse.spmatrix | np.ndarray, samples: pd.Index, features: pd.Index) -> biom.Table:
    """Convert `values` of shape (n_samples, n_features) to a BIOM table."""
    return biom.Table(sparse.csr_matrix(values.T), list(features), list(samples))


def table_to_biom(table: Table) -> biom.Table:
    """Convert a `Table` to a BIOM table."""
    return matrix_to_biom(table.values, table.samples, table.features)
