from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.cohorts import KEYSTONE
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.scoring.prediction import predict_composition
from tests.helpers import assert_input_error


def predict_frame(model, frame, **changes):
    result = predict_composition(model, Table.from_frame(frame), **changes)
    return pd.DataFrame(result.relative_abundances.toarray(), result.samples, result.features)


def test_changes_give_the_prediction_for_the_changed_assemblage(models, simulation):
    frame = simulation.table.to_frame()[:20].assign(taxon03=0.0)
    changed = predict_frame(models["cnode2"], frame, add=["taxon03", "taxon04"], remove=["taxon05"])
    direct = predict_frame(models["cnode2"], frame.assign(taxon03=1, taxon04=1, taxon05=0))
    pd.testing.assert_frame_equal(changed, direct.reindex(columns=changed.columns, fill_value=0.0))
    assert changed["taxon03"].min() > 0


def test_a_log_linear_addition_has_the_planted_effects_and_a_removal_undoes_them(cohort):
    model, _, planted = cohort
    frame = planted.frame[300:]
    without_keystone = frame[frame[KEYSTONE] == 0]
    with_keystone = frame[frame[KEYSTONE] > 0]
    added = predict_frame(model, without_keystone, add=[KEYSTONE])
    before = predict_frame(model, without_keystone)
    assert added[KEYSTONE].median() == pytest.approx(0.002, rel=0.6)
    removed = np.log(
        predict_frame(model, with_keystone) / predict_frame(model, with_keystone, remove=[KEYSTONE]).replace(0, np.nan)
    )
    taxa = model.habitats[""].taxa.drop(KEYSTONE)
    logs = np.log(added / before)[taxa]
    logs, removed = (values.sub(values.median(axis=1), axis=0).median() for values in (logs, removed[taxa]))
    assert logs.corr(planted.effects) > 0.9 and logs.corr(removed) > 0.999
    pd.testing.assert_frame_equal(
        predict_frame(model, with_keystone, add=[KEYSTONE]), predict_frame(model, with_keystone)
    )


def test_a_sample_with_no_remaining_taxon_is_omitted_and_listed(models):
    frame = pd.DataFrame([[1, 0], [1, 1]], ["alone", "two"], ["taxon01", "taxon02"])
    result = predict_composition(models["mlp"], Table.from_frame(frame), ["taxon01"])
    assert (list(result.empty_samples), list(result.samples)) == (["alone"], ["two"])
    assert predict_frame(models["mlp"], frame, remove=["taxon01"], add=["taxon03"]).loc["alone", "taxon03"] == 1


def test_unknown_and_misspelled_ids(models, cohort):
    model = models["mlp"]
    frame = pd.DataFrame([[1, 1]], ["a"], ["taxon01", "taxon02"])
    with assert_input_error("`add`", "For 'taxn03', did you mean 'taxon03'"):
        predict_frame(model, frame, add=["taxn03"])
    with assert_input_error("both added and removed", "'taxon02'"):
        predict_frame(model, frame, add=["taxon02"], remove=["taxon02"])
    with assert_input_error("The table has", "For 'taxon 03', did you mean 'taxon03'"):
        predict_frame(model, frame.assign(**{"taxon 03": 1}))
    assert predict_frame(model, frame.assign(unseen=1)).loc["a", "unseen"] > 0
    habitat = model.habitats[""]
    synthetic_model = replace(model, habitats={"": replace(habitat, fit=replace(habitat.fit, designed=True))})
    with assert_input_error("The table has", "'unseen'"):
        predict_frame(synthetic_model, frame.assign(unseen=1))

    model, _, planted = cohort
    rare = model.features.difference(model.habitats[""].taxa)[0]
    with assert_input_error("learnt nothing", repr(rare), "max_taxa"):
        predict_frame(model, planted.frame, add=[rare])
    assert predict_frame(model, planted.frame.assign(t999=1))["t999"].min() > 0
    with assert_input_error("For 'T001', did you mean 't001'"):
        predict_frame(model, planted.frame.rename(columns={"t001": "T001"}))
