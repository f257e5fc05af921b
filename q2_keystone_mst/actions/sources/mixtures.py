"""Simulated sinks with known proportions."""

import biom
import qiime2
from q2_types.feature_table import FeatureTable, Frequency
from qiime2.plugin import Plugin

from ...core.data.tables import Table
from ...core.sources import mixtures as simulation
from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.contributions import Contributions, TrackingSummary
from ..arguments import (
    create_int_range,
    create_matched_table_types,
    declare_outputs,
    declare_signature,
    override_description,
)
from ..citations import ONN4MST
from ..examples import bind_artifact, create_example, init_biome_column
from ..views import column_to_series, get_biome_labels, table_to_biom


def simulate_mixtures(
    table: Table,
    ontology: Ontology,
    biomes: qiime2.MetadataColumn,
    groups: qiime2.MetadataColumn | None = None,
    mixtures: int = 100,
    max_sources: int = 4,
    depth: int = 5000,
    seed: int = 0,
) -> (biom.Table, Contributions, biom.Table):  # type: ignore[syntax]
    """Mix held-out source samples, and return the mixtures, their true proportions and the other samples."""
    mixed_table, truth, training_table = simulation.simulate_mixtures(
        table, ontology, get_biome_labels(biomes), column_to_series(groups), mixtures, max_sources, depth, seed
    )
    return table_to_biom(mixed_table), Contributions(truth, TrackingSummary("truth")), table_to_biom(training_table)


def register(plugin: Plugin) -> None:
    """Register `simulate-mixtures`."""
    table, matched_type = create_matched_table_types()
    plugin.methods.register_function(
        **declare_signature(
            simulate_mixtures,
            table=table,
            mixtures=(create_int_range(1, 100_000), "How many sinks to make."),
            max_sources=(create_int_range(2, 100), "The most biomes in one sink."),
            depth=(create_int_range(10, 10**9), "Reads in each sink."),
        ),
        **declare_outputs(
            mixed_table=(FeatureTable[Frequency], "The mixtures' read counts."),
            truth=override_description("contributions", "Their true shares."),
            training_table=(matched_type, "The samples that were not held out."),
        ),
        name="Mix sinks of known make-up",
        description=(
            "Holds out a fifth of each biome's samples and mixes them, one sample from each of a few biomes, in random "
            "shares. Fit a model to the remaining samples and track the mixtures to see how far off it is."
        ),
        citations=[ONN4MST],
        examples=create_example(
            "simulate_mixtures", "ontology", table=bind_artifact("sources"), biomes=init_biome_column, mixtures=20
        ),
    )
