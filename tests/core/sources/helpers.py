from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.sources.fitting import FitOptions, fit_source_model
from q2_keystone_mst.core.sources.ontology.tree import Ontology
from q2_keystone_mst.core.sources.sinks import match_sinks
from q2_keystone_mst.core.sources.tracking import track_sources


def fit_model(sources, biomes, taxonomy=None, ontology=None, **options):
    table = Table.from_frame(sources)
    return fit_source_model(table, ontology or Ontology(biomes), biomes, taxonomy, options=FitOptions(**options))


def track_sinks(model, sinks, taxonomy=None, **options):
    result = track_sources(match_sinks(model, Table.from_frame(sinks), taxonomy, **options))
    result.validate()
    return result


def compute_misassigned_fraction(result, truth):
    estimates = result.proportions[truth.columns]
    return ((estimates - truth).abs().sum(axis=1) + 1 - estimates.sum(axis=1)).mean() / 2
