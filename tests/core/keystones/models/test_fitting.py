import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.config import TRAINING
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model
from q2_keystone_mst.core.keystones.models.habitats import AssemblyModel
from q2_keystone_mst.core.keystones.models.registry import METHOD_CHOICES
from q2_keystone_mst.core.keystones.scoring.prediction import predict_composition
from q2_keystone_mst.core.keystones.scoring.scores import score_keystones
from q2_keystone_mst.core.keystones.simulation import simulate_communities
from q2_keystone_mst.core.keystones.simulation_protocol import SimulationProtocol
from tests.helpers import assert_input_error


def fit_and_score(frame, method="steady-state", **options):
    communities = Communities.from_table(Table.from_frame(frame))
    return score_keystones(fit_assembly_model(communities, method=method, **options), communities).scores


def predict_dense(model, table, remove=()):
    return predict_composition(model, table, remove).relative_abundances.toarray()


def build_synthetic_communities(abundances, inocula):
    return Communities.from_table(Table.from_frame(pd.DataFrame(abundances)), Table.from_frame(pd.DataFrame(inocula)))


def test_the_papers_simulation_is_recovered():
    simulation = simulate_communities(SimulationProtocol(seed=2))
    communities = Communities.from_table(simulation.table)
    expected = simulation.structural.scores["keystoneness"]
    for method, selected_method, min_correlation in (("cnode2", "cnode2", 0.97), ("auto", "steady-state", 0.99)):
        model = fit_assembly_model(communities, method=method)
        actual = score_keystones(model, communities).scores["keystoneness"]
        assert actual.corr(expected, method="spearman") >= min_correlation
        assert model.habitats[""].method == selected_method
    assert (actual / expected - 1).abs().median() <= 0.05


def test_units_order_and_empty_features_change_nothing(simulation, models, communities):
    frame = simulation.table.to_frame()
    expected = score_keystones(models["steady-state"], communities).scores
    percentages = frame.div(frame.sum(axis=1), axis=0) * 100
    pd.testing.assert_frame_equal(fit_and_score(percentages), expected, atol=1e-6, rtol=0)
    pd.testing.assert_frame_equal(fit_and_score(frame.iloc[::-1, ::-1].assign(empty=0.0)), expected, check_exact=True)
    assert not fit_and_score(frame, seed=1).equals(expected)


@pytest.mark.parametrize("method", METHOD_CHOICES[1:])
def test_with_no_absences_to_learn_from_a_removal_only_renormalizes(method):
    """This checks predictions, because the scores of an untrained network are set to zero."""
    table = Table.build(np.random.default_rng(0).lognormal(np.arange(5), size=(20, 5)), range(20), list("abcde"))
    model = fit_assembly_model(Communities.from_table(table), method=method)
    intact = predict_dense(model, table)
    np.testing.assert_allclose(
        predict_dense(model, table, ["e"])[:, :4], intact[:, :4] / (1 - intact[:, 4:]), atol=1e-5
    )
    assert (np.diff(intact) > 0).all()


def test_rare_taxa_are_counted_and_single_taxon_samples_are_not_scored(simulation):
    frame = simulation.table.to_frame()
    frame = frame.join(pd.DataFrame(np.eye(120) * 0.01, frame.index).add_prefix("rare"))
    frame.loc["monoculture"] = np.eye(frame.shape[1])[0]
    communities = Communities.from_table(Table.from_frame(frame))
    model = fit_assembly_model(communities, method="steady-state")
    assert model.summary()[["modelled_taxa", "rare_taxa", "one_taxon_samples"]].iloc[0].tolist() == [16, 120, 1]
    result = score_keystones(model, communities)
    assert len(result.scores) == 120 * 9
    assert result.samples.set_index("sample_id")["scored_taxa"]["monoculture"] == 0
    assert np.count_nonzero(predict_dense(model, communities.table)) == communities.table.values.nnz


@pytest.mark.parametrize("method", METHOD_CHOICES[1:])
def test_scores_are_bounded_with_one_dominant_taxon(simulation, method):
    frame = simulation.table.to_frame()[:40] * 1e-6
    scores = fit_and_score(frame.assign(taxon01=(frame["taxon01"] > 0) * 0.999), method)
    assert scores["keystoneness"].between(0, 1).all()


def test_divergence_never_gives_a_model_of_nans(communities, monkeypatch):
    monkeypatch.setitem(vars(TRAINING), "cnode_learning_rate", 1e38)
    model = fit_assembly_model(communities, method="cnode2").habitats[""]
    assert np.isfinite(model.weights["interactions"]).all()
    assert not model.fit.beats_no_interactions


def test_too_few_samples_or_prevalent_taxa_raise(communities):
    with assert_input_error("at least 8 samples", "'sample001'"):
        fit_assembly_model(communities.take(np.arange(5)))
    with assert_input_error("nothing to learn"):
        fit_assembly_model(Communities.from_table(Table.build(np.kron(np.eye(10), [1, 2]), range(10), range(20))))


def test_the_inoculum_reveals_the_effect_of_an_extinct_taxon():
    rng = np.random.default_rng(0)
    inocula = pd.DataFrame(rng.random((80, 6)) < 0.6, columns=list("kabcde")).assign(a=True, b=True)
    abundances = inocula.assign(k=0.0, a=np.where(inocula["k"], 0.1, 1.0)).astype(float)
    communities = build_synthetic_communities(abundances, inocula)
    scores = score_keystones(fit_assembly_model(communities, method="mlp"), communities).scores
    medians = scores.groupby("feature_id")["keystoneness"].median()
    assert medians.idxmax() == "k"
    assert medians["k"] > 0.1
    with assert_input_error("'b'", "not in `assemblages`"):
        build_synthetic_communities(abundances, inocula.assign(b=False))


def test_synthetic_communities_get_the_weighted_mean_of_three_networks(tmp_path):
    rng = np.random.default_rng(0)
    inocula = (np.arange(1, 64)[:, None] >> np.arange(6)) & 1
    abundances = inocula * np.exp(inocula @ rng.normal(0, 0.5, (6, 6)) + rng.normal(0, 0.2, inocula.shape))
    communities = build_synthetic_communities(abundances, inocula)
    fit_assembly_model(communities, ensemble_size=2).save(tmp_path)
    model = AssemblyModel.load(tmp_path)
    networks = model.habitats[""].hyperparameters
    expected = sum(
        network.weight * predict_dense(fit_assembly_model(communities, method=network.method), communities.table)
        for network in networks
    )
    np.testing.assert_allclose(predict_dense(model, communities.table), expected, atol=1e-5)
    assert sorted(network.weight for network in networks)[1] > 0.1
    scores = score_keystones(model, communities).scores
    assert (scores["upper"] > scores["lower"]).mean() > 0.8


def test_each_habitat_gets_a_separate_model_and_small_ones_are_reported(communities, tmp_path):
    habitats = pd.Series(["1"] * 60 + ["01"] * 57 + ["small"] * 3, communities.samples)
    fit_assembly_model(communities, habitats=habitats, method="steady-state", ensemble_size=2).save(tmp_path)
    result = score_keystones(AssemblyModel.load(tmp_path), communities)
    expected = fit_and_score(communities.table.to_frame()[:60])
    np.testing.assert_allclose(result.split_by_habitat()["1"]["keystoneness"], expected["keystoneness"], atol=1e-6)
    assert set(result.split_by_habitat()) == {"1", "01"}
    assert result.summary.too_small == {"small": 3}
    with assert_input_error("'new'", "`habitats`"):
        predict_composition(AssemblyModel.load(tmp_path), Table.build([[1, 1]], ["new"], ["taxon01", "taxon02"]))


def test_replicates_of_a_synthetic_community_are_held_out_together():
    rng = np.random.default_rng(0)
    inocula = np.repeat(rng.random((20, 15)) < 0.6, 5, axis=0)
    abundances = inocula * np.repeat(rng.lognormal(0, 1, (20, 15)), 5, axis=0) * rng.lognormal(0, 0.05, inocula.shape)
    fit = fit_assembly_model(build_synthetic_communities(abundances, inocula), method="mlp").habitats[""].fit
    # Communities are independent of one another, so only a leak between folds could predict them.
    assert not fit.beats_no_interactions
    assert fit.held_out_error > 0.25
