import itertools

import numpy as np
import pytest
from scipy import stats

from q2_keystone_mst.core.keystones.inference.association import compute_sign_flip_moments


def test_moments_match_enumeration_of_all_sign_flips():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(12, 5)) + rng.normal(size=(12, 1))
    signs = np.array(list(itertools.product([-1, 1], repeat=12)))
    statistics = ((signs @ scores) ** 2).sum(axis=1)
    expected = stats.variation(statistics), stats.skew(statistics)
    assert compute_sign_flip_moments(scores) == pytest.approx(expected, rel=1e-4)
