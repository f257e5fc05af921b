"""The action that fits an assembly model."""

import qiime2
from qiime2.plugin import Plugin

from ...core.data.tables import Table
from ...core.keystones.limits import DEFAULT_MAX_TAXA
from ...core.keystones.models.habitats import AssemblyModel
from ..arguments import COVARIATE_METADATA, declare_outputs, declare_signature
from ..citations import DKI
from ..examples import create_example
from ..views import create_estimator


def fit_assembly_model(
    table: Table,
    assemblages: Table = None,
    groups: qiime2.MetadataColumn | None = None,
    method: str = "auto",
    ensemble_size: int = 0,
    habitats: qiime2.CategoricalMetadataColumn | None = None,
    max_taxa: int = DEFAULT_MAX_TAXA,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
) -> AssemblyModel:
    """Fit a `KeystoneEstimator` and return its model."""
    estimator = create_estimator(
        method=method, ensemble_size=ensemble_size, max_taxa=max_taxa, random_state=seed, device=device, threads=threads
    )
    return estimator.fit(
        table, covariates, groups, habitats=habitats, assemblages=assemblages, metadata=metadata
    ).model_


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    plugin.methods.register_function(
        **declare_signature(fit_assembly_model, metadata=COVARIATE_METADATA),
        **declare_outputs("assembly_model"),
        name="Learn a habitat's assembly rules",
        description=(
            "Learns the map from which taxa are present to how abundant they are. Each taxon's shrinkage is learnt, "
            "the method is chosen on held-out samples, and the model records its held-out error beside that of a model "
            "with no interactions."
        ),
        citations=[DKI],
        examples=create_example("fit_assembly_model", "table", method="cnode2"),
    )
