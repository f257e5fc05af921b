"""Sources of each sample's keystone taxa: a join of keystoneness scores with source attributions."""

import pandas as pd

from .data.wide_tables import split_by_stratum
from .errors import InputError, format_ids

_KEY_COLUMNS = ["sample_id", "feature_id"]


def trace_keystones(
    scores: pd.DataFrame, attribution: pd.DataFrame, ranking: pd.DataFrame | None, top: int
) -> pd.DataFrame:
    """List the sources of each sample's highest-scoring taxa.

    Parameters
    ----------
    scores : DataFrame
        Columns `sample_id`, `feature_id`, `keystoneness` and optionally `habitat`.
    attribution : DataFrame
        Columns `sample_id`, `feature_id`, `source` and `amount`.
    ranking : DataFrame or None
        Indexed by feature ID. If it has a `supported` column, only supported taxa are traced.
    top : int
        Maximum number of taxa for each sample.

    Returns
    -------
    DataFrame
        A row for each sample, taxon and source. `share` is the source's proportion of the taxon's reads, and
        `sample_share` its proportion of all the sample's reads.
    """
    scores = scores[scores["sample_id"].isin(attribution["sample_id"])]
    if not scores["feature_id"].isin(attribution["feature_id"]).any():
        ids = format_ids(attribution["sample_id"] + " / " + attribution["feature_id"], 3)
        raise InputError(
            f"The keystoneness has no sample and feature in common with the table ({ids}). Use one table for both."
        )
    keystones = scores[scores["keystoneness"] > 0].sort_values("keystoneness", ascending=False, kind="stable")
    if ranking is not None and "supported" in ranking:
        keystones = keystones[_is_supported(ranking, keystones)]
    keystones = keystones.groupby("sample_id").head(top)[[*_KEY_COLUMNS, "keystoneness"]]

    def sum_amounts(*columns: str) -> pd.Series:
        return attribution.groupby(list(columns))["amount"].transform("sum")

    proportions = attribution[[*_KEY_COLUMNS, "source"]].assign(
        share=attribution["amount"] / sum_amounts(*_KEY_COLUMNS),
        sample_share=sum_amounts("sample_id", "source") / sum_amounts("sample_id"),
    )
    traced = keystones.merge(proportions)
    return traced.sort_values(["sample_id", "keystoneness", "share"], ascending=[True, False, False], ignore_index=True)


def _is_supported(ranking: pd.DataFrame, scores: pd.DataFrame) -> pd.Series:
    """Return whether each row's taxon is supported, in the row's habitat if the ranking has several."""
    by_habitat = split_by_stratum(ranking, "habitat")
    if len(by_habitat) == 1 or "habitat" not in scores:
        return scores["feature_id"].map(ranking["supported"]) == "yes"
    supported = pd.concat(by_habitat)["supported"].reindex(pd.MultiIndex.from_frame(scores[["habitat", "feature_id"]]))
    return pd.Series(supported.to_numpy() == "yes", scores.index)
