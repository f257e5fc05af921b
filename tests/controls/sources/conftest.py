from types import SimpleNamespace

import pytest

from benchmarks.source_control_data import simulate_labelled_samples
from benchmarks.source_controls import fit_first_samples


@pytest.fixture(scope="session")
def four_sources():
    """A mixture model of the identical sources A and B and the distinct sources C and D, with labelled test samples."""
    table, biomes = simulate_labelled_samples({"A": 0, "B": 0, "C": 1, "D": 1}, 20, seed=0)
    model, sinks = fit_first_samples(table, biomes, 40, "mixture")
    return SimpleNamespace(model=model, sinks=sinks, biomes=biomes)
