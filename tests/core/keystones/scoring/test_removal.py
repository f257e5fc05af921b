"""Batched removals against direct solutions for one sample and one removal at a time."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import skbio
import torch
from scipy.spatial import distance
from skbio.diversity.beta import weighted_unifrac
from torchdiffeq import odeint

from q2_keystone_mst.core.compute import CPU
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model
from q2_keystone_mst.core.keystones.models.log_linear.removal import score_removal
from q2_keystone_mst.core.keystones.models.methods import network as network_methods
from q2_keystone_mst.core.keystones.models.networks.cnode import Cnode
from q2_keystone_mst.core.keystones.models.predictor import Predictor
from q2_keystone_mst.core.keystones.scoring.gene_content import GeneContent
from q2_keystone_mst.core.keystones.scoring.prediction import predict_composition
from q2_keystone_mst.core.keystones.scoring.scores import Scoring, score_keystones
from q2_keystone_mst.core.keystones.scoring.sensitivity import compute_function_sensitivity
from tests.helpers import assert_input_error, compute_expected_bray_curtis

NETWORKS = ["cnode2", "steady-state", "mlp"]


def solve_replicator(matrix, present):
    """Solve the paper's equation, dense and on the simplex, by dopri5."""
    matrix = torch.tensor(matrix, dtype=torch.float64)

    def compute_derivative(_, abundances):
        fitness = abundances @ matrix
        return abundances * (fitness - abundances @ fitness)

    initial = torch.tensor(present / present.sum())
    times = torch.tensor([0.0, 1.0]).double()
    return odeint(compute_derivative, initial, times, method="dopri5", rtol=1e-8, atol=1e-10)[-1].numpy()


@pytest.mark.parametrize("null", ["predicted", "observed"])
def test_cnode_removals_agree_with_dense_dopri5(models, communities, null):
    matrix = models["cnode2"].habitats[""].weights["interactions"][0]
    scores = score_keystones(models["cnode2"], communities.take(np.arange(5)), Scoring(null=null)).scores
    table = pd.DataFrame(communities.table.relative_abundances.toarray(), communities.samples, communities.features)
    assert len(scores) == 45
    assert scores["keystoneness"].max() > 0.01
    for row in scores.itertuples():
        observed = table.loc[row.sample_id].to_numpy()
        is_kept = communities.features != row.feature_id
        before = solve_replicator(matrix, 1.0 * (observed > 0)) if null == "predicted" else observed
        after = solve_replicator(matrix, 1.0 * (observed > 0) * is_kept)
        impact = compute_expected_bray_curtis(after, before * is_kept)
        assert row.impact == pytest.approx(impact, abs=1e-4)
        assert row.keystoneness == pytest.approx(impact * (1 - observed[~is_kept][0]), abs=1e-4)


def test_the_solver_is_of_fourth_order():
    matrix = np.random.default_rng(0).normal(0, 2, (6, 6))
    weights = {"interactions": torch.tensor(matrix)[None]}
    expected = solve_replicator(matrix, np.ones(6))
    errors = []
    for step_count in (4, 8):
        logits = Cnode.compute_logits(weights, torch.ones(1, 1, 6).double(), step_count)
        errors.append(compute_expected_bray_curtis(logits.softmax(-1)[0, 0].numpy(), expected))
    assert 10 < errors[0] / errors[1] < 26


def test_every_log_linear_removal_follows_the_formula(cohort):
    model, training, _ = cohort
    habitat = model.habitats[""]
    samples = training.take(np.arange(6))
    predictor = Predictor(habitat, samples, CPU)
    scores = score_keystones(model, samples).scores
    table = pd.DataFrame(samples.table.relative_abundances.toarray(), samples.samples, samples.features)
    effects = pd.DataFrame(habitat.weights["effects"][0], habitat.taxa, habitat.taxa)
    for row in scores.nlargest(5, "impact").itertuples():
        null = table.loc[row.sample_id] * (samples.features != row.feature_id)
        after = null * np.exp(-effects.loc[row.feature_id].reindex(samples.features, fill_value=0))
        assert row.impact == pytest.approx(compute_expected_bray_curtis(after, null), abs=1e-6)
        sample_index = samples.samples.get_loc(row.sample_id)
        predicted = predictor.predict_without(samples.features[samples.columns] == row.feature_id)
        expected = (after / after.sum())[table.loc[row.sample_id] > 0]
        np.testing.assert_allclose(predicted[samples.rows == sample_index], expected, atol=1e-6)
        taxon = habitat.taxa.get_loc(row.feature_id)
        keystoneness = score_removal(predictor.indexer.to_dense(samples.observed), taxon, effects.to_numpy()[taxon])
        assert keystoneness[sample_index] == pytest.approx(row.keystoneness, abs=1e-6)
    assert scores["impact"].max() > 0.05


@pytest.fixture(scope="module", params=NETWORKS)
def partial_model(request, communities):
    """A model of 12 of the 16 taxa, one sample, its intact prediction, and its prediction after each removal."""
    model = fit_assembly_model(communities, method=request.param, max_taxa=12)
    sample = communities.take(np.array([3]))

    def predict(*removed_ids):
        return predict_composition(model, sample.table, removed_ids).relative_abundances.toarray()[0]

    modeled_ids = model.habitats[""].taxa.intersection(sample.features)
    assert 0 < len(modeled_ids) < len(sample.features)
    return model, sample, predict(), {feature_id: predict(feature_id) for feature_id in modeled_ids}


@pytest.mark.parametrize("metric", ["braycurtis", "jensenshannon", "weighted-unifrac"])
def test_metrics_match_scipy_and_scikit_bio(partial_model, metric):
    model, sample, intact, predictions = partial_model
    rng = np.random.default_rng(0)
    nodes = [skbio.TreeNode(name, 0.3) for name in [*sample.features, "absent"]]
    while len(nodes) > 1:
        children = [nodes.pop(rng.integers(len(nodes))) for _ in range(2)]
        nodes.append(skbio.TreeNode(None, rng.random(), children=children))
    tree = nodes[0]
    tree.length = None
    compute_expected = {
        "braycurtis": distance.braycurtis,
        "jensenshannon": lambda a, b: distance.jensenshannon(a, b, base=2),
        "weighted-unifrac": lambda a, b: weighted_unifrac(
            (a * 1e9).astype(int), (b * 1e9).astype(int), list(sample.features), tree, normalized=True
        ),
    }[metric]
    scoring = Scoring(metric, phylogeny=tree if "unifrac" in metric else None)
    impacts = score_keystones(model, sample, scoring).scores.set_index("feature_id")["impact"]
    assert set(impacts.index) == set(predictions)
    for feature_id, after in predictions.items():
        null = intact * (sample.features != feature_id)
        assert impacts[feature_id] == pytest.approx(compute_expected(after, null / null.sum()), abs=3e-6)


def test_functional_scores_and_sensitivity_follow_the_formulas(partial_model, simulation):
    model, sample, intact, predictions = partial_model
    # The rows are shuffled, and one taxon has no record.
    copy_numbers = (simulation.gene_content * np.arange(1, 41)).drop(sample.features[0]).sample(frac=1, random_state=0)
    matrix = copy_numbers.reindex(sample.features, fill_value=0).to_numpy()
    genes = GeneContent(copy_numbers, sample, 0.5)

    def compute_profile(abundances):
        return abundances @ matrix / (abundances @ matrix).sum()

    result = score_keystones(model, sample, Scoring(genes=genes))
    impacts = result.scores.set_index("feature_id")["impact"]
    for feature_id, after in predictions.items():
        null = compute_profile(intact * (sample.features != feature_id))
        assert impacts[feature_id] == pytest.approx(
            compute_expected_bray_curtis(compute_profile(after), null), abs=3e-6
        )
    assert result.samples["gene_coverage"][0] == pytest.approx(1 - sample.observed[0])
    before = compute_profile(intact)
    expected = np.mean([abs(compute_profile(after) - before) / (before + 1e-10) for after in predictions.values()], 0)
    sensitivity = compute_function_sensitivity(model, sample, genes)["sensitivity"]
    np.testing.assert_allclose(sensitivity[copy_numbers.columns], expected, atol=1e-5)


def test_the_strongest_responses_are_the_changes_in_the_other_taxa(partial_model):
    model, sample, intact, predictions = partial_model
    repeated = Communities.from_table(Table.build(sample.table.values[[0, 0, 0]], list("abc"), sample.features))
    responses = Predictor(model.habitats[""], repeated, CPU).find_strongest_responses()
    assert len(responses) > 10
    for removed_id, responding_id, change in responses:
        null = intact * (sample.features != removed_id)
        expected = predictions[removed_id] - null / null.sum()
        assert change == pytest.approx(expected[sample.features == responding_id][0], abs=1e-6)


@pytest.mark.parametrize("method", NETWORKS)
def test_scores_do_not_depend_on_the_batch_or_the_chunk_size(models, communities, method, monkeypatch):
    expected = score_keystones(models[method], communities).scores.query("sample_id == 'sample008'")
    monkeypatch.setattr(network_methods, "_MIN_CHUNK_ROWS", 2)
    monkeypatch.setattr(network_methods, "get_chunk_size", lambda device: 1)
    actual = score_keystones(models[method], communities.take(np.array([7]))).scores
    np.testing.assert_allclose(actual["keystoneness"], expected["keystoneness"], atol=1e-6)


@pytest.mark.parametrize("method", NETWORKS)
@pytest.mark.parametrize("seed", range(4))
def test_invariants_hold_for_random_weights_and_tables(models, communities, method, seed):
    rng = np.random.default_rng(seed)
    habitat = models[method].habitats[""]
    random_weights = {
        key: array if key == "start" else rng.normal(0, 10.0**seed / 10, array.shape)
        for key, array in habitat.weights.items()
    }
    model = replace(models[method], habitats={"": replace(habitat, weights=random_weights)})
    values = rng.lognormal(0, 5, (30, 18)) * (rng.random((30, 18)) < rng.random((30, 1)))
    values[:, seed] += 1e-6
    table = Table.build(values, range(30), [*communities.features, "new1", "new2"])
    predicted = predict_composition(model, table).relative_abundances.toarray()
    np.testing.assert_allclose(predicted.sum(axis=1), 1)
    assert (predicted >= 0).all()
    assert not predicted[table.values.toarray() == 0].any()
    result = score_keystones(model, Communities.from_table(table))
    result.check()
    assert not result.scores["feature_id"].str.startswith("new").any()
    assert result.summary.fits[""].unseen_features == 2
    assert set(result.scores["sample_id"]) == set(table.samples[table.values.getnnz(axis=1) > 1])


def test_a_prediction_of_nan_raises(models, communities):
    habitat = models["cnode2"].habitats[""]
    invalid = replace(habitat, weights={"interactions": habitat.weights["interactions"] * np.nan})
    with assert_input_error("not a number", "'taxon01'", "'sample001'"):
        score_keystones(replace(models["cnode2"], habitats={"": invalid}), communities)


def test_invalid_inputs_raise_with_their_ids(models, communities):
    model = models["cnode2"]
    with assert_input_error("knows no feature", "'b'", "'unknown'"):
        predict_composition(model, Table.build([[1, 0], [0, 1]], ["a", "b"], ["taxon01", "unknown"]))
    with assert_input_error("'typo'"):
        predict_composition(model, communities.table, ["typo"])
    with assert_input_error("leaves nothing", "'a'"):
        predict_composition(model, Table.build([[1]], ["a"], ["taxon01"]), ["taxon01"])
    with assert_input_error("needs a `phylogeny`"):
        Scoring("weighted-unifrac")
    with assert_input_error("'bray-curtis'", "'braycurtis'"):
        Scoring("bray-curtis")
    tree = skbio.TreeNode.read(["(taxon01:1,taxon02:1);"])
    with assert_input_error("missing from the phylogeny", "'taxon03'"):
        score_keystones(model, communities, Scoring("weighted-unifrac", phylogeny=tree))
