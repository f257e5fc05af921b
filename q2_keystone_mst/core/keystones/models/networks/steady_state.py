"""The steady state of a generalized Lotka-Volterra model."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from ...config import TRAINING
from .base import MAX_EFFECT_SCALE, CompositionNetwork, TaxonStatistics, TrainingSchedule, Weights, compute_log_mask

_SOFTPLUS_SCALE = 0.03  # in units of the mean abundance. Stored weights depend on it


class SteadyState(CompositionNetwork):
    """x = max(0, growth + x @ interactions) among the taxa present, by fixed-point iteration.

    The maximum is a softplus, because a taxon near extinction is still declining when it is sampled.
    """

    solver_steps = 5

    def __init__(self, statistics: TaxonStatistics, rngs: list[np.random.Generator]) -> None:
        super().__init__(statistics, rngs)
        taxon_count = statistics.intercepts.shape[-1]
        self.penalized_parameters = [self.create_zero_parameter(taxon_count, taxon_count)]
        self.unpenalized_parameters = [self.create_zero_parameter(1, taxon_count)]
        self._start = statistics.intercepts.exp()
        # The inverse of the softplus.
        self._initial_growth = self._start + _SOFTPLUS_SCALE * torch.log(-torch.expm1(-self._start / _SOFTPLUS_SCALE))
        self._center = statistics.prevalence * self._start
        off_diagonal = 1 - torch.eye(taxon_count, device=self._start.device)
        self._scales = off_diagonal * statistics.effect_scales.clamp(max=MAX_EFFECT_SCALE).mT

    @staticmethod
    def get_schedule(taxon_count: int) -> TrainingSchedule:
        """Return the training settings for a table."""
        learning_rate = TRAINING.steady_state_learning_rate / taxon_count**0.5
        strengths = TRAINING.steady_state_regularization_strengths
        return TrainingSchedule(TRAINING.steady_state_step_count, learning_rate, strengths)

    def export_weights(self, parameters: list[Tensor]) -> Weights:
        """Fold the scales into the interactions, and the centering into the growth rates."""
        unscaled, bias = parameters
        interactions = unscaled * self._scales
        growth = self._initial_growth + 3 * bias - self._center @ interactions
        return {"interactions": interactions, "growth": growth, "start": self._start}

    @staticmethod
    def compute_logits(weights: Weights, present: Tensor, solver_steps: int) -> Tensor:
        """Iterate `solver_steps` times from the abundances with no interactions."""
        abundance = weights["start"]
        for _ in range(solver_steps):
            net_growth = torch.baddbmm(weights["growth"], abundance * present, weights["interactions"])
            # The bounds prevent overflow among mutualists, and underflow at extinction.
            abundance = softplus(net_growth.clamp(-25 * _SOFTPLUS_SCALE, 1e6), beta=1 / _SOFTPLUS_SCALE)
        return abundance.log() + compute_log_mask(present)

    @staticmethod
    def compute_loss(predicted: Tensor, observed: Tensor) -> Tensor:
        """Return the Hellinger distance, whose square roots stabilize the variance of sequencing noise."""
        return torch.linalg.vector_norm((predicted + 1e-3).sqrt() - (observed + 1e-3).sqrt(), dim=-1)
