"""Text on an assembly model's held-out fit, for the reports on models and on scores."""

from ...core.errors import format_count, format_ids
from ...core.keystones.models.fit_record import FitSummary
from ...core.keystones.models.registry import METHODS
from ..page import Report

# Templates by field of FitSummary. Each is shown if its field is nonzero.
_COUNT_NOTES = {
    "rare_taxa": "Taxa too rare to learn from: {rare_taxa:,}. They stay in the composition and get no score. Modelled "
    "taxa are in {fewest_occurrences} or more samples.",
    "unseen_features": "Features new to the model: {unseen_features:,}. They count as rare taxa.",
    "always_present_taxa": "Taxa in every sample: {always_present_taxa:,}. The model never saw a community without "
    "them, so their scores are extrapolations.",
    "gradients": "Hidden gradients or clusters that were adjusted for: {gradients}.",
    "one_taxon_samples": "Samples with one taxon, which were not trained on: {one_taxon_samples:,}.",
}


def get_predictor_label(fit: FitSummary) -> str:
    """Return the display name of the model that `fit.held_out_error` measures."""
    method = METHODS[fit.method]
    if method.is_average and fit.held_out_method is None:
        return "best of three"
    return METHODS[fit.held_out_method or method.composition_method].label


def get_baseline_label(fit: FitSummary) -> str:
    """Return the terms of the baseline that `fit.no_interaction_error` measures."""
    if not fit.covariates:
        return "no interactions"
    return "the covariates and no interactions" if fit.held_out_method else "neither covariates nor interactions"


def describe_fits(fits: dict[str, FitSummary]) -> str:
    """State whether the model outperforms the baseline without interactions.

    Parameters
    ----------
    fits : dict of str to FitSummary
        By habitat. Must not be empty.

    Returns
    -------
    str
        A sentence with no final period.
    """
    better_fits = [fit for fit in fits.values() if fit.beats_no_interactions]
    baseline = get_baseline_label(next(iter(fits.values())))
    if not better_fits:
        return f"The model does not beat one with {baseline} on held-out samples"
    if len(fits) > 1:
        return f"The model beats one with {baseline} in {len(better_fits)} of {len(fits)} habitats"
    return (
        f"Predicting composition from presence ({get_predictor_label(better_fits[0])}) gives a held-out error "
        f"{better_fits[0].gain:.0%} below that of a model with {baseline}"
    )


def add_fits(report: Report, fits: dict[str, FitSummary], skipped_habitats: dict[str, int]) -> None:
    """Add each habitat's held-out errors and notes on its fit.

    Parameters
    ----------
    report : Report
    fits : dict of str to FitSummary
        By habitat.
    skipped_habitats : dict of str to int
        Sample counts of the habitats that were too small to fit.
    """
    for habitat, fit in fits.items():
        suffix = f" ({habitat})" if habitat else ""
        report.metrics += [
            (f"{fit.held_out_error:.3f}", f"held-out Bray-Curtis error, {get_predictor_label(fit)}{suffix}"),
            (f"{fit.no_interaction_error:.3f}", f"the same with {get_baseline_label(fit)}{suffix}"),
        ]
        report.notes += [f"{habitat}: {note}" if habitat else note for note in _get_fit_notes(fit)]
    if skipped_habitats:
        names = format_ids(f"{habitat} ({sample_count})" for habitat, sample_count in skipped_habitats.items())
        report.notes.append(f"These habitats had too few samples to fit, and their samples have no scores: {names}.")


def _get_fit_notes(fit: FitSummary) -> list[str]:
    selection = ", chosen on held-out samples" if len(fit.chosen_from) > 1 else ""
    split = f"in whole groups of {fit.held_out_by!r}" if fit.held_out_by else "at random"
    if fit.held_out_method and not fit.designed:
        split += ", with any correlated samples kept together"
    notes = [
        f"Method: {METHODS[fit.method].label}{selection}. It was fitted to {format_count(fit.samples, 'sample')} and "
        f"{format_count(fit.modelled_taxa, 'taxon', 'taxa')}. The error ({get_predictor_label(fit)}) is from "
        f"{fit.held_out_samples:,} samples held out {split}.{METHODS[fit.method].held_out_note}"
    ]
    if fit.beats_no_interactions and not fit.designed:
        notes.append("A lower error is no evidence of interactions: presence also marks habitats, hosts and times.")
    notes += [template.format(**vars(fit)) for name, template in _COUNT_NOTES.items() if getattr(fit, name)]
    if fit.covariates:
        notes.append(f"Adjusted for {format_ids(fit.covariates, 30)}.")
    if fit.confounded_taxa:
        notes.append(f"Not ranked, as the confounders explain their presence: {format_ids(fit.confounded_taxa)}.")
    if fit.unassigned:
        notes.append(f"Not a taxon, so kept in the composition but not scored: {format_ids(fit.unassigned)}.")
    return notes
