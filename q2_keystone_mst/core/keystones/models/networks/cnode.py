"""cNODE2 (Wang et al. 2024)."""

import numpy as np
import torch
from torch import Tensor

from ...config import TRAINING
from .base import MAX_EFFECT_SCALE, CompositionNetwork, TaxonStatistics, TrainingSchedule, Weights, compute_log_mask


class Cnode(CompositionNetwork):
    """dp/dt = p * (f(p) - p.f(p)) with affine f, from equal abundances to t = 1.

    With p = softmax(u) over the taxa present this is du/dt = f(p), which stays on the simplex at any step size.
    Abundances sum to one, so the bias of f is folded into its matrix: f(p) = p @ interactions.
    """

    solver_steps = 2
    is_ode = True

    def __init__(self, statistics: TaxonStatistics, rngs: list[np.random.Generator]) -> None:
        super().__init__(statistics, rngs)
        taxon_count = statistics.intercepts.shape[-1]
        self.penalized_parameters = [self.create_zero_parameter(taxon_count, taxon_count)]
        self.unpenalized_parameters = [self.create_zero_parameter(1, taxon_count)]
        self._richness = statistics.richness
        # Interactions act on deviations from the mean abundance, which decorrelates them from the bias.
        self._center = (statistics.mean_abundance + statistics.prevalence / self._richness) / 2
        # Squared, because a taxon acts through its abundance, and a keystone's is small for most of the integration.
        self._effect_scales = (statistics.effect_scales**2).clamp(max=MAX_EFFECT_SCALE).mT

    @staticmethod
    def get_schedule(taxon_count: int) -> TrainingSchedule:
        """Return the training settings for a table."""
        strengths = TRAINING.cnode_regularization_strengths
        return TrainingSchedule(TRAINING.cnode_step_count, TRAINING.cnode_learning_rate, strengths)

    def export_weights(self, parameters: list[Tensor]) -> Weights:
        """Fold the scales, the intercepts and the bias into one matrix."""
        unscaled, bias = parameters
        interactions = unscaled * self._effect_scales
        offset = self.statistics.intercepts + 2 * bias - (self._center * self._richness) @ interactions
        return {"interactions": torch.addcmul(offset, interactions, self._richness)}

    def compute_training_logits(self, present: Tensor, generator: torch.Generator) -> Tensor:
        """Take one solver step, which trains as well as more."""
        return self.compute_logits(self.export_weights(self.parameters), present, 1)

    @staticmethod
    def compute_logits(weights: Weights, present: Tensor, solver_steps: int) -> Tensor:
        """Integrate by classic RK4 with a fixed step, so that a result doesn't depend on its batch.

        As f is linear, each stage is one fused product, and the stages are combined before the last product.
        """
        matrix = weights["interactions"]
        step = 1 / solver_steps
        logits = compute_log_mask(present).expand(len(matrix), -1, -1)
        for _ in range(solver_steps):
            first = logits.softmax(-1)
            second = torch.baddbmm(logits, first, matrix, alpha=step / 2).softmax(-1)
            third = torch.baddbmm(logits, second, matrix, alpha=step / 2).softmax(-1)
            fourth = torch.baddbmm(logits, third, matrix, alpha=step).softmax(-1)
            weighted_sum = (first + fourth).add_(second, alpha=2).add_(third, alpha=2)
            logits = torch.baddbmm(logits, weighted_sum, matrix, alpha=step / 6)
        return logits
