import zipfile
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import qiime2
import skbio
from pandas.testing import assert_frame_equal

from benchmarks.cohorts import KEYSTONE, build_frame, plant_keystone, simulate_batches
from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.actions.keystones import identify_keystones
from q2_keystone_mst.core.io.readers import gene_tables
from q2_keystone_mst.core.keystones.inference.ranking import Ranking
from q2_keystone_mst.core.keystones.scoring.results import Keystoneness
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from tests.helpers import (
    EDGE_CASE_IDS,
    FAST_PARAMETERS,
    apply_edge_case_ids,
    assert_input_error,
    build_metadata,
    build_metadata_column,
    import_artifact,
    import_table,
    save_and_load,
)


def assert_matches_artifact(frame, artifact, **tolerances):
    """An artifact's numbers are all floats, and its missing strings are empty."""
    expected = artifact.view(pd.DataFrame)
    frame = frame.fillna(dict.fromkeys(expected.select_dtypes(object), ""))
    assert_frame_equal(frame, expected, check_dtype=False, **tolerances)


def test_keystone_ids_stay_distinct_strings(keystone_results, cohort, run, tmp_path):
    scores = save_and_load(keystone_results.keystoneness, tmp_path).view(pd.DataFrame)
    assert list(scores.columns) == ["sample_id", "feature_id", "abundance", "impact", "keystoneness", "lower", "upper"]
    assert set(scores["sample_id"]) == set(cohort.counts.index)
    assert set(scores["feature_id"]) == set(cohort.counts.columns)
    ranking = save_and_load(keystone_results.ranking, tmp_path).view(qiime2.Metadata).to_dataframe()
    assert set(EDGE_CASE_IDS) < set(ranking.index)
    columns = {"rank", "median", "mad", "prevalence", "lower", "upper", "q_value", "supported", "functional_median"}
    assert columns < set(ranking)
    model = save_and_load(keystone_results.assembly_model, tmp_path)
    (rescored,) = run("structural_keystoneness", assembly_model=model, table=cohort.table)
    assert_frame_equal(rescored.view(pd.DataFrame), scores)


def test_pipeline_stores_each_samples_functional_scores(keystone_results, cohort, run, tmp_path):
    inputs = {"table": cohort.table, "gene_content": cohort.gene_content}
    (expected,) = run("functional_keystoneness", assembly_model=keystone_results.assembly_model, **inputs)
    stored = save_and_load(keystone_results.keystoneness, tmp_path).view(Keystoneness).functional
    assert_frame_equal(stored, expected.view(pd.DataFrame).drop(columns=["lower", "upper"]))


def test_estimator_loads_an_exported_or_unzipped_model_and_saves_one_that_imports(keystone_results, cohort, tmp_path):
    keystone_results.assembly_model.export_data(tmp_path / "exported")
    estimator = KeystoneEstimator.load(tmp_path / "exported", null_refits=FAST_PARAMETERS["null_refits"])
    ranking = estimator.rank_keystones(cohort.counts, gene_content=cohort.copy_numbers)
    assert_matches_artifact(ranking, keystone_results.ranking)

    with zipfile.ZipFile(keystone_results.assembly_model.save(str(tmp_path / "model"))) as archive:
        archive.extractall(tmp_path / "unzipped")
    KeystoneEstimator.load(tmp_path / "unzipped").save(tmp_path / "saved")
    imported = import_artifact("AssemblyModel", tmp_path / "saved")
    assert_frame_equal(imported.view(pd.DataFrame), keystone_results.assembly_model.view(pd.DataFrame))


def test_default_pipeline_matches_the_estimator_and_test_keystones(run, tmp_path):
    rng = np.random.default_rng(0)
    values, batch_indices = simulate_batches(rng)
    counts = apply_edge_case_ids(plant_keystone(build_frame(values), rng).frame)
    columns = {
        "batch [a]": np.array(EDGE_CASE_IDS[:4])[batch_indices],
        "age": rng.random(200),
        "subject": np.arange(200.0) // 2,
    }
    frame = pd.DataFrame(columns, counts.index)
    metadata = build_metadata(frame)
    groups = metadata.get_column("subject")
    training = counts[:120]
    table = import_table(training)
    results = run("identify_keystones", table=table, metadata=metadata, covariates=["batch [a]", "age"], groups=groups)
    expected = results.ranking.view(Ranking)
    assert set(expected.by_level["level"]) == set(EDGE_CASE_IDS[:4])

    estimator = KeystoneEstimator().fit(training, frame[["batch [a]", "age"]], frame["subject"])
    assert_matches_artifact(estimator.rank_keystones(training, metadata=frame), results.ranking)
    assert_matches_artifact(estimator.compute_keystoneness(training.sort_index()), results.keystoneness)

    (model,) = run("fit_assembly_model", table=table, metadata=metadata, covariates=["batch [a]", "age"], groups=groups)
    model = save_and_load(model, tmp_path)
    tested = save_and_load(run("test_keystones", assembly_model=model, table=table).ranking, tmp_path)
    assert_frame_equal(tested.view(pd.DataFrame), expected.to_frame().drop(columns="explained_by"))
    assert_frame_equal(tested.view(Ranking).by_level, expected.by_level)
    assert tested.view(qiime2.Metadata).get_ids("supported = 'yes'") == {KEYSTONE}

    replication = {"assembly_model": model, "table": import_table(counts[120:]), "groups": groups}
    with assert_input_error("'age'", "`metadata`"):
        run("test_keystones", **replication)
    replicated = run("test_keystones", metadata=metadata, **replication).ranking.view(pd.DataFrame).loc[KEYSTONE]
    assert replicated["supported"] == "yes"
    assert replicated["direction_agreement"] > 0.5


def test_tasks_and_habitats_from_contributions_match_the_estimator(run, simulation, monkeypatch):
    monkeypatch.setattr(identify_keystones, "_SAMPLES_PER_TASK", 50)
    monkeypatch.setattr(identify_keystones, "_MEMBERS_PER_TASK", 2)
    counts = simulation.table.to_frame()
    is_first = np.arange(120) < 60
    proportions = pd.DataFrame({"root": 1.0, "root:A": 0.9 * is_first, "root:B": 0.8 * ~is_first}, counts.index)
    contributions = import_artifact("SampleData[SourceContributions]", proportions)
    inputs = {"table": import_table(counts), "contributions": contributions}
    with assert_input_error("`layer`"):
        run("identify_keystones", **inputs)
    results = run("identify_keystones", layer=2, method="mlp", ensemble_size=3, **inputs)
    assert sorted(results.ranking.view(pd.DataFrame)["rank[root:B]"]) == list(range(1, 17))

    estimator = KeystoneEstimator("mlp", ensemble_size=3).fit(counts, habitats=np.where(is_first, "root:A", "root:B"))
    # Members trained in batches of other sizes differ by single-precision rounding.
    assert_matches_artifact(estimator.compute_keystoneness(counts), results.keystoneness, atol=1e-5)
    assert_matches_artifact(estimator.rank_keystones(counts), results.ranking, atol=1e-5)


def test_synthetic_communities_with_unifrac_groups_and_a_habitat(run):
    protocol = SimulationProtocol(taxa=24, samples=100, strength=0, planted_keystones=1, depth=5000, seed=1)
    simulation = simulate_communities(protocol)
    counts = simulation.table.to_frame()
    inoculum = simulation.structural.scores.pivot(index="sample_id", columns="feature_id", values="abundance").notna()
    counts["rare"] = inoculum["rare"] = np.arange(100) < 2
    tree = skbio.TreeNode(children=[skbio.TreeNode(name, 1.0) for name in counts])
    results = run(
        "identify_keystones",
        table=import_table(counts),
        assemblages=import_table(inoculum, "PresenceAbsence"),
        phylogeny=import_artifact("Phylogeny[Rooted]", tree),
        metric="weighted-unifrac",
        groups=build_metadata_column(np.arange(100.0) // 2, counts.index),
        habitats=build_metadata_column("medium", counts.index),
        **FAST_PARAMETERS | {"method": "cnode2"},
    )
    ranking = results.ranking.view(pd.DataFrame)
    assert list(ranking.index[ranking["supported"] == "yes"]) == ["taxon01"]
    assert set(results.keystoneness.view(pd.DataFrame)["habitat"]) == {"medium"}


def test_warnings_have_the_category_that_the_framework_prints(run, cohort):
    with pytest.warns(UserWarning, match="does not beat") as caught:
        run("fit_assembly_model", table=import_table(cohort.counts[:20] + 1), method="cnode2")
    expected = "UserWarning" if qiime2.__name__ == "qiime2" else "RachisWarning"
    assert [warning.category.__name__ for warning in caught if "does not beat" in str(warning.message)] == [expected]


def test_gene_content_is_parsed_once(run, cohort, monkeypatch):
    parse_cells = Mock(wraps=gene_tables.parse_cells)
    monkeypatch.setattr(gene_tables, "parse_cells", parse_cells)
    inputs = {"table": cohort.table, "gene_content": cohort.gene_content}
    run("identify_keystones", method="mlp", ensemble_size=0, null_refits=0, **inputs)
    assert parse_cells.call_count == 1
