import pandas as pd
import pytest
import qiime2

from benchmarks.source_control_data import simulate_eukaryotes
from q2_keystone_mst import SourceTracker
from q2_keystone_mst.core.sources.simulation import REFERENCE_BIOMES, simulate_genera
from tests.helpers import assert_input_error, import_artifact, import_table, save_and_load


@pytest.fixture(scope="module")
def reference_model(run):
    return run("reference_model").source_model


def test_lineages_may_be_feature_ids_or_a_taxonomy(run, reference_model, tmp_path):
    counts = simulate_genera(2)
    results = run("identify_biomes", table=import_table(counts))
    calls = save_and_load(results.calls, tmp_path).view(qiime2.Metadata).to_dataframe()
    assert (calls["top_biome"] == calls.index.str[:-1].map(REFERENCE_BIOMES)).all()
    proportions = results.contributions.view(pd.DataFrame)
    assert all(proportions.loc[sample_id, path] > 0.8 for sample_id, path in calls["top_biome"].items())
    estimator_calls = SourceTracker.load_reference().predict_biomes(counts)
    pd.testing.assert_frame_equal(estimator_calls, calls.loc[counts.index])

    feature_ids = pd.Index([f"asv{index}" for index in range(counts.shape[1])], name="Feature ID")
    inputs = {"table": import_table(counts.set_axis(feature_ids, axis=1)), "source_model": reference_model}
    taxonomy = import_artifact("FeatureData[Taxonomy]", pd.Series(counts.columns, feature_ids, name="Taxon"))
    taxonomy_calls = run("identify_biomes", taxonomy=taxonomy, **inputs).calls.view(pd.DataFrame)
    pd.testing.assert_frame_equal(taxonomy_calls, calls, atol=1e-3, check_names=False)
    with assert_input_error("0.0%", "'asv", "`taxonomy`"):
        run("identify_biomes", **inputs)


def test_a_sample_with_no_call_is_saved_without_a_confidence(run, reference_model, tmp_path):
    counts = pd.concat([simulate_genera(1), simulate_eukaryotes("marine 18S", 1, seed=0)]).fillna(0)
    calls = save_and_load(run("_call_biomes", source_model=reference_model, table=import_table(counts)).calls, tmp_path)
    calls.validate()
    confidence = calls.view(qiime2.Metadata).to_dataframe()["confidence"]
    assert confidence.index[confidence.isna()].tolist() == ["marine 18S 0"]
