import tracemalloc

import biom
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from q2_keystone_mst.core.data.conversion import align_feature_values, align_sample_values, to_table
from tests.helpers import assert_input_error

FRAME = pd.DataFrame([[1, 0, 3], [2, 0, 0], [0, 0, 5]], ["s2", "s3", "s1"], ["c", "zero", "a"])
EXPECTED = pd.DataFrame([[5, 0], [3, 1], [0, 2]], ["s1", "s2", "s3"], ["a", "c"], dtype=float)


def build_anndata(values):
    anndata = pytest.importorskip("anndata")
    return anndata.AnnData(values, pd.DataFrame(index=FRAME.index), pd.DataFrame(index=FRAME.columns))


CONSTRUCTORS = {
    "dense": lambda: FRAME,
    "object": lambda: FRAME.astype(object),
    "nullable": lambda: FRAME.convert_dtypes(),
    "sparse": lambda: FRAME.astype(pd.SparseDtype(float, 0)),
    "sparse with nonzero fill": lambda: FRAME.astype(pd.SparseDtype(int, 3)),
    "mixed": lambda: FRAME.astype({"c": pd.SparseDtype(int, 0), "zero": bool, "a": "Float32"}),
    "biom": lambda: biom.Table(FRAME.T.to_numpy(), FRAME.columns, FRAME.index),
    "dense AnnData": lambda: build_anndata(FRAME.to_numpy(np.float32)),
    "CSR AnnData": lambda: build_anndata(sparse.csr_matrix(FRAME.to_numpy(float))),
    "CSC AnnData view": lambda: build_anndata(sparse.csc_matrix(FRAME.to_numpy()))[:, :3],
}


@pytest.mark.parametrize("kind", CONSTRUCTORS)
def test_table_types_give_the_same_table_and_positional_order(kind):
    data = CONSTRUCTORS[kind]()
    for _ in range(2):  # the second conversion would differ if the first had modified its input
        pd.testing.assert_frame_equal(to_table(data).to_frame(), EXPECTED)
    assert align_sample_values(list("xyz"), data, "groups").to_dict() == {"s2": "x", "s3": "y", "s1": "z"}
    assert align_feature_values(np.arange(3), data, "taxonomy").to_dict() == {"c": 0, "zero": 1, "a": 2}


def test_backed_anndata_is_loaded(tmp_path):
    anndata = pytest.importorskip("anndata")
    CONSTRUCTORS["CSR AnnData"]().write_h5ad(tmp_path / "table.h5ad")
    pd.testing.assert_frame_equal(to_table(anndata.read_h5ad(tmp_path / "table.h5ad", backed="r")).to_frame(), EXPECTED)


@pytest.mark.parametrize("dtype", [bool, "boolean", pd.SparseDtype(bool)])
def test_boolean_table_is_presence(dtype):
    pd.testing.assert_frame_equal(to_table((FRAME > 0).astype(dtype)).to_frame(), np.sign(EXPECTED))


def test_sparse_frame_is_not_densified():
    frame = pd.DataFrame.sparse.from_spmatrix(sparse.vstack([sparse.identity(500, int)] * 10))
    tracemalloc.start()
    table = to_table(frame)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert table.values.nnz == 5000
    assert peak_bytes < frame.size


@pytest.mark.parametrize(
    ("data", "messages"),
    [
        (FRAME.assign(site="gut"), ["1 non-numeric column: 'site'"]),
        (FRAME.assign(site=pd.Categorical([1, 2, 1])), ["non-numeric", "'site'"]),
        (FRAME.convert_dtypes().mask(FRAME == 5), ["NaN", "'s1'", "'a'"]),
        (FRAME.set_axis([1, "1", 2]), ["sample IDs", "'1'"]),
        (FRAME.to_numpy(), ["ndarray", "DataFrame"]),
        (pd.DataFrame(), ["no samples"]),
    ],
)
def test_invalid_tables_are_rejected(data, messages):
    with assert_input_error(*messages):
        to_table(data)


def test_labelled_values_are_matched_by_string_id():
    data = FRAME.set_axis([10, 2, 1])
    for groups in (pd.Series({1: "x", 2: "y", 10: "z", 99: "extra"}), {"1": "x", "2": "y", "10": "z"}):
        aligned = align_sample_values(groups, data, "groups")
        assert aligned.name == "groups"
        assert to_table(data).get_labels(aligned).to_dict() == {"1": "x", "10": "z", "2": "y"}
    assert align_sample_values(None, data, "groups") is None


def test_extension_dtypes_become_numpy_dtypes():
    expected = pd.DataFrame({"site": ["a", np.nan, "b"], "age": [1, np.nan, 3], "plate": [1, 2, 1]}, FRAME.index)
    covariates = expected.astype({"site": "string", "age": "Int64", "plate": "category"})
    aligned = align_sample_values(covariates, FRAME, "covariates")
    pd.testing.assert_frame_equal(aligned, expected.astype({"plate": object}))


@pytest.mark.parametrize(
    ("values", "messages"),
    [
        (["x", "y"], ["`groups` has shape (2,)", "3 samples"]),
        ("subject", ["`groups` is 'subject'"]),
        (pd.Series(list("xyz")), ["`groups` is indexed by row number", "'s2'"]),
        (pd.Series(list("xyz"), ["s1", "s1", "s2"]), ["`groups`", "more than once: 's1'"]),
        (pd.Series(list("xyz"), FRAME.columns), ["transposed", "`groups` lacks sample IDs"]),
    ],
)
def test_values_that_cannot_be_aligned_are_rejected(values, messages):
    with assert_input_error(*messages):
        align_sample_values(values, FRAME, "groups")
