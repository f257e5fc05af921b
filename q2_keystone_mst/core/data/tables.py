"""A validated sparse feature table in canonical order, and helpers for IDs and sparse matrices."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..errors import InputError, check_ids_present, check_unique_ids, format_count, format_ids

# Tables that are not from sequencing have arbitrarily small values. Above this depth, sampling noise is negligible.
_MAX_DEPTH = 1e7
_MAX_ID_DIGITS = 15  # that a float, and QIIME 2's metadata files, preserve
_BLOCK_SIZE = 2**22  # elements processed at a time, which bounds temporary arrays
_DECIMAL_PATTERN = r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*"


@dataclass(frozen=True)
class Table:
    """A feature table sorted by ID on both axes, with no empty sample and no all-zero feature.

    Attributes
    ----------
    values : csr_matrix of shape (n_samples, n_features)
        Abundances. Every stored value is positive.
    samples : Index of shape (n_samples,)
    features : Index of shape (n_features,)
    """

    values: sparse.csr_matrix
    samples: pd.Index
    features: pd.Index

    @classmethod
    def build(
        cls, values: Any, samples: Any, features: Any, copy: bool = True, drop_empty_samples: bool = False
    ) -> Table:
        """Validate and sort a matrix of abundances, and remove its all-zero features.

        Parameters
        ----------
        values : array-like or sparse matrix of shape (n_samples, n_features)
        samples, features : iterable
            IDs, which are converted to strings.
        copy : bool
            If False, the buffers of a CSR matrix may be reused and modified.
        drop_empty_samples : bool
            Remove empty samples instead of raising an error, unless all are empty.

        Returns
        -------
        Table

        Raises
        ------
        InputError
            If an axis or a sample is empty, IDs are duplicated, or a value is negative or not finite.
        """
        samples = to_string_index(samples)
        features = to_string_index(features)
        if samples.empty or features.empty:
            raise InputError("The table has no samples or no features. Check the filters that produced it.")
        check_unique_ids(samples, "sample IDs")
        check_unique_ids(features, "feature IDs")
        shares_buffers = sparse.issparse(values) and values.format == "csr"
        matrix = sparse.csr_matrix(values, dtype=np.float64) if sparse.issparse(values) else _sparsify(values)
        if drop_empty_samples and (is_nonempty := sum_rows(abs(matrix)) != 0).any():
            matrix, samples = matrix[is_nonempty], samples[is_nonempty]
        _check_abundances(matrix, samples, features)
        if (copy and shares_buffers) or not samples.is_monotonic_increasing:
            samples, row_order = samples.sort_values(return_indexer=True)
            matrix = matrix[row_order]

        matrix.eliminate_zeros()
        nonzero_columns = np.flatnonzero(sum_columns(matrix))
        column_order = nonzero_columns[features[nonzero_columns].argsort()]
        new_indices = np.zeros(len(features), matrix.indices.dtype)
        new_indices[column_order] = np.arange(len(column_order))
        for block in _split_blocks(matrix.indices):
            block[:] = new_indices[block]
        matrix = sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), (len(samples), len(column_order)))
        matrix.sum_duplicates()
        return cls(matrix, samples, features[column_order])

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, drop_empty_samples: bool = False) -> Table:
        """Build a table from a DataFrame.

        Parameters
        ----------
        frame : DataFrame of shape (n_samples, n_features)
            Numeric or boolean columns, which may be sparse or nullable.
        drop_empty_samples : bool
            As in `build`.

        Returns
        -------
        Table
        """
        if (frame.dtypes == "object").any():
            frame = frame.infer_objects()
        non_numeric = [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]
        if non_numeric and len(frame):
            raise InputError(
                f"The table has {format_count(non_numeric, 'non-numeric column')}: {format_ids(non_numeric)}. Use the "
                "sample IDs as the index, remove metadata columns, and convert abundances to numbers."
            )
        dtypes = set(frame.dtypes)
        is_sparse = len(dtypes) == 1 and getattr(dtypes.pop(), "fill_value", None) == 0
        values = frame.sparse.to_coo() if is_sparse else frame
        return cls.build(values, frame.index, frame.columns, drop_empty_samples=drop_empty_samples)

    def __len__(self) -> int:
        return len(self.samples)

    @cached_property
    def totals(self) -> np.ndarray:
        """Sum of each sample's values, of shape (n_samples,)."""
        return sum_rows(self.values)

    @cached_property
    def relative_abundances(self) -> sparse.csr_matrix:
        """Values divided by their sample's total, of shape (n_samples, n_features)."""
        data = np.repeat(self.totals, np.diff(self.values.indptr))
        np.divide(self.values.data, data, out=data)
        return sparse.csr_matrix((data, self.values.indices, self.values.indptr), self.values.shape)

    @cached_property
    def detection_limits(self) -> np.ndarray:
        """Smallest nonzero relative abundance of each sample, of shape (n_samples,)."""
        return np.minimum.reduceat(self.values.data, self.values.indptr[:-1]) / self.totals

    @cached_property
    def depths(self) -> np.ndarray:
        """Sequencing depth of each sample if its rarest taxon has one read. It is independent of the units."""
        return np.round(1 / np.maximum(self.detection_limits, 1 / _MAX_DEPTH), 3)

    @cached_property
    def has_counts(self) -> np.ndarray:
        """Whether all values of a sample are integers, of shape (n_samples,)."""
        is_integer = np.concatenate([block == np.floor(block) for block in _split_blocks(self.values.data)])
        return np.logical_and.reduceat(is_integer, self.values.indptr[:-1])

    @property
    def is_count_table(self) -> bool:
        """Whether all values are integers."""
        return bool(self.has_counts.all())

    @property
    def is_relative_frequency_table(self) -> bool:
        """Whether the values are fractions that sum to 1 in each sample."""
        return not self.is_count_table and np.allclose(self.totals, 1, atol=1e-3)

    @property
    def read_counts(self) -> np.ndarray:
        """Reads of each sample: its total if it has counts, and otherwise its entry in `depths`."""
        return np.where(self.has_counts, self.totals, self.depths)

    def sum_relative_abundances(self, feature_mask: np.ndarray) -> np.ndarray:
        """Sum the relative abundances of some features, without materializing `relative_abundances`.

        Parameters
        ----------
        feature_mask : ndarray of bool, of shape (n_features,)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return (self.values @ feature_mask) / self.totals

    def compute_mean_abundances(self) -> np.ndarray:
        """Return the mean relative abundance of each feature, of shape (n_features,)."""
        return self.values.T @ (1 / self.totals) / len(self)

    def take(self, rows: np.ndarray) -> Table:
        """Select samples by position.

        Parameters
        ----------
        rows : ndarray of int, or of bool with shape (n_samples,)

        Returns
        -------
        Table
            Sorted by ID, without the features that are absent from the selected samples.
        """
        return Table.build(self.values[rows], self.samples[rows], self.features, copy=False)

    def select_samples(self, samples: pd.Index) -> Table:
        """Select samples by ID. All of `samples` must be in the table."""
        return self.take(self.samples.get_indexer(samples))

    def get_labels(self, column: pd.Series) -> pd.Series:
        """Look up each sample's label, such as its group or habitat.

        Parameters
        ----------
        column : Series
            Metadata values by sample ID. It must have a value for every sample of the table.

        Returns
        -------
        Series of str, of shape (n_samples,)
        """
        self.check_orientation(samples=column.index)
        check_ids_present(self.samples, column.index, "sample", "the metadata")
        check_numeric_ids(column.reindex(self.samples))
        return get_sample_labels(self.samples, column)

    def check_orientation(self, samples: pd.Index | None = None, features: pd.Index | None = None) -> None:
        """Raise InputError if another input's `samples` or `features` match the table's opposite axis."""
        for ids, axis in ((samples, "sample"), (features, "feature")):
            if ids is not None:
                check_not_transposed(self.samples, self.features, ids, axis)

    def to_frame(self) -> pd.DataFrame:
        """Return the values as a dense DataFrame of shape (n_samples, n_features)."""
        return pd.DataFrame(self.values.toarray(), index=self.samples, columns=self.features)


def check_not_transposed(samples: pd.Index, features: pd.Index, ids: pd.Index, axis: str, name: str = "") -> None:
    """Check a table's orientation against the IDs of another input.

    Parameters
    ----------
    samples, features : Index
        The table's IDs.
    ids : Index
        The IDs of the other input.
    axis : {"sample", "feature"}
        The axis that `ids` should match.
    name : str, optional
        The parameter that `ids` came from, which may have been passed in the wrong position.

    Raises
    ------
    InputError
        If `ids` covers less than half of that axis, and more than half of the other.
    """
    expected, opposite = (samples, features) if axis == "sample" else (features, samples)
    if expected.isin(ids).sum() < len(expected) / 2 and opposite.isin(ids).sum() > len(opposite) / 2:
        alternative = f" If it is not transposed, `{name}` lacks {axis} IDs: check the order of the arguments."
        raise InputError(
            f"The table is transposed: its samples are {format_ids(samples, 3)} and its features "
            f"{format_ids(features, 3)}, whereas the other inputs have {axis}s such as "
            f"{format_ids(opposite[opposite.isin(ids)], 3)}. Run `qiime feature-table transpose` on it, or in Python "
            f"call its `transpose` method.{alternative if name else ''}"
        )


def parse_numbers(texts: pd.Series) -> pd.Series:
    """Parse a Series of strings as floats, with NaN where a string is not a decimal number."""
    # `pd.to_numeric` crashes pandas 2.3 on a hash such as 5e2476151592df4e.
    return texts.where(texts.str.fullmatch(_DECIMAL_PATTERN)).astype(float)


def is_integer_valued(values: np.ndarray) -> bool:
    """Return whether no element of `values` has a fractional part."""
    return not (values % 1).any()


def check_numeric_ids(column: pd.Series) -> None:
    """Reject a column of IDs that was parsed as numbers, if distinct IDs may have become equal.

    QIIME 2 parses a numeric column to floats before a plugin sees it, which merges 1.1 with 1.10, and long integers
    with their neighbours. The original text is not recoverable.

    Parameters
    ----------
    column : Series
        Metadata values by sample ID. Missing values are ignored.

    Raises
    ------
    InputError
        If the column has a float dtype, and a value has a fractional part or more than 15 digits.
    """
    if not pd.api.types.is_float_dtype(column):
        return
    ambiguous = column[(column % 1 > 0) | (column.abs() >= 10**_MAX_ID_DIGITS)]
    if len(ambiguous):
        raise InputError(
            f"Metadata column {column.name!r} holds IDs but was read as numbers, which merges IDs such as 1.1 and "
            f"1.10, or IDs of over {_MAX_ID_DIGITS} digits. Samples {format_ids(ambiguous.index)} have the values "
            f"{format_ids(ambiguous.unique())}. Mark the column as categorical in a `#q2:types` row under the header, "
            "or in Python pass strings."
        )


def get_sample_labels(samples: pd.Index, column: pd.Series) -> pd.Series:
    """Look up the values of a metadata column as strings.

    Parameters
    ----------
    samples : Index of shape (n_samples,)
    column : Series
        Metadata values by sample ID. A missing value for one of `samples` raises InputError.

    Returns
    -------
    Series of str, of shape (n_samples,)
    """
    values = column.reindex(samples)
    missing = samples[values.isna().to_numpy()]
    if len(missing):
        raise InputError(
            f"Metadata column {column.name!r} has no value for {format_count(missing, 'sample')}: "
            f"{format_ids(missing)}. Fill it in, or filter those samples out."
        )
    return values.astype(str)


def get_optional_index(data: pd.Series | pd.DataFrame | None) -> pd.Index | None:
    """Return the index of `data`, or None if `data` is None."""
    return None if data is None else data.index


def to_string_index(ids: Any, name: str | None = None) -> pd.Index:
    """Convert an iterable of IDs to an Index of Python strings."""
    return pd.Index([str(value) for value in ids], dtype=object, name=name)


def sum_rows(matrix: sparse.spmatrix) -> np.ndarray:
    """Return the sum of each row of a sparse matrix, of shape (n_rows,)."""
    return np.asarray(matrix.sum(axis=1)).ravel()


def sum_columns(matrix: sparse.spmatrix) -> np.ndarray:
    """Return the sum of each column of a sparse matrix, of shape (n_columns,)."""
    return np.asarray(matrix.sum(axis=0)).ravel()


def get_row_indices(matrix: sparse.csr_matrix) -> np.ndarray:
    """Return the row index of each stored value of a CSR matrix, of shape (nnz,)."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def replace_nonzero_values(matrix: sparse.csr_matrix, data: np.ndarray) -> sparse.csr_matrix:
    """Build a matrix with the same sparsity pattern and other values.

    Parameters
    ----------
    matrix : csr_matrix of shape (n_rows, n_columns)
    data : ndarray of shape (nnz,)
        In the order of `matrix.data`.

    Returns
    -------
    csr_matrix of shape (n_rows, n_columns)
    """
    return sparse.csr_matrix((data, matrix.indices.copy(), matrix.indptr.copy()), shape=matrix.shape)


def normalize_rows(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    """Return a copy of a CSR matrix in which every row with a positive sum is scaled to sum to 1."""
    totals = sum_rows(matrix)
    divisors = np.repeat(np.where(totals > 0, totals, 1), np.diff(matrix.indptr))
    return replace_nonzero_values(matrix, matrix.data / divisors)


def build_alignment_matrix(source_ids: pd.Index, target_ids: pd.Index) -> sparse.csr_matrix:
    """Build the matrix that reorders columns by ID when it multiplies from the right.

    Parameters
    ----------
    source_ids : Index of shape (n_source,)
    target_ids : Index of shape (n_target,)

    Returns
    -------
    csr_matrix of shape (n_source, n_target)
        A source ID that is not in `target_ids` has an all-zero row.
    """
    return build_indicator_matrix(target_ids.get_indexer(source_ids), len(target_ids))


def build_indicator_matrix(columns: np.ndarray, column_count: int) -> sparse.csr_matrix:
    """Build a one-hot matrix.

    Parameters
    ----------
    columns : ndarray of int, of shape (n_rows,)
        The column of each row's 1. A negative index gives an all-zero row.
    column_count : int

    Returns
    -------
    csr_matrix of float32, of shape (n_rows, column_count)
    """
    rows = np.flatnonzero(columns >= 0)
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_matrix((ones, (rows, columns[rows])), shape=(len(columns), column_count))


def _split_blocks(values: np.ndarray) -> list[np.ndarray]:
    return np.array_split(values, len(values) // _BLOCK_SIZE + 1)


def _sparsify(values: Any) -> sparse.csr_matrix:
    """Convert a dense array or DataFrame in row blocks: SciPy's temporaries are several times a block's size."""
    frame = pd.DataFrame(values)
    step = max(1, _BLOCK_SIZE // frame.shape[1])
    blocks = (frame.iloc[start : start + step].astype(float).to_numpy() for start in range(0, len(frame), step))
    return sparse.vstack([sparse.csr_matrix(block) for block in blocks], format="csr")


def _check_abundances(matrix: sparse.csr_matrix, samples: pd.Index, features: pd.Index) -> None:
    # NaN propagates through the minimum and maximum, which need no temporary array.
    if not 0 <= matrix.data.min(initial=0) <= matrix.data.max(initial=0) < np.inf:
        is_invalid = ~np.isfinite(matrix.data) | (matrix.data < 0)
        raise InputError(
            f"The table has {format_count(int(is_invalid.sum()), 'negative, infinite or NaN value')}, in samples "
            f"{format_ids(samples[np.unique(get_row_indices(matrix)[is_invalid])])} and features "
            f"{format_ids(features[np.unique(matrix.indices[is_invalid])])}. Give counts or relative abundances, "
            "not transformed values, and write 0 for an absent feature."
        )
    empty_samples = samples[sum_rows(matrix) == 0]
    if len(empty_samples):
        raise InputError(
            f"The table has {format_count(empty_samples, 'empty sample')}: {format_ids(empty_samples)}. "
            "Remove empty samples, for example with `qiime feature-table filter-samples --p-min-features 1`."
        )
