"""Pairwise keystoneness: pairs of taxa whose joint removal has more impact than their single removals predict."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
import torch

from ...compute import CPU
from ...data.wide_tables import concatenate_strata
from ...errors import InputError, format_ids
from ...stats.fdr import compute_q_values, label_supported
from ...stats.randomness import create_rng
from ..config import INFERENCE
from ..limits import MAX_PAIRED_TAXA
from ..models.feature_checks import check_known_ids, check_modeled_ids
from ..models.fit_record import RESOLUTION
from ..models.habitats import AssemblyModel
from ..models.log_linear.regression import Regression
from ..models.predictor import Predictor
from ..scoring.double_removal import MAX_SAMPLES_PER_PAIR, score_pairs
from ..scoring.scores import UNSCORED, Scoring, compute_removal_impacts
from .association import estimate_null_effect_variance
from .habitat_regression import fit_habitat_regressions
from .pair_interactions import estimate_joint_effects, is_testable_pair, measure_pair_interactions
from .study_design import StudyDesign
from .testability import COMMON_PREVALENCE, TESTED


def compute_pairwise_keystoneness(
    model: AssemblyModel,
    design: StudyDesign,
    features: Sequence[str] = (),
    top: int = 30,
    scoring: Scoring | None = None,
    device: torch.device = CPU,
) -> pd.DataFrame:
    """Score and test the joint removal of pairs of taxa.

    Parameters
    ----------
    model : AssemblyModel
    design : StudyDesign
    features : sequence of str
        The taxa to pair.
    top : int
        The number of highest-scoring taxa to pair if `features` is empty.
    scoring : Scoring, optional
    device : torch.device

    Returns
    -------
    DataFrame of shape (n_pairs, n_columns)
        In descending order of `excess` within each habitat. docs/interpreting.md defines the columns.
    """
    scoring = scoring or Scoring()
    features = list(dict.fromkeys(features))
    check_known_ids(features, model.features, "`features`")
    if features and not 2 <= len(features) <= MAX_PAIRED_TAXA:
        raise InputError(
            f"`features` must name from 2 to {MAX_PAIRED_TAXA} taxa, and names {format_ids(features)}. Omit it to "
            "pair the top-ranked taxa."
        )
    tables = {}
    for name, fit in fit_habitat_regressions(model, design):
        check_modeled_ids(features, fit.model, name, "`features`")
        predictor = Predictor(fit.model, fit.indexer.communities, device)
        taxa = (
            fit.model.taxa.get_indexer(features) if features else _sort_taxa(fit.regression, predictor, scoring)[:top]
        )
        pairs = np.array(list(combinations(np.sort(taxa), 2)))
        tables[name] = _rank_pairs(fit.regression.reset_factor_scores(), predictor, pairs, scoring)
    table = concatenate_strata(tables, "habitat")
    if not table["samples"].any():
        raise InputError(
            f"No sample has two of {format_ids(np.unique(table[['first', 'second']]))} and a third taxon to respond. "
            "Choose other `features`, or use richer communities."
        )
    return table


def _sort_taxa(regression: Regression, predictor: Predictor, scoring: Scoring) -> np.ndarray:
    """Return taxon indices, common taxa first, by mean keystoneness. A redundant taxon's median can be 0."""
    communities = predictor.communities
    rows = create_rng(0, "top taxa").permutation(len(communities))[:MAX_SAMPLES_PER_PAIR]
    impacts = compute_removal_impacts(predictor, scoring, rows, members=1)[0]
    is_scored = impacts != UNSCORED
    taxa = predictor.indexer.taxon_indices[is_scored]
    counts = np.bincount(taxa, minlength=predictor.indexer.taxon_count)
    means = np.bincount(taxa, (impacts * (1 - communities.observed))[is_scored], len(counts)) / counts.clip(min=1)
    # The regression breaks ties, as when a network that learned nothing scores every taxon 0.
    return np.lexsort((-regression.compute_effect_sizes(), -means, counts < COMMON_PREVALENCE * len(rows)))


def _rank_pairs(regression: Regression, predictor: Predictor, pairs: np.ndarray, scoring: Scoring) -> pd.DataFrame:
    """Return one habitat's table, for the taxon indices `pairs` (n_pairs, 2)."""
    is_testable = np.array([is_testable_pair(regression, pair) for pair in pairs])
    association = measure_pair_interactions(regression, pairs[is_testable])
    null_variance = estimate_null_effect_variance(association.effect_variance, regression)
    p_values = pd.Series(association.compute_p_values(null_variance), np.flatnonzero(is_testable))
    interacting = p_values.index[p_values < INFERENCE.interaction_alpha]
    joint_effects = {index: estimate_joint_effects(regression, pairs[index]) for index in interacting}
    dissimilarity = scoring.build_dissimilarity(predictor.communities.features, predictor.device)
    scores = score_pairs(predictor, pairs, joint_effects, dissimilarity)
    table = pd.DataFrame(predictor.model.taxa.to_numpy()[pairs], columns=["first", "second"])
    table = table.join(scores.mask(scores.abs() < RESOLUTION, 0))
    table = table.sort_values(["excess", "joint"], ascending=False, kind="stable")
    table.insert(2, "rank", table["excess"].rank(method="min", ascending=False))
    is_scored = table["samples"] > 0
    is_tested = is_scored & is_testable[table.index]
    # The test is two-sided, and only a positive excess is evidence of redundancy.
    table["q_value"] = compute_q_values(p_values.reindex(table.index).where(table["excess"] > 0, 1.0)[is_tested])
    table["supported"] = label_supported(table["q_value"])
    statuses = [TESTED, "untestable: too few samples or groups have both, each alone or neither"]
    table["status"] = np.select([is_tested, is_scored], statuses, "not scored: no sample has both and a third")
    table["basis"] = np.where(table.index.isin(interacting), "samples", "model")
    return table
