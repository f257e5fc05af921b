"""Actions on the effects of removals on gene profiles."""

import pandas as pd
import qiime2
from q2_types.feature_data import FeatureData
from qiime2.plugin import Choices, Plugin, Str

from ...core.data.tables import Table
from ...core.keystones.models.habitats import AssemblyModel
from ...core.keystones.scoring import gene_content as genes
from ...core.keystones.scoring.results import Keystoneness
from ...types import keystones as types
from ..arguments import AbundanceTable, create_int_range, declare_outputs, declare_signature
from ..citations import DKI
from ..examples import bind_artifact, create_example
from ..views import create_estimator


def functional_keystoneness(
    assembly_model: AssemblyModel,
    table: Table,
    gene_content: pd.DataFrame,
    assemblages: Table = None,
    metric: str = "braycurtis",
    null: str = "predicted",
    min_coverage: float = 0.5,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    device: str = "auto",
    threads: int = 0,
) -> Keystoneness:
    """Score each removal by its effect on the sample's gene profile."""
    estimator = create_estimator(
        assembly_model, metric=metric, null=null, min_coverage=min_coverage, device=device, threads=threads
    )
    return estimator.compute_keystoneness(
        table, habitats=habitats, assemblages=assemblages, gene_content=gene_content, full_output=True
    )


def function_sensitivity(
    assembly_model: AssemblyModel,
    table: Table,
    gene_content: pd.DataFrame,
    assemblages: Table = None,
    min_coverage: float = 0.5,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    device: str = "auto",
    threads: int = 0,
) -> pd.DataFrame:
    """Rank genes by their sensitivity to removals."""
    estimator = create_estimator(assembly_model, min_coverage=min_coverage, device=device, threads=threads)
    return estimator.compute_function_sensitivity(table, gene_content, habitats=habitats, assemblages=assemblages)


def collapse_gene_content(
    gene_content: pd.DataFrame, taxonomy: pd.Series, level: int, table: Table = None
) -> pd.DataFrame:
    """Average gene copy numbers by lineage at `level`."""
    return genes.collapse_gene_content(gene_content, taxonomy, level, table)


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    example_inputs = ("assembly_model", "table", "gene_content")
    plugin.methods.register_function(
        **declare_signature(
            functional_keystoneness,
            metric=(Str % Choices("braycurtis", "jensenshannon"), "How to measure the change in a gene profile."),
        ),
        **declare_outputs(
            keystoneness=(types.Keystoneness[types.Functional], "Each taxon's functional keystoneness in each sample.")
        ),
        name="Score each taxon's effect on each community's genes",
        description=(
            "As `structural-keystoneness`, but communities are compared by their gene profiles. Profiles are made from "
            "the taxa that have a gene record, and the result holds the share of each sample that those cover."
        ),
        citations=[DKI],
        examples=create_example("functional_keystoneness", *example_inputs),
    )
    plugin.methods.register_function(
        **declare_signature(function_sensitivity),
        **declare_outputs(sensitivity=(FeatureData[types.FunctionSensitivity], "Genes ranked by sensitivity.")),
        name="Rank genes by how much removals change them",
        description=(
            "A gene's sensitivity is the relative change in its abundance when a taxon is removed, averaged over that "
            "taxon's samples and then over taxa."
        ),
        citations=[DKI],
        examples=create_example("function_sensitivity", *example_inputs),
    )
    plugin.methods.register_function(
        **declare_signature(
            collapse_gene_content,
            table=(
                AbundanceTable,
                "The table before collapsing. Features then count by their total abundance, not equally.",
            ),
            level=(create_int_range(1, 100), "The taxonomic level to collapse to."),
        ),
        **declare_outputs(collapsed_gene_content=(types.GeneContent, "Mean gene copy numbers of each lineage.")),
        name="Collapse gene content to a taxonomic level",
        description=(
            "Gives mean copy numbers for each lineage, under the IDs that `qiime taxa collapse` gives at the same "
            "level."
        ),
        citations=[DKI],
        examples=create_example(
            "collapse_gene_content", "gene_content", taxonomy=bind_artifact("gene_taxonomy"), level=2
        ),
    )
