"""The report on source contributions. Its charts are computed in the browser, by assets/contributions.js."""

import pandas as pd

from ...core.errors import InputError, format_count, format_ids
from ...core.sources.ontology.roles import find_column
from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.contributions import UNKNOWN, Contributions, extract_layer
from ...core.sources.results.joint_proportions import build_joint_path
from ..metadata import select_varying_columns
from ..page import Report, select_and_rename_columns
from ..panels import Chart
from .accuracy import add_accuracy
from .embedding import embed_metadata, embed_proportions
from .figures import build_source_figures
from .methods_text import describe_source_methods
from .ontology import get_node_labels
from .pairing import add_pairing
from .trends import add_trend_panel
from .unknown import add_unknown_panels, describe_unknown

_LARGE_UNKNOWN_PROPORTION = 0.2
_OBJECTIVE_DESCRIPTIONS = {
    "mixture": "The numbers are shares: the part of each sample's reads that came from each biome.",
    "classification": "The numbers are class scores, not shares: they say how much a sample resembles each biome.",
    "truth": "The numbers are the true shares of simulated mixtures.",
}


def build_contributions_report(
    contributions: Contributions, metadata: pd.DataFrame | None, time_column: str | None = None
) -> Report:
    """Build the report on each sample's source proportions.

    Parameters
    ----------
    contributions : Contributions
    metadata : DataFrame of shape (n_samples, n_columns) or None
        Columns by which the samples can be grouped and sorted.
    time_column : str, optional
        A column of `metadata`, over which the mean proportions are plotted.

    Returns
    -------
    Report
    """
    if time_column:
        if metadata is None:
            raise InputError(f"`time_column` {time_column!r} names a column of `metadata`. Pass `metadata` too.")
        time_column = find_column(metadata, time_column, (), "time_column")
    proportions = contributions.joint_proportions
    ontology = Ontology(proportions.columns)
    proportions = proportions.reindex(columns=ontology.paths, fill_value=1.0)
    labels = get_node_labels(ontology)
    deepest_layer = extract_layer(proportions, ontology.depth)
    means = deepest_layer.mean()
    is_classification = contributions.summary.objective == "classification"
    unit = "Class score" if is_classification else "Share of reads"
    has_large_unknown = contributions.unknown is not None and means[UNKNOWN] >= _LARGE_UNKNOWN_PROPORTION

    summary = _summarize_sources(means, labels, contributions.summary.objective)
    if has_large_unknown:
        summary = f"{describe_unknown(contributions)} {summary}"
    report = Report("Source contributions", summary, "caution" if has_large_unknown or is_classification else "plain")
    report.metrics = [
        (f"{len(proportions):,}", "samples tracked"),
        (f"{means[UNKNOWN]:.0%}", "mean unknown, at the deepest layer"),
    ]
    _add_notes(report, contributions, labels)
    embed_proportions(report, contributions, proportions, ontology, unit)
    embed_metadata(report, select_varying_columns(metadata, proportions.index), time_column)
    report.methods = describe_source_methods(contributions)
    report.figures = build_source_figures(deepest_layer, ontology, labels, unit)

    if contributions.pairing is not None:
        add_pairing(report, contributions.pairing, proportions.index, labels)
    if has_large_unknown:
        add_unknown_panels(report, contributions)
    caption = (
        "Each bar is a sample, or with over 250 samples the mean of neighbouring ones. Grey is unknown at this layer. "
        "Click a bar to see that sample below. The TSV has every sample's share of every biome."
    )
    download_table = contributions.proportions.reset_index(names="Sample")
    report.add_panel("Sources by sample", caption, None, Chart("sourceBars"), download_table)
    if any(column["levels"] for column in report.shared_data["metadata"]):
        caption = "The mean of each group's samples, with their number."
        report.add_panel("Group means", caption, None, Chart("sourceGroups"))
    if time_column and metadata is not None:
        add_trend_panel(report, deepest_layer.rename(columns=labels), metadata[time_column], unit)
    caption = "Each ring is a layer. Click a biome to drill down, and the centre to go back."
    report.add_panel("Through the ontology", caption, None, Chart("sourceTree", half_width=True))
    caption = "The largest sources and Unknown."
    if contributions.lower is not None:
        caption = "A sample's largest sources and Unknown with their 90% intervals, or a group's means."
    chart = Chart("sourceIntervals", half_width=True)
    report.add_panel("Largest sources", f"{caption} The TSV has all sources.", None, chart)
    _add_detail_panels(report, contributions, labels, means)
    if contributions.unknown is not None and not has_large_unknown:
        add_unknown_panels(report, contributions)
    return report


def _summarize_sources(means: pd.Series, labels: pd.Series, objective: str) -> str:
    largest = means.drop(UNKNOWN).idxmax()
    description = _OBJECTIVE_DESCRIPTIONS.get(objective, "These contributions don't say how they were made.")
    if not means[largest]:
        return f"No known source contributes. {description}"
    return f"The largest known source is {labels[largest]}, at a mean of {means[largest]:.0%}. {description}"


def _add_notes(report: Report, contributions: Contributions, labels: pd.Series) -> None:
    summary = contributions.summary
    if contributions.matched is not None:
        matched_fraction = contributions.matched["matched"].mean()
        report.metrics.append((f"{matched_fraction:.0%}", "of reads match the model, on average"))
        if len(samples := contributions.poorly_matched):
            count = format_count(samples, "sample")
            report.notes.append(f"Under half of the reads match the model in {count}: {format_ids(samples)}.")
    if summary.excluded_samples:
        report.notes.append(f"Left out, because their role is blank: {format_ids(summary.excluded_samples)}.")
    if samples := summary.training_samples:
        report.notes.append(
            f"The model was trained on {format_count(samples, 'sample')} here: {format_ids(samples)}. "
            "Each matches itself, so its result is no evidence. `evaluate-sources` tests them with each held out."
        )
    report.notes += [
        f"{labels[build_joint_path(paths)]!r} are sources that can't be told apart, so only their joint share is "
        "shown. In the artifact's table it is divided by the network's guess, which is not to be relied on."
        for paths in summary.indistinguishable_groups
    ]
    report.notes += summary.notes
    if summary.training is None or summary.training.is_reference:
        return
    if corrections := summary.training.spelling_corrections:
        report.notes.append(
            f"Labels {format_ids(corrections)} were taken for the biomes {format_ids(corrections.values())}, from "
            "which they differ only in spelling."
        )
    if contributions.pairing is None:
        add_accuracy(report, summary.training, has_intervals=contributions.lower is not None)


def _add_detail_panels(report: Report, contributions: Contributions, labels: pd.Series, means: pd.Series) -> None:
    """Add each source's largest taxa and each sample's matched fraction, if `contributions` has them."""
    if contributions.top_taxa is not None:
        taxa = contributions.top_taxa[contributions.top_taxa["biome"].isin(labels.index)]
        taxa = taxa.assign(Source=taxa["biome"].map(labels), source_mean=taxa["biome"].map(means))
        taxa = taxa.sort_values("source_mean", ascending=False, kind="stable")
        chart = Chart("bar", x="Mean share of reads", y="Taxon", filters=["Source"], half_width=True)
        frame = select_and_rename_columns(taxa, {"Source": "Source", "taxon": chart.y, "share": chart.x})
        caption = "The taxa that the chosen source gave most of, averaged over all samples."
        report.add_panel("Driving taxa", caption, frame, chart)
    if contributions.matched is not None:
        matched = contributions.matched.sort_values("matched").reset_index(names="sample")
        headings = {"sample": "Sample", "matched": "Matched", "matched_by_id": "By exact ID"}
        frame = select_and_rename_columns(matched, headings)
        caption = "The share of each sample's reads that the model knows, least first."
        report.add_panel("Matched reads", caption, frame, Chart("table", half_width=True))
