"""The base class of composition networks.

A network holds a batch of B independent models, each applied to R assemblages of K taxa. In training the batch is of
ensemble members over all taxa. In scoring it is of samples, each with the weights of its own taxa.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....data.compositions import compute_bray_curtis
from ...communities import ABSENT_LOGIT
from ...config import TRAINING
from ..registry import METHODS

Weights = dict[str, Tensor]
MAX_EFFECT_SCALE = 64


class TrainingSchedule(NamedTuple):
    """A network's settings for one table."""

    step_count: int
    learning_rate: float  # Adam's at the first step. It decays linearly to zero
    regularization_strengths: tuple[float, ...]  # to cross-validate
    polyak_weight: float = 1.0  # of the newest step in the moving average of the parameters


@dataclass(frozen=True)
class TaxonStatistics:
    """A summary of each member's training data. Every tensor has shape (B, 1, K)."""

    sample_count: int
    intercepts: Tensor
    prevalence: Tensor
    mean_abundance: Tensor
    effect_scales: Tensor  # the factor by which each taxon's effects may exceed the typical ones

    @property
    def richness(self) -> Tensor:
        """The mean number of taxa in a sample, of shape (B, 1, 1)."""
        return self.prevalence.sum(-1, keepdim=True).clamp(min=1)


class CompositionNetwork(ABC):
    """The parameters of a network in training. They are initialized to the model with no interactions."""

    solver_steps: ClassVar[int] = 1  # in cross-validation
    is_ode: ClassVar[bool] = False  # if so, a saved model gets as many solver steps as its scores need
    uses_effect_scales: ClassVar[bool] = True

    def __init__(self, statistics: TaxonStatistics, rngs: list[np.random.Generator]) -> None:
        self.statistics = statistics
        self.penalized_parameters: list[Tensor] = []
        self.unpenalized_parameters: list[Tensor] = []

    @property
    def parameters(self) -> list[Tensor]:
        """The penalized parameters, and then the unpenalized ones."""
        return self.penalized_parameters + self.unpenalized_parameters

    @staticmethod
    @abstractmethod
    def get_schedule(taxon_count: int) -> TrainingSchedule:
        """Return the training settings for a table."""

    @staticmethod
    @abstractmethod
    def compute_logits(weights: Weights, present: Tensor, solver_steps: int) -> Tensor:
        """Compute unnormalized log abundances.

        Parameters
        ----------
        weights : dict of str to Tensor
            As `export_weights` returns, with a first axis of B or 1.
        present : Tensor of shape (B or 1, R, K)
            Binary assemblages.
        solver_steps : int

        Returns
        -------
        Tensor of shape (B, R, K)
            About `ABSENT_LOGIT` where a taxon is absent.
        """

    @abstractmethod
    def export_weights(self, parameters: list[Tensor]) -> Weights:
        """Convert `parameters`, the network's own or their moving average, to the arrays that are stored."""

    def compute_training_logits(self, present: Tensor, generator: torch.Generator) -> Tensor:
        """Return `compute_logits` of the current parameters, with any dropout drawn from `generator`."""
        return self.compute_logits(self.export_weights(self.parameters), present, self.solver_steps)

    @staticmethod
    def compute_loss(predicted: Tensor, observed: Tensor) -> Tensor:
        """Return the loss (B, R) between compositions (B, R, K)."""
        return compute_bray_curtis(predicted, observed)

    @staticmethod
    def compute_penalty_gradient(parameter: Tensor) -> Tensor:
        """Return the gradient of a penalty that is quadratic near zero and flattens, as few interactions are strong.

        It is added to the loss's gradient as Adam's weight decay is, which keeps the largest arrays out of autograd.
        """
        lower, upper = TRAINING.penalty_scales
        magnitude = parameter.abs()
        linear_term = magnitude * (1 / lower + 1 / upper)
        return parameter / torch.addcmul(linear_term, magnitude, magnitude, value=1 / (lower * upper)).add_(1)

    def create_zero_parameter(self, row_count: int, column_count: int) -> Tensor:
        """Return trainable zeros of shape (B, row_count, column_count)."""
        intercepts = self.statistics.intercepts
        return intercepts.new_zeros(len(intercepts), row_count, column_count, requires_grad=True)


def get_network_class(method: str) -> type[CompositionNetwork]:
    """Return the network of `method`."""
    return resolve_name(f"{__package__}.{METHODS[method].network}")


def compute_log_mask(present: Tensor) -> Tensor:
    """Return 0 where the binary `present` is 1, and `ABSENT_LOGIT` elsewhere."""
    return (1 - present).mul_(ABSENT_LOGIT)
