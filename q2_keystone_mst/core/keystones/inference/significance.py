"""Hypothesis tests of ranked taxa, and the search for metadata that explains the significant ones."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from ...data.wide_tables import concatenate_strata
from ...stats.fdr import FALSE_DISCOVERY_RATE, compute_q_values, label_supported
from ..covariates import is_estimable, select_categorical
from ..models.habitats import AssemblyModel
from ..scoring.results import Keystoneness
from .association import estimate_null_effect_variance, measure_association
from .direction import compare_directions
from .edges import estimate_edges
from .habitat_regression import HabitatRegression, fit_habitat_regressions
from .level_estimates import estimate_by_level
from .ranking import Ranking, compute_prevalence, rank_by_habitat
from .study_design import StudyDesign
from .testability import COMMON_PREVALENCE, TESTED, classify_taxa

_TOP_TAXON_COUNT = 20  # these and the significant taxa are estimated within each level of a covariate


def rank_and_test_keystones(
    keystoneness: Keystoneness,
    model: AssemblyModel,
    design: StudyDesign,
    min_prevalence: float = 0.1,
    neighbor_count: int = 20,
    seed: int = 0,
    discovery_model: AssemblyModel | None = None,
) -> Ranking:
    """Rank and test the taxa that `model` scored in the samples of `design`.

    Parameters
    ----------
    keystoneness : Keystoneness
    model : AssemblyModel
    design : StudyDesign
    min_prevalence : float
        The fraction of a habitat's scored samples that must have a taxon.
    neighbor_count : int
        See `compute_null_medians`.
    seed : int
        For the intervals within levels. The tests are deterministic.
    discovery_model : AssemblyModel, optional
        A model of other samples. A taxon is then supported only if its effects have the direction that this predicts.

    Returns
    -------
    Ranking
    """
    habitat_scores = keystoneness.split_by_habitat().items()
    ranked_habitats = [name for name, scores in habitat_scores if len(compute_prevalence(scores, min_prevalence))]
    fits = dict(fit_habitat_regressions(model, design, ranked_habitats))
    confounded_taxa = {name: fit.indexer.taxa[fit.regression.find_confounded_taxa()] for name, fit in fits.items()}
    tables = rank_by_habitat(keystoneness, min_prevalence, confounded_taxa)
    level_tables = []
    for name, fit in fits.items():
        table = tables[name]
        if discovery_model is not None:
            table = table.join(compare_directions(discovery_model.habitats[name], fit, table.index))
        table = tables[name] = add_test_results(table, fit, neighbor_count, design.metadata)
        top_taxa = table.index[(np.arange(len(table)) < _TOP_TAXON_COUNT) | (table["supported"] == "yes")]
        for _, column in select_categorical(fit.indexer.communities.covariates).items():
            level_tables.append(estimate_by_level(fit, top_taxa, column, seed).assign(habitat=name))
    by_level = pd.concat(level_tables, ignore_index=True) if level_tables else None
    edges = {name: estimate_edges(fit, supported_only=True) for name, fit in fits.items()}
    return Ranking(tables, by_level, concatenate_strata(edges, "habitat"))


def compute_null_medians(ranking: pd.DataFrame, neighbor_count: int) -> np.ndarray:
    """Compute each taxon's null keystoneness from its nearest neighbors.

    Parameters
    ----------
    ranking : DataFrame of shape (n_taxa, n_columns)
        Must have the columns `prevalence`, `mean_abundance` and `median`.
    neighbor_count : int
        Number of neighbors, by Manhattan distance between prevalence and abundance ranks.
        Taxa tied with the farthest neighbor are included, so row order has no effect.

    Returns
    -------
    ndarray of shape (n_taxa,)
        Median of the neighbors' `median`. Zero if `n_taxa` is less than 2.
    """
    if len(ranking) < 2:
        return np.zeros(len(ranking))
    ranks = ranking[["prevalence", "mean_abundance"]].rank().to_numpy()
    distances = cdist(ranks, ranks, metric="cityblock")
    np.fill_diagonal(distances, np.inf)
    radii = np.sort(distances, axis=1)[:, [min(neighbor_count, len(ranking) - 1) - 1]]
    return np.nanmedian(np.where(distances <= radii, ranking["median"].to_numpy(), np.nan), axis=1)


def add_test_results(
    table: pd.DataFrame, fit: HabitatRegression, neighbor_count: int, metadata: pd.DataFrame | None
) -> pd.DataFrame:
    """Test the ranked taxa of one habitat.

    Parameters
    ----------
    table : DataFrame of shape (n_taxa, n_columns)
        From `rank_by_habitat`. If it has `direction_p_value`, a taxon must pass that test too.
    fit : HabitatRegression
    neighbor_count : int
        See `compute_null_medians`.
    metadata : DataFrame of shape (n_samples, n_columns), optional
        Candidate confounders, for the column `explained_by`.

    Returns
    -------
    DataFrame of shape (n_taxa, n_columns)
        `table` with the columns from `null_median` on.
    """
    regression = fit.regression
    status = pd.Series(classify_taxa(regression), fit.indexer.taxa)
    is_common = regression.present.mean(axis=0) >= COMMON_PREVALENCE
    testable = np.flatnonzero((status == TESTED) & (status.index.isin(table.index) | is_common))
    association = measure_association(regression, testable)
    null_variance = estimate_null_effect_variance(association.effect_variance[is_common[testable]], regression)
    p_values = pd.Series(association.compute_p_values(null_variance), status.index[testable]).reindex(table.index)
    ranked = table.dropna(subset="median")
    table = table.assign(null_median=pd.Series(compute_null_medians(ranked, neighbor_count), ranked.index))
    if "direction_p_value" in table:  # an intersection-union test
        is_unpredicted = p_values.notna() & table["direction_p_value"].isna()
        status[table.index[is_unpredicted]] = "untestable: the model predicts no effect of it"
        p_values = np.maximum(p_values, table["direction_p_value"])
    absence_counts = len(regression.present) - regression.present.sum(axis=0)
    table["samples_without"] = pd.Series(absence_counts, status.index, dtype=float)
    table["p_value"] = p_values
    table["q_value"] = compute_q_values(p_values)
    table["supported"] = label_supported(table["q_value"])
    table["status"] = status
    if metadata is not None:
        table["explained_by"] = _find_candidate_confounders(table, fit, metadata, null_variance)
    return table


def _find_candidate_confounders(
    table: pd.DataFrame, fit: HabitatRegression, metadata: pd.DataFrame, null_variance: float
) -> list[str]:
    """Return, for each row of `table`, the columns of `metadata` whose adjustment would remove its significance.

    A column must also halve the taxon's mean squared effect or explain most of its presence. Otherwise any column
    could change a borderline result.
    """
    supported = table.index[table["supported"] == "yes"]
    taxa = fit.indexer.taxa.get_indexer(supported)
    unadjusted = measure_association(fit.regression, taxa)
    alpha = FALSE_DISCOVERY_RATE * len(supported) / max(table["p_value"].count(), 1)
    communities = fit.indexer.communities
    candidates = metadata.reindex(communities.samples).drop(columns=communities.covariates, errors="ignore")
    confounders: dict[str, list[str]] = {taxon: [] for taxon in table.index}
    for name, column in candidates.items():
        if len(supported) and column.nunique() > 1 and is_estimable(column.to_frame()):
            adjusted = measure_association(fit.regression.adjust_for_covariates(column.to_frame()), taxa)
            is_weakened = adjusted.effect_variance < unadjusted.effect_variance / 2
            is_weakened |= adjusted.information < unadjusted.information / 10
            for taxon in supported[is_weakened & (adjusted.compute_p_values(null_variance) > alpha)]:
                confounders[taxon].append(name)
    return [", ".join(names) for names in confounders.values()]
