"""The pipeline that removes reagent contaminants."""

from pathlib import Path

import biom
import pandas as pd
import qiime2  # noqa: F401 (for the type comments)
from qiime2.plugin import List, Plugin, Str

from ...core.sources.results.decontamination import Decontamination
from ...reports.sources.decontamination import build_decontamination_report
from ...types.sources import DecontaminationRecord
from ..arguments import REPORT, create_matched_table_types, declare_outputs, declare_signature, override_description
from ..citations import DECONTAM, SCRUB
from ..examples import bind_artifact, create_example, init_run_metadata
from ..pipelines import create_action_runner

_RECORD = (DecontaminationRecord, "What was removed from each sample and feature, and why. It also holds the controls.")


def decontaminate(
    ctx,  # type: qiime2.sdk.Context
    table,  # type: qiime2.Artifact
    metadata,  # type: qiime2.Metadata
    control_column,  # type: str
    control_values,  # type: list[str]
    batch_column=None,  # type: str | None
    concentration_column=None,  # type: str | None
    well_column=None,  # type: str | None
    taxonomy=None,  # type: qiime2.Artifact | None
    threads=0,  # type: int
):
    # type: (...) -> tuple
    """Remove the contaminants from a table, and report on them."""
    from ...core.sources.decontamination import api  # imports torch

    cleaned, record = api.decontaminate(
        table.view(biom.Table),
        metadata.to_dataframe(),
        control_column,
        control_values,
        batch_column,
        concentration_column,
        well_column,
        None if taxonomy is None else taxonomy.view(pd.Series),
        threads=threads,
    )
    record_artifact = ctx.make_artifact(DecontaminationRecord, record)
    visualization = create_action_runner(ctx)("_plot_decontamination", record=record_artifact)
    return ctx.make_artifact(table.type, cleaned), record_artifact, visualization


def _plot_decontamination(output_dir: str, record: Decontamination) -> None:
    build_decontamination_report(record).write(Path(output_dir))


def register(plugin: Plugin) -> None:
    """Register `decontaminate` and its visualizer."""
    (table_type, _), matched_type = create_matched_table_types()
    plugin.pipelines.register_function(
        **declare_signature(
            decontaminate,
            table=(table_type, "The samples and the negative controls, before rarefaction or filtering by depth."),
            taxonomy=override_description("taxonomy", "Names the features. It has no effect on what is removed."),
            metadata=override_description("metadata", "Sample metadata, with the columns named below."),
            control_column=(Str, "The column that marks the negative controls."),
            control_values=(List[Str], "The values of that column that mark a negative control, in any letter case."),
            batch_column=(
                Str,
                "A column of extraction batches or plates. Each is decontaminated with its own controls, and with "
                "those that have no value.",
            ),
            concentration_column=(
                Str,
                "A column of DNA concentrations before pooling, in any one unit. 0 is below the detection limit.",
            ),
            well_column=(
                Str,
                "A column of wells, such as B7 or plate2_B07. They help to find cross-contamination in the controls.",
            ),
        ),
        **declare_outputs(
            decontaminated_table=(
                matched_type,
                "The samples, without the controls, in the table's units. Relative frequencies sum to one again.",
            ),
            record=_RECORD,
            visualization=REPORT,
        ),
        name="Remove reagent contaminants",
        description=(
            "Estimates the probability that each read is a contaminant, from a feature's abundance in controls and "
            "samples, its covariation with other contaminants, read depth, and any DNA concentrations and wells. It "
            "also finds contaminants that the controls missed. Reads that could be native, or whose presence in a "
            "control could be cross-contamination, are kept."
        ),
        citations=[DECONTAM, SCRUB],
        examples=create_example(
            "decontaminate",
            table=bind_artifact("run"),
            metadata=init_run_metadata,
            control_column="kind",
            control_values=["Blank"],
        ),
    )
    plugin.visualizers.register_function(
        **declare_signature(_plot_decontamination, record=_RECORD),
        name="Report on a decontamination",
        description="Shows what was removed from each sample, the evidence for each feature, and the controls.",
        citations=[DECONTAM, SCRUB],
    )
