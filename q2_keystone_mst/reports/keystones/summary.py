"""The headline and notes of the keystone report."""

import pandas as pd

from ...core.errors import format_count, format_ids
from ...core.keystones.scoring.results import Keystoneness, ScoringSummary
from ...core.stats.fdr import FALSE_DISCOVERY_RATE
from ..page import Report
from .model_fit import add_fits, describe_fits

_METRIC_NAMES = {"braycurtis": "Bray-Curtis", "jensenshannon": "Jensen-Shannon", "weighted-unifrac": "weighted UniFrac"}


def add_summary(report: Report, summary: ScoringSummary, table: pd.DataFrame) -> None:
    """Set the headline, and add notes on the score, the tests and the model's fit.

    Parameters
    ----------
    report : Report
    summary : ScoringSummary
    table : DataFrame of shape (n_ranked_taxa, n_columns)
        The rankings of all habitats, with display headings.
    """
    if summary.metric:
        null = "observed" if summary.from_observed else summary.null
        report.notes.append(
            f"{summary.kind.capitalize()} keystoneness is the {_METRIC_NAMES[summary.metric]} shift that removing "
            f"a taxon is predicted to cause (against the {null} null), times one minus its abundance. On observational "
            "data it is a model's prediction, not a measured removal: a supported taxon's presence says far more about "
            "the others' abundances than the typical taxon's does, whether or not it is the cause."
        )
    if summary.fits:
        _set_headline(report, summary, table)
    else:
        report.summary = "These scores come with no model, so there is no fit to judge them by."
    if "Status" in table:
        for status, taxa in table[table["Supported"] == "untestable"].groupby("Status")["Taxon"].unique().items():
            taxon_count = format_count(taxa, "taxon", "taxa")
            report.notes.append(f"{status.capitalize()}. No q-value for {taxon_count}: {format_ids(taxa, 3)}.")
    add_fits(report, summary.fits, summary.too_small)


def _set_headline(report: Report, summary: ScoringSummary, table: pd.DataFrame) -> None:
    fit_text = describe_fits(summary.fits)
    fdr_text = f"at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%}"
    supported = table["Taxon"][table["Supported"] == "yes"].unique().tolist() if "Supported" in table else []
    report.severity = "caution"
    if supported:
        verb = "is" if len(supported) == 1 else "are"
        report.summary = f"{len(supported):,} of {table['Taxon'].nunique():,} ranked taxa {verb} supported {fdr_text}, "
        report.summary += f"led by {supported[0]}. {fit_text}."
        if confounder_notes := _describe_candidate_confounders(table):
            report.summary += " Other metadata may explain some of them: see the notes."
            report.notes += confounder_notes
        else:
            report.severity = "good"
    elif not any(fit.beats_no_interactions for fit in summary.fits.values()):
        report.summary = f"No keystones are supported. {fit_text}, so don't interpret the ranking."
    elif "Supported" not in table:
        report.summary = f"{fit_text}. No taxon was tested: `test-keystones` says which are supported."
    else:
        report.summary = f"No keystones are supported {fdr_text}. "
        report.summary += f"{fit_text}, but no one taxon stands out from the rest."


def _describe_candidate_confounders(table: pd.DataFrame) -> list[str]:
    if "Explained away by" not in table:
        return []
    confounded = table[table["Explained away by"].fillna("") != ""]
    return [
        f"Adjusting for {columns} would explain away {format_ids(taxa.unique())}. Add it to `covariates` unless the "
        "taxon may be its cause."
        for columns, taxa in confounded.groupby("Explained away by")["Taxon"]
    ]


def get_coverage_notes(keystoneness: Keystoneness) -> list[str]:
    """Return notes on the reads that have gene records, and on the samples that have no score."""
    samples = keystoneness.samples
    if samples is None:
        return []
    notes = []
    if "gene_coverage" in samples:
        coverage = samples["gene_coverage"]
        notes.append(
            f"Taxa with a gene record make up a median {coverage.median():.0%} of reads, and at least "
            f"{coverage.min():.0%}."
        )
    if len(unscored := samples["sample_id"][samples["scored_taxa"] == 0]):
        kind = keystoneness.summary.kind
        notes.append(f"{format_count(unscored, 'sample')} got no {kind} score: {format_ids(unscored)}.")
    return notes


def add_omission_notes(
    report: Report, scores: dict[str, pd.DataFrame], rankings: dict[str, pd.DataFrame], unnamed_taxa: pd.Index
) -> None:
    """Add notes on the scored taxa that have no lineage or no rank.

    Parameters
    ----------
    report : Report
    scores, rankings : dict of str to DataFrame
        By habitat: a row for each sample and taxon, and a row for each ranked taxon.
    unnamed_taxa : Index
        The scored features that the given taxonomy lacks.
    """
    if len(unnamed_taxa):
        feature_count = format_count(unnamed_taxa, "scored feature")
        report.notes.append(f"The taxonomy lacks {feature_count}, shown by ID: {format_ids(unnamed_taxa, 3)}.")
    for habitat, ranking in rankings.items():
        scored_count = scores[habitat]["feature_id"].nunique()
        if scored_count > len(ranking):
            report.notes.append(
                f"{habitat + ': ' if habitat else ''}{scored_count - len(ranking):,} of the {scored_count:,} scored "
                "taxa are not ranked, being in fewer samples than `min_prevalence`. The rarest that is ranked is in "
                f"{ranking['prevalence'].min():.0%} of them."
            )
