"""Types of the results that guide experiments: interactions, taxon pairs and predicted compositions."""

from pathlib import Path

import qiime2
from qiime2.plugin import Plugin, SemanticType

from ..core.io.graphml import write_graphml
from ..core.io.integrity import Column, FileGroup, ForeignKey, RowCount
from ..core.io.tsv import read_tsv, write_tsv
from ..core.keystones.inference.records import Network, PredictedCommunities
from .storage import (
    ResultDirectoryFormat,
    TableSchema,
    declare_file,
    register_reader,
    register_table_type,
    register_writer,
    to_metadata,
)

Interactions = SemanticType("Interactions")
PairwiseKeystoneness = SemanticType("PairwiseKeystoneness")
CompositionIntervals = SemanticType("CompositionIntervals")
EDGE_TEXT_COLUMNS = ["source", "target", "supported", "via", "same_genus", "habitat"]


class InteractionsDirectoryFormat(ResultDirectoryFormat):
    """Each taxon's effect on each other one."""

    edges = declare_file("interactions.tsv")
    graph = declare_file("network.graphml", optional=True)
    taxa = declare_file("taxa.tsv", optional=True)
    exclusions = declare_file("exclusions.tsv", optional=True)
    schema = TableSchema(
        "interactions.tsv",
        text_columns=EDGE_TEXT_COLUMNS,
        numeric_columns=["effect", "lower", "upper"],
        fraction_columns=["q_value"],
    )
    constraints = (
        FileGroup(("network.graphml", "taxa.tsv", "exclusions.tsv")),
        RowCount(Column("taxa.tsv", "targets_tested"), Column("interactions.tsv", "source")),
        ForeignKey(Column("interactions.tsv", "target"), Column("taxa.tsv", "feature_id")),
    )


class PairwiseKeystonenessDirectoryFormat(ResultDirectoryFormat):
    """How much removing each pair of taxa would change the samples that have both."""

    table = declare_file("pairs.tsv")
    schema = TableSchema(
        "pairs.tsv",
        text_columns=["first", "second", "supported", "status", "basis", "habitat"],
        numeric_columns=["joint", "expected", "excess"],
    )


class CompositionIntervalsDirectoryFormat(ResultDirectoryFormat):
    """Predicted relative abundances with intervals, and each sample's distance from the training samples."""

    intervals = declare_file("intervals.tsv")
    samples = declare_file("samples.tsv")
    schema = TableSchema(
        "intervals.tsv",
        text_columns=["sample_id", "feature_id", "habitat"],
        fraction_columns=["predicted", "lower", "upper"],
    )
    constraints = (
        ForeignKey(Column("samples.tsv", "sample-id", ("status", "predicted")), Column("intervals.tsv", "sample_id")),
        ForeignKey(Column("intervals.tsv", "sample_id"), Column("samples.tsv", "sample-id")),
    )


def _save_network(network: Network, directory: Path) -> None:
    for name, table in (("interactions", network.edges), ("taxa", network.taxa), ("exclusions", network.exclusions)):
        write_tsv(table, directory / f"{name}.tsv")
    nodes = network.taxa.loc[network.taxa["modelled"] == "yes", ["feature_id", "label"]].drop_duplicates()
    edges = network.edges[network.edges["supported"] == "yes"].drop(columns=["supported", "via"])
    # Cytoscape's styles use a column named 'interaction'.
    edges["interaction"] = (edges["effect"] > 0).map({True: "raises", False: "lowers"})
    write_graphml(nodes.rename(columns={"feature_id": "id"}), edges, directory / "network.graphml")


def _save_predictions(predictions: PredictedCommunities, directory: Path) -> None:
    write_tsv(predictions.intervals, directory / "intervals.tsv")
    write_tsv(predictions.samples.reset_index(), directory / "samples.tsv")


def _load_sample_metadata(directory: Path) -> qiime2.Metadata:
    samples = read_tsv(directory / "samples.tsv", ["sample-id", "far", "nearest_sample", "status", "habitat"])
    return to_metadata(samples.set_index("sample-id"))


def register(plugin: Plugin) -> None:
    """Register this module's types."""
    plugin.register_semantic_types(Interactions, PairwiseKeystoneness, CompositionIntervals)
    register_table_type(plugin, Interactions, InteractionsDirectoryFormat)
    register_writer(plugin, Network, InteractionsDirectoryFormat, _save_network)
    register_table_type(plugin, PairwiseKeystoneness, PairwiseKeystonenessDirectoryFormat)
    register_table_type(plugin, CompositionIntervals, CompositionIntervalsDirectoryFormat, from_frame=False)
    register_writer(plugin, PredictedCommunities, CompositionIntervalsDirectoryFormat, _save_predictions)
    register_reader(plugin, CompositionIntervalsDirectoryFormat, qiime2.Metadata, _load_sample_metadata)
