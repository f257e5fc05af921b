"""The replication panels: the top taxa's keystoneness within each level of a covariate."""

import pandas as pd

from ..page import Report, select_and_rename_columns
from ..panels import Chart

_HEADINGS = {
    "Habitat": "Habitat",
    "covariate": "Covariate",
    "Taxon": "Taxon",
    "level": "Level",
    "median": "Median keystoneness",
    "lower": "90% lower",
    "upper": "90% upper",
    "agreement_p_value": "Agreement p-value",
    "samples_with": "Samples with it",
    "samples_without": "Samples without it",
}


def add_level_panels(report: Report, by_level: pd.DataFrame, names: pd.Series) -> None:
    """Add a heatmap and a table of the estimates within each level.

    Parameters
    ----------
    report : Report
    by_level : DataFrame of shape (n_estimates, n_columns)
        `Ranking.by_level`, with a row for each habitat, covariate, level and taxon.
    names : Series of shape (n_scored_taxa,)
        Display names by feature ID.
    """
    estimates = by_level.assign(Taxon=by_level["feature_id"].map(names))
    if by_level["habitat"].any():
        estimates["Habitat"] = by_level["habitat"]
    table = select_and_rename_columns(estimates, _HEADINGS)
    caption = (
        "Each top taxon's score, estimated from one level's samples alone by the log-linear method and Bray-Curtis. "
        "It is blank where fewer than five of them have the taxon, or lack it."
    )
    filters = ["Habitat", "Covariate"]
    chart = Chart("heatmap", x="Level", y="Taxon", z=_HEADINGS["median"], filters=filters)
    report.add_panel("Replication", caption, table.filter([*filters, chart.x, chart.y, chart.z]), chart)
    caption = (
        "The same, with intervals. A small agreement p-value says that the taxon moves the same taxa the same way "
        "here as in the other levels."
    )
    report.add_panel("Estimates within each level", caption, table, Chart("table", selects="Taxon", filters=filters))
