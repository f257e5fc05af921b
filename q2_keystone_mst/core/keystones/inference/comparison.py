"""Differences in keystoneness and in prevalence between groups of samples.

A model's scores are compared through each group's effects (see `group_effects`). Prevalence, and scores that have no
model, are compared by permuting the labels among subjects. Welch's statistic keeps that test valid when groups differ
in size and variance. Covariates are regressed out, and labels are permuted within the levels of categorical ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...data.tables import Table, check_numeric_ids
from ...data.wide_tables import join_by_stratum
from ...errors import InputError, format_ids
from ...stats.fdr import compute_q_values
from ...stats.permutation import PermutationDesign, compute_permutation_p_values
from ...stats.randomness import create_rng, encode_groups
from ..covariates import check_estimable, compute_residuals, encode_strata, get_covariate_columns, select_categorical
from ..scoring.results import Keystoneness
from ..splines import build_adjustment_matrix, select_responses
from .group_effects import GroupEffects
from .scored_table import rebuild_communities
from .testability import TESTED

_MIN_SUBJECT_COUNT = 3
_PERMUTATIONS_PER_TEST = 100  # which lets a single taxon reach a q-value of 0.01


@dataclass(frozen=True)
class ComparisonDesign:
    """The group label, subject and covariates of each sample that can be compared."""

    labels: pd.Series
    subjects: pd.Series
    covariates: pd.DataFrame
    excluded_samples: pd.Index  # scored samples that lack one of those

    @classmethod
    def from_metadata(
        cls,
        keystoneness: Keystoneness,
        column: pd.Series,
        subjects: pd.Series | None = None,
        metadata: pd.DataFrame | None = None,
        covariates: Sequence[str] | None = None,
    ) -> ComparisonDesign:
        """Select the scored samples whose metadata is complete.

        Parameters
        ----------
        keystoneness : Keystoneness
        column : Series of shape (n_samples,)
            Group labels.
        subjects : Series of shape (n_samples,), optional
            By default, each sample is its own subject.
        metadata : DataFrame of shape (n_samples, n_columns), optional
        covariates : sequence of str, optional
            Columns of `metadata` to adjust for.

        Returns
        -------
        ComparisonDesign
        """
        samples = pd.Index(keystoneness.scores["sample_id"].unique()).sort_values()
        values = get_covariate_columns(metadata, covariates).reindex(samples)
        subjects = samples.to_series() if subjects is None else subjects.reindex(samples)
        check_numeric_ids(subjects)
        is_complete = column.reindex(samples).notna() & subjects.notna() & values.notna().all(axis=1)
        if not is_complete.any():
            raise InputError(
                f"No scored sample ({format_ids(samples, 3)}) has a value for {column.name!r} and for any subject and "
                f"covariates. The metadata has {format_ids(column.index, 3)}. Give the metadata of these samples."
            )
        check_estimable(values[is_complete])
        labels = column[samples[is_complete]].astype(str)
        return cls(labels, subjects[is_complete], values[is_complete], samples[~is_complete])


def compare_keystones(
    keystoneness: Keystoneness,
    design: ComparisonDesign,
    reference: str | None = None,
    permutations: int = 9999,
    seed: int = 0,
    table: Table | None = None,
) -> pd.DataFrame:
    """Compare each group with the reference group.

    Parameters
    ----------
    keystoneness : Keystoneness
    design : ComparisonDesign
    reference : str, optional
        By default, the first label in sorted order.
    permutations : int
        The minimum number of permutations for each taxon.
    seed : int
    table : Table, optional
        The table that was scored. By default, the abundances in `keystoneness` are used.

    Returns
    -------
    DataFrame of shape (n_taxa, n_columns)
        q-values are over all taxa and groups. docs/interpreting.md defines the columns.
    """
    scores = keystoneness.scores.pivot(index="sample_id", columns="feature_id", values="keystoneness")
    scores = scores.loc[design.labels.index].dropna(axis=1, how="all")
    if table is None:
        _check_shared_model(keystoneness, design.labels)
    names = _get_group_names(design)
    reference = names[0] if reference is None else reference
    if reference not in names:
        raise InputError(f"Reference {reference!r} is not in {design.labels.name!r}. Choose from {format_ids(names)}.")
    permutation_range = permutations, _PERMUTATIONS_PER_TEST * scores.shape[1] * (len(names) - 1)
    pairs = {name: _select_groups(design, name, reference) for name in names.drop(reference)}
    effects = None
    if table is not None or keystoneness.summary.fits:
        effects = _fit_group_effects(keystoneness, table, design, scores.columns)
    tables = {
        name: _compare_pair(scores, effects, pair, name, permutation_range, create_rng(seed, "compare", name))
        for name, pair in pairs.items()
    }
    results = pd.concat(tables)
    for prefix in ("", "prevalence_"):
        results[prefix + "q_value"] = compute_q_values(results[prefix + "p_value"])
    results["reference"] = reference
    results["samples_left_out"] = len(design.excluded_samples)
    results["basis"] = "scores" if effects is None else "effects"
    if design.covariates.shape[1]:
        results["covariates"] = ", ".join(design.covariates)
    tables = {name: results.loc[name] for name in tables}
    return join_by_stratum(tables, ["p_value"], [True], "group").rename_axis("feature-id")


def _get_group_names(design: ComparisonDesign) -> pd.Index:
    """Return the sorted labels, after checking that there are enough groups and subjects."""
    sizes = design.subjects.groupby(design.labels).nunique()
    if len(sizes) < 2:
        raise InputError(
            f"A comparison requires two or more groups, and {design.labels.name!r} has only {format_ids(sizes.index)} "
            "among the scored samples. Choose another column."
        )
    if small_groups := [f"{name}: {size}" for name, size in sizes.items() if size < _MIN_SUBJECT_COUNT]:
        raise InputError(
            f"Each group requires at least {_MIN_SUBJECT_COUNT} subjects, and these of {design.labels.name!r} have "
            f"fewer: {format_ids(small_groups, 30)}. Merge them, or leave their cells blank in the metadata."
        )
    return sizes.index


def _check_shared_model(keystoneness: Keystoneness, labels: pd.Series) -> None:
    """Raise if the scores come from several habitats' models, none of which scored two groups."""
    if "habitat" in keystoneness.scores:
        habitats = keystoneness.scores.groupby("sample_id")["habitat"].first()
        if habitats.nunique() > 1 and labels.groupby(habitats).nunique().max() < 2:
            raise InputError(
                f"Each group of {labels.name!r} was scored by a model of its own, so differences between the groups "
                "are confounded with those between the fits. Give `table`, or fit one model without `habitats`."
            )


def _select_groups(design: ComparisonDesign, name: str, reference: str) -> ComparisonDesign:
    """Return the samples of two groups, except those whose stratum and subject each have only one of the two."""
    labels = design.labels[design.labels.isin([name, reference])]
    covariates = select_categorical(design.covariates.loc[labels.index])
    is_mixed = [labels.groupby(key).transform("nunique") > 1 for key in (encode_strata(covariates), design.subjects)]
    samples = labels.index[is_mixed[0] | is_mixed[1]]
    if samples.empty:
        raise InputError(
            f"No level of the covariates {format_ids(covariates)} has samples of both {name!r} and {reference!r}, so "
            "their effects are confounded. Omit that group or that covariate."
        )
    subjects = design.subjects[samples]
    return ComparisonDesign(labels[samples], subjects, design.covariates.loc[samples], design.excluded_samples)


def _fit_group_effects(
    keystoneness: Keystoneness, table: Table | None, design: ComparisonDesign, taxa: pd.Index
) -> GroupEffects:
    """Fit the regression to the samples of `design`, adjusted for its covariates and for any habitats."""
    covariates = design.covariates
    if "habitat" in keystoneness.scores:
        covariates = covariates.join(keystoneness.scores.groupby("sample_id")["habitat"].first().rename(" habitat"))
    communities = rebuild_communities(keystoneness, table)
    communities = communities.take(communities.samples.get_indexer(design.labels.index)).replace_covariates(covariates)
    return GroupEffects(communities, taxa, design.labels, design.subjects)


def _compare_pair(
    scores: pd.DataFrame,
    effects: GroupEffects | None,
    design: ComparisonDesign,
    name: str,
    permutation_range: tuple[int, int],
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Compare group `name` with the reference: by `effects`, or without them by `scores` (n_samples, n_taxa)."""
    samples = design.labels.index
    present = (scores.notna() if effects is None else effects.present).loc[samples]
    present = present.loc[:, present.any()]
    scores = (scores if effects is None else effects.scores).loc[samples, present.columns]
    in_group = (design.labels == name).to_numpy()
    terms = build_adjustment_matrix(design.covariates, select_responses(present.to_numpy(float)))
    subjects = effects.clusters[samples] if effects is not None and design.subjects.is_unique else design.subjects
    # The unit of the permutation tests is the mean of one subject's samples in one group.
    unit_keys = [encode_groups(subjects, len(scores)), in_group]
    strata = pd.Series(encode_strata(select_categorical(design.covariates))).groupby(unit_keys).min()
    unit_subjects, unit_in_group = (strata.index.get_level_values(level).to_numpy() for level in range(2))
    units = PermutationDesign(unit_in_group.astype(bool), unit_subjects, strata.to_numpy())
    unit_terms = pd.DataFrame(terms).groupby(unit_keys).mean().to_numpy()

    def run_permutation_test(values: pd.DataFrame) -> np.ndarray:
        residuals = _regress_out(values.groupby(unit_keys).mean(), unit_terms)
        return compute_permutation_p_values(residuals.to_numpy(), units, *permutation_range, rng)

    if effects is None:
        tests = pd.DataFrame({"status": TESTED, "p_value": run_permutation_test(scores.rank(pct=True))})
    else:
        tests = effects.compare_groups(samples[in_group], samples[~in_group]).loc[present.columns]
    subject_counts = [present[mask].groupby(design.subjects).any().sum() for mask in (in_group, ~in_group)]
    status = np.select(
        [subject_counts[1] == 0, subject_counts[0] == 0, np.minimum(*subject_counts) < _MIN_SUBJECT_COUNT],
        ["only in group", "only in reference", "too few subjects"],
        tests["status"],
    )
    adjusted = _regress_out(scores, terms)
    ranks = _regress_out(scores.rank(), terms).rank()
    columns = {
        "difference": adjusted[in_group].median() - adjusted[~in_group].median(),
        "effect_size": 2 * (ranks[in_group].mean() - ranks[~in_group].mean()) / scores.count(),  # Cliff's delta
        "p_value": np.where(status == TESTED, tests["p_value"], np.nan),
        "q_value": np.nan,
        "median_group": scores[in_group].median(),
        "median_reference": scores[~in_group].median(),
        "prevalence_group": present[in_group].mean(),
        "prevalence_reference": present[~in_group].mean(),
        "prevalence_difference": present[in_group].mean() - present[~in_group].mean(),
        "prevalence_p_value": run_permutation_test(present),
        "prevalence_q_value": np.nan,
        "samples_group": in_group.sum(),
        "samples_reference": (~in_group).sum(),
        "subjects_group": design.subjects[in_group].nunique(),
        "subjects_reference": design.subjects[~in_group].nunique(),
        "status": status,
    }
    return pd.DataFrame(columns)


def _regress_out(values: pd.DataFrame, terms: np.ndarray) -> pd.DataFrame:
    """Return the residuals of each column on `terms` (n_samples, n_terms), over the rows where it is not NaN."""
    if not terms.shape[1]:
        return values
    residuals = values.to_numpy(float, copy=True)
    for column in residuals.T:
        is_observed = ~np.isnan(column)
        column[is_observed] = compute_residuals(column[is_observed], terms[is_observed]).round(9)  # preserves ties
    return pd.DataFrame(residuals, values.index, values.columns)
