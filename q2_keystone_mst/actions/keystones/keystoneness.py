"""Actions that score removals and rank taxa."""

import pandas as pd
import qiime2
import skbio
from qiime2.plugin import Plugin

from ...core.data.tables import Table
from ...core.keystones.inference import ranking
from ...core.keystones.models.habitats import AssemblyModel
from ...core.keystones.scoring.results import Keystoneness
from ...types import keystones as types
from ..arguments import Argument, declare_outputs, declare_signature
from ..citations import DKI
from ..examples import create_example
from ..views import create_estimator

STRUCTURAL_OUTPUT: dict[str, Argument] = {
    "keystoneness": (types.Keystoneness[types.Structural], "Each taxon's structural keystoneness in each sample.")
}


def structural_keystoneness(
    assembly_model: AssemblyModel,
    table: Table,
    phylogeny: skbio.TreeNode = None,
    assemblages: Table = None,
    metric: str = "braycurtis",
    null: str = "predicted",
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    device: str = "auto",
    threads: int = 0,
) -> Keystoneness:
    """Score each removal by its effect on the sample's composition."""
    estimator = create_estimator(assembly_model, metric=metric, null=null, device=device, threads=threads)
    return estimator.compute_keystoneness(
        table, habitats=habitats, assemblages=assemblages, phylogeny=phylogeny, full_output=True
    )


def rank_keystones(keystoneness: Keystoneness, min_prevalence: float = 0.1) -> pd.DataFrame:
    """Rank taxa by median keystoneness, without testing them."""
    return ranking.rank_keystones(keystoneness, min_prevalence)


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    plugin.methods.register_function(
        **declare_signature(structural_keystoneness),
        **declare_outputs(**STRUCTURAL_OUTPUT),
        name="Score each taxon's effect on each community's composition",
        description=(
            "Removes each taxon from each sample in silico. Its impact is how far the predicted community lies from "
            "one in which no other taxon responded, and its keystoneness is that impact times one minus its abundance."
        ),
        citations=[DKI],
        examples=create_example("structural_keystoneness", "assembly_model", "table"),
    )
    plugin.methods.register_function(
        **declare_signature(rank_keystones),
        **declare_outputs("ranking"),
        name="Rank taxa by median keystoneness",
        description=(
            "Gives each taxon's median over the samples that have it, the median absolute deviation and the "
            "prevalence, with intervals if the model had an ensemble. A rank alone is no evidence: `test-keystones` "
            "also tests each taxon."
        ),
        citations=[DKI],
        examples=create_example("rank_keystones", "keystoneness"),
    )
