"""Attribution of each feature's reads to sources."""

import biom
import pandas as pd
import qiime2
from qiime2.plugin import List, Plugin, Str

from ...core.data.tables import Table
from ...core.sources.model import SourceModel
from ...core.sources.results.attribution import Attribution
from ...types.sources import TaxonAttribution
from ..arguments import AnyColumn, Fraction, create_matched_table_types, declare_outputs, declare_signature
from ..citations import ONN4MST
from ..examples import bind_artifact, create_example
from ..views import column_to_series
from .tracking import create_tracker


def attribute_taxa(
    source_model: SourceModel,
    table: Table,
    taxonomy: pd.Series = None,
    subtract: list[str] | None = None,
    match_ids: bool = True,
    min_matched: float = 0.2,
    device: str = "auto",
    threads: int = 0,
    batches: qiime2.MetadataColumn | None = None,
    max_removed: float = 0.5,
) -> (Attribution, biom.Table):  # type: ignore[syntax]
    """Attribute each feature's reads to sources, and subtract the sources in `subtract`."""
    tracker = create_tracker(source_model, match_ids, min_matched, device, threads)
    batch_labels = column_to_series(batches)
    return tracker.attribute_taxa(
        table, taxonomy, subtract=subtract, batches=batch_labels, max_removed=max_removed, full_output=True
    )


def register(plugin: Plugin) -> None:
    """Register `attribute-taxa`."""
    attribution = (TaxonAttribution, "How much of each feature in each sample came from each source.")
    table, matched_type = create_matched_table_types()
    plugin.methods.register_function(
        **declare_signature(
            attribute_taxa,
            table=table,
            subtract=(List[Str], "Biomes to take out, such as blanks: paths, or names that only one node has."),
            batches=(
                AnyColumn,
                "The extraction batch or run of each sample and blank. A blank is then subtracted from its own batch "
                "only, or from all if it has no value. The table must hold the blanks as the model was fitted on them.",
            ),
            max_removed=(
                Fraction,
                "With no source but those in `subtract`, stop if more of the average sample would go.",
            ),
        ),
        **declare_outputs(
            attribution=attribution,
            subtracted_table=(
                matched_type,
                "What is left, in the table's units. Relative frequencies sum to one again.",
            ),
        ),
        name="Say how much of each taxon came from each source",
        description=(
            "The amounts sum to what was observed. The second output is the table less the sources in `subtract`, such "
            "as blanks. Their samples serve as the negative controls of `decontaminate`, and reads that belong to the "
            "model's other sources are kept. Keep the blanks in the table: a model has only their pooled reads. The "
            "attribution logs the removed reads, by sample and by feature."
        ),
        citations=[ONN4MST],
        examples=create_example("attribute_taxa", "source_model", table=bind_artifact("sinks"), subtract=["Water"]),
    )
