"""The report on a validation of predicted keystoneness."""

import numpy as np
import pandas as pd

from ...core.keystones.inference.validation import PREDICTOR_LABELS, summarize_validation
from ..page import Report, select_and_rename_columns, subsample_rows
from ..panels import Chart
from .methods_text import describe_validation_methods

_HEADINGS = {
    "Predictor": "Predictor",
    "spearman": "Spearman",
    "top_hit_rate": "Top-keystone hit rate",
    "median_relative_error": "Median relative error",
    "community_error": "Error of predicted community",
    "no_interaction_error": "Error of no-interaction guess",
    "removals": "Removals",
}


def _format_percentage(fraction: float) -> str:
    return "n/a" if np.isnan(fraction) else f"{fraction:.0%}"


def build_validation_report(pairs: pd.DataFrame) -> Report:
    """Build the report that compares predicted with true or measured keystoneness.

    Parameters
    ----------
    pairs : DataFrame of shape (n_removals, n_columns)
        The result of `validate-keystones`.

    Returns
    -------
    Report
    """
    scores = summarize_validation(pairs)
    model = scores.loc["predicted"]
    baseline = scores.loc["abundance"]
    is_measured = "community_error" in pairs
    truth_heading = "Measured keystoneness" if is_measured else "True keystoneness"
    summary = f"Predicted and {truth_heading.lower()} have Spearman {model['spearman']:.2f}. "
    summary += f"Abundance alone has {baseline['spearman']:.2f}."
    if np.isnan(model["spearman"]):
        summary = "The scores don't vary, so they can't be correlated with the truth."
    report = Report("Keystone validation", summary, "good" if model["spearman"] > baseline["spearman"] else "caution")
    report.metrics = [
        (f"{model['removals']:,.0f}", "removals compared"),
        (_format_percentage(model["top_hit_rate"]), "top keystones found"),
        (_format_percentage(baseline["top_hit_rate"]), "the same by abundance alone"),
    ]
    report.methods = describe_validation_methods(pairs)
    if count := model["unscored"]:
        report.notes.append(f"True removals with no score, of taxa that were undetected or too rare: {count:,.0f}.")
    if is_measured:
        report.metrics += [
            (f"{model['community_error']:.3f}", "Bray-Curtis error of the predicted community"),
            (f"{model['no_interaction_error']:.3f}", "the same for the no-interaction guess"),
        ]
        report.notes.append(
            "Replicates were averaged, and each pair's smaller community was held out of training. The observed null "
            "shares its noise with the measured score, which lifts its correlation."
        )
    caption = "The hit rate is the share of communities whose top keystone is also the predictor's top one."
    scores = scores.assign(Predictor=scores.index.map(PREDICTOR_LABELS))
    report.add_panel("Predictors", caption, select_and_rename_columns(scores, _HEADINGS))

    pairs = pairs.assign(Removal=pairs["feature_id"] + " from " + pairs["sample_id"])
    points, note = subsample_rows(pairs.dropna(subset="predicted"))
    for column, heading, title in (
        ("predicted", "Predicted keystoneness", "Predicted removals"),
        ("abundance", "Abundance", "Abundance alone"),
    ):
        is_model = column == "predicted"
        headings = {"Removal": "Removal", "measured": truth_heading, column: heading}
        frame = select_and_rename_columns(points, headings)
        download_table = select_and_rename_columns(pairs, headings)
        chart = Chart(
            "scatter", truth_heading, heading, label="Removal", half_width=True, diagonal=is_model, footnote=note
        )
        report.add_panel(title, f"Each point is one removal.{note}", frame, chart, download_table, export=is_model)
    return report
