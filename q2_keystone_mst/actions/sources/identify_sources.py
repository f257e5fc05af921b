"""The source-tracking pipeline."""

import biom
import pandas as pd
import qiime2
from qiime2.plugin import Metadata, Plugin, Str

from ...core.data.tables import Table, get_sample_labels
from ...core.errors import InputError
from ...core.sources.ontology.roles import BIOME_COLUMNS, ROLE_COLUMNS, find_column, split_roles
from ...core.sources.unmixing.pairs.design import PairDesign
from ..arguments import REPORT, AnyColumn, create_matched_table_types, declare_outputs, declare_signature
from ..citations import ONN4MST
from ..examples import bind_artifact, create_example, init_study_metadata
from ..pipelines import create_action_runner
from ..views import column_to_series, get_checked_sample_ids, table_to_biom
from .tracking import run_tracking


def identify_sources(
    ctx,  # type: qiime2.sdk.Context
    table,  # type: qiime2.Artifact
    metadata,  # type: qiime2.Metadata
    taxonomy=None,  # type: qiime2.Artifact | None
    biome_column=None,  # type: str | None
    role_column=None,  # type: str | None
    groups=None,  # type: qiime2.MetadataColumn | None
    objective="mixture",  # type: str
    feature_selection=False,  # type: bool
    min_matched=0.2,  # type: float
    seed=0,  # type: int
    device="auto",  # type: str
    threads=0,  # type: int
    match_ids=True,  # type: bool
    pair_column=None,  # type: str | None
    source_roles=None,  # type: list[str] | None
    sink_roles=None,  # type: list[str] | None
    time_column=None,  # type: str | None
):
    # type: (...) -> tuple
    """Build the ontology, fit a model to the table's sources, and track its sinks."""
    run_action = create_action_runner(ctx)
    frame = metadata.to_dataframe()
    biome_column = find_column(frame, biome_column, BIOME_COLUMNS, "biome_column")
    role_column = find_column(frame, role_column, ROLE_COLUMNS, "role_column")
    roles = {"source_roles": source_roles, "sink_roles": sink_roles}
    sample_ids = get_checked_sample_ids(table, metadata)
    source_ids, sink_ids, excluded_ids = split_roles(sample_ids, frame[role_column], **roles)
    # The metadata is validated before the fit, which may be slow.
    source_indices = pd.factorize(get_sample_labels(source_ids, frame[biome_column]))[0]
    if pair_column:
        pair_column = find_column(frame, pair_column, (), "pair_column")
        if not match_ids:
            raise InputError("Pairs are matched by exact feature ID. Leave `match_ids` on, or omit `pair_column`.")
        PairDesign.from_metadata(frame[pair_column], source_ids, source_indices, sink_ids)
    if time_column:
        find_column(frame, time_column, (), "time_column")

    # A sink's biome is where it was sampled, and is not a source.
    source_metadata = metadata.filter_ids(source_ids)
    biomes = source_metadata.get_column(biome_column)
    shared = {"taxonomy": taxonomy, "device": device, "threads": threads}
    ontology = run_action("build_ontology", metadata=source_metadata, columns=[biome_column])
    sources, sinks = run_action("_split_roles", table=table, roles=metadata.get_column(role_column), **roles)
    fitting = {"groups": groups, "objective": objective, "feature_selection": feature_selection, "seed": seed}
    model = run_action("fit_source_model", table=sources, ontology=ontology, biomes=biomes, **fitting, **shared)
    tracking = {"source_model": model, "table": sinks, "min_matched": min_matched, **shared}
    if pair_column:
        pairing = {"sources": sources, "biomes": biomes, "pairs": metadata.get_column(pair_column), "seed": seed}
        contributions = run_action("_track_pairs", left_out=list(excluded_ids) or None, **pairing, **tracking)
    else:
        contributions = run_tracking(run_action, len(sink_ids), list(excluded_ids), match_ids=match_ids, **tracking)
    report = run_action("plot_contributions", contributions=contributions, metadata=metadata, time_column=time_column)
    return ontology, model, contributions, report


def _split_roles(
    table: Table,
    roles: qiime2.MetadataColumn,
    source_roles: list[str] | None = None,
    sink_roles: list[str] | None = None,
) -> (biom.Table, biom.Table):  # type: ignore[syntax]
    source_ids, sink_ids, _ = split_roles(table.samples, column_to_series(roles), source_roles, sink_roles)
    return table_to_biom(table.select_samples(source_ids)), table_to_biom(table.select_samples(sink_ids))


def register(plugin: Plugin) -> None:
    """Register `identify-sources` and its task."""
    plugin.pipelines.register_function(
        **declare_signature(
            identify_sources,
            metadata=(Metadata, "Each sample's role, and each source's biome."),
            biome_column=(Str, "The column of biome paths or names. By default 'biome', or else 'Env'."),
            role_column=(Str, "The column that says 'source' or 'sink'. By default 'role', or else 'SourceSink'."),
            pair_column=(
                Str,
                "A column such as a family or a patient. Each sink then uses the sources that have its value, and "
                "those that have none. A source may list several values, separated by commas.",
            ),
        ),
        **declare_outputs("ontology", "source_model", "contributions", visualization=REPORT),
        name="Track sinks to sources, from one table of both",
        description=(
            "Builds the ontology from the sources' biomes, trains a model on the sources and tracks the sinks. A "
            "SourceTracker mapping file works as it is. A sample with a blank role is left out, and the report names "
            "it. With `pair_column`, each sink is fitted to its own sources, and tested against other pairs'."
        ),
        citations=[ONN4MST],
        examples=create_example(
            "identify_sources", "taxonomy", table=bind_artifact("study"), metadata=init_study_metadata
        ),
    )
    table, matched_type = create_matched_table_types()
    roles = (AnyColumn, "'source' or 'sink' for each sample.")
    plugin.methods.register_function(
        **declare_signature(_split_roles, table=table, roles=roles),
        **declare_outputs(sources=(matched_type, "The sources."), sinks=(matched_type, "The sinks.")),
        name="Split a table into sources and sinks",
        description="Samples with no role are in neither.",
        citations=[ONN4MST],
    )
