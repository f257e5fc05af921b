"""The comparison in benchmarks/outputs.py detects one changed digit in each file format."""

import biom
import numpy as np
import pytest

from benchmarks.outputs import compare_outputs

TEMPLATES = {
    "ranking.tsv": "id\tmedian\na\t{}\n",
    "model.json": '{{"habitats": [{{"error": [1, {}]}}]}}',
    "data.js": 'window.REPORT = {{"value": {}}};',
    "index.html": "<p>{}</p>",
}


def write_output(path, value):
    path.parent.mkdir()
    if path.suffix == ".npz":
        np.savez(path, weights=[np.nan, value])
    elif path.suffix == ".biom":
        with biom.util.biom_open(str(path), "w") as file:
            biom.Table(np.array([[value]]), ["taxon"], ["sample"]).to_hdf5(file, generated_by=path.parent.name)
    else:
        path.write_text(TEMPLATES[path.name].format(value))


@pytest.mark.parametrize("file_name", [*TEMPLATES, "arrays.npz", "table.biom"])
def test_changed_digit_is_detected(tmp_path, file_name):
    for directory_name, value in {"old": 0.123456789, "equal": 0.123456789, "changed": 0.123456788}.items():
        write_output(tmp_path / directory_name / file_name, value)
    assert compare_outputs(tmp_path / "old", tmp_path / "equal")
    assert not compare_outputs(tmp_path / "old", tmp_path / "changed")
    assert not compare_outputs(tmp_path / "old", tmp_path / "missing")
