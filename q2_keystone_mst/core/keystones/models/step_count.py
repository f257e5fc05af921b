"""Selection of the number of steps that an ODE is solved in."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch

from ...data.compositions import compute_bray_curtis
from ...errors import InputError
from ..communities import Communities, TaxonIndexer
from .model import HabitatModel
from .predictor import Predictor

# A score's own interval is over ten times wider than these, and time is proportional to the step count.
_RELATIVE_TOLERANCE = 0.01
_ABSOLUTE_TOLERANCE = 1e-5
_MIN_CONVERGED_FRACTION = 0.99
_STEP_COUNTS = (2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_MAX_COST = 4e9  # the sum of the samples' cubed richness


def select_step_count(model: HabitatModel, subsample: Communities, device: torch.device) -> int:
    """Return the fewest steps whose removals in `subsample` agree with those of twice as many (step doubling)."""
    costs = np.cumsum(TaxonIndexer(subsample, model.taxa).modeled_counts ** 3.0)
    rows = np.arange(1 + np.searchsorted(costs[:-1], _MAX_COST))

    @cache
    def compute_impacts(step_count: int) -> np.ndarray:
        predictor = Predictor(replace(model, solver_steps=step_count), subsample, device)
        impacts = predictor.compute_impacts(lambda _: compute_bray_curtis, rows=rows)[0]
        return impacts[~np.isnan(impacts)]

    for step_count in _STEP_COUNTS:
        coarse = compute_impacts(step_count)
        fine = compute_impacts(2 * step_count)
        converged_count = np.isclose(coarse, fine, _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE).sum()
        if converged_count >= _MIN_CONVERGED_FRACTION * len(fine):
            return step_count
    raise InputError("The fitted equations are too stiff to solve accurately. Try another `method`.")
