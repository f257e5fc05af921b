"""Reports embed metadata only as labelled groups and unlabelled sort orders."""

import base64
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.reports.keystones.ranking import build_keystones_report
from q2_keystone_mst.reports.metadata import encode_metadata
from q2_keystone_mst.reports.page import Report
from q2_keystone_mst.reports.sources.calls import build_calls_report
from q2_keystone_mst.reports.sources.contributions import build_contributions_report
from tests.helpers import build_keystoneness, build_metadata, import_artifact

SAMPLE_COUNT = 48
SAMPLES = pd.Index([f"s{index:02}" for index in range(SAMPLE_COUNT)], name="sample-id")
PROPORTIONS = pd.DataFrame({"root": 1.0, "root:A": np.arange(SAMPLE_COUNT) / 64, "root:B": 0.25}, SAMPLES)
PERMUTATION = np.random.default_rng(0).permutation(SAMPLE_COUNT)
IDENTIFYING = pd.DataFrame(
    {
        "record_number": 73910457.0 + PERMUTATION,
        "subject_record_number": 58203117.0 + PERMUTATION // 8,
        "hospital_id": [f"MRN{6640219 + index // 8}" for index in PERMUTATION],
        "patient_name": [f"Quixote{chr(97 + index // 3)}" for index in PERMUTATION],
        "birth_date": [f"1957-03-{11 + index // 8}" for index in PERMUTATION],
    },
    SAMPLES,
)
METADATA = IDENTIFYING.assign(
    bmi=21.13579 + PERMUTATION,
    latitude=47.60621 + PERMUTATION // 24,
    site=["Zanzibar", *["gut", "skin"] * 23, np.nan],
    day=[0.0, 7.0, 14.0] * 16,
)
PLANTED_VALUES = [
    *(f"{value:.0f}" if isinstance(value, float) else value for value in IDENTIFYING.to_numpy().ravel()),
    *(".13579", ".60621", "Zanzibar", "7.391e+07", "21.14: "),
]


def build_report(kind, metadata):
    if kind == "keystones":
        return build_keystones_report(build_keystoneness(PROPORTIONS[["root:A", "root:B"]]), metadata=metadata)
    if kind == "contributions":
        return build_contributions_report(Contributions(PROPORTIONS), metadata, time_column="day")
    calls = pd.DataFrame({"biome": "root:A", "top_biome": "root:A", "confidence": 0.9}, SAMPLES)
    return build_calls_report(calls, Contributions(PROPORTIONS), metadata)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != "plotly.min.js")
    return {path.name: path.read_bytes() for path in paths}


def find_planted_values(contents):
    return {value for value in PLANTED_VALUES for content in contents if value.encode() in content}


def encode_column(values, time_column=None):
    columns = encode_metadata(Report(""), pd.DataFrame({"column": values}), time_column)
    return columns[0] if columns else None


@pytest.mark.parametrize("kind", ["keystones", "contributions", "calls"])
def test_report_files_contain_no_identifying_values(kind, tmp_path):
    report = build_report(kind, METADATA)
    report.write(tmp_path)
    files = read_files(tmp_path)
    assert not find_planted_values(files.values())
    assert b"skin" in files["data.js"] and b"bmi" in files["data.js"]
    assert all(any(repr(name) in note for note in report.notes) for name in IDENTIFYING)
    # Equality also rules out the values in any encoding.
    reference = build_report(kind, METADATA.drop(columns=IDENTIFYING.columns))
    assert json.dumps([report.panels, report.shared_data]) == json.dumps([reference.panels, reference.shared_data])


def test_a_measurement_is_embedded_as_its_order():
    report = build_report("contributions", METADATA)
    columns = {column["name"]: column for column in report.shared_data["metadata"]}
    assert list(base64.b64decode(columns["bmi"]["codes"])) == list(PERMUTATION)
    assert columns["bmi"]["levels"] is None
    assert columns["site"]["levels"] == ["gut", "skin", "(rare values)", "(no value)"]
    assert columns["day"]["levels"] == ["0", "7", "14"]


def test_serial_numbers_cannot_be_recovered_from_their_order():
    column = encode_column(PERMUTATION + 1.0)
    assert column.labels is None and column.codes.tolist() == list(PERMUTATION // 4)
    assert encode_column([1.0, 2.0, 3.0, 4.0]) is None
    assert encode_column(PERMUTATION + 1.0, time_column="column").codes.tolist() == list(PERMUTATION)


@pytest.mark.parametrize("levels", [[0.0001, 100000.0], [2019.0, 2021.0], ["100-200", "18-65"]])
def test_short_numbers_are_group_labels(levels):
    assert encode_column(levels * 3).labels == [level if isinstance(level, str) else f"{level:g}" for level in levels]


def test_provenance_contains_all_metadata_and_an_export_does_not(run, tmp_path):
    contributions = import_artifact("SampleData[SourceContributions]", PROPORTIONS)
    (visualization,) = run("plot_contributions", contributions=contributions, metadata=build_metadata(METADATA))
    with zipfile.ZipFile(visualization.save(str(tmp_path / "report"))) as archive:
        provenance = [archive.read(name) for name in archive.namelist() if "/provenance/" in name]
    assert {"73910457", "Quixotea", "Zanzibar"} <= find_planted_values(provenance)
    visualization.export_data(tmp_path / "exported")
    files = read_files(tmp_path / "exported")
    assert not find_planted_values(files.values()) and b"provenance" in files["index.html"]
