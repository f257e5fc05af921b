"""The part of a source report that compares each sink's paired sources with unrelated ones."""

import pandas as pd

from ...core.errors import format_count, format_ids
from ...core.sources.results.contributions import SAMPLE_ID
from ...core.sources.unmixing.pairs.cohort import SIGNIFICANCE_LEVEL, compute_cohort_tests
from ..page import Report, select_and_rename_columns, subsample_rows
from ..panels import Chart

_HEADINGS = {
    SAMPLE_ID: "Sample",
    "biome": "Source",
    "sinks": "Sinks",
    "sources": "Distinct sources",
    "share": "Own share",
    "unrelated": "Unrelated share",
    "first": "Own is first",
    "significant": f"Sinks with p ≤ {SIGNIFICANCE_LEVEL}",
    "compared": "Compared with",
    "p_value": "p-value",
}


def add_pairing(report: Report, pairing: pd.DataFrame, samples: pd.Index, labels: pd.Series) -> None:
    """Prepend the cohort tests to the headline, and add their notes and panels.

    Parameters
    ----------
    report : Report
    pairing : DataFrame of shape (n_pairs, n_columns)
        `Contributions.pairing`, with a row for each sink and paired source.
    samples : Index of shape (n_sinks,)
        All sinks, including the unpaired ones.
    labels : Series of shape (n_nodes,)
        Display labels by path.
    """
    pairing = pairing.assign(biome=pairing["biome"].map(labels))
    tests = compute_cohort_tests(pairing)
    report.summary = " ".join([*(_describe_test(biome, test) for biome, test in tests.iterrows()), report.summary])
    report.notes.append(
        "Each sink was fitted to its own sources. Unrelated samples earn a share too, so go by the difference. "
        "Paired shares have no intervals."
    )
    control_counts = pairing.groupby("biome")["compared"].max()
    underpowered = control_counts.index[(control_counts > 0) & (1 / (control_counts + 1) > SIGNIFICANCE_LEVEL)]
    if len(underpowered):
        names = format_ids(underpowered)
        report.notes.append(f"With so few other pairs, no single sink can reach p ≤ {SIGNIFICANCE_LEVEL} for {names}.")
    if len(unpaired := samples.difference(pairing[SAMPLE_ID])):
        report.notes.append(f"Fitted to the shared sources only, having none of their own: {format_ids(unpaired)}.")

    caption = (
        "Means over sinks. The p-value is a one-sided signed-rank test, in which each distinct source counts once."
    )
    table = select_and_rename_columns(tests.reset_index(), _HEADINGS)
    report.add_panel("Own against unrelated sources", caption, table)
    table = select_and_rename_columns(pairing, _HEADINGS)
    points, note = subsample_rows(select_and_rename_columns(pairing.dropna(), _HEADINGS))
    if len(points):
        caption = f"A sink above the line has more from its own source than from other pairs' on average.{note}"
        options: dict = {"color": "Source", "label": "Sample", "half_width": True, "diagonal": True}
        chart = Chart("scatter", x="Unrelated share", y="Own share", footnote=note, **options)
        report.add_panel("Each sink's own source", caption, points, chart, table, export=True)
    caption = "The p-value is the own source's rank among those compared. It is not adjusted for the number of sinks."
    report.add_panel("Pairing by sink", caption, table, Chart("table", half_width=True))


def _describe_test(biome: str, test: pd.Series) -> str:
    if pd.isna(test["p_value"]):
        return f"There is no other pair's {biome} to compare with."
    verb = "beats" if test["p_value"] <= SIGNIFICANCE_LEVEL else "does not clearly beat"
    return (
        f"A sink's own {biome} {verb} an unrelated one: {test['share']:.0%} against {test['unrelated']:.0%} "
        f"(p = {test['p_value']:.2g}, {format_count(int(test['sinks']), 'sink')})."
    )
