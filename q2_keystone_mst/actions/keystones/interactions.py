"""Actions on interactions between taxa, and on joint removals."""

import pandas as pd
import qiime2
import skbio
from qiime2.plugin import List, Metadata, Plugin, Str

from ...core.data.tables import Table
from ...core.keystones.inference.records import Network
from ...core.keystones.limits import MAX_PAIRED_TAXA
from ...core.keystones.models.habitats import AssemblyModel
from ...types.experiments import PairwiseKeystoneness
from ..arguments import (
    ADDITIONAL_COVARIATES,
    FITTED_GROUPS,
    Argument,
    create_int_range,
    declare_outputs,
    declare_signature,
    override_description,
)
from ..citations import DKI
from ..examples import create_example
from ..views import create_estimator

_ADJUSTMENT_PARAMETERS: dict[str, Argument] = {
    "groups": FITTED_GROUPS,
    "covariates": ADDITIONAL_COVARIATES,
    "metadata": (Metadata, "Sample metadata with the covariates. The model's training samples don't need it."),
}


def infer_interactions(
    assembly_model: AssemblyModel,
    table: Table,
    assemblages: Table = None,
    taxonomy: pd.Series = None,
    groups: qiime2.MetadataColumn | None = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
) -> Network:
    """Estimate each taxon's effect on each other taxon."""
    return create_estimator(assembly_model).infer_interactions(
        table,
        covariates,
        groups,
        habitats=habitats,
        assemblages=assemblages,
        metadata=metadata,
        taxonomy=taxonomy,
        full_output=True,
    )


def pairwise_keystoneness(
    assembly_model: AssemblyModel,
    table: Table,
    assemblages: Table = None,
    phylogeny: skbio.TreeNode = None,
    features: list[str] | None = None,
    top: int = 30,
    metric: str = "braycurtis",
    groups: qiime2.MetadataColumn | None = None,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
    device: str = "auto",
    threads: int = 0,
) -> pd.DataFrame:
    """Score the joint removal of each pair of taxa."""
    estimator = create_estimator(assembly_model, metric=metric, device=device, threads=threads)
    sample_data = {"habitats": habitats, "assemblages": assemblages, "metadata": metadata}
    return estimator.compute_pairwise_keystoneness(
        table, covariates, groups, features=features, top=top, phylogeny=phylogeny, **sample_data
    )


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    plugin.methods.register_function(
        **declare_signature(
            infer_interactions,
            taxonomy=override_description(
                "taxonomy", "Each feature's lineage, to label the taxa and mark edges within a genus."
            ),
            **_ADJUSTMENT_PARAMETERS,
        ),
        **declare_outputs("interactions"),
        name="Estimate each taxon's effect on each other one",
        description=(
            "An effect is the change in the target's log abundance that the source's presence brings, beyond "
            "renormalisation. Each has a 90% interval and a q-value, adjusted for the other taxa, the model's "
            "covariates and hidden gradients. The result exports as TSV, and its supported edges as GraphML. On "
            "observational data an edge need not be causal."
        ),
        citations=[DKI],
        examples=create_example("infer_interactions", "assembly_model", "table"),
    )
    plugin.methods.register_function(
        **declare_signature(
            pairwise_keystoneness,
            features=(List[Str], f"IDs of the taxa to pair, {MAX_PAIRED_TAXA} at most."),
            top=(
                create_int_range(2, MAX_PAIRED_TAXA),
                "Without `features`, pair this many common taxa, by mean keystoneness.",
            ),
            **_ADJUSTMENT_PARAMETERS,
        ),
        **declare_outputs(pairs=(PairwiseKeystoneness, "A row for each pair, with the largest excess first.")),
        name="Score the removal of each pair of taxa",
        description=(
            "Gives the joint keystoneness and its excess over what the two single removals predict. Two taxa that "
            "stand in for each other are harmless to lose singly, and have a large excess."
        ),
        citations=[DKI],
        examples=create_example("pairwise_keystoneness", "assembly_model", "table", top=6),
    )
