"""Property: a sink's result is the same alone as in any table."""

import numpy as np
import pandas as pd
import pytest

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.classifier.calls import call_biomes
from q2_keystone_mst.core.sources.reference.loading import load_reference
from q2_keystone_mst.core.sources.simulation import simulate_genera
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.tracking import track_sources


def collect_results(model, counts, taxonomy):
    sinks = match_sinks(model, Table.from_frame(counts), taxonomy, min_matched=0)
    result = track_sources(sinks)
    tables = {name: getattr(result, name) for name in ("proportions", "lower", "upper", "matched", "unknown")}
    return pd.concat(tables | {"calls": call_biomes(sinks)}, axis=1)


def resample_depths_and_units(counts, rng):
    """Resample each sink at a random depth, and convert every third to fractions."""
    depths = rng.choice([30, 300, 30_000], len(counts))
    values = rng.multinomial(depths, counts.div(counts.sum(axis=1), axis=0)).astype(float)
    values[::3] /= depths[::3, None]
    values[1] *= 20  # counts with no singleton, whose total is not the inverse of the smallest proportion
    return pd.DataFrame(values, counts.index, counts.columns)


@pytest.mark.parametrize("uses_reference", [False, True])
def test_each_sink_has_the_same_result_alone(source_model, study, uses_reference):
    genera = simulate_genera(1)
    by_lineage = study.sinks[3:6].T.groupby(study.taxonomy).sum().T
    counts = pd.concat([study.sinks[:3], by_lineage, genera]).fillna(0)
    counts = resample_depths_and_units(counts, np.random.default_rng(0))
    taxonomy = study.taxonomy.reindex(counts.columns).fillna(counts.columns.to_series())
    model = load_reference() if uses_reference else source_model
    joint_results = collect_results(model, counts, taxonomy)
    for sample in genera.index if uses_reference else counts.index:
        single_result = collect_results(model, counts.loc[[sample]], taxonomy)
        # Bounds are rounded to 0.001.
        pd.testing.assert_frame_equal(single_result, joint_results.loc[[sample]], atol=1.1e-3)
