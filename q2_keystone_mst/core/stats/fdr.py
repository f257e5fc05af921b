"""False discovery rate control."""

import numpy as np
import pandas as pd
from scipy import stats

FALSE_DISCOVERY_RATE = 0.05


def compute_q_values(p_values: pd.Series, lower_bounds: np.ndarray | float = 0.0) -> pd.Series:
    """Compute Benjamini-Hochberg q-values.

    Parameters
    ----------
    p_values : Series of shape (n_hypotheses,)
        NaN for a hypothesis that was not tested.
    lower_bounds : ndarray of shape (n_tested,) or float
        Minimum of each q-value.

    Returns
    -------
    Series of shape (n_hypotheses,)
        Rounded to the three significant digits that reports show, so that a displayed 0.05 is always significant.
    """
    tested = p_values.dropna()
    q_values = np.maximum(stats.false_discovery_control(tested), lower_bounds)
    distinct_values, inverse = np.unique(q_values, return_inverse=True)
    rounded = np.array([float(f"{value:.3g}") for value in distinct_values])
    return pd.Series(rounded[inverse], tested.index, dtype=float).reindex(p_values.index)


def label_supported(q_values: pd.Series) -> np.ndarray:
    """Label the q-values that are significant at `FALSE_DISCOVERY_RATE`.

    Parameters
    ----------
    q_values : Series of shape (n_hypotheses,)

    Returns
    -------
    ndarray of shape (n_hypotheses,)
        "yes" or "no". NaN gives "no".
    """
    return np.array(["no", "yes"], object)[(q_values <= FALSE_DISCOVERY_RATE).to_numpy(int)]
