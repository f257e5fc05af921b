"""Undeclared correlation between samples, against cluster designs with a known intraclass correlation."""

import numpy as np
import pytest
import torch
from sklearn.metrics import adjusted_rand_score

from q2_keystone_mst.core.keystones.config import REGRESSION
from q2_keystone_mst.core.keystones.models.log_linear import dependence
from q2_keystone_mst.core.keystones.models.log_linear.dependence import SampleCorrelation
from q2_keystone_mst.core.keystones.models.log_linear.sparse_pattern import SparsePattern

SUBJECTS = np.repeat(np.arange(50), 6)
SHAPE = (300, 200)


def estimate_correlation(groups):
    """Return the estimate, and log abundances. The intraclass correlation is 0.8 in presence and 0.5 in abundance."""
    rng = np.random.default_rng(0)
    is_copied = rng.random(SHAPE) < np.sqrt(0.8)
    is_copied[:, 0] = False
    present = np.where(is_copied, rng.random((50, 200))[SUBJECTS], rng.random(SHAPE)) < 0.5
    abundance = np.sqrt(0.5) * (rng.normal(size=(50, 200))[SUBJECTS] + rng.normal(size=SHAPE))
    abundance = torch.tensor(abundance - abundance.mean(axis=0)).float()
    pattern = SparsePattern(*torch.tensor(present).nonzero().T, SHAPE)
    design = torch.empty(300, 0)
    return SampleCorrelation.from_residuals(pattern, design, pattern.gather(abundance), torch.tensor(groups)), abundance


@pytest.mark.parametrize("max_pair_count", [300**2, 100 * 300], ids=["all rows", "some rows"])
def test_design_effect_of_equal_clusters_is_moultons_factor(max_pair_count, monkeypatch):
    monkeypatch.setattr(dependence, "MAX_PAIR_COUNT", max_pair_count)
    correlation, abundance = estimate_correlation(np.arange(300))
    coefficients = correlation.presence_coefficients / REGRESSION.missed_pair_factor
    design_effect = 1 + coefficients[1:].mean() * float(correlation.estimate_covariances(abundance).mean())
    assert design_effect == pytest.approx(1 + (6 - 1) * 0.8 * 0.5, rel=0.1)
    assert coefficients[0] < 0.25
    assert adjusted_rand_score(SUBJECTS, correlation.find_clusters()) > 0.8


def test_declared_groups_are_not_counted_again():
    correlation, _ = estimate_correlation(SUBJECTS)
    assert correlation.presence_coefficients.mean() < 0.2


def test_independence_test_has_its_nominal_level():
    rng = np.random.default_rng(0)
    tables = [torch.tensor(rng.random((150, 20)) < rng.uniform(0.2, 0.9, 20)).float() for _ in range(300)]
    p_values = np.array([dependence.compute_independence_p_value(table - table.mean(dim=0)) for table in tables])
    assert 0.02 < (p_values < 0.05).mean() < 0.09
