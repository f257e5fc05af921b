"""Migration of source models, contributions and evaluations from earlier format versions."""

import json
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from scipy.special import softmax

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.classifier.network import OntologyNetwork
from q2_keystone_mst.core.sources.evaluation.detection import has_measured_limit
from q2_keystone_mst.core.sources.model import SourceModel
from q2_keystone_mst.core.sources.results.contributions import Contributions, TrackingSummary
from q2_keystone_mst.core.sources.results.evaluation import Evaluation
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.unmixing.by_taxon import attribute_taxa
from q2_keystone_mst.core.stats.groups import compute_fingerprints
from tests.helpers import assert_input_error

CSR_ATTRIBUTES = ("data", "indices", "indptr")


def read_saved_files(version, name):
    with zipfile.ZipFile(Path(__file__).parents[2] / f"types/saved/format-{version}/{name}.qza") as archive:
        return {Path(member).name: archive.read(member) for member in archive.namelist() if "/data/" in member}


def extract_saved_files(version, name, directory):
    for file_name, content in read_saved_files(version, name).items():
        (directory / file_name).write_bytes(content)


def read_saved_model(version):
    files = read_saved_files(version, "source_model")
    return json.loads(files["model.json"]), dict(np.load(BytesIO(files["arrays.npz"])))


def write_and_load_model(directory, content, arrays):
    (directory / "model.json").write_text(json.dumps(content))
    np.savez(directory / "arrays.npz", **arrays)
    return SourceModel.load(directory)


def test_a_format_1_network_gives_the_same_probabilities(tmp_path):
    content, arrays = read_saved_model(1)

    def apply_linear(name, values):
        return values @ arrays[f"network.{name}.weight"] + arrays[f"network.{name}.bias"]

    def apply_hidden(name, values):
        return apply_linear(name, values).clip(0)

    inputs = np.random.default_rng(0).dirichlet(np.full(35, 0.3), 20).astype(np.float32) ** 0.25
    trunk = apply_hidden("trunk", apply_hidden("extract", 1.5 * inputs - arrays["network.centre"]))
    hidden_2 = apply_hidden("join2", apply_hidden("encode2", trunk))
    hidden_3 = apply_hidden("join3", np.hstack([apply_hidden("encode3", trunk), hidden_2]))
    environment, host = softmax(apply_linear("output2", hidden_2)[:, 1:], axis=1).T
    gut_and_mouth = host[:, None] * softmax(apply_linear("output3", hidden_3)[:, 3:], axis=1)

    model = write_and_load_model(tmp_path, content, arrays)
    actual = OntologyNetwork(model.ontology, model.sources, model.network)(torch.tensor(inputs)).exp().detach()
    np.testing.assert_allclose(actual, np.c_[environment, gut_and_mouth], atol=1e-5)


def test_format_1_lineages_profiles_and_indistinguishable_groups_are_preserved(tmp_path):
    content, arrays = read_saved_model(1)
    # Give the fixture's 35 features lineages in the layout of format 1, which has a column of sums for each clade.
    names = ["firmicutes", "blautia", "producta", "bacteroidetes", "blautia"]
    content["vocabulary"]["taxa"] = [[name, rank, False] for name, rank in zip(names, "pgspg")]
    parents = np.array([-1, 0, 1, -1, 3])
    nodes = np.r_[np.arange(34) % 4, 4]
    clades = np.array([[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 1, 1]])[nodes]
    by_id = {}
    for key in ("profiles", "ceilings"):
        by_id[key] = sparse.csr_matrix(tuple(arrays[f"{key}.{name}"] for name in CSR_ATTRIBUTES)).toarray()
        matrix = sparse.csr_matrix(np.c_[by_id[key] @ clades, by_id[key]].astype(np.float32))
        arrays |= {f"{key}.{name}": getattr(matrix, name) for name in CSR_ATTRIBUTES}
    arrays |= {"vocabulary.parents": parents, "vocabulary.nodes": nodes, "reported_at": np.array([3, 2, 2])}
    arrays |= {key: arrays[key] + 5 for key in ("vocabulary.id_columns", "inputs")}

    model = write_and_load_model(tmp_path, content, arrays)
    expected_names = ["firmicutes", "blautia", "blautia producta", "bacteroidetes", "blautia #2"]
    assert list(model.encoder.taxa.names) == expected_names
    expected = np.c_[by_id["profiles"] @ np.eye(5)[nodes], by_id["profiles"]]
    np.testing.assert_allclose(model.profiles.relative_abundances.toarray(), expected, atol=1e-5)
    assert model.indistinguishable_groups == [["root:Host:Gut", "root:Host:Mouth"]]
    # The training taxonomy must not conflict with the migrated names.
    feature = model.encoder.features[-1:]
    assert model.encoder.match(feature, pd.Series("p__Bacteroidetes; g__Blautia", feature)).taxa.tolist() == [4]
    model.save(tmp_path)
    assert SourceModel.load(tmp_path).summary == model.summary


@pytest.mark.parametrize("version", [2, 3, 4])
def test_stored_sample_ids_select_batches_but_are_not_saved_again(version, tmp_path):
    content, arrays = read_saved_model(version)
    model = write_and_load_model(tmp_path, content, arrays)
    sample_ids = content["profile_samples"]
    assert model.profiles.sample_ids == sample_ids
    assert (model.profiles.centroids != model.profiles.relative_abundances).nnz == 0
    counts = np.random.default_rng(0).poisson(50, (2, len(model.encoder.features)))
    table = Table.build(counts, ["first", "second"], model.encoder.features)
    batches = pd.Series("a", [*sample_ids, *table.samples], name="run")
    sinks = match_sinks(model, table)
    expected = attribute_taxa(sinks, ["Water"])[1].toarray()
    np.testing.assert_array_equal(attribute_taxa(sinks, ["Water"], batches)[1].toarray(), expected)
    model.save(tmp_path)
    assert sample_ids[0] not in (tmp_path / "model.json").read_text()


def test_format_4_fingerprints_identify_training_samples(tmp_path):
    content, arrays = read_saved_model(4)
    table = Table.build([[1, 2], [3, 4], [5, 6]], list("abc"), list("xy"))
    arrays["fingerprints"] = compute_fingerprints(table)[[2, 0]].view(float)
    assert write_and_load_model(tmp_path, content, arrays).find_training_samples(table).tolist() == [True, False, True]


def test_top1_that_was_scored_on_merged_sources_is_dropped(tmp_path):
    content, arrays = read_saved_model(4)
    assert write_and_load_model(tmp_path, content, arrays).summary.top1 == content["summary"]["top1"] > 0
    assert write_and_load_model(tmp_path, content, arrays | {"alike": np.array([0, 1, 1])}).summary.top1 is None


def test_the_stored_version_selects_the_model_migration(tmp_path):
    content, arrays = read_saved_model(4)
    with assert_input_error("sample_counts", "missing"):
        write_and_load_model(tmp_path, content | {"format_version": 5}, arrays)


def test_the_stored_version_selects_the_summary_migration(tmp_path):
    extract_saved_files(1, "contributions", tmp_path)
    path = tmp_path / "summary.json"
    content = json.loads(path.read_text())
    content["indistinguishable"] = {"root:Host:Gut": "root:Host", "root:Host:Mouth": "root:Host"}
    path.write_text(json.dumps(content))
    summary = Contributions.load(tmp_path).summary
    assert summary.training.samples == content["samples"]
    assert "'root:Host:Gut', 'root:Host:Mouth' can't be told apart" in summary.notes[0]
    path.write_text(json.dumps(content | {"format_version": 2}))
    with assert_input_error("summary.json", "unknown field"):
        Contributions.load(tmp_path)


@pytest.mark.parametrize("content", [{}, {"objective": "truth"}], ids=["imported", "simulated"])
def test_a_format_1_summary_without_a_model_is_read(content, tmp_path):
    extract_saved_files(1, "contributions", tmp_path)
    (tmp_path / "summary.json").write_text(json.dumps(content | {"format_version": 1}))
    assert Contributions.load(tmp_path).summary == TrackingSummary(**content)


@pytest.mark.parametrize("version", [1, 4])
def test_detection_limits_remain_measured_after_migration_and_saving(version, tmp_path):
    extract_saved_files(version, "evaluation", tmp_path)
    expected = pd.read_csv(tmp_path / "biomes.tsv", sep="\t")["detection_limit"]
    Evaluation.load(tmp_path).save(tmp_path)
    biomes = Evaluation.load(tmp_path).biomes
    assert has_measured_limit(biomes).all()
    pd.testing.assert_series_equal(biomes["detection_limit"], expected)
