"""Sparse products and sums whose result is the same on every run, on either device.

On a GPU, `index_add` and `torch.sparse` sum in an order that depends on thread timing. `embedding_bag` and
`segment_reduce` do not.
"""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ....compute import get_chunk_size, split_range


class SparsePattern:
    """Positions of the entries of a sparse matrix. A matrix with this pattern is a tensor of shape (n_entries,).

    Parameters
    ----------
    rows, columns : Tensor of shape (n_entries,)
        Indices of the entries. `rows` must be sorted.
    shape : tuple of int
        (n_rows, n_columns).
    """

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.shape = shape
        self.rows = rows.int()
        self.columns = columns.int()
        sorted_columns, column_order = self.columns.sort(stable=True)
        self._column_order = column_order.int()
        self._rows_by_column = self.rows.index_select(0, self._column_order)
        self._row_offsets = _find_offsets(self.rows, shape[0])
        self._column_offsets = _find_offsets(sorted_columns, shape[1])
        self.column_counts = self._column_offsets.diff().float()

    @cached_property
    def _flat_indices(self) -> Tensor:
        return self.rows.long() * self.shape[1] + self.columns

    def multiply(self, dense: Tensor, values: Tensor | None = None) -> Tensor:
        """Multiply the matrix `values` (ones by default) by `dense` (n_columns, k), giving shape (n_rows, k)."""
        return _multiply(self.columns, self._row_offsets, values, dense)

    def multiply_transposed(self, dense: Tensor, values: Tensor | None = None) -> Tensor:
        """Multiply the transpose of `values` (ones by default) by `dense` (n_rows, k), giving shape (n_columns, k)."""
        weights = None if values is None else values.index_select(0, self._column_order)
        return _multiply(self._rows_by_column, self._column_offsets, weights, dense)

    def sum_rows(self, values: Tensor) -> Tensor:
        """Sum each row of `values`, giving shape (n_rows,)."""
        return torch.segment_reduce(values, "sum", offsets=self._row_offsets, unsafe=True)

    def sum_columns(self, values: Tensor) -> Tensor:
        """Sum each column of `values`, giving shape (n_columns,)."""
        sorted_values = values.index_select(0, self._column_order)
        return torch.segment_reduce(sorted_values, "sum", offsets=self._column_offsets, unsafe=True)

    def average_columns(self, values: Tensor) -> Tensor:
        """Average the entries of each column of `values`, giving shape (n_columns,). An empty column gives 0."""
        return self.sum_columns(values) / self.column_counts.clamp(min=1)

    def center_columns(self, values: Tensor) -> Tensor:
        """Subtract from each entry of `values` the mean of its column's entries."""
        return values - self.expand_columns(self.average_columns(values))

    def expand_rows(self, row_values: Tensor) -> Tensor:
        """Give each entry its row's value in `row_values` (n_rows,)."""
        return row_values.index_select(0, self.rows)

    def expand_columns(self, column_values: Tensor) -> Tensor:
        """Give each entry its column's value in `column_values` (n_columns,)."""
        return column_values.index_select(0, self.columns)

    def gather(self, dense: Tensor) -> Tensor:
        """Give each entry its value in `dense` (n_rows, n_columns)."""
        return dense.flatten().index_select(0, self._flat_indices)

    def to_dense(self, values: Tensor | None = None) -> Tensor:
        """Convert `values` (ones by default) to shape (n_rows, n_columns)."""
        dense = torch.zeros(self.shape, device=self.rows.device)
        dense.view(-1)[self._flat_indices] = 1 if values is None else values
        return dense


def _multiply(indices: Tensor, offsets: Tensor, values: Tensor | None, dense: Tensor) -> Tensor:
    """Multiply a CSR matrix by `dense`, in tiles of columns so that the rows that it reads stay in the cache."""
    product = dense.new_empty(len(offsets) - 1, dense.shape[1])
    for tile in split_range(dense.shape[1], get_chunk_size(dense.device) // 1024):
        columns = dense[:, tile].contiguous()
        product[:, tile] = embedding_bag(indices, columns, offsets[:-1], mode="sum", per_sample_weights=values)
    return product


def _find_offsets(sorted_indices: Tensor, size: int) -> Tensor:
    boundaries = torch.arange(size + 1, dtype=torch.int32, device=sorted_indices.device)
    return torch.searchsorted(sorted_indices, boundaries, out_int32=True)
