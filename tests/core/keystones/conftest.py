import numpy as np
import pytest

from benchmarks.cohorts import build_frame, plant_keystone, simulate_lognormal
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.models.fitting import fit_assembly_model


@pytest.fixture(scope="module")
def cohort():
    """A log-linear model with a keystone and some rare taxa, and samples that it never saw."""
    rng = np.random.default_rng(0)
    planted = plant_keystone(build_frame(simulate_lognormal(rng, 400, 10)), rng)
    training = Communities.from_table(Table.from_frame(planted.frame[:300]))
    return fit_assembly_model(training, method="log-linear", max_taxa=50), training, planted
