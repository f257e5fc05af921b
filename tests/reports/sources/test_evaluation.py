import numpy as np
import pytest

from q2_keystone_mst.actions.examples import create_artifact
from q2_keystone_mst.core.sources.results.evaluation import Evaluation
from tests.helpers import assert_close, build_metadata, import_artifact


def test_evaluation_report_matches_its_tables(open_plot):
    artifact = create_artifact("evaluation")
    evaluation = artifact.view(Evaluation)
    page = open_plot("plot_evaluation", evaluation=artifact)
    assert "random folds" in page.headline
    assert_close(page.get_visible_rows("Scores by layer")["AUC"], evaluation.layers["auc"])
    confusion = np.array(page.get_traces("Confusion matrix")[0]["z"], float)
    assert np.nansum(confusion) == pytest.approx(3)
    mean_roc = evaluation.roc.query("layer == 3 and biome == 'Mean'")
    assert_close(page.get_traces("ROC curves")[0]["y"], mean_roc["true_positive_rate"])
    page.check_all_controls()


def test_ontology_report_counts_the_samples_under_each_node(open_plot, study):
    biomes = build_metadata(study.metadata).get_column("biome")
    page = open_plot("plot_ontology", ontology=import_artifact("BiomeOntology", study.ontology), biomes=biomes)
    assert {"root (50)", "Host (30)", "Gut (10)"} < set(page.get_traces("The tree")[0]["labels"])
    page.check_all_controls()
