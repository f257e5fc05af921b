import copy
import pickle
import zipfile
from dataclasses import replace
from pathlib import Path

import biom
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from benchmarks.source_control_data import simulate_labelled_samples, simulate_paired_cohort, simulate_sequencing_run
from q2_keystone_mst import SourceTracker
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG
from q2_keystone_mst.core.sources.simulation import BIOMES, REFERENCE_BIOMES, simulate_genera
from tests.helpers import assert_input_error

SAVED_ASSEMBLY_MODEL = Path(__file__).parents[2] / "types" / "saved" / "format-5" / "mlp.qza"
FAST_CONFIG = replace(DEFAULT_CONFIG, steps_per_sqrt_sample=1, held_out_sample_count=1, calibration_mixtures=5)


@pytest.fixture(scope="module")
def tracker(study):
    return SourceTracker().fit(study.sources, study.metadata["biome"], study.taxonomy)


def create_fast_tracker(**parameters):
    return SourceTracker(config=FAST_CONFIG, **parameters)


def test_proportions_are_close_to_the_truth(tracker, study):
    proportions = tracker.predict_proportions(study.sinks)
    assert list(proportions) == ["root", "root:Environment", "root:Host", *BIOMES]
    assert tracker.sources_ == list(BIOMES)
    assert_frame_equal(proportions[list(BIOMES)], study.truth, atol=0.1)

    layer = tracker.predict_proportions(study.sinks, layer=2)
    assert list(layer) == ["root:Environment", "root:Host", "Unknown"]
    np.testing.assert_allclose(layer.sum(axis=1), 1)
    np.testing.assert_allclose(layer["root:Host"], study.truth.iloc[:, 2:].sum(axis=1), atol=0.1)


def test_intervals_contain_the_estimates_in_the_input_order(tracker, study):
    sinks = study.sinks[::-1]
    proportions = tracker.predict_proportions(sinks)
    lower, upper = tracker.predict_intervals(sinks)
    assert (lower[proportions.columns] <= proportions).all(axis=None)
    assert (proportions <= upper[proportions.columns]).all(axis=None)
    assert (upper - lower).to_numpy().max() > 0


def test_integer_ids_lists_and_any_order_give_the_same_results(study):
    sources = study.sources.iloc[[0, 1, 2, 10, 11, 12, 20, 21, 22]]
    biomes = study.biomes[sources.index]
    tracker = create_fast_tracker().fit(sources, biomes, study.taxonomy)
    expected = tracker.predict_proportions(study.sinks)

    # These integers sort in the same order as the string IDs.
    feature_ids = np.arange(1000, 1150)
    shuffled = sources.set_axis(feature_ids, axis=1).set_axis(range(len(sources))).iloc[::-1, ::-1]
    taxonomy = pd.DataFrame({"Feature ID": feature_ids, "Taxon": study.taxonomy.astype("category").array})
    sinks = study.sinks.set_axis(feature_ids, axis=1).set_axis(range(30, 18, -1))
    inputs = (shuffled, list(biomes[::-1]), taxonomy)
    originals = copy.deepcopy((*inputs, sinks))
    actual = create_fast_tracker().fit(*inputs).predict_proportions(sinks)
    assert_frame_equal(actual, expected.set_axis(sinks.index), atol=1e-4)
    for value, original in zip((*inputs, sinks), originals):
        assert_frame_equal(pd.DataFrame(value), pd.DataFrame(original))


def test_biom_and_anndata_tables_give_the_same_results(tracker, study):
    sinks = study.sinks[::-1].rename_axis(index=None, columns=None)
    expected = tracker.predict_proportions(sinks)
    table = biom.Table(sinks.T.to_numpy(), sinks.columns, sinks.index)
    assert_frame_equal(tracker.predict_proportions(table), expected)
    anndata = pytest.importorskip("anndata")
    assert_frame_equal(tracker.predict_proportions(anndata.AnnData(sinks.astype(float))), expected)


@pytest.mark.parametrize(
    ("biomes", "ontology", "expected"),
    [
        (np.array([7, 12]), None, ["root:12", "root:7"]),
        (pd.Categorical(["Soil", "Gut"], ["Gut", "Soil", "Unused"]), None, ["root:Gut", "root:Soil"]),
        (np.array([["Land", "Soil"], ["Host", None]]), None, ["root:Host", "root:Land:Soil"]),
        (["Soil", "Gut"], BIOMES, ["root:Environment:Soil", "root:Host:Gut"]),
    ],
)
def test_biomes_may_be_numbers_categories_layers_or_node_names(study, biomes, ontology, expected):
    tracker = create_fast_tracker().fit(study.sources.iloc[[0, 20]], biomes, ontology=ontology)
    assert tracker.sources_ == expected


def test_groups_are_matched_by_id_or_position(study):
    sources = study.sources[:20]
    groups = np.arange(20) % 2
    by_position = create_fast_tracker().fit(sources, study.biomes, groups=groups).model_
    shuffled = pd.Series(groups, sources.index, "category", "subject").sample(frac=1, random_state=0)
    by_id = create_fast_tracker().fit(sources, study.biomes, groups=shuffled).model_
    assert by_position.summary.group_column == "groups"
    assert by_id.summary.group_column == "subject"
    assert by_id.summary.inverse_temperature == by_position.summary.inverse_temperature


def test_new_features_are_matched_by_the_taxonomy_from_fit_if_it_has_them(study, tmp_path):
    new_ids = "new_" + study.taxonomy.index
    taxonomy = pd.concat([study.taxonomy, study.taxonomy.set_axis(new_ids)])
    taxonomy["new_asv0000"] = np.nan
    tracker = create_fast_tracker().fit(study.sources[::10], study.biomes, taxonomy)
    sinks = study.sinks.set_axis(new_ids, axis=1)
    expected = tracker.predict_proportions(sinks, taxonomy)
    assert_frame_equal(tracker.predict_proportions(sinks), expected)
    tracker.save(tmp_path)
    assert_frame_equal(SourceTracker.load(tmp_path).predict_proportions(sinks), expected)

    with_unlisted = sinks.assign(unlisted=sinks.sum(axis=1))
    matched = tracker.predict_biomes(with_unlisted)["matched"]
    np.testing.assert_allclose(matched, tracker.predict_biomes(sinks)["matched"] / 2, atol=1e-4)
    with assert_input_error("'unlisted'", "taxonomy"):
        tracker.predict_proportions(with_unlisted, taxonomy)


def test_reference_model_calls_its_own_biomes():
    counts = simulate_genera(1)
    calls = SourceTracker.load_reference().predict_biomes(counts)
    assert list(calls) == ["top_biome", "biome", "confidence", "top_probability", "matched"]
    assert list(calls.index) == list(counts.index)
    assert list(calls["top_biome"]) == list(REFERENCE_BIOMES.values())


def test_transfer_starts_from_a_fitted_tracker():
    counts = simulate_genera(1)
    tracker = create_fast_tracker().fit(counts, counts.index, pretrained=SourceTracker.load_reference())
    assert tracker.model_.summary.transferred
    with assert_input_error("`pretrained`", "fitted"):
        tracker.fit(counts, counts.index, pretrained=SourceTracker())


def test_saved_and_pickled_trackers_give_the_same_results(tracker, study, tmp_path):
    expected = tracker.predict_proportions(study.sinks)
    tracker.save(tmp_path / "uuid" / "data")
    assert sorted(path.name for path in (tmp_path / "uuid" / "data").iterdir()) == ["arrays.npz", "model.json"]
    for loaded in (SourceTracker.load(str(tmp_path)), pickle.loads(pickle.dumps(tracker))):
        assert loaded.get_params() == tracker.get_params()
        assert_frame_equal(loaded.predict_proportions(study.sinks), expected)
    with pytest.warns(Warning, match="parameters 'min_matched'"):
        SourceTracker.load(tmp_path, min_matched=0.5).save(tmp_path / "copy")


def test_loading_an_assembly_model_names_the_other_estimator(tmp_path):
    with zipfile.ZipFile(SAVED_ASSEMBLY_MODEL) as archive:
        archive.extractall(tmp_path)
    with assert_input_error("KeystoneEstimator.load"):
        SourceTracker.load(tmp_path)


def test_attribution_sums_to_the_table(tracker, study):
    sinks = study.sinks[:3].set_axis([9, 10, 2])
    amounts = tracker.attribute_taxa(sinks)
    assert list(amounts["sample_id"].unique()) == [9, 10, 2]
    totals = amounts.groupby(["sample_id", "feature_id"])["amount"].sum().unstack(fill_value=0)
    np.testing.assert_allclose(totals.reindex_like(sinks).fillna(0), sinks)


def test_subtraction_keeps_the_ids_and_units_of_the_table():
    real, contaminants, controls = simulate_sequencing_run(has_cross_contamination=True, seed=0)
    counts = pd.concat([real + contaminants, controls]).set_axis(range(160, 0, -1), axis=1)
    tracker = create_fast_tracker().fit(counts.loc[controls.index], ["Blank"] * 3)
    with pytest.warns(Warning, match="'blank00', 'blank01', 'blank02' contain reads"):
        remaining = tracker.subtract_sources(counts, "Blank", batches=["run1"] * len(counts))
    assert remaining.index.equals(counts.index)
    assert remaining.columns.equals(counts.columns)
    assert np.abs(remaining[:12].to_numpy() - real.to_numpy()).sum() < 0.2 * contaminants.to_numpy().sum()


def test_paired_proportions_follow_the_sinks_order():
    cohort = simulate_paired_cohort(4, has_transfer=True, seed=0)
    tracker = create_fast_tracker().fit(cohort.sources, cohort.biomes)
    sinks = cohort.sinks.to_frame()[::-1]
    proportions = tracker.predict_paired_proportions(sinks, cohort.sources, cohort.biomes, cohort.pairs)
    np.testing.assert_allclose(proportions[["root:mother", "root:ward"]], cohort.truth[::-1, :2], atol=0.07)

    with assert_input_error("'root:ward'", "fitted to"):
        tracker.predict_paired_proportions(sinks, cohort.sources, ["mother"] * 5, cohort.pairs)
    with assert_input_error("'ward'", "both sources and sinks"):
        tracker.predict_paired_proportions(cohort.sources, cohort.sources, cohort.biomes, cohort.pairs)
    with assert_input_error("`pairs`", "Series"):
        tracker.predict_paired_proportions(sinks, cohort.sources, cohort.biomes, [0, 1, 2, 3])
    with assert_input_error("`match_ids`"):
        tracker.set_params(match_ids=False).predict_paired_proportions(sinks, cohort.sources, cohort.biomes, {})


def test_evaluation_takes_folds_or_a_test_table(study):
    tracker = create_fast_tracker(objective="classification")
    sources = study.sources[:20]
    by_folds = tracker.evaluate(sources, study.biomes, fold_column=[-1, 0] * 10)
    by_table = tracker.evaluate(sources[::2], study.biomes, test_counts=sources[1::2])
    assert_frame_equal(by_folds, by_table)
    assert by_folds[["samples", "top1"]].iloc[-1].tolist() == [10, 1]
    assert not hasattr(tracker, "model_")


def test_warnings_name_the_samples_and_sources(tracker, study):
    with pytest.warns(Warning, match="trained on 'source000'"):
        tracker.predict_proportions(study.sources[:1])
    with pytest.warns(Warning, match="Under half of the reads match the model in 1 sample: 'sink000'"):
        tracker.predict_proportions(study.sinks[:1].assign(unlisted=10_000))
    table, biomes = simulate_labelled_samples({"A": 0, "B": 0}, 20, seed=0)
    with pytest.warns(Warning) as caught:
        create_fast_tracker(objective="classification").fit(table, ["a", *biomes[1:]])
    messages = " ".join(str(warning.message) for warning in caught)
    assert "'root:A', 'root:B' can't be told apart" in messages
    assert "Labels 'a' were read as the biomes 'root:A'" in messages


def test_clone_keeps_the_parameters_and_is_not_fitted(tracker, study, tmp_path):
    assert clone(SourceTracker("classification", threads=1)).get_params()["objective"] == "classification"
    unfitted = clone(tracker)
    for method in ("predict_proportions", "predict_intervals", "predict_biomes", "attribute_taxa"):
        with pytest.raises(NotFittedError):
            getattr(unfitted, method)(study.sinks)
    with pytest.raises(NotFittedError):
        unfitted.save(tmp_path)


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("objective", "mixtures", "'mixture', 'classification'"),
        ("device", "gpu", "'auto', 'cpu', 'cuda'"),
        ("random_state", -1, "integer"),
        ("feature_selection", "no", "True or False"),
        ("match_ids", None, "True or False"),
        ("min_matched", 20, "[0, 1]"),
        ("threads", 1.5, "integer"),
        ("config", {}, "SourceConfig"),
    ],
)
def test_invalid_parameters_are_rejected(tracker, study, name, value, expected):
    with assert_input_error(f"`{name}`", expected, repr(value)):
        SourceTracker(**{name: value}).fit(study.sources, study.biomes)
    with assert_input_error(f"`{name}`"):
        copy.copy(tracker).set_params(**{name: value}).predict_proportions(study.sinks)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"biomes": None}, ["`biomes` is None"]),
        ({"biomes": ["Gut"] * 3}, ["`biomes`", "50 samples"]),
        ({"biomes": ["Gut"] * 49 + [None]}, ["'source049'"]),
        ({"groups": np.zeros((50, 2))}, ["`groups`", "one column"]),
        ({"taxonomy": np.zeros((150, 7))}, ["'Taxon'"]),
        ({"taxonomy": np.arange(150)}, ["not strings", "'asv0000'"]),
        ({"ontology": "root:Air"}, ["not in the ontology"]),
    ],
)
def test_invalid_fit_arguments_are_rejected(study, arguments, expected):
    with assert_input_error(*expected):
        SourceTracker().fit(study.sources, **{"biomes": study.biomes} | arguments)


def test_invalid_prediction_arguments_are_rejected(tracker, study):
    with assert_input_error("`layer`", "from 1 to 3"):
        tracker.predict_proportions(study.sinks, layer=4)
    with assert_input_error("`max_removed`"):
        tracker.attribute_taxa(study.sinks, max_removed=50)
    with assert_input_error("`folds`"):
        tracker.evaluate(study.sources, study.biomes, folds=1)
    with assert_input_error("transposed"):
        tracker.predict_proportions(study.sinks.loc[:, study.sinks.any()].T)
    with assert_input_error("boolean"):
        tracker.predict_proportions(study.sinks > 0)
    with assert_input_error("`objective` is 'classification'", "'mixture'"):
        SourceTracker.load_reference(objective="classification").predict_proportions(study.sinks)
    with assert_input_error("no intervals"):
        create_fast_tracker().fit(study.sources[::10], study.biomes).predict_intervals(study.sinks)
