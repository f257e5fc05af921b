"""The report on a decontamination: what was removed from each sample, each feature's evidence, and the controls."""

import numpy as np
import pandas as pd

from ...core.errors import format_count, format_ids
from ...core.sources.results.decontamination import Decontamination
from ..page import Report, select_and_rename_columns, subsample_rows
from ..panels import Chart

_MAX_BARS = 30
_MAX_TABLE_ROWS = 5000
_MAX_HEATMAP_CONTROLS = 100
_HEADINGS = {
    "sample_id": "Sample",
    "taxon": "Taxon",
    "batch": "Batch",
    "probability": "Probability",
    "reason": "Reason",
    "amount": "Total",
    "removed": "Removed",
    "removed_fraction": "Fraction removed",
    "estimated_fraction": "Estimated contamination",
    "concentration": "DNA concentration",
    "feature_count": "Features",
    "cross_contamination": "Cross-contamination",
    "most_similar_sample": "Most similar sample",
    "similarity": "Similarity",
    "control_abundance": "Mean in controls",
    "sample_abundance": "Mean in samples",
}


def build_decontamination_report(record: Decontamination) -> Report:
    """Build the report on `record`."""
    samples = record.samples[record.samples["amount"] > 0]
    removed_features = record.features[record.features["removed"] > 0]
    mean_removed = samples["removed_fraction"].mean()
    report = Report("Decontamination", f"Nothing was removed. {_explain_no_removal(record)}")
    if len(removed_features):
        report.summary = (
            f"{_format_percent(mean_removed)} of the average sample was removed as contaminants, in "
            f"{format_count(removed_features, 'feature')}. The most was "
            f"{_format_percent(samples['removed_fraction'].max())}, from "
            f"{format_ids([samples['sample_id'][samples['removed_fraction'].idxmax()]])}."
        )
    report.notes = record.list_warnings()
    report.severity = "caution" if report.notes or mean_removed > 0.5 else "plain"
    report.metrics = [
        (_format_percent(mean_removed), "of the average sample removed"),
        (_format_percent(samples["estimated_fraction"].mean()), "estimated contamination, uncertain reads included"),
        (f"{len(record.controls):,}", f"negative controls for {format_count(record.samples, 'sample')}"),
    ]
    report.notes += [
        f"Reads were removed if they are contaminants with a probability of {record.summary.min_probability:.0%} or "
        "more. A feature that is both native and a contaminant loses only the contaminant part. Probabilities come "
        "from a model of how contamination arises, so check the removed taxa against what you know of the samples.",
        "The decontaminated table has no controls. Cross-contamination between samples is not removed.",
    ]
    _add_samples(report, record)
    _add_features(report, record)
    _add_controls(report, record)
    report.methods = _describe_methods(record)
    return report


def _format_percent(fraction: float) -> str:
    return "<0.1%" if 0 < fraction < 0.001 else f"{fraction:.1%}"


def _explain_no_removal(record: Decontamination) -> str:
    """Give the first reason that holds."""
    controls = record.controls.dropna(subset="cross_contamination")
    if controls.empty:
        return "No negative control has any reads, so there is no evidence of contaminants."
    features = record.features[record.features["amount"] > 0]
    if not features["control_abundance"].any():
        return "No feature of the negative controls is in any sample."
    if np.average(controls["cross_contamination"], weights=controls["amount"]) > 0.5:
        return (
            "Most of the controls' reads look like the samples' own DNA, from cross-contamination or a wrong label, so "
            "they don't show what the reagents hold."
        )
    return (
        f"No read is a contaminant with a probability of {record.summary.min_probability:.0%}. In the samples, the "
        "controls' features don't follow the controls' proportions closely enough to tell them from native taxa."
    )


def _select_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Rename the columns for display, without optional ones that have no value."""
    has_values = (frame.notna() & (frame != "")).any()
    return select_and_rename_columns(frame.loc[:, has_values], _HEADINGS)


def _add_samples(report: Report, record: Decontamination) -> None:
    table = _select_columns(record.samples.sort_values("removed_fraction", ascending=False, kind="stable"))
    if table["Removed"].any():
        caption = f"The fraction of each sample that was removed, for at most {_MAX_BARS} samples that lost the most."
        chart = Chart("bar", "Fraction removed", "Sample", half_width=True, footnote=caption)
        report.add_panel("Removed from each sample", caption, table[[chart.y, chart.x]][:_MAX_BARS], chart, export=True)
        x = "DNA concentration" if "DNA concentration" in table else "Total"
        points, note = subsample_rows(table[["Sample", x, "Fraction removed"]].dropna())
        caption = f"Contaminants make up more of a sample with little DNA, which often has fewer reads too.{note}"
        chart = Chart("scatter", x, "Fraction removed", label="Sample", half_width=True, log_x=True)
        report.add_panel(f"Removal against {'DNA concentration' if x != 'Total' else 'total'}", caption, points, chart)
    caption = "Estimated contamination also counts the reads that were too uncertain to remove, by their probability."
    report.add_panel("Samples", caption, table, download_table=record.samples)
    report.downloads["removed.tsv"] = record.removed


def _add_features(report: Report, record: Decontamination) -> None:
    features = record.features[record.features["amount"] > 0]
    if len(removed := _select_columns(features[features["removed"] > 0][:_MAX_BARS])):
        chart = Chart("bar", "Removed", "Taxon", half_width=True)
        caption = "The features that lost the most, summed over the samples."
        report.add_panel("Removed taxa", caption, removed[[chart.y, chart.x]], chart, export=True)
    if len(shared := features[features["control_abundance"] > 0]):
        shared = _select_columns(shared).assign(
            **{"Mostly removed": np.where(shared["removed_fraction"] > 0.5, "yes", "no")}
        )
        options: dict = {"label": "Taxon", "color": "Mostly removed", "half_width": True, "log_xy": True}
        chart = Chart("scatter", "Mean in samples", "Mean in controls", diagonal=True, **options)
        points, note = subsample_rows(shared[[chart.label, chart.x, chart.y, chart.color]])
        caption = (
            f"Mean relative abundance of the features that are in both. Contaminants are usually above the line.{note}"
        )
        report.add_panel("Controls against samples", caption, points, chart, export=True)
    caption = (
        "Probability is that a read of the feature in a sample is a contaminant. The reason lists the evidence. "
        "The model weighs all of it together, so no single clause decides."
    )
    if len(features) > _MAX_TABLE_ROWS:
        caption += f" The first {_MAX_TABLE_ROWS:,} of {len(features):,} are listed, and the download has all."
    table = _select_columns(features[:_MAX_TABLE_ROWS])
    report.add_panel("Features", caption, table, Chart("table", wrapped_column="Reason"), record.features)


def _add_controls(report: Report, record: Decontamination) -> None:
    caption = (
        "Cross-contamination is the fraction of a control that is probably native DNA, and not from the reagents. The "
        "most similar sample need not be its origin, which may be outside this table."
    )
    table = _select_columns(record.controls).rename(columns={"Sample": "Control"})
    report.add_panel("Negative controls", caption, table, download_table=record.controls)
    if record.control_counts.empty:
        return
    features = record.features.nlargest(_MAX_BARS, "control_abundance").set_index("feature_id")
    totals = record.controls.set_index("sample_id")["amount"].nlargest(_MAX_HEATMAP_CONTROLS)
    cells = features[["taxon"]].reset_index().merge(record.control_counts, on="feature_id")
    cells = cells.assign(abundance=cells["amount"] / cells["sample_id"].map(totals)).dropna()
    chart = Chart("heatmap", "Control", "Taxon", "Relative abundance")
    cells = select_and_rename_columns(cells, {"sample_id": chart.x, "taxon": chart.y, "abundance": chart.z})
    caption = f"The most abundant features of up to {_MAX_HEATMAP_CONTROLS} controls. The download has all."
    report.add_panel("Composition of the controls", caption, cells, chart, record.control_counts, export=True)


def _describe_methods(record: Decontamination) -> list[str]:
    evidence = ["abundance in controls and samples", "covariation across samples"]
    evidence += ["read depth"] * record.summary.has_counts
    evidence += ["DNA concentration"] * int(record.samples["concentration"].notna().any())
    evidence += ["well positions"] * record.summary.has_wells
    return [
        f"Reagent contaminants were removed from {format_count(record.samples, 'sample')} in "
        f"{format_count(record.samples['batch'].nunique(), 'batch', 'batches')}, with "
        f"{format_count(record.controls, 'negative control')}.",
        "Samples were modelled as mixtures of native and reagent DNA (Davis et al. 2018), and controls as mixtures of "
        "reagent DNA and cross-contamination (Austin et al. 2023).",
        "A neural network, trained on simulations of that model, estimated the posterior of each read's origin from "
        f"{', '.join(evidence[:-1])} and {evidence[-1]}.",
        f"Reads with a contaminant probability of at least {record.summary.min_probability} were removed.",
    ]
