"""The visualizers of source tracking."""

from pathlib import Path

import pandas as pd
import qiime2
from qiime2.plugin import Plugin

from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.contributions import Contributions
from ...core.sources.results.evaluation import Evaluation
from ...reports.sources.calls import build_calls_report
from ...reports.sources.contributions import build_contributions_report
from ...reports.sources.evaluation import build_evaluation_report
from ...reports.sources.ontology import build_ontology_report
from ...types.sources import SourceEvaluation
from ..arguments import declare_signature
from ..citations import ONN4MST
from ..examples import create_example, init_biome_column, init_study_metadata
from ..views import get_biome_labels, metadata_to_frame


def plot_contributions(
    output_dir: str,
    contributions: Contributions,
    metadata: qiime2.Metadata | None = None,
    time_column: str | None = None,
) -> None:
    """Write the report on source contributions."""
    build_contributions_report(contributions, metadata_to_frame(metadata), time_column).write(Path(output_dir))


def plot_calls(
    output_dir: str, calls: pd.DataFrame, contributions: Contributions, metadata: qiime2.Metadata | None = None
) -> None:
    """Write the report on biome calls."""
    build_calls_report(calls, contributions, metadata_to_frame(metadata)).write(Path(output_dir))


def plot_evaluation(output_dir: str, evaluation: Evaluation) -> None:
    """Write the report on an evaluation."""
    build_evaluation_report(evaluation).write(Path(output_dir))


def plot_ontology(output_dir: str, ontology: Ontology, biomes: qiime2.MetadataColumn | None = None) -> None:
    """Write the report on an ontology."""
    build_ontology_report(ontology, None if biomes is None else get_biome_labels(biomes)).write(Path(output_dir))


def register(plugin: Plugin) -> None:
    """Register the visualizers."""
    plugin.visualizers.register_function(
        **declare_signature(plot_contributions),
        name="Report on source contributions",
        description=(
            "Shows stacked bars for each layer, the ontology for a sample or group, intervals, the taxa behind each "
            "source, and what Unknown is made of."
        ),
        citations=[ONN4MST],
        examples=create_example("plot_contributions", "contributions", metadata=init_study_metadata),
    )
    plugin.visualizers.register_function(
        **declare_signature(plot_calls),
        name="Report on biome calls",
        description=(
            "Shows how many samples got each call and how sure each is, and then the samples' shares of each biome."
        ),
        citations=[ONN4MST],
        examples=create_example("plot_calls", "calls", "contributions"),
    )
    evaluation = (SourceEvaluation, "From `evaluate-sources`.")
    plugin.visualizers.register_function(
        **declare_signature(plot_evaluation, evaluation=evaluation),
        name="Report on how well sources can be tracked",
        description=(
            "Shows scores by layer, ROC curves, the confusion matrix, estimated against true shares, and suspect "
            "labels."
        ),
        citations=[ONN4MST],
        examples=create_example("plot_evaluation", "evaluation"),
    )
    plugin.visualizers.register_function(
        **declare_signature(plot_ontology),
        name="Draw a biome ontology",
        description="With `biomes`, each node shows how many samples it has.",
        citations=[ONN4MST],
        examples=create_example("plot_ontology", "ontology", biomes=init_biome_column),
    )
