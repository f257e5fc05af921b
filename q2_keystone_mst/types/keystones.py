"""Types of keystone analysis."""

from pathlib import Path

import pandas as pd
from q2_types.feature_data import FeatureData
from qiime2.plugin import Plugin, SemanticType, model

from ..core.io.integrity import Column, ForeignKey, RowCount
from ..core.io.model_files import check_model_files
from ..core.io.readers.gene_tables import check_not_marker_file, read_gene_content
from ..core.io.tsv import read_tsv, write_tsv
from ..core.keystones.inference.ranking import Ranking
from ..core.keystones.models import habitats
from ..core.keystones.scoring import results
from ..core.keystones.scoring.gene_content import check_gene_content
from .experiments import EDGE_TEXT_COLUMNS
from .storage import (
    DelimitedTextFormat,
    KeystoneMstFileFormat,
    ModelDirectoryFormat,
    ResultDirectoryFormat,
    TableSchema,
    declare_file,
    register_reader,
    register_table_type,
    register_type,
    register_writer,
)

AssemblyModel = SemanticType("AssemblyModel")
Keystoneness = SemanticType("Keystoneness", field_names="kind")
Structural = SemanticType("Structural", variant_of=Keystoneness.field["kind"])
Functional = SemanticType("Functional", variant_of=Keystoneness.field["kind"])
KeystoneRanking = SemanticType("KeystoneRanking", variant_of=FeatureData.field["type"])
KeystoneComparison = SemanticType("KeystoneComparison", variant_of=FeatureData.field["type"])
FunctionSensitivity = SemanticType("FunctionSensitivity", variant_of=FeatureData.field["type"])
GeneContent = SemanticType("GeneContent")
KeystoneValidation = SemanticType("KeystoneValidation")
KeystoneSources = SemanticType("KeystoneSources")
# The ranking's optional files, with their text columns.
_RANKING_DETAILS = {
    "by-level.tsv": ["habitat", "feature_id", "covariate", "level"],
    "supported-edges.tsv": EDGE_TEXT_COLUMNS,
}


class AssemblyModelDirectoryFormat(ModelDirectoryFormat):
    """A fitted model that predicts abundances from the taxa present."""


class KeystonenessDirectoryFormat(ResultDirectoryFormat):
    """How much removing each taxon would change each sample."""

    scores = declare_file("keystoneness.tsv")
    summary = declare_file("summary.json", optional=True)
    samples = declare_file("samples.tsv", optional=True)
    responses = declare_file("responses.tsv", optional=True)  # in formats 1 to 3
    member_medians = declare_file("member-medians.tsv", optional=True)
    functional = declare_file("functional.tsv", optional=True)
    constraints = (
        RowCount(Column("samples.tsv", "scored_taxa"), Column("keystoneness.tsv", "sample_id")),
        ForeignKey(Column("keystoneness.tsv", "feature_id"), Column("member-medians.tsv", "feature_id")),
    )


class KeystoneRankingDirectoryFormat(ResultDirectoryFormat):
    """Taxa ranked by median keystoneness."""

    table = declare_file("ranking.tsv")
    by_level = declare_file("by-level.tsv", optional=True)
    edges = declare_file("supported-edges.tsv", optional=True)
    schema = TableSchema(
        "ranking.tsv",
        "feature-id",
        text_columns=["supported", "habitat", "status", "explained_by"],
        numeric_columns=["rank"],
        fraction_columns=["median", "mad", "prevalence"],
        nullable_columns=["median", "mad"],
    )
    constraints = (ForeignKey(Column("by-level.tsv", "feature_id"), Column("ranking.tsv", "feature-id")),)


class KeystoneComparisonDirectoryFormat(ResultDirectoryFormat):
    """Each taxon's difference in keystoneness between groups."""

    table = declare_file("comparison.tsv")
    schema = TableSchema(
        "comparison.tsv",
        "feature-id",
        text_columns=["status", "group", "reference", "covariates", "basis"],
        numeric_columns=["difference", "effect_size", "q_value"],
        fraction_columns=["prevalence_group", "prevalence_reference"],
    )


class FunctionSensitivityDirectoryFormat(ResultDirectoryFormat):
    """How much each gene's abundance changes when a taxon is removed."""

    table = declare_file("sensitivity.tsv")
    schema = TableSchema(
        "sensitivity.tsv", "feature-id", numeric_columns=["rank", "sensitivity"], fraction_columns=["prevalence"]
    )


class GeneContentFormat(DelimitedTextFormat):
    """A table of taxa by genes, generic or as PICRUSt2 writes it."""


GeneContentDirectoryFormat = model.SingleFileDirectoryFormat(
    "GeneContentDirectoryFormat", "gene-content.tsv", GeneContentFormat
)
GeneContentDirectoryFormat.__doc__ = "Gene copy numbers: taxa by genes."


class KeystoneValidationDirectoryFormat(ResultDirectoryFormat):
    """Predicted beside true or measured keystoneness."""

    table = declare_file("removals.tsv")
    schema = TableSchema(
        "removals.tsv",
        text_columns=["sample_id", "feature_id", "after_sample_id", "method"],
        numeric_columns=["predicted", "abundance"],
        fraction_columns=["measured"],
    )


class KeystoneSourcesDirectoryFormat(ResultDirectoryFormat):
    """The sources of each sample's keystone taxa."""

    table = declare_file("keystone-sources.tsv")
    schema = TableSchema(
        "keystone-sources.tsv",
        text_columns=["sample_id", "feature_id", "source"],
        numeric_columns=["keystoneness"],
        fraction_columns=["share", "sample_share"],
    )


def _write_gene_content(copy_numbers: pd.DataFrame, path: Path) -> None:
    check_gene_content(copy_numbers)
    write_tsv(copy_numbers.rename(index=str, columns=str).reset_index(names="feature-id"), path)


def _validate_gene_content(directory: Path) -> None:
    copy_numbers = read_gene_content(directory / "gene-content.tsv")
    check_not_marker_file(copy_numbers)
    check_gene_content(copy_numbers)


def _load_ranking(directory: Path) -> Ranking:
    details = [
        read_tsv(directory / name, text_columns) if (directory / name).exists() else None
        for name, text_columns in _RANKING_DETAILS.items()
    ]
    return Ranking.from_table(KeystoneRankingDirectoryFormat.schema.load(directory), *details)


def _save_ranking(ranking: Ranking, directory: Path) -> None:
    KeystoneRankingDirectoryFormat.schema.save(ranking.to_frame(), directory)
    for name, table in zip(_RANKING_DETAILS, (ranking.by_level, ranking.edges)):
        if table is not None:
            write_tsv(table, directory / name)


def register(plugin: Plugin) -> None:
    """Register this module's types."""
    plugin.register_semantic_types(AssemblyModel, Keystoneness, Structural, Functional, GeneContent)
    plugin.register_semantic_types(
        KeystoneRanking, KeystoneComparison, FunctionSensitivity, KeystoneValidation, KeystoneSources
    )
    plugin.register_formats(KeystoneMstFileFormat, GeneContentFormat)

    load_model = habitats.AssemblyModel.load
    register_type(
        plugin,
        AssemblyModel,
        AssemblyModelDirectoryFormat,
        validate=load_model,
        validate_min=check_model_files,
        readers={habitats.AssemblyModel: load_model, pd.DataFrame: lambda directory: load_model(directory).summary()},
        writers={habitats.AssemblyModel: habitats.AssemblyModel.save},
    )

    load_scores = results.Keystoneness.load
    register_type(
        plugin,
        Keystoneness[Structural | Functional],
        KeystonenessDirectoryFormat,
        validate=lambda directory: load_scores(directory).check(),
        validate_min=results.Keystoneness.check_head,
        readers={results.Keystoneness: load_scores, pd.DataFrame: lambda directory: load_scores(directory).scores},
        writers={
            results.Keystoneness: results.Keystoneness.save,
            pd.DataFrame: lambda frame, directory: results.Keystoneness(frame).save(directory),
        },
    )

    # `_write_gene_content` has already checked an action's output.
    register_type(
        plugin, GeneContent, GeneContentDirectoryFormat, validate=_validate_gene_content, validate_min=lambda _: None
    )
    register_reader(plugin, GeneContentFormat, pd.DataFrame, read_gene_content)
    register_writer(plugin, pd.DataFrame, GeneContentFormat, _write_gene_content)

    register_table_type(plugin, FeatureData[KeystoneRanking], KeystoneRankingDirectoryFormat)
    register_reader(plugin, KeystoneRankingDirectoryFormat, Ranking, _load_ranking)
    register_writer(plugin, Ranking, KeystoneRankingDirectoryFormat, _save_ranking)
    register_table_type(plugin, FeatureData[KeystoneComparison], KeystoneComparisonDirectoryFormat)
    register_table_type(plugin, FeatureData[FunctionSensitivity], FunctionSensitivityDirectoryFormat)
    register_table_type(plugin, KeystoneValidation, KeystoneValidationDirectoryFormat)
    register_table_type(plugin, KeystoneSources, KeystoneSourcesDirectoryFormat)
