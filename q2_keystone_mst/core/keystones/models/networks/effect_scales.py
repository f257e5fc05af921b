"""A penalty for each taxon in the dynamics, as in the adaptive lasso.

A common penalty must be strong enough for the many taxa with no effects, and so shrinks a keystone's to a fraction.
The log-linear regression identifies the exceptions. Their weights are scaled up, so that neither the penalty nor early
stopping restrains them.
"""

import numpy as np

from ...config import TRAINING
from ..log_linear.regression import Regression


def compute_effect_scales(regression: Regression) -> np.ndarray:
    """Return a scale (n_taxa,) that is 1 for typical effects, and increases with larger ones."""
    sizes = regression.compute_effect_sizes()
    threshold = TRAINING.inoculum_effect_scale_threshold if regression.has_inoculum else TRAINING.effect_scale_threshold
    return np.maximum(sizes / (np.median(sizes) * threshold), 1) ** TRAINING.effect_scale_exponent
