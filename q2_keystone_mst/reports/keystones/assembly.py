"""The report on an assembly model."""

import pandas as pd

from ...core.data.lineages import get_display_names
from ...core.data.wide_tables import concatenate_strata
from ...core.keystones.models.habitats import AssemblyModel
from ...core.keystones.models.model import HabitatModel
from ...core.keystones.models.registry import METHODS
from ..page import Report
from ..panels import Chart
from .model_fit import add_fits, describe_fits, get_baseline_label, get_predictor_label

_ERROR = "Held-out Bray-Curtis error"
_OBSERVED = "Observed abundance"
_PREDICTED = "Predicted abundance"
_PAIR = "Removed → responding"
_CHANGE = "Mean change in relative abundance"


def build_assembly_report(model: AssemblyModel, taxonomy: pd.Series | None) -> Report:
    """Build the report on an assembly model's fit.

    Parameters
    ----------
    model : AssemblyModel
    taxonomy : Series of shape (n_features,) or None
        Lineages by feature ID, for display names.

    Returns
    -------
    Report
    """
    fits = {name: habitat.fit for name, habitat in model.habitats.items()}
    severity = "good" if any(fit.beats_no_interactions for fit in fits.values()) else "caution"
    report = Report("Assembly model", describe_fits(fits) + ".", severity)
    add_fits(report, fits, model.too_small)
    tables = [_build_diagnostic_tables(habitat, taxonomy) for habitat in model.habitats.values()]
    errors, predictions, curves, interactions = (
        concatenate_strata(dict(zip(model.habitats, frames)), "Habitat") for frames in zip(*tables)
    )
    caption = (
        "How far predicted compositions lie from observed ones in samples that were not trained on. Lower is better."
    )
    chart = Chart("bar", x=_ERROR, y="Predictor", filters=["Habitat"], half_width=True)
    report.add_panel("Error beside the baselines", caption, errors, chart, export=True)
    caption = (
        "Each point is one taxon in one held-out sample, for a random 2,000 at most. The line marks perfect prediction."
    )
    chart = Chart("scatter", _OBSERVED, _PREDICTED, filters=["Habitat"], half_width=True, log_xy=True, diagonal=True)
    report.add_panel("Predicted against observed", caption, predictions, chart, export=True)
    caption = (
        "Every candidate starts from the no-interaction model. The chosen method's lowest point was refitted on "
        "all samples."
    )
    chart = Chart("line", x="Training step", y=_ERROR, color="Candidate", filters=["Habitat"])
    report.add_panel("Learning curves", caption, curves, chart)
    caption = (
        "The largest predicted responses of one taxon to another's removal, in up to 64 training samples. They are "
        "learnt from co-occurrence, and need not be direct effects."
    )
    chart = Chart("bar", x=_CHANGE, y=_PAIR, filters=["Habitat"], signed=True)
    report.add_panel("Strongest interactions", caption, interactions, chart)
    return report


def _build_diagnostic_tables(habitat: HabitatModel, taxonomy: pd.Series | None) -> tuple[pd.DataFrame, ...]:
    """Return the tables of held-out errors, held-out predictions, learning curves and strongest interactions."""
    fit = habitat.fit
    diagnostics = habitat.diagnostics
    errors = [
        (f"This model's predictor ({get_predictor_label(fit)})", fit.held_out_error),
        ("20 nearest assemblages", fit.nearest_assemblage_error),
        (get_baseline_label(fit).capitalize(), fit.no_interaction_error),
    ]
    curves = [
        (f"{METHODS[method].label}, shrinkage {regularization_strength:g}", step, error)
        for method, regularization_strength, step, error in diagnostics.curves
    ]
    names = get_display_names(habitat.taxa, taxonomy)
    changes = [(f"{names[source]} → {names[target]}", change) for source, target, change in diagnostics.strongest[:20]]
    return (
        pd.DataFrame(errors, columns=["Predictor", _ERROR]),
        pd.DataFrame({_OBSERVED: diagnostics.observed, _PREDICTED: diagnostics.predicted}),
        pd.DataFrame(curves, columns=["Candidate", "Training step", _ERROR]),
        pd.DataFrame(changes, columns=[_PAIR, _CHANGE]).astype({_CHANGE: float}),
    )
