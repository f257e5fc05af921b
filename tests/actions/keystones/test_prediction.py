import numpy as np
import pandas as pd
import pytest
import qiime2

from tests.helpers import build_metadata_column, import_table


def test_both_predictions_agree_and_name_an_empty_sample(run, habitat_inputs):
    presence = pd.DataFrame([[1, 0, 0], [1, 1, 1], [0, 1, 1]], ["alone", "three", "two"], ["001", "1", "=1+1"])
    arguments = {
        "assembly_model": habitat_inputs["assembly_model"],
        "table": import_table(presence, "PresenceAbsence"),
        "habitats": build_metadata_column(["b", "=a", "b"], presence.index),
        "remove": ["001"],
    }
    with pytest.warns(Warning, match="Left out: 'alone'"):
        table = run("predict_composition", **arguments)[0]
    intervals = run("predict_intervals", training_table=habitat_inputs["table"], **arguments)[0]
    predicted = intervals.view(pd.DataFrame).pivot(index="sample_id", columns="feature_id", values="predicted")
    np.testing.assert_allclose(predicted, table.view(pd.DataFrame).loc[["three", "two"], predicted.columns])
    samples = intervals.view(qiime2.Metadata).to_dataframe()
    assert samples["status"].str[:8].tolist() == ["left out", "predicte", "predicte"]
    assert samples["far"][1:].tolist() == ["yes", "yes"]


def test_composition_is_predicted_from_presence(keystone_results, cohort, run):
    predicted = run(
        "predict_composition",
        assembly_model=keystone_results.assembly_model,
        table=import_table(cohort.counts > 0, "PresenceAbsence"),
    )
    expected = cohort.counts.div(cohort.counts.sum(axis=1), axis=0)
    np.testing.assert_allclose(
        predicted[0].view(pd.DataFrame).loc[cohort.counts.index, cohort.counts.columns], expected, atol=0.03
    )
