"""The report on biome calls, followed by the same samples' contributions."""

import pandas as pd

from ...core.errors import InputError, format_count, format_ids
from ...core.sources.config import DEFAULT_CONFIG
from ...core.sources.ontology.labels import ROOT
from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.contributions import SAMPLE_ID, Contributions
from ..page import Report, select_and_rename_columns
from ..panels import Chart
from .contributions import build_contributions_report
from .ontology import get_node_labels

_NO_CALL = "No call"
_HEADINGS = {
    SAMPLE_ID: "Sample",
    "biome": "Call",
    "confidence": "Confidence",
    "top_biome": "Likeliest biome",
    "top_probability": "Its probability",
    "matched": "Reads matched",
}


def build_calls_report(calls: pd.DataFrame, contributions: Contributions, metadata: pd.DataFrame | None) -> Report:
    """Build the report on each sample's predicted biome.

    Parameters
    ----------
    calls : DataFrame of shape (n_samples, n_columns)
        The calls of `identify-biomes`, indexed by sample ID.
    contributions : Contributions
        Of the same samples.
    metadata : DataFrame of shape (n_samples, n_columns) or None
        Columns by which the samples can be grouped and sorted.

    Returns
    -------
    Report
    """
    if len(unmatched := calls.index.symmetric_difference(contributions.proportions.index)):
        raise InputError(
            f"Samples {format_ids(unmatched)} are in `calls` or `contributions`, but not both. "
            "Pass the two outputs of one run."
        )
    labels = get_node_labels(Ontology([*contributions.proportions.columns, *calls["top_biome"].unique()]))
    labels[ROOT] = _NO_CALL
    has_call = calls["biome"] != ROOT
    table = calls.assign(biome=calls["biome"].map(labels), top_biome=calls["top_biome"].map(labels))
    table["confidence"] = table["confidence"].where(has_call)  # formats 1 to 4 store the root's probability of 1
    counts = table["biome"].value_counts()
    summary = f"{has_call.sum():,} of {format_count(calls, 'sample')} got a call."
    if most_frequent := [f"{name} ({count:,})" for name, count in counts.drop(_NO_CALL, errors="ignore")[:3].items()]:
        summary += f" The commonest: {', '.join(most_frequent)}."
    report = Report("Biome calls", summary, "caution" if has_call.mean() < 0.5 else "plain")
    is_full_depth = has_call & (calls["biome"] == calls["top_biome"])
    report.metrics = [(f"{is_full_depth.mean():.0%}", "called at full depth")]
    threshold = DEFAULT_CONFIG.confidence_threshold
    report.notes = [
        f"A call is the deepest biome with a probability of {threshold:.0%} or more. Probabilities say which biome "
        "a sample is from. The shares below say how much of it each biome could have given."
    ]
    training = contributions.summary.training
    if training and training.is_reference:
        report.notes.append(
            "A sample from a biome that the reference lacks may be called the nearest one that it has. "
            "The model card, `docs/reference-model.md`, lists its biomes and how often each is called rightly."
        )
    frame = pd.DataFrame({"Call": counts.index, "Samples": counts.to_numpy()})
    report.add_panel("Calls", "How many samples got each call.", frame, Chart("bar", "Samples", "Call"), export=True)
    table = select_and_rename_columns(table.reset_index(names=SAMPLE_ID), _HEADINGS)
    report.add_panel("Calls by sample", "The likeliest biome is a guess where the call stops above it.", table)

    appendix = build_contributions_report(contributions, metadata)
    report.metrics += appendix.metrics
    report.notes += [appendix.summary, *appendix.notes]
    report.panels += appendix.panels
    report.figures += appendix.figures
    report.shared_data = appendix.shared_data
    report.downloads = appendix.downloads
    report.methods = appendix.methods
    report.methods.append(f"Each was called as its deepest biome with a probability of {threshold} or more.")
    return report
