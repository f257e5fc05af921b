import biom
import numpy as np
import pandas as pd
import pytest
import qiime2
from qiime2.sdk import PluginManager

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.actions.sources import tracking
from q2_keystone_mst.core.sources.simulation import BIOMES
from tests.helpers import assert_input_error, build_metadata, import_artifact, import_table


def test_tracking_in_several_tasks_gives_the_same_contributions(run, tracking_inputs, tracking_results, monkeypatch):
    monkeypatch.setattr(tracking, "_MAX_SINKS_PER_TASK", 5)
    contributions = run("identify_sources", **tracking_inputs).contributions.view(pd.DataFrame)
    pd.testing.assert_frame_equal(contributions, tracking_results.contributions.view(pd.DataFrame), atol=1e-5)


def test_a_transposed_table_is_reported(run, study, tracking_results, simulation):
    metadata = build_metadata(study.metadata)
    study_table = import_table(study.counts.loc[:, study.counts.any()].T)
    cohort_counts = simulation.table.to_frame()
    cohort_table = import_table(cohort_counts.T)
    ages = build_metadata(pd.Series(1.0, cohort_counts.index, name="age"))
    labels = {"ontology": tracking_results.ontology, "biomes": metadata.get_column("biome")}
    (model,) = run("fit_assembly_model", table=import_table(cohort_counts), method="mlp")
    model_inputs = {"table": cohort_table, "assembly_model": model}
    arguments_by_action = {
        "identify_sources": {"table": study_table, "metadata": metadata},
        "identify_biomes": {"table": study_table, "metadata": metadata},
        "fit_source_model": {"table": study_table, **labels},
        "identify_keystones": {"table": cohort_table, "metadata": ages},
        "fit_assembly_model": {"table": cohort_table, "metadata": ages, "covariates": ["age"]},
        "structural_keystoneness": model_inputs,
        "infer_interactions": model_inputs,
        "predict_composition": model_inputs,
    }
    for action, arguments in arguments_by_action.items():
        with assert_input_error("transposed", "feature-table transpose"):
            run(action, **arguments)


def test_a_run_survives_the_deletion_of_its_recycle_pool(run, cohort, tmp_path, monkeypatch):
    cache = qiime2.Cache(str(tmp_path / "cache"))

    def delete_pool_and_fit(*arguments, **keywords):
        monkeypatch.undo()
        cache.remove("shared")  # as a concurrent run does when it ends
        return KeystoneEstimator.fit(*arguments, **keywords)

    monkeypatch.setattr(KeystoneEstimator, "fit", delete_pool_and_fit)
    with cache, cache.create_pool("shared"):
        results = run("identify_keystones", table=cohort.table, method="mlp", ensemble_size=0, null_refits=0)
    assert KeystoneEstimator.fit is not delete_pool_and_fit
    assert len(results.ranking.view(pd.DataFrame)) == cohort.counts.shape[1]
    cache.remove("shared")  # as the command does last


def test_outputs_work_in_other_plugins(run, study, source_model, keystone_results, cohort):
    plugins = PluginManager().plugins
    if not {"feature-table", "taxa", "sample-classifier"} <= set(plugins):
        pytest.skip("this QIIME 2 lacks the other plugins")
    actions = {
        name: action
        for plugin in ("feature-table", "taxa", "sample-classifier")
        for name, action in plugins[plugin].actions.items()
    }
    table = import_table(study.sources)
    taxonomy = import_artifact("FeatureData[Taxonomy]", study.taxonomy)
    model = import_artifact("SourceModel", source_model)
    contributions = run("track_sources", source_model=model, table=table, taxonomy=taxonomy).contributions
    proportions = run("extract_layer", contributions=contributions, layer=3).layer_table
    counts = run("extract_layer", contributions=contributions, layer=3, units="per-million").layer_table
    assert str(proportions.type) == "FeatureTable[RelativeFrequency]"
    assert str(counts.type) == "FeatureTable[Frequency]"
    actions["barplot"](counts)
    biomes = build_metadata(study.biomes).get_column("biome")
    classifier = actions["fit_classifier"](proportions, biomes, n_estimators=5)
    assert set(BIOMES) <= set(classifier.feature_importance.view(pd.DataFrame).index)
    (gut_table,) = actions["filter_samples"](
        table, metadata=contributions.view(qiime2.Metadata), where="[root:Host:Gut] > 0.5"
    )
    assert list(gut_table.view(biom.Table).ids()) == list(study.sources.index[20:30])
    ranking = keystone_results.ranking.view(qiime2.Metadata)
    (top_table,) = actions["filter_features"](cohort.table, metadata=ranking, where="rank <= 3")
    assert top_table.view(biom.Table).shape[0] == 3
    actions["barplot"](
        run("attribute_taxa", source_model=model, table=table, taxonomy=taxonomy).subtracted_table, taxonomy
    )

    ragged_lineages = study.taxonomy.mask(np.arange(150) % 7 == 0, "k__Bacteria; p__Lone")
    ragged_taxonomy = import_artifact("FeatureData[Taxonomy]", ragged_lineages)
    genes = import_artifact("GeneContent", pd.DataFrame({"g": 1.0}, study.taxonomy.index))
    (collapsed,) = run("collapse_gene_content", gene_content=genes, taxonomy=ragged_taxonomy, level=3, table=table)
    expected = actions["collapse"](table, ragged_taxonomy, 3)[0].view(pd.DataFrame)
    assert set(collapsed.view(pd.DataFrame).index) == set(expected.columns[expected.any()])
