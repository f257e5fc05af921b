"""Visualizers of keystone results."""

from pathlib import Path

import pandas as pd
import qiime2
from q2_types.feature_data import FeatureData
from qiime2.plugin import Plugin

from ...core.keystones.inference.ranking import Ranking
from ...core.keystones.models.habitats import AssemblyModel
from ...core.keystones.scoring.results import Keystoneness
from ...reports.keystones.assembly import build_assembly_report
from ...reports.keystones.comparison import build_comparison_report
from ...reports.keystones.ranking import build_keystones_report
from ...reports.keystones.validation import build_validation_report
from ...types import keystones as types
from ..arguments import declare_signature, override_description
from ..citations import DKI
from ..examples import create_example
from ..views import metadata_to_frame


def plot_keystones(
    output_dir: str,
    keystoneness: Keystoneness,
    ranking: Ranking = None,
    taxonomy: pd.Series = None,
    functional: Keystoneness = None,
    sensitivity: pd.DataFrame = None,
    metadata: qiime2.Metadata | None = None,
    interactions: pd.DataFrame = None,
) -> None:
    """Write the report on a ranking and its scores."""
    frame = metadata_to_frame(metadata)
    report = build_keystones_report(keystoneness, ranking, taxonomy, functional, sensitivity, frame, interactions)
    report.write(Path(output_dir))


def plot_assembly_model(output_dir: str, assembly_model: AssemblyModel, taxonomy: pd.Series = None) -> None:
    """Write the report on a model's fit."""
    build_assembly_report(assembly_model, taxonomy).write(Path(output_dir))


def plot_comparison(output_dir: str, comparison: pd.DataFrame, taxonomy: pd.Series = None) -> None:
    """Write the report on a comparison of groups."""
    build_comparison_report(comparison, taxonomy).write(Path(output_dir))


def plot_validation(output_dir: str, validation: pd.DataFrame) -> None:
    """Write the report on predicted against measured removals."""
    build_validation_report(validation).write(Path(output_dir))


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    taxonomy = override_description("taxonomy", "Lineages, to name features by.")
    plugin.visualizers.register_function(
        **declare_signature(
            plot_keystones,
            ranking=override_description("ranking", "A ranking of these scores, whose q-values are then shown."),
            taxonomy=taxonomy,
            functional=(types.Keystoneness[types.Functional], "Functional scores, to show beside structural ones."),
            sensitivity=(FeatureData[types.FunctionSensitivity], "Function sensitivity, to show as well."),
        ),
        name="Report on keystone taxa",
        description=(
            "The verdict and the model's fit come first, then the ranking and its charts. The supported edges around "
            "each taxon are drawn from `interactions`, or else from a tested ranking."
        ),
        citations=[DKI],
        examples=create_example("plot_keystones", "keystoneness"),
    )
    plugin.visualizers.register_function(
        **declare_signature(plot_assembly_model, taxonomy=taxonomy),
        name="Report on an assembly model",
        description=(
            "Shows its held-out error beside the baselines, learning curves, predictions and the strongest "
            "interactions."
        ),
        citations=[DKI],
        examples=create_example("plot_assembly_model", "assembly_model"),
    )
    comparison = (FeatureData[types.KeystoneComparison], "From `compare-keystones`.")
    plugin.visualizers.register_function(
        **declare_signature(plot_comparison, comparison=comparison, taxonomy=taxonomy),
        name="Report on differences in keystoneness between groups",
        description="Shows effect sizes and q-values, and differences in prevalence apart from those.",
        citations=[DKI],
        examples=create_example("plot_comparison", "comparison"),
    )
    validation = (types.KeystoneValidation, "From `validate-keystones`.")
    plugin.visualizers.register_function(
        **declare_signature(plot_validation, validation=validation),
        name="Report on predicted against true or measured removals",
        description="Shows Spearman correlations and top-keystone hit rates, for the model and for abundance alone.",
        citations=[DKI],
        examples=create_example("plot_validation", "validation"),
    )
