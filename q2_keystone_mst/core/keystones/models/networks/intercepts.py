"""The baseline for cross-validation with covariates."""

import numpy as np
from torch import Tensor

from .base import CompositionNetwork, TaxonStatistics, TrainingSchedule, Weights, compute_log_mask


class Intercepts(CompositionNetwork):
    """An intercept for each taxon. Training adds the covariates' effects, as it does to any network."""

    uses_effect_scales = False

    def __init__(self, statistics: TaxonStatistics, rngs: list[np.random.Generator]) -> None:
        super().__init__(statistics, rngs)
        self.unpenalized_parameters = [self.create_zero_parameter(1, statistics.intercepts.shape[-1])]

    @staticmethod
    def get_schedule(taxon_count: int) -> TrainingSchedule:
        """Return settings that reach convergence."""
        return TrainingSchedule(600, 0.01, (0.0,))

    def export_weights(self, parameters: list[Tensor]) -> Weights:
        """Add the bias to the initial intercepts."""
        return {"intercepts": self.statistics.intercepts + parameters[0]}

    @staticmethod
    def compute_logits(weights: Weights, present: Tensor, solver_steps: int) -> Tensor:
        """Return the intercepts of the taxa present."""
        return weights["intercepts"] + compute_log_mask(present)
