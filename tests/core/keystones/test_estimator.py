"""`KeystoneEstimator` as a Python user calls it. tests/actions compares it with the pipelines."""

import pickle
from types import SimpleNamespace

import biom
import numpy as np
import pandas as pd
import pytest
import skbio
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.keystones.inputs import build_study_design
from q2_keystone_mst.core.sources.config import DEFAULT_CONFIG
from tests.helpers import assert_input_error

KEYSTONE = 7
SAMPLE_COUNT = 120


@pytest.fixture(scope="module")
def cohort():
    """Counts with unsorted integer IDs. Feature 7 raises or lowers six others, and feature 99 is all zero."""
    rng = np.random.default_rng(0)
    features = [3, 20, KEYSTONE, 11, 1, 5, 100, 2, 9, 14, 8, 4, 13, 6]
    is_present = rng.random((SAMPLE_COUNT, len(features))) < 0.7
    log_abundances = rng.normal(0, 0.3, is_present.shape)
    log_abundances[:, 3:9] += np.outer(is_present[:, 2], [1, -1, 1, -1, 1, -1])
    sample_ids = pd.Index(rng.permutation(SAMPLE_COUNT) * 3, name="sample")
    counts = pd.DataFrame(rng.poisson(500 * np.exp(log_abundances)) * is_present, sample_ids, features)
    counts.insert(1, 99, 0)
    columns = {
        "batch": pd.Categorical(rng.integers(3, size=SAMPLE_COUNT)),
        "age": rng.integers(20, 70, SAMPLE_COUNT),
        "subject": np.arange(SAMPLE_COUNT) // 2,
    }
    return SimpleNamespace(counts=counts, metadata=pd.DataFrame(columns, sample_ids))


@pytest.fixture(scope="module")
def estimator(cohort):
    estimator = KeystoneEstimator("log-linear", ensemble_size=4)
    return estimator.fit(cohort.counts, cohort.metadata[["batch", "age"]], cohort.metadata["subject"])


def test_ranking_supports_the_planted_keystone_under_its_integer_id(estimator, cohort):
    ranking = estimator.rank_keystones(cohort.counts)
    assert list(ranking.index[ranking["supported"] == "yes"]) == [KEYSTONE]
    assert ranking.loc[KEYSTONE, "rank"] == 1
    assert ranking.loc[KEYSTONE, "q_value"] < 0.05
    medians = estimator.compute_keystoneness(cohort.counts).groupby("feature_id")["keystoneness"].median()
    np.testing.assert_allclose(ranking["median"], medians[ranking.index])


def test_another_table_is_a_replication_cohort(estimator, cohort):
    model = estimator.model_
    with pytest.warns(UserWarning, match="IDs of training samples"):
        ranking = estimator.rank_keystones(cohort.counts.iloc[:80])
    assert ranking.loc[KEYSTONE, "direction_agreement"] > 0.5
    assert {"lower", "upper"} < set(ranking)
    assert estimator.model_ is model


def test_cohort_with_other_sample_ids_gives_no_overlap_warning(estimator, cohort, recwarn):
    counts = cohort.counts.iloc[:80].rename(index=lambda sample_id: sample_id + 1000)
    metadata = cohort.metadata.iloc[:80].set_axis(counts.index)
    ranking = estimator.rank_keystones(counts, covariates=metadata[["batch", "age"]], groups=metadata["subject"])
    assert "direction_agreement" in ranking
    assert not [warning for warning in recwarn if "IDs of training samples" in str(warning.message)]


def test_scores_have_the_ids_and_row_order_of_the_input(estimator, cohort):
    scores = estimator.compute_keystoneness(cohort.counts)
    assert list(scores) == ["sample_id", "feature_id", "abundance", "impact", "keystoneness", "lower", "upper"]
    assert list(scores["sample_id"].unique()) == list(cohort.counts.index)
    expected = cohort.counts.div(cohort.counts.sum(axis=1), axis=0).stack()
    np.testing.assert_allclose(scores["abundance"], expected[list(zip(scores["sample_id"], scores["feature_id"]))])


def test_interactions_have_the_planted_signs(estimator, cohort):
    edges = estimator.infer_interactions(cohort.counts).set_index(["source", "target"]).loc[KEYSTONE]
    assert list(np.sign(edges.loc[[11, 1, 5, 100, 2, 9], "effect"])) == [1, -1, 1, -1, 1, -1]
    pairs = estimator.compute_pairwise_keystoneness(cohort.counts, features=np.array([KEYSTONE, 3]))
    assert pairs[["first", "second"]].to_numpy().tolist() == [[3, KEYSTONE]]


def test_prediction_from_booleans_has_the_axes_of_the_input(estimator, cohort):
    presence = cohort.counts > 0
    predicted = estimator.predict_composition(presence)
    assert_frame_equal(predicted > 0, presence)
    np.testing.assert_allclose(predicted.sum(axis=1), 1, rtol=1e-5)
    assert predicted.stack().corr(cohort.counts.stack()) > 0.8


def test_prediction_adds_and_removes_features_and_warns(estimator):
    presence = pd.DataFrame([[1, 1], [1, 0]], ["b", "a"], [3, 20])
    with pytest.warns(UserWarning, match="training mean") as caught:
        predicted = estimator.predict_composition(presence, add=KEYSTONE, remove=[3])
    assert caught[0].filename == __file__
    assert (predicted > 0).to_dict("list") == {3: [False, False], 20: [True, False], "7": [True, True]}
    covariates = pd.DataFrame({"age": [30, 40], "batch": pd.Categorical([0, 2])}, ["a", "b"])
    with pytest.warns(UserWarning, match="Left out: 'a'"):
        assert list(estimator.predict_composition(presence, covariates, remove=3).index) == ["b"]


@pytest.mark.parametrize("kind", ["biom", "anndata"])
def test_other_table_types_give_the_same_scores(estimator, cohort, kind):
    frame = cohort.counts.rename(index=str, columns=str)
    if kind == "biom":
        table = biom.Table(frame.T.to_numpy(), frame.columns, frame.index)
    else:
        table = pytest.importorskip("anndata").AnnData(frame)
    assert_frame_equal(estimator.compute_keystoneness(table), estimator.compute_keystoneness(frame))
    assert_frame_equal(estimator.predict_composition(table), estimator.predict_composition(frame), check_names=False)


def test_gene_content_gives_functional_scores(estimator, cohort):
    # With one private gene for each feature, a gene profile is the composition.
    identity = pd.DataFrame(np.eye(cohort.counts.shape[1], dtype=int), cohort.counts.columns)
    ranking = estimator.rank_keystones(cohort.counts, gene_content=identity)
    np.testing.assert_allclose(ranking["functional_median"], ranking["median"], atol=1e-6)
    assert len(estimator.compute_function_sensitivity(cohort.counts, identity)) == len(identity)
    with assert_input_error("`gene_content`", "'name'"):
        estimator.compute_keystoneness(cohort.counts, gene_content=identity.assign(name="x"))


def test_unifrac_on_a_star_tree_is_bray_curtis(estimator, cohort):
    tree = skbio.TreeNode(children=[skbio.TreeNode(str(feature), 1.0) for feature in cohort.counts])
    unifrac = KeystoneEstimator.from_model(estimator.model_, metric="weighted-unifrac")
    scores = unifrac.compute_keystoneness(cohort.counts, phylogeny=tree)
    assert_frame_equal(scores, estimator.compute_keystoneness(cohort.counts), atol=1e-5)
    with assert_input_error("`phylogeny`", "skbio.TreeNode"):
        unifrac.compute_keystoneness(cohort.counts, phylogeny="tree.nwk")


def test_prediction_intervals_contain_the_prediction(estimator, cohort):
    presence = cohort.counts.iloc[:3] > 0
    intervals = estimator.predict_intervals(presence, cohort.counts).set_index(["sample_id", "feature_id"])
    expected = estimator.predict_composition(presence).stack()[intervals.index]
    np.testing.assert_allclose(intervals["predicted"], expected)
    assert intervals["predicted"].between(intervals["lower"], intervals["upper"]).all()


def test_sample_data_aligns_by_index_or_by_position(cohort):
    counts = cohort.counts
    metadata = cohort.metadata
    shuffled = metadata.sample(frac=1, random_state=0)
    expected_groups = metadata["subject"].rename(index=str).to_dict()
    for groups in (shuffled["subject"], shuffled[["subject"]], list(metadata["subject"]), metadata["subject"].array):
        assert build_study_design(counts, groups=groups).groups.to_dict() == expected_groups
    expected_ages = metadata["age"].astype(float).rename(index=str).to_dict()
    mixed = metadata.assign(batch=metadata["batch"].astype(str)).to_numpy()
    for covariates in (shuffled["age"], shuffled[["age"]].astype("Int64"), metadata["age"].tolist(), mixed[:, :2]):
        ages = build_study_design(counts, covariates=covariates).metadata.select_dtypes(float).squeeze()
        assert ages.to_dict() == expected_ages


def test_only_numbers_and_times_are_continuous_covariates(cohort):
    covariates = cohort.metadata[["batch", "age"]].assign(
        is_case=True,
        site=pd.array(["x"] * SAMPLE_COUNT, "string"),
        date=pd.Timestamp("1970-01-11"),
    )
    converted = build_study_design(cohort.counts, covariates=covariates).metadata
    assert list(converted.select_dtypes("number")) == ["age", "date"]
    assert (converted["date"] == 10).all()


def test_bad_sample_data_is_named(cohort):
    counts = cohort.counts
    metadata = cohort.metadata
    cases = [
        ({"groups": [1, 2, 3]}, ["`groups`", "120 samples"]),
        ({"groups": "subject"}, ["`groups`", "'subject'"]),
        ({"groups": metadata}, ["`groups`", "one column"]),
        ({"groups": metadata["subject"].iloc[1:]}, [repr(str(counts.index[0]))]),
        ({"habitats": ["", *["gut"] * 119]}, ["'habitats'", "no value"]),
        ({"covariates": ["age"]}, ["`metadata`"]),
        ({"covariates": np.full(SAMPLE_COUNT, np.inf)}, ["infinite"]),
        ({"covariates": metadata["batch"].where(metadata["age"] > 30)}, ["'batch'", "no value"]),
    ]
    for arguments, message_parts in cases:
        with assert_input_error(*message_parts):
            KeystoneEstimator().fit(counts, **arguments)


def test_habitats_and_assemblages_are_fitted_without_modifying_the_inputs(cohort):
    counts = cohort.counts.astype(float)
    inputs = {"assemblages": counts > 0, "habitats": pd.Series(["gut"] * 116 + ["skin"] * 4, counts.index, "category")}
    copies = {name: values.copy() for name, values in inputs.items()}
    estimator = KeystoneEstimator("log-linear", random_state=None, ensemble_size=np.int64(0))
    with pytest.warns(UserWarning, match="'skin' have too few samples"):
        estimator.fit(counts, **inputs)
    assert list(estimator.summary_.index) == ["gut"]
    with pytest.warns(UserWarning, match="fitted with `assemblages`"):
        assert set(estimator.compute_keystoneness(counts)["habitat"]) == {"gut"}
    assert counts.equals(cohort.counts.astype(float))
    assert all(inputs[name].equals(copies[name]) for name in inputs)


@pytest.mark.parametrize(
    ("name", "value", "valid_values"),
    [
        ("method", "cNODE", "'cnode2'"),
        ("device", "gpu", "'cuda'"),
        ("metric", "bray-curtis", "'braycurtis'"),
        ("null", None, "'observed'"),
        ("random_state", -1, "from 0"),
        ("ensemble_size", 2.5, "from 0 to 200"),
        ("max_taxa", 1, "from 2"),
        ("min_prevalence", 10, "[0, 1]"),
        ("min_coverage", "0.5", "[0, 1]"),
        ("null_refits", 5, "from 10"),
        ("threads", -1, "at least 0"),
    ],
)
def test_invalid_parameters_are_rejected_before_and_after_fitting(estimator, cohort, name, value, valid_values):
    with assert_input_error(f"`{name}`", repr(value), valid_values):
        KeystoneEstimator(**{name: value}).fit(cohort.counts)
    with assert_input_error(f"`{name}`"):
        KeystoneEstimator.from_model(estimator.model_).set_params(**{name: value}).rank_keystones(cohort.counts)


def test_a_clone_has_the_parameters_and_is_unfitted(estimator, cohort, tmp_path):
    cloned = clone(estimator)
    assert cloned.get_params() == estimator.get_params()
    for name in ("compute_keystoneness", "rank_keystones", "predict_composition", "infer_interactions"):
        with pytest.raises(NotFittedError, match="fit"):
            getattr(cloned, name)(cohort.counts)
    with pytest.raises(NotFittedError):
        cloned.save(tmp_path)


def test_a_saved_or_pickled_estimator_gives_the_same_ranking(estimator, cohort, tmp_path):
    expected = estimator.rank_keystones(cohort.counts)
    estimator.save(str(tmp_path / "new" / "model"))
    for loaded in (KeystoneEstimator.load(tmp_path / "new" / "model"), pickle.loads(pickle.dumps(estimator))):
        assert loaded.get_params() == estimator.get_params()
        assert_frame_equal(loaded.rank_keystones(cohort.counts), expected)
    with assert_input_error("model.json", "qiime tools export"):
        KeystoneEstimator.load(tmp_path / "missing")


def test_saving_warns_of_parameters_that_it_does_not_store(estimator, tmp_path):
    with pytest.warns(UserWarning, match="'metric'"):
        KeystoneEstimator.from_model(estimator.model_, metric="jensenshannon").save(tmp_path)
    assert KeystoneEstimator.load(tmp_path, metric="jensenshannon").metric == "jensenshannon"


def test_fitting_a_table_of_presence_raises(cohort):
    with assert_input_error("presence", "counts or relative abundances"):
        KeystoneEstimator().fit(cohort.counts > 0)


def test_a_covariate_may_be_one_column_name(cohort):
    assert build_study_design(cohort.counts, covariates="batch", metadata=cohort.metadata).covariates == ["batch"]


def test_loading_a_source_model_names_the_other_estimator():
    with assert_input_error("SourceTracker.load"):
        KeystoneEstimator.load(DEFAULT_CONFIG.reference_directory)
