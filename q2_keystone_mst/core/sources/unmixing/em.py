"""Mixing weights by sparse expectation-maximisation."""

import torch
from torch import Tensor

from ...compute import build_aggregation_matrix
from ..config import SourceConfig


def normalise(values: Tensor) -> Tensor:
    return values / values.sum(-1, keepdim=True).clamp(min=1e-30)


def fit_weights(
    sinks: Tensor, components: Tensor, start: Tensor, units: Tensor, config: SourceConfig
) -> tuple[Tensor, Tensor]:
    """The components that are still in use, and their weights (sinks, those components).

    `sinks` (sinks, columns) and `components` (components, columns) are tempered. Each component belongs to one of the
    `units`: a source, or a reference biome. Every round multiplies a unit's weight by a power of itself, so that few
    units remain. That power rises from nothing, so the data speak first. A sink's result doesn't depend on the others.
    """
    components, membership = components.contiguous(), build_aggregation_matrix(units, int(units.max()) + 1)
    weights, used = normalise(start), torch.arange(len(components), device=start.device)
    for done in range(1, config.em_iterations + 1):
        alive = weights.amax(0).nonzero()[:, 0]
        if len(alive) < 0.8 * len(used):
            weights, components = weights.index_select(1, alive), components.index_select(0, alive)
            membership, used = membership[alive], used[alive]
        gain = torch.div(sinks, (weights @ components).add_(1e-9)) @ components.T
        weights = weights * gain
        if config.over_relaxation:
            weights *= gain.sqrt_()
        progress = done / config.em_iterations
        favour = (weights @ membership).pow_(config.sparsity_factor * progress)
        weights = normalise(weights.mul_(favour @ membership.T))
        torch.nn.functional.threshold(weights, config.min_component_weight * progress, 0, inplace=True)
    alive = weights.amax(0) > 0
    return used[alive], weights[:, alive]
