"""Selection of a method and its hyperparameters.

The aim is accurate removal effects, which the best predictor need not give. An MLP predicts real cohorts best, but it
shrinks all effects alike, and attributes to a taxon the effect of any host or study that it marks. So it is only the
baseline. Dynamics that clearly beat it describe the community, and their removals are credible. Otherwise the
log-linear regression estimates the removals.

In synthetic communities nothing is confounded, and there are too few to select on, so the networks are averaged.
"""

import numpy as np

from ..config import TRAINING
from .cross_validation import CrossValidation
from .model import Hyperparameters
from .registry import AVERAGE, CNODE2, LOG_LINEAR, METHODS, MLP, STEADY_STATE


def select_method(cross_validation: CrossValidation) -> str:
    """Return the method that `auto` stands for."""
    if cross_validation.indexer.communities.has_inoculum:
        return AVERAGE
    best = cross_validation.find_best(MLP)
    if best.error > TRAINING.max_baseline_error:
        return LOG_LINEAR
    # The dynamics cost taxa squared for each fold and strength, so a single fit screens each first.
    for method in (STEADY_STATE, CNODE2):
        if cross_validation.is_competitive(method, best):
            candidate = cross_validation.find_best(method)
            if candidate.error < TRAINING.max_error_ratio * best.error:
                best = candidate
    return LOG_LINEAR if best.method == MLP else best.method


def select_hyperparameters(cross_validation: CrossValidation, method: str) -> list[Hyperparameters]:
    """Return the best hyperparameters of each network that `method` trains, with inverse-error weights."""
    candidates = [cross_validation.find_best(network) for network in METHODS[method].networks]
    errors = np.array([candidate.error for candidate in candidates]) + 1e-9
    weights = (errors.min() / errors) ** TRAINING.weight_exponent
    return [
        Hyperparameters(candidate.method, candidate.regularization_strength, candidate.step, float(weight))
        for candidate, weight in zip(candidates, weights / weights.sum())
    ]
