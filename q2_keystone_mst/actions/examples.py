"""Small simulated inputs for the usage examples."""

from collections.abc import Callable
from functools import cache
from typing import Any

import biom
import pandas as pd
import qiime2

from ..core.sources.ontology.tree import Ontology
from ..core.sources.simulation import BIOMES, simulate_contaminated_run, simulate_genera, simulate_study
from .views import matrix_to_biom

UsageDriver = Any  # a qiime2.sdk.usage.Usage driver


def run_action(action: str, **arguments: Any) -> Any:
    """Run one of this plugin's actions and return its results."""
    return qiime2.sdk.PluginManager().plugins["keystone-mst"].actions[action](**arguments)


@cache
def get_simulation() -> Any:
    """Return the results of `simulate-communities` for a small cohort."""
    return run_action(
        "simulate_communities", taxa=12, samples=60, richness=7, genes=30, planted_keystones=1, depth=5000
    )


@cache
def get_keystone_results() -> Any:
    """Return the results of `identify-keystones` on the simulated cohort."""
    return run_action(
        "identify_keystones", table=get_simulation().table, method="steady-state", ensemble_size=0, null_refits=0
    )


@cache
def get_source_study() -> dict[str, qiime2.Artifact | qiime2.Metadata]:
    """Return the inputs of a small simulated source-tracking study, by name."""
    counts, metadata, taxonomy, _ = simulate_study(BIOMES[1:4], replicate_count=6, feature_count=60)
    return {
        "study": _import_table(counts),
        "sources": _import_table(counts[metadata["role"] == "source"]),
        "sinks": _import_table(counts[metadata["role"] == "sink"]),
        "taxonomy": qiime2.Artifact.import_data("FeatureData[Taxonomy]", taxonomy),
        "ontology": qiime2.Artifact.import_data("BiomeOntology", Ontology(BIOMES[1:4])),
        "metadata": qiime2.Metadata(metadata),
    }


@cache
def get_tracking_results() -> Any:
    """Return the results of `identify-sources` on the simulated study."""
    study = get_source_study()
    return run_action("identify_sources", table=study["study"], metadata=study["metadata"])


def create_cohort_metadata() -> qiime2.Metadata:
    """Create metadata with arbitrary case and control labels for the simulated cohort."""
    samples = pd.Index(get_simulation().table.view(biom.Table).ids(), name="sample-id")
    return qiime2.Metadata(pd.DataFrame({"health": ["case", "control"] * (len(samples) // 2)}, samples))


def _import_table(counts: pd.DataFrame) -> qiime2.Artifact:
    table = matrix_to_biom(counts.to_numpy(), counts.index, counts.columns)
    return qiime2.Artifact.import_data("FeatureTable[Frequency]", table)


def _track_example_sinks(action: str) -> qiime2.Artifact:
    return run_action(action, source_model=get_tracking_results().source_model, table=get_source_study()["sinks"])[0]


def _create_gene_taxonomy() -> qiime2.Artifact:
    taxa = get_simulation().gene_content.view(pd.DataFrame).index.rename("Feature ID")
    lineages = pd.Series([f"k__Bacteria; p__Phylum{index % 3}" for index in range(len(taxa))], taxa, name="Taxon")
    return qiime2.Artifact.import_data("FeatureData[Taxonomy]", lineages)


_ARTIFACT_FACTORIES: dict[str, Callable[[], Any]] = {
    "table": lambda: get_simulation().table,
    "training": lambda: get_simulation().table,
    "truth": lambda: get_simulation().structural_truth,
    "gene_content": lambda: get_simulation().gene_content,
    "gene_taxonomy": _create_gene_taxonomy,
    "assembly_model": lambda: get_keystone_results().assembly_model,
    "keystoneness": lambda: get_keystone_results().keystoneness,
    "comparison": lambda: run_action(
        "compare_keystones",
        keystoneness=get_keystone_results().keystoneness,
        column=create_cohort_metadata().get_column("health"),
    )[0],
    "validation": lambda: run_action(
        "validate_keystones",
        table=get_simulation().table,
        truth=get_simulation().structural_truth,
        keystoneness=get_keystone_results().keystoneness,
    )[0],
    "study_keystoneness": lambda: (
        run_action(
            "identify_keystones", table=get_source_study()["study"], method="mlp", ensemble_size=0, null_refits=0
        ).keystoneness
    ),
    "genera": lambda: _import_table(simulate_genera()),
    "run": lambda: _import_table(simulate_contaminated_run()[0]),
    "source_model": lambda: get_tracking_results().source_model,
    "contributions": lambda: get_tracking_results().contributions,
    "calls": lambda: _track_example_sinks("_call_biomes"),
    "attribution": lambda: _track_example_sinks("attribute_taxa"),
    "evaluation": lambda: run_action(
        "evaluate_sources",
        table=get_source_study()["sources"],
        ontology=get_source_study()["ontology"],
        biomes=get_source_study()["metadata"].get_column("biome"),
        folds=2,
    )[0],
}


def create_artifact(name: str) -> qiime2.Artifact:
    """Create the example artifact with this name."""
    return _ARTIFACT_FACTORIES[name]() if name in _ARTIFACT_FACTORIES else get_source_study()[name]


def init_artifact(use: UsageDriver, name: str) -> Any:
    """Declare an example artifact to a usage driver."""
    return use.init_artifact(name, lambda: create_artifact(name))


def init_study_metadata(use: UsageDriver) -> Any:
    """Declare the source-tracking study's metadata to a usage driver."""
    return use.init_metadata("metadata", lambda: get_source_study()["metadata"])


def init_run_metadata(use: UsageDriver) -> Any:
    """Declare the metadata of the contaminated sequencing run to a usage driver."""
    return use.init_metadata("run_metadata", lambda: qiime2.Metadata(simulate_contaminated_run()[1]))


def init_biome_column(use: UsageDriver) -> Any:
    """Declare the source-tracking study's `biome` column to a usage driver."""
    return use.get_metadata_column("biomes", "biome", init_study_metadata(use))


def init_health_column(use: UsageDriver) -> Any:
    """Declare the cohort's `health` column to a usage driver."""
    return use.get_metadata_column("health", "health", use.init_metadata("cohort", create_cohort_metadata))


def create_example(action: str, *input_names: str, **arguments: Any) -> dict[str, Callable[[UsageDriver], Any]]:
    """Create the `examples` keyword of an action's registration.

    Parameters
    ----------
    action : str
        The action's name.
    *input_names : str
        Inputs that take the example artifact of the same name.
    **arguments
        Other arguments. A callable is called with the usage driver.

    Returns
    -------
    dict of str to callable
        One example, under the action's name.
    """

    def run_example(use: UsageDriver) -> Any:
        inputs = {name: init_artifact(use, name) for name in input_names}
        inputs |= {name: value(use) if callable(value) else value for name, value in arguments.items()}
        usage_action = use.UsageAction("keystone_mst", action)
        outputs = usage_action.get_action().signature.outputs
        names = {name: f"new_{name}" if name in _ARTIFACT_FACTORIES or name in inputs else name for name in outputs}
        return use.action(usage_action, use.UsageInputs(**inputs), use.UsageOutputNames(**names))

    return {action: run_example}


def bind_artifact(name: str) -> Callable[[UsageDriver], Any]:
    """Return an argument for `create_example` that declares the example artifact with this name."""
    return lambda use: init_artifact(use, name)
