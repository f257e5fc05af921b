"""Controls of keystones and edges in repeated samples and time series, when no groups are declared."""

import numpy as np
import pytest

from benchmarks.cohorts import KEYSTONE, plant_keystone
from benchmarks.control_cohorts import shift_mouse_series, simulate_subjects, simulate_time_series
from benchmarks.keystone_analysis import fit_estimator, get_significant
from tests.helpers import requires_data

pytestmark = pytest.mark.usefixtures("short_perceptron_training")

SIMULATORS = [
    pytest.param(lambda rng: simulate_subjects(rng, correlation=(0.7, 1.0)), id="subjects"),
    pytest.param(lambda rng: simulate_time_series(rng, structural_zeros=True), id="time series"),
    pytest.param(shift_mouse_series, id="shifted mouse", marks=requires_data),
]


@pytest.mark.parametrize("simulate", SIMULATORS)
def test_only_planted_keystone_and_its_edges_are_significant(simulate):
    rng = np.random.default_rng(0)
    counts = simulate(rng)
    null, planted = (
        fit_estimator(table, method="log-linear").rank_keystones(table, full_output=True)
        for table in (counts, plant_keystone(counts, rng).frame)
    )
    assert null.to_frame()["q_value"].count() > 30
    assert get_significant(null.to_frame()) == []
    assert null.edges.empty
    assert get_significant(planted.to_frame()) == [KEYSTONE]
    assert set(planted.edges["source"]) == {KEYSTONE}


def test_time_series_with_sampling_zeros_has_no_significant_edge():
    counts = simulate_time_series(np.random.default_rng(0))
    edges = fit_estimator(counts, method="log-linear").infer_interactions(counts)
    assert len(edges) > 1000
    assert get_significant(edges) == []
