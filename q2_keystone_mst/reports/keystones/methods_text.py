"""The methods paragraph of the keystone reports, from the settings that their inputs record."""

import pandas as pd

from ...core.errors import format_count
from ...core.keystones.models.fit_record import FitSummary
from ...core.keystones.models.registry import METHODS
from ...core.keystones.scoring.results import Keystoneness
from ...core.stats.fdr import FALSE_DISCOVERY_RATE

_METRIC_DESCRIPTIONS = {
    "braycurtis": "Bray-Curtis dissimilarity",
    "jensenshannon": "Jensen-Shannon distance",
    "weighted-unifrac": "normalised weighted UniFrac distance (Lozupone et al. 2007)",
}


def _describe_fit(habitat: str, fit: FitSummary) -> str:
    method = METHODS[fit.method]
    text = f"In {habitat}, assembly" if habitat else "Assembly"
    text += f" rules for {format_count(fit.modelled_taxa, 'taxon', 'taxa')} were learnt from "
    text += f"{format_count(fit.samples, 'sample')} by {method.description}"
    confounders = list(fit.covariates or ())
    if fit.gradients:
        confounders.append(format_count(fit.gradients, "principal component") + " of presence")
    text += f", adjusted for {' and '.join(confounders)}." if confounders else "."
    if len(fit.chosen_from) > 1 and not method.is_average:
        text += " That method was chosen automatically, by held-out errors."
    if method.network and not fit.shrinkage:
        text += f" Its early stopping ({fit.training_steps} steps) was tuned on held-out samples."
    elif method.network:
        text += f" Its penalty ({fit.shrinkage:g}) and early stopping ({fit.training_steps} steps) were tuned on"
        text += " held-out samples."
    if fit.held_out_by:
        text += f" Samples of one {fit.held_out_by} were treated as one group."
    return text if fit.seed is None else f"{text} The seed was {fit.seed}."


def _describe_ranking(ranking: pd.DataFrame) -> str:
    if "min_prevalence" not in ranking:  # formats 1 to 4 don't record the cutoff
        return f"Taxa were ranked by their median; the rarest was in {ranking['prevalence'].min():.0%} of samples."
    return f"Taxa in at least {100 * ranking['min_prevalence'].iloc[0]:g}% of samples were ranked by their median."


def describe_keystone_methods(keystoneness: Keystoneness, ranking: pd.DataFrame, has_edges: bool) -> list[str]:
    """Describe how the taxa were scored, ranked and tested.

    Parameters
    ----------
    keystoneness : Keystoneness
    ranking : DataFrame of shape (n_ranked_taxa, n_columns)
        The rankings of all habitats, concatenated.
    has_edges : bool
        Whether the report shows interactions.

    Returns
    -------
    list of str
        Sentences. Empty if the scores record no model.
    """
    summary = keystoneness.summary
    if not summary.fits:
        return []
    profile = "gene profile" if summary.kind == "functional" else "composition"
    null = "observed" if summary.from_observed else summary.null
    sentences = [
        "Keystone taxa were sought by in silico removal, following the DKI framework (Wang et al. 2024).",
        *(_describe_fit(habitat, fit) for habitat, fit in summary.fits.items()),
        f"A taxon's keystoneness in a sample was the {_METRIC_DESCRIPTIONS[summary.metric]} between the {profile} "
        f"predicted after its removal and the {null} one renormalised without it, times one minus its relative "
        "abundance.",
        _describe_ranking(ranking),
    ]
    if keystoneness.member_medians is not None:
        member_count = keystoneness.member_medians.shape[1] - 2  # less the habitat and feature ID columns
        member_noun = "posterior draw" if summary.from_observed else "bootstrap refit"
        sentences.append(f"90% intervals came from {format_count(member_count, member_noun)}.")
    if "status" in ranking:  # format 1 used another test, and has no status
        sentences.append(
            "Each taxon was tested by a variance-component score test on a regression of the others' log abundances on "
            f"its presence, at a false discovery rate of {FALSE_DISCOVERY_RATE:.0%} (Benjamini and Hochberg 1995)."
        )
        if "min_prevalence" in ranking and not any(fit.designed for fit in summary.fits.values()):
            sentences.append("The test's variance allowed for correlation between samples, estimated from all taxa.")
    if "direction_agreement" in ranking:
        sentences.append("Support also required effects in the direction that a model of another cohort predicted.")
    if has_edges:
        sentences.append("Effects of one taxon on another were estimated from that kind of regression.")
    return sentences


def describe_validation_methods(pairs: pd.DataFrame) -> list[str]:
    """Describe how the predicted keystoneness was validated.

    Parameters
    ----------
    pairs : DataFrame of shape (n_removals, n_columns)
        The result of `validate-keystones`.

    Returns
    -------
    list of str
        Sentences.
    """
    if "community_error" not in pairs:
        return ["Keystoneness (Wang et al. 2024) was compared with the given true values by Spearman's correlation."]
    methods = pairs["method"].unique() if "method" in pairs else ()
    models = " or, in other folds, ".join(METHODS[name].description for name in methods) or "an assembly model"
    return [
        f"Keystoneness (Wang et al. 2024) was measured in {format_count(pairs, 'pair')} of communities that differ by "
        "one taxon, with replicates averaged.",
        f"It was predicted by {models}, with the smaller community held out of training.",
    ]
