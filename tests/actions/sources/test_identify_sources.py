import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import qiime2
from pandas.testing import assert_frame_equal

from q2_keystone_mst import SourceTracker
from q2_keystone_mst.core.sources.results.contributions import Contributions
from q2_keystone_mst.core.sources.simulation import BIOMES
from tests.helpers import (
    apply_edge_case_ids,
    assert_input_error,
    build_metadata,
    import_artifact,
    import_table,
    save_and_load,
)

EDGE_CASE_BIOMES = ["1", "01", "Unknown", "=a, b", 'Ünï "x"']


@pytest.fixture(scope="module")
def edge_case_run(run, study):
    """Run the pipeline on a SourceTracker mapping file, with IDs and biome names that parsers may misread."""
    counts = apply_edge_case_ids(study.counts)
    biomes = study.metadata["biome"].map(dict(zip(BIOMES, EDGE_CASE_BIOMES))).fillna("Desk").set_axis(counts.index)
    mapping = pd.DataFrame({"SourceSink": study.metadata["role"].str.title().to_numpy(), "Env": biomes})
    results = run("identify_sources", table=import_table(counts), metadata=build_metadata(mapping))
    return SimpleNamespace(results=results, sources=counts[:50], sinks=counts[50:], biomes=biomes)


def test_sample_ids_and_biome_names_remain_distinct_strings(edge_case_run, study, run, tmp_path):
    contributions = edge_case_run.results.contributions
    proportions = save_and_load(contributions, tmp_path).view(qiime2.Metadata).to_dataframe()
    paths = [f"root:{name}" for name in EDGE_CASE_BIOMES]
    np.testing.assert_allclose(proportions.loc[edge_case_run.sinks.index, paths], study.truth, atol=0.12)
    layer = run("extract_layer", contributions=contributions, layer=2).layer_table.view(pd.DataFrame)
    assert set(layer) == {*paths, "Unknown"}
    np.testing.assert_allclose(layer.sum(axis=1), 1)


def test_the_estimator_has_the_results_and_model_files_of_the_pipeline(edge_case_run, tmp_path):
    sinks = edge_case_run.sinks
    expected = edge_case_run.results.contributions.view(pd.DataFrame).loc[sinks.index]
    tracker = SourceTracker().fit(edge_case_run.sources, edge_case_run.biomes)
    assert_frame_equal(tracker.predict_proportions(sinks), expected)

    with zipfile.ZipFile(edge_case_run.results.source_model.save(str(tmp_path / "model"))) as archive:
        archive.extractall(tmp_path / "unzipped")
    assert_frame_equal(SourceTracker.load(tmp_path / "unzipped").predict_proportions(sinks), expected)


def test_a_saved_tracker_imports_as_an_artifact(run, study, tmp_path):
    tracker = SourceTracker().fit(study.sources[::10], study.biomes, study.taxonomy)
    tracker.save(tmp_path)
    (contributions,) = run(
        "track_sources",
        source_model=import_artifact("SourceModel", str(tmp_path)),
        table=import_table(study.sinks),
        taxonomy=import_artifact("FeatureData[Taxonomy]", study.taxonomy),
    )
    assert_frame_equal(contributions.view(pd.DataFrame), tracker.predict_proportions(study.sinks))


@pytest.mark.parametrize(
    ("edit_metadata", "expected"),
    [
        (lambda frame: frame.assign(role="source"), ["none", "'sink'"]),
        (
            lambda frame: frame.assign(role=frame["role"].mask(frame.index == "source001", "source,sink")),
            ["'source001'", "both"],
        ),
        (lambda frame: frame.assign(biome=frame["biome"].mask(frame.index == "source002")), ["'biome'", "'source002'"]),
        (lambda frame: frame.rename(index={"sink000": "sink-0"}), ["'sink000'", "'sink-0'"]),
        (lambda frame: frame.rename(columns={"role": "kind"}), ["role_column", "'kind'"]),
        (lambda frame: frame.assign(biome=np.arange(len(frame)) % 3), ["numbers", "#q2:types"]),
    ],
)
def test_invalid_metadata_is_rejected(run, study, edit_metadata, expected):
    metadata = build_metadata(edit_metadata(study.metadata))
    with assert_input_error(*expected):
        run("identify_sources", table=import_table(study.counts), metadata=metadata)


def test_proportions_do_not_depend_on_the_units_of_the_table(run, study, source_model):
    model = import_artifact("SourceModel", source_model)
    sinks = pd.concat([study.sinks[:3], study.sources[:1]])
    with pytest.warns(Warning, match="trained on 'source000', so"):
        (expected,) = run("track_sources", source_model=model, table=import_table(sinks))
        (rescaled,) = run("track_sources", source_model=model, table=import_table(sinks * 1e-40))
    assert_frame_equal(rescaled.view(pd.DataFrame), expected.view(pd.DataFrame), atol=1e-4)
    assert rescaled.view(Contributions).summary.training_samples == ["source000"]


def test_subtraction_keeps_the_semantic_type_of_the_table(run, study, source_model):
    arguments = {"source_model": import_artifact("SourceModel", source_model), "subtract": [BIOMES[-1]]}
    sinks = pd.concat([study.sinks[:3], study.sources[:1]])
    counts = run("attribute_taxa", table=import_table(sinks), **arguments).subtracted_table
    assert str(counts.type) == "FeatureTable[Frequency]"
    assert not (counts.view(pd.DataFrame) % 1).any(axis=None)

    table = import_table(sinks.div(sinks.sum(axis=1), axis=0), "RelativeFrequency")
    relative_abundances = run("attribute_taxa", table=table, **arguments).subtracted_table
    assert str(relative_abundances.type) == "FeatureTable[RelativeFrequency]"
    np.testing.assert_allclose(relative_abundances.view(pd.DataFrame).sum(axis=1), 1)


def test_simulated_frequencies_are_integers(run):
    table = run("simulate_communities", taxa=6, samples=3).table
    assert not (table.view(pd.DataFrame) % 1).any(axis=None)


def test_one_sink_is_tracked_to_one_source(run, study):
    table = import_table(study.counts.loc[["source000", "source001", "sink000"]])
    results = run("identify_sources", table=table, metadata=build_metadata(study.metadata))
    proportions = results.contributions.view(pd.DataFrame)
    assert proportions.shape == (1, 3)
    assert proportions.iloc[0, 2] == pytest.approx(study.truth.iloc[0, 0], abs=0.2)


def test_ambiguous_biome_names_mixed_case_and_missing_roles(run, study):
    names = dict(zip(BIOMES, ["Soil", "Root", "Leaf", "pH > 7", "Gut"]))
    metadata = study.metadata.assign(biome=study.metadata["biome"].map(names))
    metadata.loc["source049", "biome"] = "gut"
    metadata.loc[["source000", "sink000"], "role"] = np.nan
    sample_ids = ["source000", "source001", "source010", "source020", "source030", "source047", "source048"]
    table = import_table(study.counts.loc[[*sample_ids, "source049", "sink000", "sink001"]])
    with pytest.warns(Warning, match="'sink000', 'source000' have no role"):
        results = run("identify_sources", table=table, metadata=build_metadata(metadata))
    contributions = results.contributions.view(Contributions)
    assert list(contributions.proportions) == ["root", "root:Gut", "root:Leaf", "root:Root", "root:Soil", "root:pH > 7"]
    assert list(contributions.proportions.index) == ["sink001"]
    assert contributions.summary.excluded_samples == ["sink000", "source000"]
    assert contributions.summary.training.spelling_corrections == {"gut": "root:Gut"}
