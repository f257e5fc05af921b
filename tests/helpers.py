import re

import biom
import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets
from q2_keystone_mst.core.errors import InputError
from q2_keystone_mst.core.keystones.scoring.results import Keystoneness

requires_data = pytest.mark.skipif(datasets.DATA_ROOT is None, reason="KEYSTONE_MST_DATA is not set")
# Text that a parser, a page or a spreadsheet might misinterpret.
EDGE_CASE_IDS = [
    "001",
    "1",
    "1e3",
    "NA",
    "Ünï 名",
    "=1+1",
    "<b>x</b>",
    "</script><img src=x onerror=alert(1)>",
    "__proto__",
    'a"b',
]


def assert_input_error(*fragments):
    """Expect an InputError whose message contains every fragment."""
    return pytest.raises(InputError, match="(?s)" + "".join(f"(?=.*{re.escape(fragment)})" for fragment in fragments))


def import_artifact(semantic_type, view, view_type=None):
    import qiime2

    return qiime2.Artifact.import_data(semantic_type, view, view_type)


def import_table(frame, content_type="Frequency"):
    return import_artifact(
        f"FeatureTable[{content_type}]", biom.Table(frame.T.to_numpy(float), list(frame.columns), list(frame.index))
    )


def build_metadata(frame):
    import qiime2

    return qiime2.Metadata(pd.DataFrame(frame).rename_axis("sample-id"))


def build_metadata_column(values, index, name="column"):
    return build_metadata(pd.Series(values, index, name=name)).get_column(name)


def apply_edge_case_ids(frame):
    return frame.rename(
        index=dict(zip(frame.index[::-1], EDGE_CASE_IDS)), columns=dict(zip(frame.columns, EDGE_CASE_IDS))
    )


def build_keystoneness(wide_scores):
    scores = wide_scores.rename_axis(index="sample_id", columns="feature_id").stack().dropna().rename("keystoneness")
    return Keystoneness(scores.reset_index().assign(abundance=0.1, impact=0.1))


def compute_expected_bray_curtis(first, second):
    return np.abs(first / first.sum() - second / second.sum()).sum() / 2


def save_and_load(result, directory):
    import qiime2

    return qiime2.Artifact.load(result.save(str(directory / str(result.uuid))))


FAST_PARAMETERS = {"method": "steady-state", "ensemble_size": 3, "null_refits": 10}


def assert_close(actual, expected, atol=0):
    np.testing.assert_allclose(np.array(actual, float), expected, rtol=1e-5, atol=atol)
