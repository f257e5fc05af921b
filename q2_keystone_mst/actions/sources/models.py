"""Ontologies and source models."""

import pandas as pd
import qiime2
from qiime2.plugin import List, Metadata, Plugin, Str

from ...core.data.tables import Table
from ...core.sources.model import SourceModel
from ...core.sources.ontology.roles import find_column
from ...core.sources.ontology.tree import Ontology
from ...core.sources.reference.loading import load_reference
from ..arguments import declare_outputs, declare_signature, override_description
from ..citations import ONN4MST
from ..examples import bind_artifact, create_example, init_biome_column, init_study_metadata
from ..views import check_categorical_columns, column_to_series, get_biome_labels


def build_ontology(metadata: qiime2.Metadata, columns: list[str]) -> Ontology:
    """Build an ontology from one metadata column of paths, or from a column for each layer."""
    frame = metadata.to_dataframe()
    column_names = [find_column(frame, name, (), "columns") for name in columns]
    return Ontology.from_columns(check_categorical_columns(frame[column_names]))


def fit_source_model(
    table: Table,
    ontology: Ontology,
    biomes: qiime2.MetadataColumn,
    taxonomy: pd.Series = None,
    groups: qiime2.MetadataColumn | None = None,
    objective: str = "mixture",
    feature_selection: bool = False,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
) -> SourceModel:
    """Fit a source model."""
    from ...core.sources.estimator import SourceTracker

    tracker = SourceTracker(objective, device, seed, feature_selection=feature_selection, threads=threads)
    return tracker.fit(table, get_biome_labels(biomes), taxonomy, column_to_series(groups), ontology=ontology).model_


def transfer_source_model(
    source_model: SourceModel,
    table: Table,
    ontology: Ontology,
    biomes: qiime2.MetadataColumn,
    taxonomy: pd.Series = None,
    groups: qiime2.MetadataColumn | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
) -> SourceModel:
    """Fit a source model to a new ontology, starting from the first network layer of `source_model`."""
    from ...core.sources.estimator import SourceTracker

    pretrained = SourceTracker.from_model(source_model)
    tracker = SourceTracker(source_model.objective, device, seed, threads=threads)
    labels = get_biome_labels(biomes)
    tracker.fit(table, labels, taxonomy, column_to_series(groups), ontology=ontology, pretrained=pretrained)
    return tracker.model_


def reference_model() -> SourceModel:
    """Return the packaged reference model."""
    return load_reference()


def register(plugin: Plugin) -> None:
    """Register the actions that build ontologies and source models."""
    plugin.methods.register_function(
        **declare_signature(
            build_ontology,
            metadata=(Metadata, "Sample metadata with biome labels."),
            columns=(
                List[Str],
                "One column of paths such as root:Host:Gut, or a column for each layer from the top down.",
            ),
        ),
        **declare_outputs("ontology"),
        name="Build a biome ontology from metadata",
        description=(
            "The tree holds every biome that a sample is labelled with, and their ancestors. Branches may end at any "
            "depth, and one name may stand under two parents."
        ),
        citations=[ONN4MST],
        examples=create_example("build_ontology", metadata=init_study_metadata, columns=["biome"]),
    )
    plugin.methods.register_function(
        **declare_signature(reference_model),
        **declare_outputs("source_model"),
        name="Get the biome model that ships with the plugin",
        description=(
            "It was trained on public studies of host-associated, environmental and engineered biomes, and knows taxa "
            "down to the genus. Its card, docs/reference-model.md, gives its accuracy for each biome and credits the "
            "data."
        ),
        citations=[ONN4MST],
        examples=create_example("reference_model"),
    )
    example_arguments = {"table": bind_artifact("sources"), "biomes": init_biome_column}
    plugin.methods.register_function(
        **declare_signature(fit_source_model),
        **declare_outputs("source_model"),
        name="Train a source-tracking model",
        description=(
            "Trains an ontology-aware network on the sums at every rank, and keeps profiles of the sources to divide "
            "reads with. Held-out samples set its intervals. With `groups` they are whole groups. If no sample can be "
            "spared, there are no intervals. A profile pools two or more samples if its source has that many, and no "
            "sample ID is stored. Read docs/privacy.md before you share a model."
        ),
        citations=[ONN4MST],
        examples=create_example("fit_source_model", "ontology", "taxonomy", **example_arguments),
    )
    plugin.methods.register_function(
        **declare_signature(transfer_source_model),
        **declare_outputs(transferred_model=override_description("source_model", "The model for the new ontology.")),
        name="Adapt a source model to a new ontology",
        description=(
            "Starts from what the model learnt about taxa, and trains on the new biomes. The result knows those only. "
            "The model may be the one from `reference-model`."
        ),
        citations=[ONN4MST],
        examples=create_example("transfer_source_model", "source_model", "ontology", **example_arguments),
    )
