"""The report on a source evaluation."""

import pandas as pd

from ...core.errors import format_ids
from ...core.sources.evaluation.chance import ChanceTest
from ...core.sources.evaluation.detection import SPIKE_PROPORTIONS, find_least_detectable, has_measured_limit
from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.contributions import SAMPLE_ID
from ...core.sources.results.evaluation import Evaluation
from ..page import Report, select_and_rename_columns, subsample_rows
from ..panels import Chart
from .accuracy import add_chance_test
from .methods_text import describe_evaluation_methods
from .ontology import get_node_labels

_HEADINGS = {
    "layer": "Layer",
    SAMPLE_ID: "Sample",
    "biome": "Biome",
    "called": "Called",
    "samples": "Samples",
    "status": "Status",
    "top1": "Top-1",
    "chance_top1": "Top-1 by chance",
    "mean_top_share": "Mean top share",
    "auc": "AUC",
    "f_max": "F-max",
    "precision": "Precision",
    "recall": "Recall",
    "accuracy": "Accuracy",
    "misassigned": "Reads misassigned",
    "share_error": "Share error",
    "detection_limit": "Detection limit",
    "coverage": "Interval coverage",
    "coverage_when_present": "Coverage if present",
    "called_share": "Its share",
    "label_share": "Label's share",
    "false_positive_rate": "False positive rate",
    "true_positive_rate": "True positive rate",
    "true": "True share",
    "estimate": "Estimated share",
}
_METRIC_LABELS = {
    "top1": "top-1",
    "mean_top_share": "mean top share",
    "misassigned": "of reads misassigned in mixtures",
    "coverage_when_present": "of 90% intervals cover a source that is there",
}


def build_evaluation_report(evaluation: Evaluation) -> Report:
    """Build the report on the held-out accuracy of source tracking.

    Parameters
    ----------
    evaluation : Evaluation

    Returns
    -------
    Report
    """
    labels = get_node_labels(Ontology(evaluation.predictions.columns.drop([SAMPLE_ID, "biome", "fold"])))
    report = _summarize_evaluation(evaluation, labels)
    report.methods = describe_evaluation_methods(evaluation.summary, len(evaluation.predictions))
    layers, biomes = _format_detection_limits(evaluation.layers, evaluation.biomes)
    caption = (
        "A branch that ends above a layer counts in it too. The last columns are from mixtures of held-out samples, "
        "where there are any. A layer's detection limit is that of its least detectable source."
    )
    report.add_panel("Scores by layer", caption, _format_table(layers, labels)[::-1])
    confusion = _format_table(evaluation.confusion, labels)
    class_sizes = confusion.groupby(["Layer", "Biome"])["Samples"].transform("sum")
    confusion["Share of the biome"] = confusion["Samples"] / class_sizes
    caption = "Each row is a true biome, and shows where its samples' largest share went. Numbers count samples."
    chart = Chart("heatmap", "Called", "Biome", "Share of the biome", label="Samples", filters=["Layer"], square=True)
    report.add_panel("Confusion matrix", caption, confusion, chart, export=True)
    caption = (
        "For one biome against the rest, or the mean over biomes, as the threshold on its share falls from 1 to 0."
    )
    options: dict = {"half_width": True, "diagonal": True}
    chart = Chart("line", x="False positive rate", y="True positive rate", filters=["Layer", "Biome"], **options)
    report.add_panel("ROC curves", caption, _format_table(evaluation.roc, labels), chart)
    if len(evaluation.mixtures):
        points, note = subsample_rows(evaluation.mixtures.query("true > 0 or estimate > 0.01"), 8000)
        caption = f"Each point is one biome in one mixture of held-out samples.{note}"
        options |= {"label": "Biome", "filters": ["Layer"], "footnote": note}
        chart = Chart("scatter", x="True share", y="Estimated share", **options)
        frame = _format_table(points, labels)
        download_table = _format_table(evaluation.mixtures, labels)
        report.add_panel("Estimated against true shares", caption, frame, chart, download_table, export=True)
    caption = (
        "The detection limit is the lowest tested proportion from which a source is detected in 80% of mixtures, with "
        f"5% false positives. The tested proportions are {', '.join(map('{:.0%}'.format, SPIKE_PROPORTIONS))}."
    )
    report.add_panel("Scores by biome", caption, _format_table(biomes, labels), Chart("table", filters=["Layer"]))
    caption = (
        "Held-out samples whose largest share disagrees with their label, surest first: mislabelled, contaminated "
        "or just hard. Errors between sources that can't be told apart are left out."
    )
    misclassified = _format_table(evaluation.misclassified_samples, labels)
    report.add_panel("Suspect labels", caption, misclassified.sort_values("Its share", ascending=False))
    return report


def _summarize_evaluation(evaluation: Evaluation, labels: pd.Series) -> Report:
    """Create a report with the headline, metrics and notes of the deepest layer."""
    scores = evaluation.layers.iloc[-1]
    confusion = evaluation.confusion[evaluation.confusion["layer"] == scores["layer"]]
    class_sizes = confusion.groupby("biome")["samples"].sum()
    test = ChanceTest.from_class_sizes(scores["top1"], int(scores["samples"]), class_sizes)
    summary = (
        f"The top source is right for {scores['top1']:.0%} of held-out samples at layer {scores['layer']:.0f}, on "
        f"{evaluation.summary.folds}. Always calling the largest source would be right for {test.chance:.0%}."
    )
    severity = "good" if test.accuracy >= 0.8 and test.is_above_chance else "caution"
    report = Report("Source evaluation", summary, severity)
    report.metrics = [(f"{scores[key]:.0%}", text) for key, text in _METRIC_LABELS.items() if pd.notna(scores.get(key))]
    if (source := find_least_detectable(evaluation.biomes[evaluation.biomes["layer"] == scores["layer"]])) is not None:
        is_lowest = source["detection_limit"] == SPIKE_PROPORTIONS[0]
        subject = "every source measured" if is_lowest else f"the least detectable source, {labels[source['biome']]}"
        report.metrics.append((_format_limit(source["detection_limit"]), f"detection limit of {subject}"))
    report.notes = [
        "Go by top-1. The paper's accuracy counts every biome that was rightly not called, so it is high even for "
        "a poor model. Accuracy, precision and recall are at a threshold of 0.5."
    ]
    add_chance_test(report, test)
    report.notes += [
        f"Sources {format_ids(labels[paths])} can't be told apart. They are scored separately, and an error between "
        "them is not listed as a suspect label."
        for paths in evaluation.summary.indistinguishable_groups
    ]
    if len(untestable := evaluation.biomes.query("status == 'untestable'")["biome"].unique()):
        report.notes.append(
            "Untestable, because no other sample or group of theirs was there to train on, and left out of the "
            f"scores: {format_ids(labels[untestable])}."
        )
    if duplicates := evaluation.summary.excluded_duplicates:
        report.notes.append(f"Not trained on where an identical sample was tested: {format_ids(duplicates)}.")
    return report


def _format_table(frame: pd.DataFrame, labels: pd.Series) -> pd.DataFrame:
    """Replace biome paths with `labels` and column names with headings, and put the deepest layer first."""
    labeled = {name: frame[name].map(labels).fillna(frame[name]) for name in ("biome", "called") if name in frame}
    frame = frame.assign(**labeled).sort_values("layer", ascending=False, kind="stable")
    return select_and_rename_columns(frame.assign(layer=frame["layer"].astype(int).astype(str)), _HEADINGS)


def _format_detection_limits(layers: pd.DataFrame, biomes: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return both tables with `detection_limit` as text. A layer has the limit of its least detectable source."""
    if "detection_limit" not in biomes:
        return layers, biomes
    sources = {layer: find_least_detectable(rows) for layer, rows in biomes.groupby("layer")}
    limits = {layer: _format_limit(row["detection_limit"]) for layer, row in sources.items() if row is not None}
    biome_limits = biomes["detection_limit"].map(_format_limit).where(has_measured_limit(biomes))
    return layers.assign(detection_limit=layers["layer"].map(limits)), biomes.assign(detection_limit=biome_limits)


def _format_limit(limit: float) -> str:
    """Format a detection limit, as a bound if it is outside the range of the tested proportions."""
    if pd.isna(limit):
        return f"over {SPIKE_PROPORTIONS[-1]:.0%}"
    return f"{limit:.0%} or less" if limit == SPIKE_PROPORTIONS[0] else f"{limit:.0%}"
