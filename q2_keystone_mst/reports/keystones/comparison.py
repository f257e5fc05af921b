"""The report on a comparison between groups."""

import numpy as np
import pandas as pd

from ...core.data.lineages import get_display_names
from ...core.data.wide_tables import concatenate_strata, split_by_stratum
from ...core.errors import format_count
from ...core.stats.fdr import FALSE_DISCOVERY_RATE, label_supported
from ..page import Report, select_and_rename_columns
from ..panels import Chart

_EFFECT_SIZE = "Effect size (Cliff's delta)"
_HEADINGS = {
    "Group": "Group",
    "reference": "Reference",
    "Taxon": "Taxon",
    "Differs": "Differs",
    "Higher in": "Higher in",
    "effect_size": _EFFECT_SIZE,
    "q_value": "q-value",
    "difference": "Difference in median",
    "prevalence_group": "Prevalence in group",
    "prevalence_reference": "Prevalence in reference",
    "prevalence_q_value": "Prevalence q-value",
    "status": "Status",
    "feature_id": "Feature ID",
}
_BASIS_NOTES = {
    "effects": "Each group has its own slopes in one regression, and the test is of the difference in a taxon's "
    "effects on the others. Keystoneness here is from those slopes, by Bray-Curtis dissimilarity between taxa, "
    "whatever gave the input's scores.",
    "scores": "The given scores were compared among the samples that have the taxon, by permuting labels among "
    "subjects. Scores depend on abundance and on the rest of the community, so a difference is no evidence that the "
    "taxon's effects differ.",
}


def build_comparison_report(comparison: pd.DataFrame, taxonomy: pd.Series | None) -> Report:
    """Build the report on differences in keystoneness between groups and a reference group.

    Parameters
    ----------
    comparison : DataFrame of shape (n_taxa, n_columns)
        The result of `compare-keystones`, indexed by feature ID.
    taxonomy : Series of shape (n_features,) or None
        Lineages by feature ID, for display names.

    Returns
    -------
    Report
    """
    names = get_display_names(comparison.index, taxonomy)
    tables = {
        group: table.assign(Taxon=names, feature_id=table.index).sort_values("p_value")
        for group, table in split_by_stratum(comparison, "group").items()
    }
    frame = concatenate_strata(tables, "Group")
    frame["Differs"] = _label_significance(frame["q_value"])
    differs = frame["Differs"] == "yes"
    frame["Higher in"] = frame["Group"].where(frame["effect_size"] > 0, frame["reference"]).where(differs, "")
    basis = frame["basis"].iloc[0] if "basis" in frame else "scores"  # formats 1 to 4 compared only scores
    summary = _summarize_differences(frame, basis)
    report = Report("Keystoneness between groups", summary, "good" if differs.any() else "plain")
    report.notes = [_BASIS_NOTES[basis], *_describe_sample_sizes(frame)]
    for group, rows in frame.groupby("Group", sort=False):
        masks = {
            "taxa tested": rows["status"] == "tested",
            "found on one side only": rows["status"].str.startswith("only"),
            "differ in prevalence": rows["prevalence_q_value"] <= FALSE_DISCOVERY_RATE,
        }
        suffix = f" ({group})" if len(tables) > 1 else ""
        report.metrics += [(f"{mask.sum():,}", label + suffix) for label, mask in masks.items()]

    table = select_and_rename_columns(frame, _HEADINGS)
    volcano = table[["Group", "Reference", "Taxon", "Differs", "Higher in", _EFFECT_SIZE, "q-value"]]
    volcano = volcano.assign(**{"−log10 q": -np.log10(table["q-value"])}).dropna()
    caption = "Taxa to the right score higher in the group than in the reference. Higher points have stronger evidence."
    options: dict = {"color": "Differs", "label": "Taxon", "filters": ["Group", "Reference"], "half_width": True}
    chart = Chart("scatter", x=_EFFECT_SIZE, y="−log10 q", **options)
    report.add_panel("Keystoneness", caption, volcano, chart, export=True)
    chart = Chart("scatter", x="Prevalence in reference", y="Prevalence in group", diagonal=True, **options)
    prevalence = table[["Group", "Reference", "Taxon", chart.x, chart.y]]
    prevalence = prevalence.assign(Differs=_label_significance(frame["prevalence_q_value"]))
    caption = "The share of samples that have each taxon, tested apart from its keystoneness."
    report.add_panel("Prevalence", caption, prevalence, chart, export=True)
    caption = "Taxa that are too rare or almost never absent in either group are listed without a test."
    report.add_panel("All taxa", caption, table, Chart("table", filters=["Group"]))
    return report


def _label_significance(q_values: pd.Series) -> np.ndarray:
    return np.where(q_values.isna(), "untested", label_supported(q_values))


def _summarize_differences(frame: pd.DataFrame, basis: str) -> str:
    significant = frame[frame["Differs"] == "yes"]
    subject = "Effects on other taxa differ" if basis == "effects" else "Keystoneness differs"
    tested = format_count(frame["feature_id"][frame["q_value"].notna()].nunique(), "tested taxon", "tested taxa")
    text = f"{subject} from {frame['reference'].iloc[0]!r} for {significant['feature_id'].nunique():,} of {tested}, "
    text += f"at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}."
    for group, sizes in significant.groupby("Group")["effect_size"]:
        text += f" In {group!r} keystoneness is higher for {(sizes > 0).sum():,} and lower for {(sizes <= 0).sum():,}."
    return text


def _describe_sample_sizes(frame: pd.DataFrame) -> list[str]:
    if "samples_group" not in frame:  # format 1 has no sample sizes
        return []
    notes = [
        f"{row.Group!r} has {row.samples_group:,.0f} samples of {row.subjects_group:,.0f} subjects, against "
        f"{row.samples_reference:,.0f} of {row.subjects_reference:,.0f} in {row.reference!r}."
        for row in frame.drop_duplicates("Group").itertuples()
    ]
    if excluded_count := int(frame["samples_left_out"].iloc[0]):
        notes.append(f"Left out for want of a group, subject or covariate: {format_count(excluded_count, 'sample')}.")
    if "covariates" in frame:
        notes.append(
            f"Adjusted for {frame['covariates'].iloc[0]}. Levels that lack one of the two groups take no part, and "
            "aren't in those counts."
        )
    return notes
