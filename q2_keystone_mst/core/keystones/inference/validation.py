"""Agreement between predicted keystoneness and true or measured keystoneness."""

import numpy as np
import pandas as pd
from scipy import stats

from ...errors import InputError, format_ids

PREDICTOR_LABELS = {
    "predicted": "Model",
    "predicted_observed_null": "Model, observed null",
    "abundance": "Abundance alone",
}


def join_with_truth(predicted: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    """Match predicted and true scores by sample and feature.

    Parameters
    ----------
    predicted, truth : DataFrame of shape (n_removals, n_columns)
        `Keystoneness.scores`.

    Returns
    -------
    DataFrame of shape (len(truth), 5)
        The IDs, `measured`, `abundance` and `predicted`. The last two are NaN for a removal that was not scored.
    """
    keys = ["sample_id", "feature_id"]
    scores = predicted[[*keys, "abundance", "keystoneness"]].rename(columns={"keystoneness": "predicted"})
    pairs = truth[[*keys, "keystoneness"]].rename(columns={"keystoneness": "measured"}).merge(scores, "left", keys)
    if pairs["predicted"].count() < 3:
        ids = [format_ids((table["sample_id"] + " / " + table["feature_id"]), 3) for table in (truth, predicted)]
        raise InputError(
            f"The truth ({ids[0]}) and the scores ({ids[1]}) share fewer than 3 removals. Use the truth that was made "
            "with this table."
        )
    return pairs


def summarize_validation(pairs: pd.DataFrame) -> pd.DataFrame:
    """Compute each predictor's accuracy.

    Parameters
    ----------
    pairs : DataFrame of shape (n_removals, n_columns)
        From `join_with_truth` or `predict_removal_pairs`.

    Returns
    -------
    DataFrame of shape (n_predictors, n_metrics)
        `top_hit_rate` is over the samples that have two or more removals, and is averaged over tied predictions.
    """
    scored = pairs.dropna(subset="predicted")
    nonzero = scored[scored["measured"] > 0]
    ranked = scored[scored["sample_id"].duplicated(keep=False)].select_dtypes("number")
    is_top = ranked == ranked.groupby(scored["sample_id"]).transform("max")
    rows = {}
    for name in (name for name in PREDICTOR_LABELS if name in pairs):
        is_constant = min(scored[name].nunique(), scored["measured"].nunique()) <= 1
        relative_errors = (nonzero[name] / nonzero["measured"] - 1).abs()
        rows[name] = {
            "removals": len(scored),
            "unscored": len(pairs) - len(scored),
            "spearman": np.nan if is_constant else stats.spearmanr(scored[name], scored["measured"]).statistic,
            "top_hit_rate": is_top["measured"][is_top[name]].groupby(scored["sample_id"]).mean().mean(),
            "median_relative_error": np.nan if name == "abundance" else relative_errors.median(),
        }
    summary = pd.DataFrame(rows).T.rename_axis("predictor")
    for name in pairs.columns.intersection(["community_error", "no_interaction_error"]):
        summary[name] = np.where(summary.index == "abundance", np.nan, scored[name].mean())
    return summary
