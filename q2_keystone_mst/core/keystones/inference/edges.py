"""The effect of each taxon on each other one, with a confidence interval and a q-value.

An effect is the change in the target's log abundance that the source's presence causes, less that of the source's
median target, which is due to renormalization. It comes from the log-linear regression whichever method the model has,
is adjusted for the other taxa's effects, and is not shrunk. Matrices have shape (n_sources, n_targets).
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from ...stats.fdr import FALSE_DISCOVERY_RATE, compute_q_values, label_supported
from ..config import INFERENCE, REGRESSION
from ..models.log_linear.cluster_design import ClusterDesign
from ..models.log_linear.regression import Regression
from .habitat_regression import HabitatRegression
from .slopes import fit_slopes
from .testability import MIN_GROUP_COUNT, compute_group_presence

_MIN_INFORMATION = 1.0  # the sum of squares of residualized presence, over the samples that have the target
_MIN_MEDIAN_COUNT = 3


def estimate_edges(fit: HabitatRegression, supported_only: bool = False) -> pd.DataFrame:
    """Estimate and test the effect of each taxon on each other one.

    Parameters
    ----------
    fit : HabitatRegression
    supported_only : bool
        Whether to return only the significant edges, and not all that can be tested.

    Returns
    -------
    DataFrame of shape (n_edges, 10)
        In order of q-value. docs/interpreting.md defines the columns.
    """
    regression = fit.regression
    present = regression.present
    slopes = fit_slopes(regression, np.arange(len(present)), np.arange(fit.indexer.taxon_count))
    samples_with = present.T @ present
    samples_without = present.sum(axis=0) - samples_with
    side_counts = np.minimum.reduce([samples_with, samples_without, _count_groups_on_smaller_side(regression)])
    is_tested = (side_counts >= MIN_GROUP_COUNT) & (slopes.information >= _MIN_INFORMATION)
    design_effects = _compute_design_effects(fit)
    medians = np.ma.median(np.ma.array(slopes.estimates, mask=~is_tested), axis=1).filled(0)
    medians[is_tested.sum(axis=1) < _MIN_MEDIAN_COUNT] = 0
    # In a synthetic community the experimenter decides presence, so there is no unmeasured confounder.
    confounding_variances = INFERENCE.negligible_effect**2 * regression.noise_variances * (not regression.has_inoculum)
    null_variances = np.maximum(INFERENCE.min_edge_effect**2, confounding_variances)

    sources, targets = np.nonzero(is_tested)
    effects = (slopes.estimates - medians[:, None])[is_tested].astype(float)
    variances = (slopes.variances * design_effects + null_variances)[is_tested]
    degrees_of_freedom = 2 * side_counts[is_tested].astype(int) - 2
    p_values = 2 * stats.t.sf(np.abs(effects) / np.sqrt(variances), degrees_of_freedom)
    q_values = _compute_weighted_q_values(p_values, sources)
    signs = np.zeros(is_tested.shape, np.int8)
    signs[is_tested] = np.sign(effects) * (q_values <= FALSE_DISCOVERY_RATE)
    mediators = _find_mediators(regression, signs, medians, design_effects, null_variances)[is_tested]
    if (mediators >= 0).any():
        q_values = _compute_weighted_q_values(np.where(mediators >= 0, 1, p_values), sources)

    rows = np.flatnonzero(q_values <= (FALSE_DISCOVERY_RATE if supported_only else 1))
    rows = rows[np.lexsort((-(effects[rows] ** 2) / variances[rows], q_values[rows]))]
    attenuation = regression.attenuation[targets[rows]]
    lower, upper = _compute_intervals(effects[rows], variances[rows], degrees_of_freedom[rows], attenuation)
    taxa = fit.indexer.taxa.to_numpy()
    columns = {
        "source": taxa[sources[rows]],
        "target": taxa[targets[rows]],
        "effect": effects[rows].round(5),
        "lower": lower.round(5),
        "upper": upper.round(5),
        "q_value": q_values[rows],
        "supported": label_supported(pd.Series(q_values[rows])),
        "via": np.append(taxa, "")[mediators[rows]],
        "samples_with": samples_with[is_tested][rows].astype(int),
        "samples_without": samples_without[is_tested][rows].astype(int),
    }
    return pd.DataFrame(columns)


def _count_groups_on_smaller_side(regression: Regression) -> np.ndarray:
    """Among the groups that have the target, count those that have the source or those that lack it, if fewer."""
    has_taxon, lacks_taxon = compute_group_presence(regression.cluster_design.membership, regression.present)
    return np.minimum(has_taxon.T @ has_taxon, lacks_taxon.T @ has_taxon)


def _compute_design_effects(fit: HabitatRegression) -> np.ndarray:
    """Return the variance inflation from groups, from replicates of an assemblage and from undeclared dependence."""
    regression = fit.regression
    replicates = ClusterDesign(fit.indexer.communities.join_groups_by_assemblage(fit.group_codes))
    design_effects = replicates.compute_design_effects(regression.residualized_presence, regression.residuals)
    target_coefficients = regression.dependent_variances / regression.noise_variances
    design_effects += np.outer(regression.correlation.presence_coefficients, target_coefficients)
    return design_effects


def _compute_weighted_q_values(p_values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Apply weighted Benjamini-Hochberg (Genovese et al. 2006), with weights from each source's other edges."""
    is_screened = p_values < INFERENCE.screening_alpha
    excess_counts = np.bincount(sources, is_screened - INFERENCE.screening_alpha)
    weights = 1 + np.maximum(excess_counts[sources] - is_screened, 0)
    weighted = np.minimum(p_values * weights.sum() / len(weights) / weights, 1)
    return compute_q_values(pd.Series(weighted), lower_bounds=p_values).to_numpy()


def _compute_intervals(
    effects: np.ndarray, variances: np.ndarray, degrees_of_freedom: np.ndarray, attenuation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return 90% confidence intervals that also cover the effects without the correction for the detection limit.

    That correction assumes a normal tail, and is too large for real taxa near the limit.
    """
    critical_values = stats.t.isf(0.05, np.arange(degrees_of_freedom.max(initial=0) + 1))[degrees_of_freedom]
    half_widths = critical_values * np.sqrt(variances + (REGRESSION.model_error * effects) ** 2)
    lower = effects - half_widths
    upper = effects + half_widths
    return np.minimum(lower, lower * attenuation), np.maximum(upper, upper * attenuation)


def _find_mediators(
    regression: Regression,
    signs: np.ndarray,
    medians: np.ndarray,
    design_effects: np.ndarray,
    null_variances: np.ndarray,
) -> np.ndarray:
    """Return each edge's mediator, or -1.

    An edge is mediated if its sign follows from two significant edges through a third taxon, and it vanishes in the
    samples without that taxon. `signs` is 0 where an edge is not significant. `medians` are the sources' median slopes.
    """
    mediators = np.full(signs.shape, -1, np.int32)
    for mediator in np.flatnonzero(signs.any(axis=0) & signs.any(axis=1)).tolist():
        sources = np.flatnonzero(signs[:, mediator])
        targets = np.flatnonzero(signs[mediator])
        edges = np.ix_(sources, targets)
        is_chain = signs[edges] == np.outer(signs[sources, mediator], signs[mediator, targets])
        if not is_chain.any():
            continue
        has_mediator = regression.present[:, mediator] > 0
        with_mediator, without_mediator = (
            fit_slopes(regression, mask, sources, targets) for mask in (has_mediator, ~has_mediator)
        )
        direct_errors = np.sqrt(without_mediator.variances * design_effects[edges] + null_variances[targets])
        vanishes = (
            np.abs(without_mediator.estimates - medians[sources, None]) < INFERENCE.mediation_z_score * direct_errors
        )
        decreases = (with_mediator.estimates - without_mediator.estimates) * signs[edges]
        decrease_errors = np.sqrt((with_mediator.variances + without_mediator.variances) * design_effects[edges])
        is_mediated = is_chain & vanishes & (decreases > INFERENCE.mediation_z_score * decrease_errors)
        mediators[edges] = np.where(is_mediated, mediator, mediators[edges])
    return mediators
