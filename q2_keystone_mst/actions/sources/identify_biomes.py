"""The pipeline that classifies samples by biome, by default with the reference model."""

import pandas as pd
import qiime2  # noqa: F401 (for the type comments)
from qiime2.plugin import Plugin

from ...core.data.tables import Table
from ...core.errors import check_ids_present
from ...core.sources.model import SourceModel
from ...core.sources.results.contributions import SAMPLE_ID
from ..arguments import REPORT, declare_outputs, declare_signature, override_description
from ..citations import ONN4MST
from ..examples import bind_artifact, create_example
from ..pipelines import create_action_runner
from ..views import get_checked_sample_ids
from .tracking import create_tracker, run_tracking


def identify_biomes(
    ctx,  # type: qiime2.sdk.Context
    table,  # type: qiime2.Artifact
    taxonomy=None,  # type: qiime2.Artifact | None
    source_model=None,  # type: qiime2.Artifact | None
    metadata=None,  # type: qiime2.Metadata | None
    match_ids=True,  # type: bool
    min_matched=0.2,  # type: float
    device="auto",  # type: str
    threads=0,  # type: int
):
    # type: (...) -> tuple
    """Classify each sample, and estimate its proportion from each biome."""
    run_action = create_action_runner(ctx)
    sample_ids = get_checked_sample_ids(table, metadata)
    if metadata is not None:
        check_ids_present(sample_ids, pd.Index(metadata.ids), "sample", "the metadata")
    model = run_action("reference_model") if source_model is None else source_model
    arguments = {"source_model": model, "table": table, "taxonomy": taxonomy, "match_ids": match_ids}
    arguments |= {"min_matched": min_matched, "device": device, "threads": threads}
    calls = run_action("_call_biomes", **arguments)
    contributions = run_tracking(run_action, len(sample_ids), [], **arguments)
    return contributions, calls, run_action("plot_calls", calls=calls, contributions=contributions, metadata=metadata)


def _call_biomes(
    source_model: SourceModel,
    table: Table,
    taxonomy: pd.Series = None,
    match_ids: bool = True,
    min_matched: float = 0.2,
    device: str = "auto",
    threads: int = 0,
) -> pd.DataFrame:
    tracker = create_tracker(source_model, match_ids, min_matched, device, threads)
    return tracker.predict_biomes(table, taxonomy).rename_axis(SAMPLE_ID)


def register(plugin: Plugin) -> None:
    """Register `identify-biomes` and its task."""
    plugin.pipelines.register_function(
        **declare_signature(
            identify_biomes,
            source_model=override_description(
                "source_model", "A model of your own. By default, the one from `reference-model`."
            ),
        ),
        **declare_outputs("contributions", "calls", visualization=REPORT),
        name="Say which biome each sample is from",
        description=(
            "Uses the model that ships with the plugin, unless you give another. Each call goes as far down the "
            "ontology as the model is sure. Each sample's reads are also divided among the biomes. Lineages may be "
            "from any supported database, in `taxonomy` or as the feature IDs."
        ),
        citations=[ONN4MST],
        examples=create_example("identify_biomes", table=bind_artifact("genera")),
    )
    plugin.methods.register_function(
        **declare_signature(_call_biomes),
        **declare_outputs("calls"),
        name="Call each sample's biome",
        description="Goes by the network's probabilities.",
        citations=[ONN4MST],
    )
