"""The part of a source report that breaks down the Unknown proportion."""

import pandas as pd

from ...core.errors import format_count
from ...core.sources.reference.loading import load_reference
from ...core.sources.results.contributions import SAMPLE_ID, UNKNOWN_CAUSES, Contributions
from ..page import Report, select_and_rename_columns
from ..panels import Chart
from .ontology import get_node_labels

_MAX_TABLE_ROWS = 20_000
_MEAN = "Mean share of reads"
_HEADINGS = {
    SAMPLE_ID: "Sample",
    "total": "Unknown",
    "resembles": "Resembles",
    "unmatched": "Unmatched",
    "other_biome": "Another biome",
    "excess": "Excess",
    "partly_labelled": "Partly labelled",
    "taxa": "Largest taxa",
}


def _summarize_unknown(contributions: Contributions) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Return the breakdown of Unknown by sink, and its mean proportion by cause and by largest taxon."""
    assert contributions.unknown is not None and contributions.unknown_taxa is not None
    causes = contributions.unknown[list(UNKNOWN_CAUSES)]
    paths = contributions.unknown["resembles"]
    labels = paths.map(get_node_labels(load_reference().ontology)).fillna(paths)
    sinks = contributions.unknown.assign(total=causes.sum(axis=1), resembles=labels)
    taxon_totals = contributions.unknown_taxa.groupby("taxon")["share"].sum().nlargest(15)
    return sinks, causes.mean(), taxon_totals / len(contributions.proportions)


def describe_unknown(contributions: Contributions) -> str:
    """Describe the size, main cause, similar biomes and largest taxa of `contributions.unknown`."""
    sinks, cause_means, taxon_means = _summarize_unknown(contributions)
    text = f"On average {cause_means.sum():.0%} of a sample is from no listed source. "
    text += f"The main cause, at {cause_means.max():.0%}, is {UNKNOWN_CAUSES[cause_means.idxmax()]}."
    biomes = sinks[sinks["resembles"] != ""].groupby("resembles")["total"].agg(["sum", "size"]).nlargest(3, "sum")
    if phrases := [f"{biome} in {format_count(count, 'sample')}" for biome, count in biomes["size"].items()]:
        text += f" Unknown resembles {', '.join(phrases)}."
    if len(taxon_means):
        text += f" Its largest taxa are {', '.join(taxon_means.index[:3])}."
    return text


def add_unknown_panels(report: Report, contributions: Contributions) -> None:
    """Add panels of `contributions.unknown` by cause, by taxon and by sample to `report`."""
    assert contributions.unknown_taxa is not None
    sinks, cause_means, taxon_means = _summarize_unknown(contributions)
    frame = pd.DataFrame({"Cause": cause_means.index.map(_HEADINGS), _MEAN: cause_means.to_numpy()})
    caption = " ".join(f"{_HEADINGS[cause]}: {description}." for cause, description in UNKNOWN_CAUSES.items())
    report.add_panel("Unknown by cause", caption, frame, Chart("bar", x=_MEAN, y="Cause", half_width=True))
    if len(taxon_means):
        frame = pd.DataFrame({"Taxon": taxon_means.index, _MEAN: taxon_means.to_numpy()})
        caption = "Each sample's largest unknown taxa, averaged over all samples."
        report.add_panel("Taxa in Unknown", caption, frame, Chart("bar", x=_MEAN, y="Taxon", half_width=True))

    top_taxa = contributions.unknown_taxa.groupby(SAMPLE_ID).head(3)
    # A grouped sum concatenates text without a Python call for each sample.
    sinks["taxa"] = (top_taxa["taxon"] + ", ").groupby(top_taxa[SAMPLE_ID]).sum().str[:-2]
    sinks = sinks.sort_values("total", ascending=False, kind="stable").reset_index(names=SAMPLE_ID)
    table = select_and_rename_columns(sinks, _HEADINGS)
    caption = "'Resembles' is the reference biome that the unknown reads are most like. It is a lead, not a finding."
    if len(table) > _MAX_TABLE_ROWS:
        caption += f" These are the {_MAX_TABLE_ROWS:,} samples with most Unknown, and the TSV has all."
    report.add_panel("Unknown by sample", caption, table[:_MAX_TABLE_ROWS], download_table=table)
