"""Adam with a learning rate that decays linearly to zero."""

import torch
from torch import Tensor
from torch.optim.adam import adam

_ADAM_OPTIONS: dict = {
    "beta1": 0.9,
    "beta2": 0.999,
    "eps": 1e-8,
    "weight_decay": 0,
    "amsgrad": False,
    "maximize": False,
    "fused": True,
}


class DecayingAdam:
    """The state for torch's functional Adam. The class `torch.optim.Adam` takes over a second to import its compiler.

    Parameters
    ----------
    parameters : list of Tensor
    learning_rate : float
        At the first step.
    step_count : int
        The step at which the learning rate reaches zero.
    """

    def __init__(self, parameters: list[Tensor], learning_rate: float, step_count: int) -> None:
        self._parameters = parameters
        self._learning_rates = (learning_rate * (1 - step / step_count) for step in range(step_count))
        self._first_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._second_moments = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps = [torch.zeros((), device=parameter.device) for parameter in parameters]

    def update(self, gradients: list[Tensor]) -> None:
        """Take one step in place, given a gradient with the shape and the memory layout of each parameter."""
        state: tuple = self._parameters, gradients, self._first_moments, self._second_moments, [], self._steps
        adam(*state, lr=next(self._learning_rates), **_ADAM_OPTIONS)
