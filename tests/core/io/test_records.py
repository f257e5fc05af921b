import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.io.model_files import (
    FORMAT_VERSION,
    check_model_files,
    read_record,
    write_model,
    write_record,
)
from tests.helpers import EDGE_CASE_IDS, assert_input_error


@dataclass
class Fit:
    error: float


@dataclass
class Summary:
    ids: list[str]
    fit: Fit | None = None


def test_record_round_trip_converts_numpy_and_pandas_values(tmp_path):
    path = tmp_path / "summary.json"
    write_record(path, Summary(pd.Index(EDGE_CASE_IDS), Fit(np.float64(0.1))))
    expected = {"format_version": FORMAT_VERSION, "ids": EDGE_CASE_IDS, "fit": {"error": 0.1}}
    assert json.loads(path.read_bytes()) == expected
    assert read_record(path, Summary) == Summary(EDGE_CASE_IDS, Fit(0.1))
    with pytest.raises(ValueError, match="JSON compliant"):
        write_record(path, Fit(np.nan))


@pytest.mark.parametrize(("version", "expected"), [(1, ["from 1", "from 3"]), (3, ["from 3"]), (4, [])])
def test_stored_version_selects_the_migrations(version, expected, tmp_path):
    path = tmp_path / "summary.json"
    path.write_text(json.dumps({"format_version": version, "ids": []}))
    migrations = {
        3: lambda content: {"ids": [*content["ids"], "from 3"]},
        1: lambda content: {"ids": [*content["ids"], "from 1"]},
    }
    assert read_record(path, Summary, migrations).ids == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format_version": 5, "ids": [], "fit": {"error": "low"}}', "$.fit.error"),
        ('{"format_version": 5}', "`ids`"),
        ('{"ids": []}', "format_version"),
        ("[]", "damaged"),
    ],
)
def test_invalid_record_is_rejected(text, message, tmp_path):
    path = tmp_path / "summary.json"
    path.write_text(text)
    with assert_input_error("summary.json", message):
        read_record(path, Summary)


def test_non_finite_arrays_are_not_written(tmp_path):
    with assert_input_error("'weights'", "finite"):
        write_model(tmp_path, Fit(0.1), {"weights": np.array([1, np.nan])})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file_name", ["model.json", "arrays.npz"])
def test_file_check_detects_truncation(file_name, tmp_path):
    write_model(tmp_path, Fit(0.1), {"weights": np.ones(3)})
    check_model_files(tmp_path)
    (tmp_path / file_name).write_bytes((tmp_path / file_name).read_bytes()[:-1])
    with assert_input_error(file_name, "truncated"):
        check_model_files(tmp_path)
