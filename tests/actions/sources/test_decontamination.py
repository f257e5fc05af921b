import biom
import numpy as np
import pandas as pd
import qiime2

from q2_keystone_mst import decontaminate
from q2_keystone_mst.core.sources.simulation import simulate_contaminated_run
from tests.helpers import apply_edge_case_ids, build_metadata, import_table, save_and_load

COUNTS, METADATA = simulate_contaminated_run()
CONTROLS = {"control_column": "kind", "control_values": ["Blank"]}


def test_the_action_gives_the_python_result(run, tmp_path):
    counts = apply_edge_case_ids(COUNTS)
    metadata = METADATA.set_axis(counts.index).assign(plate=1.0)
    columns = {"batch_column": "plate", "concentration_column": "concentration", "well_column": "well"}
    results = run("decontaminate", table=import_table(counts), metadata=build_metadata(metadata), **CONTROLS, **columns)
    expected, expected_record = decontaminate(counts, metadata, **CONTROLS, **columns)
    assert str(results[0].type) == "FeatureTable[Frequency]"
    cleaned = results[0].view(biom.Table).to_dataframe(dense=True).T
    np.testing.assert_array_equal(cleaned.loc[expected.index, expected.columns], expected)
    record = save_and_load(results.record, tmp_path)
    record.validate()
    np.testing.assert_array_equal(record.view(pd.DataFrame)["removed"], expected_record.samples["removed"])
    assert set(record.view(qiime2.Metadata).ids) == set(expected.index)


def test_relative_frequencies_keep_their_type(run):
    table = import_table(COUNTS.div(COUNTS.sum(axis=1), axis=0), "RelativeFrequency")
    cleaned = run("decontaminate", table=table, metadata=build_metadata(METADATA), **CONTROLS).decontaminated_table
    assert str(cleaned.type) == "FeatureTable[RelativeFrequency]"
    np.testing.assert_allclose(cleaned.view(pd.DataFrame).sum(axis=1), 1)
