"""The report on keystone taxa."""

import numpy as np
import pandas as pd

from ...core.data.lineages import get_display_names
from ...core.data.wide_tables import concatenate_strata
from ...core.errors import InputError, format_ids
from ...core.keystones.inference.ranking import Ranking, rank_by_habitat
from ...core.keystones.scoring.results import Keystoneness
from ..metadata import select_varying_columns
from ..page import Report, select_and_rename_columns
from ..panels import Chart
from .edges import add_network_panel
from .heatmap import add_heatmap_panel
from .levels import add_level_panels
from .methods_text import describe_keystone_methods
from .summary import add_omission_notes, add_summary, get_coverage_notes

_MAX_CHART_ROWS = 20
_MEDIAN = "Median keystoneness"
_QUANTILE_HEADINGS = {0.05: "5%", 0.25: "25%", 0.5: "Keystoneness", 0.75: "75%", 0.95: "95%"}
_HEADINGS = {
    "Habitat": "Habitat",
    "rank": "Rank",
    "Taxon": "Taxon",
    "supported": "Supported",
    "q_value": "q-value",
    "direction_agreement": "Agreement in direction",
    "median": _MEDIAN,
    "null_median": "Null expectation",
    "lower": "90% lower",
    "upper": "90% upper",
    "rank_lower": "Best rank",
    "rank_upper": "Worst rank",
    "samples_without": "Samples without it",
    "status": "Status",
    "explained_by": "Explained away by",
    "mad": "MAD",
    "prevalence": "Prevalence",
    "mean_abundance": "Mean abundance",
    "functional_median": "Functional median",
    "feature_id": "Feature ID",
}
_SAMPLE_HEADINGS = {
    "sample_id": "Sample",
    "taxa": "Taxa",
    "scored_taxa": "Scored taxa",
    "scored_share": "Their share of reads",
    "gene_coverage": "Share with a gene record",
}


def build_keystones_report(
    keystoneness: Keystoneness,
    ranking: Ranking | None = None,
    taxonomy: pd.Series | None = None,
    functional: Keystoneness | None = None,
    sensitivity: pd.DataFrame | None = None,
    metadata: pd.DataFrame | None = None,
    edges: pd.DataFrame | None = None,
) -> Report:
    """Build the report on keystone taxa.

    Parameters
    ----------
    keystoneness : Keystoneness
    ranking : Ranking, optional
        Must have been computed from `keystoneness`. By default the taxa are ranked here, without tests.
    taxonomy : Series of shape (n_features,), optional
        Lineages by feature ID, for display names.
    functional : Keystoneness, optional
        Functional scores of the same samples.
    sensitivity : DataFrame of shape (n_genes, n_columns), optional
        The result of `function-sensitivity`.
    metadata : DataFrame of shape (n_samples, n_columns), optional
        Columns by which the heatmap's samples can be ordered.
    edges : DataFrame of shape (n_edges, n_columns), optional
        The result of `infer-interactions`. Defaults to `ranking.edges`.

    Returns
    -------
    Report
    """
    scores = keystoneness.split_by_habitat()
    samples = pd.Index(keystoneness.scores["sample_id"].unique())
    names = get_display_names(pd.Index(keystoneness.scores["feature_id"].unique()), taxonomy)
    rankings = _get_rankings(keystoneness, ranking)
    _check_rankings(rankings, scores, names.index)
    rankings = _add_display_columns(rankings, names, functional)
    table = select_and_rename_columns(concatenate_strata(rankings, "Habitat"), _HEADINGS)
    if edges is None and ranking:
        edges = ranking.edges

    report = Report("Keystone taxa")
    add_summary(report, keystoneness.summary, table)
    report.metrics += [(f"{len(samples):,}", "samples scored"), (f"{len(names):,}", "taxa scored")]
    if not keystoneness.scores["keystoneness"].any():
        report.notes.append("Every score is zero: no removal changes any other taxon, and all ranks are tied.")
    report.notes += get_coverage_notes(keystoneness) + (get_coverage_notes(functional) if functional else [])
    add_omission_notes(
        report, scores, rankings, names.index.difference((names if taxonomy is None else taxonomy).index)
    )
    report.methods = describe_keystone_methods(keystoneness, pd.concat(rankings.values()), edges is not None)

    color = "Supported" if "Supported" in table else ""
    taxon_options = {"color": color, "selects": "Taxon", "filters": ["Habitat"], "half_width": True}
    _add_box_panels(report, scores, rankings, taxon_options)
    caption = "Taxa by their median keystoneness."
    if edges is not None:
        caption += " Choose a row to see that taxon's edges."
    if "Null expectation" in table:
        caption += " The null expectation is the median score of the taxa that are nearest to it in prevalence and"
        caption += " abundance."
    report.add_panel("Ranking", caption, table, Chart("table", selects="Taxon", filters=["Habitat"]))
    if ranking is not None and ranking.by_level is not None:
        add_level_panels(report, ranking.by_level, names)
    if edges is not None:
        add_network_panel(report, edges, rankings, names, taxonomy)
    _add_scatter_panels(report, table, taxon_options)
    if sensitivity is not None:
        genes = sensitivity.sort_values("rank", kind="stable").reset_index(names="gene")
        chart = Chart("bar", x="Mean relative change", y="Gene", half_width=True)
        genes = select_and_rename_columns(genes, {"gene": chart.y, "sensitivity": chart.x})
        caption = "The genes whose abundance changes most when a taxon is removed, averaged over samples and taxa."
        report.add_panel("Most sensitive functions", caption, genes[:_MAX_CHART_ROWS], chart, genes)
    add_heatmap_panel(report, scores, rankings, select_varying_columns(metadata, samples))
    coverage = functional.samples if functional and functional.samples is not None else keystoneness.samples
    if coverage is not None:
        coverage = select_and_rename_columns(coverage.sort_values("scored_share"), _SAMPLE_HEADINGS)
        report.add_panel("Samples", "How much of each sample the scores speak for, least first.", coverage)
    return report


def _get_rankings(keystoneness: Keystoneness, ranking: Ranking | None) -> dict[str, pd.DataFrame]:
    try:
        return ranking.by_habitat if ranking else rank_by_habitat(keystoneness, min_prevalence=0.1)
    except InputError:  # no taxon reaches the prevalence cutoff
        return rank_by_habitat(keystoneness, min_prevalence=0)


def _check_rankings(rankings: dict[str, pd.DataFrame], scores: dict[str, pd.DataFrame], taxa: pd.Index) -> None:
    unknown_taxa = pd.concat(rankings.values()).index.difference(taxa)
    if len(unknown_taxa) or not rankings.keys() <= scores.keys():
        unknown_ids = format_ids(unknown_taxa if len(unknown_taxa) else rankings)
        raise InputError(
            f"`ranking` does not match `keystoneness`, which lacks its features or habitats ({unknown_ids}). "
            "Pass the ranking that was computed from this keystoneness."
        )


def _add_display_columns(
    rankings: dict[str, pd.DataFrame], names: pd.Series, functional: Keystoneness | None
) -> dict[str, pd.DataFrame]:
    """Return copies of `rankings` with display names, untestable taxa labeled, and the medians of `functional`."""
    functional_scores = functional.split_by_habitat() if functional else {}
    tables = {habitat: table.assign(Taxon=names, feature_id=table.index) for habitat, table in rankings.items()}
    for habitat, table in tables.items():
        if "status" in table:
            table["supported"] = table["supported"].where(table["q_value"].notna(), "untestable")
        if habitat in functional_scores:
            table["functional_median"] = functional_scores[habitat].groupby("feature_id")["keystoneness"].median()
    return tables


def _add_box_panels(
    report: Report, scores: dict[str, pd.DataFrame], rankings: dict[str, pd.DataFrame], chart_options: dict
) -> None:
    highest = {}
    lowest = {}
    for habitat, ranking in rankings.items():
        ranking = ranking.dropna(subset="rank")
        highest[habitat] = _compute_quantiles(scores[habitat], ranking[:_MAX_CHART_ROWS])
        if len(ranking) >= 2 * _MAX_CHART_ROWS:  # otherwise the two charts would overlap
            lowest[habitat] = _compute_quantiles(scores[habitat], ranking[-_MAX_CHART_ROWS:])
    caption = "Keystoneness across the samples that have the taxon: median, quartiles, and 5th to 95th percentile."
    chart = Chart("box", x="Keystoneness", y="Taxon", **chart_options)
    report.add_panel("Highest-ranked taxa", caption, concatenate_strata(highest, "Habitat"), chart, export=True)
    if lowest:
        report.add_panel("Lowest-ranked taxa", caption, concatenate_strata(lowest, "Habitat"), chart)


def _compute_quantiles(scores: pd.DataFrame, ranking: pd.DataFrame) -> pd.DataFrame:
    grouped = scores[scores["feature_id"].isin(ranking.index)].groupby("feature_id")["keystoneness"]
    quantiles = grouped.quantile(np.array(list(_QUANTILE_HEADINGS))).unstack().rename(columns=_QUANTILE_HEADINGS)
    return select_and_rename_columns(ranking, {"Taxon": "Taxon", "supported": "Supported"}).join(quantiles)


def _add_scatter_panels(report: Report, table: pd.DataFrame, chart_options: dict) -> None:
    def add_scatter(title: str, caption: str, column: str, is_abundance: bool = False) -> None:
        if column in table:
            x, y = (column, _MEDIAN) if is_abundance else (_MEDIAN, column)
            chart = Chart("scatter", x, y, label="Taxon", log_x=is_abundance, **chart_options)
            report.add_panel(title, caption, table.filter(["Habitat", "Taxon", "Supported", _MEDIAN, column]), chart)

    caption = "A large median absolute deviation (MAD) means that a taxon matters in some communities only."
    add_scatter("Variation between communities", caption, "MAD")
    caption = "Under some methods abundant taxa score higher. The interesting ones lie above any trend."
    add_scatter("Keystoneness against abundance", caption, "Mean abundance", is_abundance=True)
    caption = "Functional scores are low where other taxa carry the same genes."
    add_scatter("Structural against functional", caption, "Functional median")
