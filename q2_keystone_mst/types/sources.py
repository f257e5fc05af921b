"""Types of source tracking."""

from pathlib import Path

import pandas as pd
import qiime2
import skbio
from q2_types.sample_data import SampleData
from qiime2.plugin import Plugin, SemanticType, model

from ..core.io.integrity import Column, FileGroup, ForeignKey
from ..core.io.model_files import check_model_files
from ..core.sources import model as source_model
from ..core.sources.ontology.files import convert_ontology_to_tree, convert_tree_to_ontology, read_ontology
from ..core.sources.ontology.tree import Ontology, get_node_name
from ..core.sources.results.attribution import Attribution
from ..core.sources.results.contributions import (
    SAMPLE_ID,
    ContributionProportions,
    Contributions,
    validate_contribution_files,
)
from ..core.sources.results.decontamination import Decontamination
from ..core.sources.results.evaluation import Evaluation
from .storage import (
    ModelDirectoryFormat,
    ResultDirectoryFormat,
    TableSchema,
    declare_file,
    register_reader,
    register_table_type,
    register_type,
    register_writer,
    to_metadata,
    wrap_input_errors,
)

BiomeOntology = SemanticType("BiomeOntology")
SourceModel = SemanticType("SourceModel")
SourceContributions = SemanticType("SourceContributions", variant_of=SampleData.field["type"])
BiomeCalls = SemanticType("BiomeCalls", variant_of=SampleData.field["type"])
SourceEvaluation = SemanticType("SourceEvaluation")
TaxonAttribution = SemanticType("TaxonAttribution")
DecontaminationRecord = SemanticType("DecontaminationRecord")


class BiomeOntologyFormat(model.BinaryFileFormat):
    """Biome paths, one on each line, or any other format that `read_ontology` accepts."""

    def _validate_(self, level: str) -> None:
        with wrap_input_errors():
            read_ontology(self.path)


BiomeOntologyDirectoryFormat = model.SingleFileDirectoryFormat(
    "BiomeOntologyDirectoryFormat", "ontology.txt", BiomeOntologyFormat
)
BiomeOntologyDirectoryFormat.__doc__ = "A tree of biomes, each named by its path from the root."


class SourceModelDirectoryFormat(ModelDirectoryFormat):
    """A trained source-tracking model."""


class SourceContributionsDirectoryFormat(ResultDirectoryFormat):
    """Each sample's proportion from each biome of an ontology."""

    proportions = declare_file("contributions.tsv")
    summary = declare_file("summary.json", optional=True)
    lower = declare_file("lower.tsv", optional=True)
    upper = declare_file("upper.tsv", optional=True)
    matched = declare_file("matched.tsv", optional=True)
    drivers = declare_file("drivers.tsv", optional=True)
    unknown = declare_file("unknown.tsv", optional=True)
    unknown_taxa = declare_file("unknown_taxa.tsv", optional=True)
    pairing = declare_file("pairing.tsv", optional=True)
    constraints = (
        FileGroup(("lower.tsv", "upper.tsv")),
        *(
            ForeignKey(Column(f"{name}.tsv", SAMPLE_ID), Column("contributions.tsv", SAMPLE_ID))
            for name in ("matched", "lower", "unknown", "pairing")
        ),
        *(
            ForeignKey(Column("contributions.tsv", SAMPLE_ID), Column(f"{name}.tsv", SAMPLE_ID))
            for name in ("matched", "lower", "upper", "unknown")
        ),
    )


class BiomeCallsDirectoryFormat(ResultDirectoryFormat):
    """The predicted biome of each sample."""

    table = declare_file("calls.tsv")
    schema = TableSchema(
        "calls.tsv",
        SAMPLE_ID,
        text_columns=["biome", "top_biome"],
        fraction_columns=["confidence"],
        nullable_columns=["confidence"],  # missing for a sample with no call
    )


class SourceEvaluationDirectoryFormat(ResultDirectoryFormat):
    """Source tracking scored on held-out samples."""

    summary = declare_file("summary.json")
    layers = declare_file("layers.tsv")
    biomes = declare_file("biomes.tsv")
    confusion = declare_file("confusion.tsv")
    roc = declare_file("roc.tsv")
    suspects = declare_file("suspects.tsv")
    predictions = declare_file("predictions.tsv")
    mixtures = declare_file("mixtures.tsv")
    constraints = (
        ForeignKey(Column("confusion.tsv", "layer"), Column("layers.tsv", "layer")),
        ForeignKey(Column("confusion.tsv", "biome"), Column("biomes.tsv", "biome")),
        ForeignKey(Column("biomes.tsv", "biome", ("status", "tested")), Column("confusion.tsv", "biome")),
        ForeignKey(Column("biomes.tsv", "biome", ("status", "tested")), Column("roc.tsv", "biome")),
        ForeignKey(Column("suspects.tsv", SAMPLE_ID), Column("predictions.tsv", SAMPLE_ID)),
    )


class TaxonAttributionDirectoryFormat(ResultDirectoryFormat):
    """How much of each taxon came from each source."""

    table = declare_file("attribution.tsv")
    by_sample = declare_file("subtracted_by_sample.tsv", optional=True)
    by_feature = declare_file("subtracted_by_feature.tsv", optional=True)
    cross_contamination = declare_file("leaks.tsv", optional=True)
    schema = TableSchema(
        "attribution.tsv", text_columns=["sample_id", "feature_id", "source"], numeric_columns=["amount", "subtracted"]
    )
    constraints = (
        FileGroup(("subtracted_by_sample.tsv", "subtracted_by_feature.tsv")),
        ForeignKey(Column("subtracted_by_sample.tsv", "sample_id"), Column("attribution.tsv", "sample_id")),
        ForeignKey(Column("attribution.tsv", "sample_id"), Column("subtracted_by_sample.tsv", "sample_id")),
    )


class DecontaminationRecordDirectoryFormat(ResultDirectoryFormat):
    """The reads that were removed as contaminants, the evidence for each feature, and the negative controls."""

    summary = declare_file("summary.json")
    samples = declare_file("samples.tsv")
    features = declare_file("features.tsv")
    controls = declare_file("controls.tsv")
    removed = declare_file("removed.tsv")
    control_counts = declare_file("control_counts.tsv")
    constraints = (
        ForeignKey(Column("removed.tsv", "sample_id"), Column("samples.tsv", "sample_id")),
        ForeignKey(Column("removed.tsv", "feature_id"), Column("features.tsv", "feature_id")),
        ForeignKey(Column("control_counts.tsv", "sample_id"), Column("controls.tsv", "sample_id")),
        ForeignKey(Column("control_counts.tsv", "feature_id"), Column("features.tsv", "feature_id")),
    )


def _write_ontology(ontology: Ontology, path: Path) -> None:
    lines = ['"' + node.replace('"', '""') + '"' if '"' in node else node for node in ontology.paths[1:]]
    # The tab after the root determines the separator, so that commas in names are never mistaken for it.
    path.write_text("\n".join(["root\t", *lines, ""]), encoding="utf-8")


def _write_tree(tree: skbio.TreeNode, path: Path) -> None:
    _write_ontology(convert_tree_to_ontology(tree), path)


def _read_ontology_frame(path: Path) -> pd.DataFrame:
    ontology = read_ontology(path)
    columns = {"name": ontology.paths.map(get_node_name), "layer": ontology.layers}
    return pd.DataFrame(columns, ontology.paths.rename("path"))


def _load_proportions(directory: Path) -> pd.DataFrame:
    return Contributions.load(directory, details=False).proportions


def _load_source_counts(directory: Path) -> pd.DataFrame:
    summary = source_model.SourceModel.load(directory).summary
    return pd.DataFrame({"samples": summary.samples, "reads": summary.reads}).rename_axis("biome")


def _load_decontaminated_samples(directory: Path) -> pd.DataFrame:
    return Decontamination.load(directory).samples.set_index("sample_id").rename_axis(SAMPLE_ID)


def register(plugin: Plugin) -> None:
    """Register this module's types."""
    plugin.register_semantic_types(
        BiomeOntology,
        SourceModel,
        SourceContributions,
        BiomeCalls,
        SourceEvaluation,
        TaxonAttribution,
        DecontaminationRecord,
    )

    # The file format validates the whole content.
    plugin.register_formats(BiomeOntologyFormat)
    register_type(plugin, BiomeOntology, BiomeOntologyDirectoryFormat, validate=lambda _: None)
    register_reader(plugin, BiomeOntologyFormat, Ontology, read_ontology)
    register_reader(plugin, BiomeOntologyFormat, pd.DataFrame, _read_ontology_frame)
    register_reader(
        plugin, BiomeOntologyFormat, skbio.TreeNode, lambda path: convert_ontology_to_tree(read_ontology(path))
    )
    register_writer(plugin, Ontology, BiomeOntologyFormat, _write_ontology)
    register_writer(plugin, skbio.TreeNode, BiomeOntologyFormat, _write_tree)

    register_type(
        plugin,
        SourceModel,
        SourceModelDirectoryFormat,
        validate=source_model.SourceModel.load,
        validate_min=check_model_files,
        readers={source_model.SourceModel: source_model.SourceModel.load, pd.DataFrame: _load_source_counts},
        writers={source_model.SourceModel: source_model.SourceModel.save},
    )
    register_type(
        plugin,
        SampleData[SourceContributions],
        SourceContributionsDirectoryFormat,
        validate=validate_contribution_files,
        readers={
            Contributions: Contributions.load,
            ContributionProportions: lambda directory: ContributionProportions.load(directory, details=False),
            pd.DataFrame: _load_proportions,
            qiime2.Metadata: lambda directory: to_metadata(_load_proportions(directory)),
        },
        writers={
            Contributions: Contributions.save,
            pd.DataFrame: lambda frame, directory: Contributions(frame.rename(index=str)).save(directory),
        },
    )
    register_type(
        plugin,
        SourceEvaluation,
        SourceEvaluationDirectoryFormat,
        validate=Evaluation.load,
        readers={Evaluation: Evaluation.load, pd.DataFrame: lambda directory: Evaluation.load(directory).layers},
        writers={Evaluation: Evaluation.save},
    )
    register_type(
        plugin,
        DecontaminationRecord,
        DecontaminationRecordDirectoryFormat,
        validate=Decontamination.load,
        readers={
            Decontamination: Decontamination.load,
            pd.DataFrame: _load_decontaminated_samples,
            qiime2.Metadata: lambda directory: to_metadata(_load_decontaminated_samples(directory)),
        },
        writers={Decontamination: Decontamination.save},
    )
    register_table_type(plugin, SampleData[BiomeCalls], BiomeCallsDirectoryFormat)
    register_table_type(plugin, TaxonAttribution, TaxonAttributionDirectoryFormat)
    register_reader(plugin, TaxonAttributionDirectoryFormat, Attribution, Attribution.load)
    register_writer(plugin, Attribution, TaxonAttributionDirectoryFormat, Attribution.save)
