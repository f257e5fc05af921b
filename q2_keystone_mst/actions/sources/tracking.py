"""Source tracking, its pipeline tasks, and extraction of one ontology layer."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import biom
import pandas as pd
import qiime2
from msgspec import structs
from q2_types.feature_table import FeatureTable, Frequency, RelativeFrequency
from qiime2.plugin import Choices, Plugin, Str, TypeMap

from ...core.data.tables import Table
from ...core.errors import format_ids
from ...core.notices import emit_warning
from ...core.sources.model import SourceModel
from ...core.sources.results import contributions as results
from ...core.sources.results.contributions import ContributionProportions, Contributions
from ...core.sources.sinks import match_sinks
from ...types.partial_results import PartialResult, PartialResults
from ..arguments import AbundanceTable, AnyColumn, declare_outputs, declare_signature
from ..citations import ONN4MST
from ..examples import bind_artifact, create_example
from ..pipelines import count_tasks
from ..views import column_to_series, get_biome_labels, matrix_to_biom, use_compute_resources

if TYPE_CHECKING:
    from ...core.sources.estimator import SourceTracker

_MAX_SINKS_PER_TASK = 10_000


def create_tracker(
    source_model: SourceModel, match_ids: bool, min_matched: float, device: str, threads: int
) -> "SourceTracker":
    """Create a tracker from a fitted model and an action's parameters. This imports torch."""
    from ...core.sources.estimator import SourceTracker

    return SourceTracker.from_model(
        source_model, match_ids=match_ids, min_matched=min_matched, device=device, threads=threads
    )


def track_sources(
    source_model: SourceModel,
    table: Table,
    taxonomy: pd.Series = None,
    match_ids: bool = True,
    min_matched: float = 0.2,
    device: str = "auto",
    threads: int = 0,
) -> Contributions:
    """Estimate each sample's proportion from each biome."""
    tracker = create_tracker(source_model, match_ids, min_matched, device, threads)
    return tracker.predict_proportions(table, taxonomy, full_output=True)


def extract_layer(contributions: ContributionProportions, layer: int, units: str = "shares") -> biom.Table:
    """Convert the proportions of one ontology layer to a feature table."""
    proportions = results.extract_layer(contributions.joint_proportions, layer)
    scale = 1 if units == "shares" else 1e6
    return matrix_to_biom(proportions.to_numpy() * scale, proportions.index, proportions.columns)


def _track_shard(
    source_model: SourceModel,
    table: Table,
    taxonomy: pd.Series = None,
    task: int = 0,
    tasks: int = 1,
    match_ids: bool = True,
    min_matched: float = 0.2,
    device: str = "auto",
    threads: int = 0,
) -> PartialResult:
    from ...core.sources.tracking import track_shard

    with use_compute_resources(device, threads) as torch_device:
        sinks = match_sinks(source_model, table, taxonomy, match_ids, min_matched)
        return PartialResult({"shard": track_shard(sinks, (task, tasks), torch_device)})


def _collect_contributions(
    source_model: SourceModel,
    table: Table,
    parts: PartialResults,
    taxonomy: pd.Series = None,
    match_ids: bool = True,
    left_out: list[str] | None = None,
) -> Contributions:
    from ...core.sources.estimator import warn_about_contributions
    from ...core.sources.tracking import collect_contributions

    sinks = match_sinks(source_model, table, taxonomy, match_ids, min_matched=0)
    contributions = collect_contributions(sinks, [part.arrays["shard"] for part in parts])
    return _record_excluded_samples(warn_about_contributions(contributions), left_out)


def _track_pairs(
    source_model: SourceModel,
    table: Table,
    sources: Table,
    taxonomy: pd.Series = None,
    biomes: qiime2.MetadataColumn | None = None,
    pairs: qiime2.MetadataColumn | None = None,
    left_out: list[str] | None = None,
    min_matched: float = 0.2,
    seed: int = 0,
    device: str = "auto",
    threads: int = 0,
) -> Contributions:
    tracker = create_tracker(source_model, True, min_matched, device, threads).set_params(random_state=seed)
    contributions = tracker.predict_paired_proportions(
        table, sources, get_biome_labels(biomes), column_to_series(pairs), taxonomy, full_output=True
    )
    return _record_excluded_samples(contributions, left_out)


def _record_excluded_samples(contributions: Contributions, sample_ids: list[str] | None) -> Contributions:
    if not sample_ids:
        return contributions
    emit_warning(f"Samples {format_ids(sample_ids)} have no role, and were excluded.")
    return replace(contributions, summary=structs.replace(contributions.summary, excluded_samples=sample_ids))


def run_tracking(run_action: Callable[..., Any], sink_count: int, excluded_samples: list[str], **arguments: Any) -> Any:
    """Run `track-sources` in a pipeline, as several tasks if there are many sinks.

    Parameters
    ----------
    run_action : callable
        From `create_action_runner`.
    sink_count : int
        Number of samples in the table.
    excluded_samples : list of str
        IDs of the samples that have no role. Only `_collect_contributions` can record them.
    **arguments
        The inputs and parameters of `track-sources`.

    Returns
    -------
    qiime2.Artifact
        The contributions.
    """
    task_count = count_tasks(sink_count, _MAX_SINKS_PER_TASK)
    if task_count == 1 and not excluded_samples:
        return run_action("track_sources", **arguments)
    shards = [run_action("_track_shard", task=index, tasks=task_count, **arguments) for index in range(task_count)]
    shared = {name: arguments[name] for name in ("source_model", "table", "taxonomy", "match_ids")}
    return run_action("_collect_contributions", parts=shards, left_out=excluded_samples or None, **shared)


def register(plugin: Plugin) -> None:
    """Register `track-sources`, its tasks and `extract-layer`."""
    plugin.methods.register_function(
        **declare_signature(track_sources),
        **declare_outputs("contributions"),
        name="Estimate where samples came from",
        description=(
            "Gives each sample's share from every biome at every layer. What a node's children don't add up to is "
            "unknown at their layer. The result also holds 90% intervals, and each sample's Unknown by cause, with the "
            "taxa in it and the biome that it resembles."
        ),
        citations=[ONN4MST],
        examples=create_example("track_sources", "source_model", table=bind_artifact("sinks")),
    )
    units_type, table_type = TypeMap(
        {Str % Choices("shares"): RelativeFrequency, Str % Choices("per-million"): Frequency}
    )
    plugin.methods.register_function(
        **declare_signature(
            extract_layer,
            units=(units_type, "'shares' gives a table of relative frequencies, and 'per-million' one of frequencies."),
        ),
        **declare_outputs(layer_table=(FeatureTable[table_type], "Shares of the layer's biomes and of Unknown.")),
        name="Make a feature table of one ontology layer",
        description=(
            "Its features are the layer's biomes, branches that ended above it, and Unknown. Sources that can't be "
            "told apart are one feature, 'A + B'. Each sample sums to one, or in units of per-million to a million, "
            "for actions such as `qiime taxa barplot` that only take counts."
        ),
        citations=[ONN4MST],
        examples=create_example("extract_layer", "contributions", layer=2),
    )
    plugin.methods.register_function(
        **declare_signature(_track_shard),
        **declare_outputs("part"),
        name="Track some samples",
        description="Estimates the shares for one shard of the table.",
        citations=[ONN4MST],
    )
    plugin.methods.register_function(
        **declare_signature(_collect_contributions),
        **declare_outputs("contributions"),
        name="Join tracked shards",
        description="Gives the same result as `track-sources`.",
        citations=[ONN4MST],
    )
    plugin.methods.register_function(
        **declare_signature(
            _track_pairs,
            sources=(AbundanceTable, "The samples that the model was fitted to."),
            pairs=(AnyColumn, "Each sample's pair."),
        ),
        **declare_outputs("contributions"),
        name="Track each sink to its own sources",
        description="Also fits it with other pairs' samples in their place.",
        citations=[ONN4MST],
    )
