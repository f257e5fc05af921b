import numpy as np
import pandas as pd

from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.simulation import BIOMES
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.unmixing.by_taxon import attribute_taxa
from tests.core.sources.helpers import fit_model, track_sinks


def attribute(model, sinks, subtract=()):
    table = Table.from_frame(sinks)
    result, left = attribute_taxa(match_sinks(model, table), subtract)
    return result.amounts, pd.DataFrame(left.toarray(), table.samples, table.features)


def test_attribution_sums_to_the_table_and_to_the_contributions(source_model, study):
    sinks = study.sinks.assign(stranger=500)
    amounts, left = attribute(source_model, sinks, ["Environment"])
    observed, gone = (
        amounts.pivot_table(name, "sample_id", "feature_id", "sum", 0) for name in ("amount", "subtracted")
    )
    np.testing.assert_allclose(observed, sinks[observed.columns])
    np.testing.assert_allclose(observed - gone, left, atol=1e-9)
    by_source = attribute(source_model, sinks)[0].pivot_table("amount", "sample_id", "source", "sum", 0) / 5500
    np.testing.assert_allclose(
        by_source[list(BIOMES)], track_sinks(source_model, sinks).proportions[list(BIOMES)], atol=2e-3
    )
    np.testing.assert_allclose(gone.sum(axis=1) / 5000, study.truth[list(BIOMES[:2])].sum(axis=1), atol=0.08)
    assert set(amounts.query("feature_id == 'stranger'")["source"]) == {"Unknown"} and not (left % 1).any(axis=None)


def test_a_shallow_blank_cannot_erase_a_real_taxon(study):
    sources = study.sources[:20].assign(real=0)
    sources.loc["blank"] = 26 * (sources.columns == "real")
    model = fit_model(sources, pd.concat([study.biomes[:20], pd.Series({"blank": "root:Blank"})]))
    left = attribute(model, study.sources[:3].assign(real=2000), ["Blank"])[1]
    assert left["real"].between(2000 - 26, 2000).all()
