"""The log-linear method, against planted effects."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from benchmarks import datasets
from benchmarks.ablations import override_config
from benchmarks.cohorts import KEYSTONE, build_frame, plant_keystone, simulate_gradient, simulate_lognormal
from benchmarks.control_cohorts import simulate_subjects
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities, TaxonIndexer
from q2_keystone_mst.core.keystones.config import REGRESSION, TRAINING
from q2_keystone_mst.core.keystones.inference.ranking import rank_keystones
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model
from q2_keystone_mst.core.keystones.models.habitats import AssemblyModel
from q2_keystone_mst.core.keystones.models.log_linear import shrinkage
from q2_keystone_mst.core.keystones.models.log_linear.draws import draw_effects, draw_from_posterior
from q2_keystone_mst.core.keystones.models.log_linear.regression import Regression
from q2_keystone_mst.core.keystones.models.log_linear.sparse_pattern import SparsePattern
from q2_keystone_mst.core.keystones.scoring.prediction import predict_composition
from q2_keystone_mst.core.keystones.scoring.scores import Scoring, score_keystones
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from tests.helpers import compute_expected_bray_curtis, requires_data


def build_communities(values):
    return Communities.from_table(Table.from_frame(values if isinstance(values, pd.DataFrame) else build_frame(values)))


def fit_regression(values, groups=None):
    communities = build_communities(values)
    groups = np.arange(len(values)) if groups is None else groups
    return Regression.fit(TaxonIndexer(communities, communities.features), groups)


def simulate_source_taxon(rng, sample_count=600):
    """Return 30 independent taxa, and a mask of the half of the samples that have taxon 0. All have taxon 1."""
    values = rng.lognormal(size=(sample_count, 30)) * (rng.random((sample_count, 30)) < 0.8)
    values[:, 0] = 0.5 * (rng.random(sample_count) < 0.5)
    values[:, 1] = rng.lognormal(size=sample_count)
    return values, values[:, 0] > 0


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(1)
    planted = plant_keystone(build_frame(simulate_gradient(rng)), rng)
    communities = build_communities(planted.frame)
    return planted, communities, fit_assembly_model(communities, ensemble_size=20, max_taxa=57)


def test_planted_keystone_gets_its_score_and_other_taxa_score_near_zero(cohort):
    planted, communities, model = cohort
    ranking = rank_keystones(score_keystones(model, communities))
    keystone = ranking.loc[KEYSTONE]
    assert model.summary()[["method", "gradients"]].iloc[0].tolist() == ["log-linear", 1]
    assert keystone["median"] == pytest.approx(planted.score, rel=0.2)
    assert keystone["lower"] < planted.score < keystone["upper"]
    assert keystone["rank"] == 1
    assert ranking["median"].median() < planted.score / 10


@requires_data
def test_planted_keystone_is_recovered_in_a_real_cohort():
    stool = datasets.load_table("metaml-stool").to_frame()
    studies = datasets.load_metadata("metaml-stool")["study"]
    planted = plant_keystone(stool[studies[stool.index] == "Chatelier_gut_obesity"], np.random.default_rng(0))
    communities = build_communities(planted.frame)
    ranking = rank_keystones(score_keystones(fit_assembly_model(communities), communities))
    assert ranking.index[0] == KEYSTONE
    assert ranking["median"].iloc[0] == pytest.approx(planted.score, rel=0.2)
    assert abs(ranking["median"].corr(ranking["mean_abundance"], "spearman")) < 0.4


def test_scores_and_predictions_follow_the_formula(cohort, tmp_path):
    _, communities, fitted = cohort
    fitted.save(tmp_path)
    model = AssemblyModel.load(tmp_path)
    habitat = fitted.habitats[""]
    effects = pd.DataFrame(habitat.weights["effects"][0], habitat.taxa, habitat.taxa)
    fold_changes = np.exp(-effects.reindex(columns=communities.features, fill_value=0))
    table = communities.table
    abundances = pd.DataFrame(table.relative_abundances.toarray(), table.samples, table.features)
    for null in ("predicted", "observed"):
        for row in score_keystones(model, communities, Scoring(null=null)).scores[::97].itertuples():
            remaining = abundances.loc[row.sample_id] * (abundances.columns != row.feature_id)
            expected = compute_expected_bray_curtis(remaining * fold_changes.loc[row.feature_id], remaining)
            assert row.impact == pytest.approx(expected, abs=2e-6)
    before = predict_composition(model, table).relative_abundances.toarray()
    after = predict_composition(model, table, [KEYSTONE]).relative_abundances.toarray()
    has_keystone = abundances[[KEYSTONE]].to_numpy() > 0
    expected = before * fold_changes.loc[KEYSTONE].to_numpy() ** has_keystone * (abundances.columns != KEYSTONE)
    np.testing.assert_allclose(after, expected / expected.sum(axis=1, keepdims=True), atol=1e-6)


def test_scores_are_invariant_to_seed_and_units(cohort):
    planted, communities, model = cohort
    percentages = build_communities(planted.frame * 100)
    scores = score_keystones(fit_assembly_model(percentages, max_taxa=57, seed=5), percentages).scores
    np.testing.assert_allclose(scores["impact"], score_keystones(model, communities).scores["impact"], atol=1e-5)


def test_member_depends_only_on_its_index_and_the_seed(cohort):
    estimates = cohort[2].habitats[""].regression
    members = draw_effects(estimates, range(5), seed=1)
    np.testing.assert_array_equal(draw_effects(estimates, range(3, 4), seed=1), members[3:4])
    assert (members[3] != members[4]).any()
    assert not members.diagonal(axis1=1, axis2=2).any()


def test_stored_prior_weights_have_the_format_shape_and_round_trip(cohort):
    stored = cohort[2].habitats[""].regression.prior_weights
    assert stored.shape == (4 * 2 * 22,)
    assert stored.sum() == pytest.approx(1)
    np.testing.assert_allclose(shrinkage.pack_prior_weights(shrinkage.unpack_prior_weights(stored)), stored, rtol=1e-6)


def test_posterior_matches_numerical_integration():
    estimates = np.array([[1.1], [-0.2], [0.05], [-0.9]])
    variances = np.array([[0.1], [0.3], [0.02], [0.05]])
    grid, step = np.linspace(-8, 8, 16001, retstep=True)
    likelihoods = stats.norm.pdf(estimates, grid, np.sqrt(variances)) * step
    spike = stats.norm.pdf(estimates, 0, np.sqrt(variances))[:, 0]
    moment_sums = np.zeros((2, 4))
    evidence = 0
    for probability, weights in zip(shrinkage.INCLUSION_PROBABILITIES, shrinkage.INITIAL_WEIGHTS):
        for location, deviation, weight in zip(shrinkage.SLAB_LOCATIONS, shrinkage.SLAB_DEVIATIONS, weights):
            density = probability * stats.norm.pdf(grid, [[location], [-location]], deviation).mean(axis=0)
            marginals = (1 - probability) * spike + likelihoods @ density
            evidence += weight * marginals.prod()
            moment_sums += weight * marginals.prod() * ([grid, grid**2] * density) @ likelihoods.T / marginals
    means, second_moments = moment_sums / evidence
    expected = [means, second_moments - means**2]
    arrays = (estimates.T, variances.T, shrinkage.INITIAL_WEIGHTS)
    posterior = shrinkage.Posterior(*(torch.tensor(array, dtype=torch.float32) for array in arrays))
    np.testing.assert_allclose(torch.cat(posterior.compute_moments()), expected, atol=1e-4)
    with override_config(REGRESSION, model_error=0):
        draws = draw_from_posterior(*arrays, np.random.default_rng(0).spawn(4000))[:, 0]
    np.testing.assert_allclose([draws.mean(axis=0), draws.var(axis=0)], expected, atol=0.025)


def test_sparse_operations_match_dense_ones():
    generator = torch.Generator().manual_seed(0)
    dense = torch.rand(7, 5, generator=generator) * (torch.rand(7, 5, generator=generator) < 0.6)
    dense[-1] = 0
    dense[:, 2] = 0
    pattern = SparsePattern(*dense.nonzero().T, (7, 5))
    values = pattern.gather(dense)
    torch.testing.assert_close(pattern.to_dense(values), dense)
    torch.testing.assert_close(pattern.multiply(dense.T, values), dense @ dense.T)
    torch.testing.assert_close(pattern.multiply_transposed(dense, values), dense.T @ dense)
    torch.testing.assert_close(pattern.sum_rows(values), dense.sum(dim=1))
    torch.testing.assert_close(pattern.sum_columns(values), dense.sum(dim=0))


def test_no_tensor_is_created_on_the_default_device():
    """A tensor on the meta device has no data, so using one raises or changes the result."""
    counts = simulate_subjects(np.random.default_rng(0))
    communities = replace(build_communities(counts), covariates=pd.DataFrame({"day": np.arange(180.0)}, counts.index))
    indexer = TaxonIndexer(communities, communities.features)

    def fit_and_draw():
        regression = Regression.fit(indexer, np.arange(180) // 2)
        assert regression.correlation.presence_coefficients.any()
        return draw_effects(regression.get_estimates(), range(2), seed=0)

    with torch.device("meta"):
        draws = fit_and_draw()
    np.testing.assert_array_equal(draws, fit_and_draw())


def test_detection_limit_does_not_attenuate_an_effect():
    values, has_source = simulate_source_taxon(np.random.default_rng(0), 3000)
    values[:, 1:6] *= np.exp(has_source[:, None] - 2.5)
    values *= values >= 0.004 * values.sum(axis=1, keepdims=True)
    logs = np.log(np.where(values > 0, values, np.nan))[:, 1:6]
    assert np.nanmean(logs[has_source]) - np.nanmean(logs[~has_source]) < 0.7
    assert fit_regression(values).means[0, 1:6].mean() == pytest.approx(1, abs=0.2)


def test_effects_are_estimated_within_modes_unless_they_cause_the_modes():
    rng = np.random.default_rng(0)
    values, has_source = simulate_source_taxon(rng)
    values[:, 1] *= np.exp(has_source + 8 * (rng.random(600) < 0.5))
    values[:, 2] *= np.exp(6 * has_source)
    fitted = fit_regression(values).get_estimates()
    assert fitted.variances[0, 1] < 0.05  # across the modes, it would be 17 x 4 / 600
    assert fitted.estimates[0, 1] == pytest.approx(1, abs=0.3)
    assert fitted.means[0, 2] == pytest.approx(6, rel=0.15)


@pytest.mark.parametrize("duplicate", [2, REGRESSION.block_count], ids=["different blocks", "same block"])
def test_taxa_with_identical_presence_share_one_effect(duplicate):
    values, has_source = simulate_source_taxon(np.random.default_rng(0))
    values[:, duplicate] = values[:, 0]
    values[:, 20:26] *= np.exp(has_source)[:, None]
    joint_effects = fit_regression(values).means[[0, duplicate]].sum(axis=0)
    assert joint_effects[20:26].mean() - joint_effects[10:20].mean() == pytest.approx(1, abs=0.2)


def test_repeated_samples_do_not_reduce_variances():
    values = simulate_lognormal(np.random.default_rng(0), 100)[:, :20] + np.eye(20)[0]
    single = fit_regression(values).get_estimates()
    repeated = fit_regression(np.repeat(values, 3, axis=0), np.arange(300) // 3).get_estimates()
    assert np.median(repeated.variances / single.variances) == pytest.approx(1, abs=0.15)


# cNODE2's error is 0.2 or 0.55, depending on whether its folds stop training at step 40 or 20.
def simulate_lognormal_keystone():
    rng = np.random.default_rng(2)
    planted = plant_keystone(build_frame(simulate_lognormal(rng, 300, 10)[:, :40] + 0.0), rng)
    return planted.frame, KEYSTONE, planted.score


def simulate_lotka_volterra_keystone():
    simulation = simulate_communities(SimulationProtocol(taxa=30, samples=150, planted_keystones=1, depth=10_000))
    (keystone,) = simulation.planted
    medians = simulation.structural.scores.groupby("feature_id")["keystoneness"].median()
    return simulation.table.to_frame(), keystone, medians[keystone]


@pytest.mark.parametrize(
    ("method", "simulate"),
    [("cnode2", simulate_lognormal_keystone), ("steady-state", simulate_lotka_volterra_keystone)],
)
def test_effect_scales_reduce_the_shrinkage_of_a_keystone(method, simulate):
    counts, keystone, expected = simulate()
    communities = build_communities(counts)

    def compute_error():
        ranking = rank_keystones(score_keystones(fit_assembly_model(communities, method=method), communities))
        return abs(ranking["median"][keystone] / expected - 1)

    error = compute_error()
    assert error < 0.3
    with override_config(TRAINING, effect_scale_threshold=np.inf):
        assert error < 0.7 * compute_error()
