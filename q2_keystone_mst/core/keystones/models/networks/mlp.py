"""A multilayer perceptron from presence to log abundance."""

import numpy as np
import torch
from torch import Tensor

from ....compute import to_tensor
from ...config import TRAINING
from .base import CompositionNetwork, TaxonStatistics, TrainingSchedule, Weights, compute_log_mask

_MIN_HIDDEN_SIZE = 128


class Mlp(CompositionNetwork):
    """One hidden layer of ReLU units, with dropout."""

    uses_effect_scales = False

    def __init__(self, statistics: TaxonStatistics, rngs: list[np.random.Generator]) -> None:
        super().__init__(statistics, rngs)
        taxon_count = statistics.intercepts.shape[-1]
        hidden_size = min(4 * taxon_count, 2 * statistics.sample_count)
        hidden_size = min(TRAINING.mlp_max_hidden_size, max(_MIN_HIDDEN_SIZE, hidden_size))
        variances = statistics.prevalence * (1 - statistics.prevalence).clamp(min=0)
        total_variance = variances.sum(-1, keepdim=True).clamp(min=1e-6)
        # The random initial weights of a taxon that is almost never absent stay untrained, and would act as effects.
        scales = (variances * 20).clamp(max=1).sqrt()
        scaled_variance = (scales**2 * variances).sum(-1, keepdim=True).clamp(min=1e-6)
        self._input_scales = scales * (total_variance / scaled_variance).sqrt()
        normals = to_tensor(np.stack([rng.standard_normal((taxon_count, hidden_size)) for rng in rngs]), scales.device)
        input_weights = (normals * 0.5 / total_variance.sqrt()).requires_grad_()
        output_weights = self.create_zero_parameter(hidden_size, taxon_count)
        biases = [self.create_zero_parameter(1, size) for size in (hidden_size, taxon_count)]
        self.unpenalized_parameters = [input_weights, output_weights, *biases]
        self._output_gain = (_MIN_HIDDEN_SIZE / hidden_size) ** 0.5
        # Dropping a taxon from a small community would drop most of the information.
        self._input_dropout_rate = (statistics.richness / 120).clamp(max=TRAINING.mlp_max_input_dropout_rate)

    @staticmethod
    def get_schedule(taxon_count: int) -> TrainingSchedule:
        """Return the training settings for a table."""
        return TrainingSchedule(TRAINING.mlp_step_count, TRAINING.mlp_learning_rate, (0.0,), TRAINING.mlp_polyak_weight)

    def export_weights(self, parameters: list[Tensor]) -> Weights:
        """Fold the centering and the scales into the layers."""
        input_weights, output_weights, input_bias, output_bias = parameters
        scaled_weights = input_weights * self._input_scales.mT
        return {
            "input": scaled_weights,
            "input_bias": input_bias - self.statistics.prevalence @ scaled_weights,
            "output": output_weights * self._output_gain,
            "output_bias": self.statistics.intercepts + 2 * output_bias,
        }

    def compute_training_logits(self, present: Tensor, generator: torch.Generator) -> Tensor:
        """Apply dropout, and scale the activations, which are much smaller arrays than the weights."""
        input_weights, output_weights, input_bias, output_bias = self.parameters
        inputs = (present - self.statistics.prevalence) * self._input_scales
        inputs = _apply_dropout(inputs, self._input_dropout_rate, generator)
        hidden = torch.baddbmm(input_bias, inputs, input_weights).relu_()
        hidden = _apply_dropout(hidden, TRAINING.mlp_hidden_dropout_rate, generator)
        offsets = self.statistics.intercepts + 2 * output_bias + compute_log_mask(present)
        return torch.baddbmm(offsets, hidden, output_weights, alpha=self._output_gain)

    @staticmethod
    def compute_logits(weights: Weights, present: Tensor, solver_steps: int) -> Tensor:
        """Apply both layers."""
        inputs = present.expand(len(weights["input"]), -1, -1)
        hidden = torch.baddbmm(weights["input_bias"], inputs, weights["input"]).relu_()
        return torch.baddbmm(weights["output_bias"] + compute_log_mask(present), hidden, weights["output"])


def _apply_dropout(values: Tensor, dropout_rate: Tensor | float, generator: torch.Generator) -> Tensor:
    """Use one draw for all members, so that a member's result doesn't depend on the others in its batch."""
    is_kept = torch.rand(values.shape[1:], generator=generator, device=values.device) >= dropout_rate
    return values * (is_kept / (1 - dropout_rate))
