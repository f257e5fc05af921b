import json

import numpy as np
import pytest

from q2_keystone_mst.core.keystones.models.habitats import AssemblyModel
from q2_keystone_mst.core.sources.model import SourceModel
from tests.helpers import assert_input_error


@pytest.fixture(params=["assembly", "source"])
def saved_model(request, tmp_path, models, source_model):
    (models["cnode2"] if request.param == "assembly" else source_model).save(tmp_path)
    cases = {"assembly": (AssemblyModel, "0.weights.interactions"), "source": (SourceModel, "network.layers.0.weight")}
    model_type, array = cases[request.param]
    return tmp_path, lambda: model_type.load(tmp_path), array


@pytest.mark.parametrize("file_name", ["model.json", "arrays.npz"])
def test_truncated_file_is_rejected(saved_model, file_name):
    directory, load, _ = saved_model
    (directory / file_name).write_bytes((directory / file_name).read_bytes()[:300])
    with assert_input_error(file_name, "truncated"):
        load()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda array: array[..., 1:], "should have shape"),
        (lambda array: array.astype(object), "pickle"),
        (lambda array: array * np.nan, "finite"),
    ],
)
def test_damaged_array_is_rejected(saved_model, change, message):
    directory, load, name = saved_model
    arrays = dict(np.load(directory / "arrays.npz"))
    np.savez(directory / "arrays.npz", **{**arrays, name: change(arrays[name])})
    with assert_input_error(message):
        load()


def test_newer_format_version_is_rejected(saved_model):
    directory, load, _ = saved_model
    content = json.loads((directory / "model.json").read_text())
    (directory / "model.json").write_text(json.dumps({**content, "format_version": 99}))
    with assert_input_error("99", "Upgrade"):
        load()
