from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import optimize, special

from q2_keystone_mst.core.compute import CPU
from q2_keystone_mst.core.keystones.config import TRAINING
from q2_keystone_mst.core.keystones.models.baselines import fit_intercept_model
from q2_keystone_mst.core.keystones.models.networks.base import CompositionNetwork
from q2_keystone_mst.core.keystones.models.predictor import Predictor
from q2_keystone_mst.core.keystones.models.step_count import select_step_count
from q2_keystone_mst.core.keystones.scoring.scores import Scoring, compute_removal_impacts


def test_the_penalty_gradient_matches_the_documented_penalty():
    weights = torch.linspace(-0.3, 0.3, 601, dtype=torch.float64, requires_grad=True)
    a, b = TRAINING.penalty_scales
    (a * b / (b - a) * (b * (weights.abs() / b).log1p() - a * (weights.abs() / a).log1p())).sum().backward()
    torch.testing.assert_close(CompositionNetwork.compute_penalty_gradient(weights.detach()), weights.grad)


def test_the_intercept_model_reaches_the_error_of_a_general_optimizer(communities):
    observed = communities.table.relative_abundances.toarray()

    def compute_error(intercepts):
        predicted = special.softmax(np.where(observed > 0, intercepts, -np.inf), axis=1)
        return np.abs(predicted - observed).sum(axis=1).mean() / 2

    min_error = optimize.minimize(compute_error, np.zeros(observed.shape[1]), method="Powell").fun
    assert compute_error(fit_intercept_model(communities, np.ones(len(observed), bool))[0]) < 1.005 * min_error


@pytest.mark.parametrize(("noise_scale", "min_steps", "max_steps"), [(0, 2, 2), (6, 3, 32)])
def test_the_solver_has_as_many_steps_as_scores_need(models, communities, noise_scale, min_steps, max_steps):
    model = models["cnode2"].habitats[""]
    matrix = model.weights["interactions"] + np.random.default_rng(0).normal(0, noise_scale, (16, 16))
    model = replace(model, weights={"interactions": matrix})
    step_count = select_step_count(model, communities.take(np.arange(64)), CPU)
    actual, expected = (
        compute_removal_impacts(Predictor(replace(model, solver_steps=count), communities, CPU), Scoring())
        for count in (step_count, 256)
    )
    assert min_steps <= step_count <= max_steps
    assert np.isclose(actual, expected, 0.01, 1e-5).mean() > 0.98
