import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from q2_keystone_mst.core.data.tables import Table
from tests.helpers import assert_input_error

FRAME = pd.DataFrame([[1.0, 0, 3], [2, 0, 2]], ["s2", "s1"], ["c", "zero", "a"])


def test_is_sorted_and_drops_all_zero_features():
    table = Table.from_frame(FRAME)
    assert (list(table.samples), list(table.features)) == (["s1", "s2"], ["a", "c"])
    assert table.relative_abundances.toarray().tolist() == [[0.5, 0.5], [0.75, 0.25]]


@pytest.mark.parametrize("value", [np.nan, np.inf, -1])
def test_rejects_values_that_are_not_abundances(value):
    with assert_input_error("'s2'", "'a'", "counts or relative"):
        Table.from_frame(FRAME.replace(3, value))


def test_rejects_empty_samples_and_duplicate_ids():
    with assert_input_error("'s1'", "filter-samples"):
        Table.from_frame(FRAME.replace(2, 0))
    with assert_input_error("'c'", "more than once"):
        Table.from_frame(FRAME.rename(columns={"a": "c"}))


def test_partial_overlap_is_described_from_both_sides():
    with assert_input_error("1 of the table's 2 samples", "'s2'", "2 of the 3 IDs", "'x', 'y'"):
        Table.from_frame(FRAME).get_labels(pd.Series("gut", ["s1", "x", "y"]))
    with assert_input_error("'site'", "'s2'"):
        Table.from_frame(FRAME).get_labels(pd.Series(["gut", np.nan], ["s1", "s2"], name="site"))


@pytest.mark.parametrize("ids", [("1.1", "1.10"), ("20240101123456780", "20240101123456781")])
def test_numeric_ids_that_parsing_can_merge_are_rejected(ids):
    table = Table.from_frame(FRAME)
    column = pd.Series(ids, ["s1", "s2"], name="subject")
    assert table.get_labels(column).nunique() == 2 and column.astype(float).nunique() == 1
    with assert_input_error("'subject'", "'s1', 's2'", "#q2:types"):
        table.get_labels(column.astype(float))


def test_integer_ids_of_up_to_15_digits_stay_distinct():
    column = pd.Series({"s1": 999999999999998.0, "s2": 999999999999999.0, "not in the table": 1.5})
    assert Table.from_frame(FRAME).get_labels(column).nunique() == 2


def test_read_count_is_decided_for_each_sample():
    table = Table.build([[40, 60], [0.25, 0.75]], ["counts", "fractions"], ["a", "b"])
    assert table.read_counts.tolist() == [100, 4] and not table.is_count_table


@pytest.mark.parametrize("samples", [["s1", "s2"], ["s2", "s1"]])
def test_build_canonicalizes_a_copy_of_a_sparse_matrix(samples):
    buffers = [3.0, 0, 1, 2, 4], [2, 1, 0, 0, 0], [0, 3, 5]  # unsorted, with an explicit zero and a duplicate
    matrix = sparse.csr_matrix(buffers, (2, 3))
    table = Table.build(matrix, samples, FRAME.columns)
    assert table.to_frame().loc[samples].to_dict("list") == {"a": [3, 0], "c": [1, 6]}
    assert table.values.nnz == 3
    assert (matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()) == buffers


def test_build_can_reuse_the_buffers_of_a_sorted_matrix():
    matrix = sparse.csr_matrix(FRAME.to_numpy())
    table = Table.build(matrix, ["s1", "s2"], FRAME.columns, copy=False)
    assert np.shares_memory(table.values.data, matrix.data)
    assert table.to_frame().to_dict("list") == {"a": [3, 2], "c": [1, 2]}


def test_block_size_does_not_change_the_table(monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).poisson(2.0, (9, 7)), list("ihgfedcba"), list("gfedcba"), float)
    frame.loc["c", "a"] = 0.5
    monkeypatch.setattr("q2_keystone_mst.core.data.tables._BLOCK_SIZE", 16)
    table = Table.from_frame(frame)
    pd.testing.assert_frame_equal(table.to_frame(), frame.iloc[::-1, ::-1])
    assert list(table.samples[~table.has_counts]) == ["c"]
