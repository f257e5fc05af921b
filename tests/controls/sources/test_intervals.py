"""90% prediction intervals of sources that are absent, present, or identical to another."""

import pytest

from benchmarks.source_controls import track_mixtures
from benchmarks.trackers import wrap_model
from tests.core.sources.helpers import compute_misassigned_fraction


@pytest.fixture(scope="module")
def bounds(four_sources):
    """The truth and its lower and upper bounds, each of shape (n_mixtures, 4) for the sources A to D."""
    return track_mixtures(four_sources.model, four_sources.sinks, four_sources.biomes, seed=0)


def test_intervals_of_absent_sources_extend_to_zero(bounds):
    truth, lower, _ = bounds
    assert (lower[truth == 0] < 0.01).mean() > 0.9


def test_intervals_of_present_sources_cover_the_truth(bounds):
    truth, lower, upper = (values[:, 2:] for values in bounds)
    assert ((lower <= truth) & (truth <= upper))[truth > 0].mean() > 0.8


def test_proportions_are_recovered_within_their_intervals(source_model, study):
    result = wrap_model(source_model).predict_proportions(study.sinks, study.taxonomy, full_output=True)
    result.validate()

    def compute_coverage(values):
        return ((result.lower[values.columns] <= values) & (values <= result.upper[values.columns])).mean(axis=None)

    assert compute_misassigned_fraction(result, study.truth) < 0.05
    assert compute_coverage(result.proportions) == 1
    assert compute_coverage(study.truth) > 0.75
    assert (result.upper - result.lower).mean(axis=None) < 0.1


def test_intervals_of_identical_sources_do_not_separate_them(bounds):
    truth, lower, upper = (values[:, :2] for values in bounds)
    assert lower.max() < 0.02
    assert (truth <= upper).mean() > 0.9
