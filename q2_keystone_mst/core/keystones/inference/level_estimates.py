"""Keystoneness within each level of a categorical covariate, such as each study."""

import numpy as np
import pandas as pd

from ...stats.randomness import create_rng
from ..models.log_linear.draws import draw_from_posterior
from ..models.log_linear.removal import score_removal
from ..models.log_linear.shrinkage import INITIAL_WEIGHTS, rescale_posterior_means
from ..scoring.results import compute_interval
from .direction import compute_direction_p_values
from .habitat_regression import HabitatRegression
from .slopes import fit_slopes, shrink_estimates
from .testability import MIN_GROUP_COUNT

_RESULT_COLUMNS = ["median", "lower", "upper", "agreement_p_value"]
_DRAW_COUNT = 20
_MAX_SCORED_SAMPLES = 500  # for one median


def estimate_by_level(fit: HabitatRegression, taxa: pd.Index, column: pd.Series, seed: int) -> pd.DataFrame:
    """Estimate taxa's log-linear Bray-Curtis keystoneness from each level's samples alone.

    Parameters
    ----------
    fit : HabitatRegression
    taxa : Index of shape (n_sources,)
    column : Series of shape (n_samples,)
        A categorical covariate.
    seed : int

    Returns
    -------
    DataFrame of shape (n_sources * n_levels, 9)
        `agreement_p_value` tests whether the level's effects have the direction of the other levels' effects.
    """
    regression = fit.regression
    sources = fit.indexer.taxa.get_indexer(taxa)
    level_rows = column.groupby(column, observed=True).indices
    slopes = {level: fit_slopes(regression, rows, sources) for level, rows in level_rows.items()}
    total_information = sum(level_slopes.information.astype(float) for level_slopes in slopes.values())
    total_scores = sum(
        level_slopes.information.astype(float) * level_slopes.estimates for level_slopes in slopes.values()
    )
    noise_variances = regression.compute_effective_noise(sources)
    abundances = fit.indexer.to_sparse(fit.indexer.communities.observed.astype(np.float32))
    records = {}
    for level, rows in level_rows.items():
        estimates = slopes[level].estimates
        information = slopes[level].information
        other_information = (total_information - information).clip(min=1e-3)
        other_estimates = (total_scores - information * estimates) / other_information
        # The taxa were selected for their large effects, so the prior that was learned from all taxa doesn't apply.
        directions, _ = shrink_estimates(other_estimates, noise_variances / other_information, INITIAL_WEIGHTS)
        p_values = compute_direction_p_values(regression, rows, sources, slopes[level], directions)
        variances = noise_variances / information
        means, posterior_variances = shrink_estimates(estimates, variances, INITIAL_WEIGHTS)
        means = rescale_posterior_means(means, posterior_variances, regression.abundance_weights)
        rngs = create_rng(seed, "levels", level).spawn(_DRAW_COUNT)
        effects = np.concatenate([means[None], draw_from_posterior(estimates, variances, INITIAL_WEIGHTS, rngs)])
        for index, source in enumerate(sources):
            rows_with = rows[regression.present[rows, source] > 0]
            record = {"feature_id": taxa[index], "covariate": column.name, "level": level}
            record |= {"samples_with": len(rows_with), "samples_without": len(rows) - len(rows_with)}
            results: tuple = (np.nan,) * len(_RESULT_COLUMNS)
            if min(len(rows_with), len(rows) - len(rows_with)) >= MIN_GROUP_COUNT:
                subsample = rows_with[:: len(rows_with) // _MAX_SCORED_SAMPLES + 1]
                scores = score_removal(abundances[subsample].toarray(), source, effects[:, index])
                medians = np.median(scores.astype(float), axis=1)
                results = medians[0], *compute_interval(medians[0], medians[1:]), p_values[index]
            records[index, level] = record | dict(zip(_RESULT_COLUMNS, results))
    return pd.DataFrame([records[key] for key in sorted(records)])
