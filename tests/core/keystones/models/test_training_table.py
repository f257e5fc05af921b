from dataclasses import replace

import numpy as np
import pytest

from benchmarks.control_cohorts import shuffle_taxa
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.communities import Communities
from q2_keystone_mst.core.keystones.models.training_table import is_training_table


@pytest.mark.parametrize("has_checksum", [True, False])
def test_the_training_table_is_recognised_in_any_units_and_no_other_is(cohort, has_checksum):
    model, training, _ = cohort
    habitat = model.habitats[""] if has_checksum else replace(model.habitats[""], training_checksum=[])
    frame = training.table.to_frame()
    percentages = frame.div(frame.sum(axis=1), axis=0).iloc[::-1] * 100
    tables = [percentages, shuffle_taxa(frame, np.random.default_rng(0)), frame[1:]]
    results = [is_training_table(habitat, Communities.from_table(Table.from_frame(table))) for table in tables]
    assert results == [True, False, False]
