"""The part of a log-linear regression that a model stores. Free of torch, so that the plugin loads quickly."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class EffectEstimates:
    """Estimated effects. Each matrix has shape (n_taxa, n_taxa), with sources as rows and targets as columns."""

    estimates: np.ndarray  # before shrinkage
    variances: np.ndarray  # of the estimates
    prior_weights: np.ndarray  # (n_priors,)
    means: np.ndarray  # of the posterior
