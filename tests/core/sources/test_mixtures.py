import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.mixtures import simulate_mixtures
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.simulation import BIOMES


def test_mixtures_have_the_true_proportions_of_held_out_samples():
    ids = [f"s{index:02}" for index in range(30)]
    table = Table.build(np.eye(30), ids, ids)
    biomes = pd.Series(np.repeat(BIOMES[:3], 10), ids)
    mixtures, truth, training_table = simulate_mixtures(table, Ontology(biomes), biomes, None, 20, 3, 10**6, 0)
    assert len(training_table) == 24
    assert mixtures.features.intersection(training_table.samples).empty
    np.testing.assert_allclose(mixtures.to_frame().T.groupby(biomes).sum().T / 1e6, truth[list(BIOMES[:3])], atol=3e-3)
