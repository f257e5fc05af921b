"""The action that joins keystone scores with source attributions."""

import pandas as pd
from qiime2.plugin import Plugin

from ..core import tracing
from ..core.notices import emit_warning
from ..types.keystones import KeystoneSources
from ..types.sources import TaxonAttribution
from .arguments import create_int_range, declare_outputs, declare_signature, override_description
from .citations import DKI, ONN4MST
from .examples import bind_artifact, create_example


def trace_keystones(
    keystoneness: pd.DataFrame, attribution: pd.DataFrame, ranking: pd.DataFrame = None, top: int = 5
) -> pd.DataFrame:
    """Join each sample's keystone taxa with their sources."""
    keystone_sources = tracing.trace_keystones(keystoneness, attribution, ranking, top)
    if keystone_sources.empty:
        emit_warning("No sample has a keystone to trace: none is supported, or every score is zero.")
    return keystone_sources


def register(plugin: Plugin) -> None:
    """Register this module's actions."""
    attribution = (TaxonAttribution, "How much of each feature in each sample came from each source.")
    plugin.methods.register_function(
        **declare_signature(
            trace_keystones,
            attribution=attribution,
            ranking=override_description(
                "ranking", "From `identify-keystones`. Only supported taxa then count as keystones."
            ),
            top=(create_int_range(1, 10_000), "The most keystones to trace in one sample."),
        ),
        **declare_outputs(keystone_sources=(KeystoneSources, "A row for each sample, keystone and source.")),
        name="Say where each sample's keystone taxa came from",
        description=(
            "Takes each sample's highest-scoring taxa, and gives the share of each that came from each source, beside "
            "that source's share of the whole sample. The result is empty if no taxon scores above zero, or if "
            "`ranking` supports none."
        ),
        citations=[DKI, ONN4MST],
        examples=create_example("trace_keystones", "attribution", keystoneness=bind_artifact("study_keystoneness")),
    )
