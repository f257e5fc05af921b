"""Ranking taxa by median keystoneness, with intervals."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...data.lineages import is_unassigned
from ...data.wide_tables import join_by_stratum, split_by_stratum
from ...errors import InputError, format_ids
from ..scoring.results import Keystoneness, compute_interval


@dataclass(frozen=True)
class Ranking:
    """The ranked taxa of each habitat."""

    by_habitat: dict[str, pd.DataFrame]  # a row for each taxon, in order of rank
    by_level: pd.DataFrame | None = None  # the top taxa within each level of each categorical covariate
    edges: pd.DataFrame | None = None  # the significant interactions

    @classmethod
    def from_table(
        cls, table: pd.DataFrame, by_level: pd.DataFrame | None = None, edges: pd.DataFrame | None = None
    ) -> Ranking:
        """Invert `to_frame`.

        Parameters
        ----------
        table : DataFrame of shape (n_taxa, n_columns)
        by_level, edges : DataFrame, optional

        Returns
        -------
        Ranking
        """
        tables = split_by_stratum(table, "habitat")
        return cls({name: tables[name].sort_values("rank", kind="stable") for name in tables}, by_level, edges)

    def to_frame(self) -> pd.DataFrame:
        """Join the habitats' tables.

        Returns
        -------
        DataFrame of shape (n_taxa, n_columns)
            Columns without a habitat suffix are from the habitat in which the taxon is supported or ranks highest.
        """
        if "supported" in next(iter(self.by_habitat.values())):
            return join_by_stratum(self.by_habitat, ["supported", "rank"], [False, True], "habitat")
        return join_by_stratum(self.by_habitat, ["rank"], [True], "habitat")


def rank_keystones(keystoneness: Keystoneness, min_prevalence: float = 0.1) -> pd.DataFrame:
    """Rank taxa by median keystoneness, without hypothesis tests.

    Parameters
    ----------
    keystoneness : Keystoneness
    min_prevalence : float
        The fraction of a habitat's scored samples that must have a taxon.

    Returns
    -------
    DataFrame of shape (n_taxa, n_columns)
    """
    return Ranking(rank_by_habitat(keystoneness, min_prevalence)).to_frame()


def rank_by_habitat(
    keystoneness: Keystoneness, min_prevalence: float, confounded_taxa: Mapping[str, pd.Index] | None = None
) -> dict[str, pd.DataFrame]:
    """Rank the taxa of each habitat.

    Parameters
    ----------
    keystoneness : Keystoneness
    min_prevalence : float
        The fraction of a habitat's scored samples that must have a taxon.
    confounded_taxa : mapping of str to Index, optional
        For each habitat, the taxa whose presence the confounders explain. Their scores are not identifiable, so they
        get no rank or estimate. By default, those that the model recorded.

    Returns
    -------
    dict of str to DataFrame of shape (n_taxa, n_columns)
        Habitats in which no taxon reaches `min_prevalence` are omitted.
    """
    if confounded_taxa is None:
        fits = keystoneness.summary.fits
        confounded_taxa = {habitat: pd.Index(fit.confounded_taxa or []) for habitat, fit in fits.items()}
    tables = {}
    for habitat, scores in keystoneness.split_by_habitat().items():
        unranked = confounded_taxa.get(habitat, pd.Index([]))
        table = _summarize_scores(scores, min_prevalence, unranked)
        if (members := keystoneness.member_medians) is not None:
            members = members[members["habitat"] == habitat].set_index("feature_id").drop(columns="habitat")
            _add_intervals(table, members.loc[table.index])
        if (functional := keystoneness.functional) is not None:
            functional = functional[functional["sample_id"].isin(scores["sample_id"])]
            summary = _summarize_scores(functional, min_prevalence, unranked)
            table = table.join(summary[["rank", "median", "mad"]].add_prefix("functional_"))
        if len(table):
            tables[habitat] = table.assign(min_prevalence=min_prevalence)
    if not tables:
        features = keystoneness.scores["feature_id"].value_counts().index
        raise InputError(
            f"No taxon has a score in {min_prevalence:.0%} of the samples; the most prevalent are "
            f"{format_ids(features, 3)}. Lower `min_prevalence`."
        )
    return tables


def compute_prevalence(scores: pd.DataFrame, min_prevalence: float) -> pd.Series:
    """Compute the fraction of the scored samples that have each taxon.

    Parameters
    ----------
    scores : DataFrame of shape (n_removals, n_columns)
    min_prevalence : float

    Returns
    -------
    Series of shape (n_taxa,)
        In order of feature ID, without unassigned features and taxa under `min_prevalence`.
    """
    prevalence = scores["feature_id"].value_counts().sort_index() / scores["sample_id"].nunique()
    return prevalence[(prevalence >= min_prevalence - 1e-12) & ~is_unassigned(prevalence.index)]


def _summarize_scores(scores: pd.DataFrame, min_prevalence: float, unranked: pd.Index) -> pd.DataFrame:
    """Return a row for each taxon that reaches `min_prevalence`, in order of rank."""
    prevalence = compute_prevalence(scores, min_prevalence)
    codes = prevalence.index.get_indexer(scores["feature_id"])
    by_taxon = scores["keystoneness"].groupby(codes)
    columns = {
        "median": by_taxon.median(),
        "mad": (scores["keystoneness"] - by_taxon.transform("median")).abs().groupby(codes).median(),
        "prevalence": prevalence.reset_index(drop=True),
        "mean_abundance": scores["abundance"].groupby(codes).mean(),
    }
    table = pd.DataFrame(columns, range(len(prevalence))).set_axis(prevalence.index)
    table.loc[table.index.isin(unranked), ["median", "mad"]] = np.nan
    table.insert(0, "rank", table["median"].rank(method="min", ascending=False))
    return table.sort_values("rank", kind="stable").rename_axis("feature-id")


def _add_intervals(table: pd.DataFrame, member_medians: pd.DataFrame) -> None:
    """Add 90% intervals for the median and the rank, from `member_medians` (n_taxa, n_members)."""
    table["lower"], table["upper"] = compute_interval(table["median"].to_numpy(), member_medians.to_numpy().T)
    member_ranks = member_medians.where(table["rank"].notna(), axis=0).rank(method="min", ascending=False)
    ranks = np.c_[member_ranks, table["rank"]]
    table["rank_lower"] = np.minimum(np.quantile(ranks, 0.05, axis=1, method="lower"), table["rank"])
    table["rank_upper"] = np.maximum(np.quantile(ranks, 0.95, axis=1, method="higher"), table["rank"])
