"""Sources that stand in a sink just as they were sampled, as straight after a transplant or a spill.

Whatever else is in the sink only adds to a feature. So a copy's share is the most of it that fits under the sink, and
that holds even if the rest has the same taxa.
"""

import torch
from torch import Tensor

from ...config import SourceConfig

_CLEAR = 3  # standard deviations
_ENOUGH_READS = 20  # for a feature to show a match


def find_copies(
    sink: Tensor, depth: float, profiles: Tensor, start: Tensor, of_kind: Tensor, config: SourceConfig
) -> tuple[Tensor, Tensor]:
    """What copies gave (fits, kinds, the sink's features), and which kinds are copies (fits, kinds).

    `profiles` (profiles, features) has the sink's features first. `start` (fits, profiles) is 0 for one that is not in
    the fit, and `of_kind` is (kinds, profiles).
    """
    own, weights = profiles[:, : len(sink)].contiguous(), start
    for _ in range(config.proportional_fit_iterations):
        # Expectation-maximisation in which a surplus counts only as far as counting noise could have made it.
        fitted = (weights @ own).add_(1e-12)
        ratios = torch.minimum(sink / fitted, fitted.mul_(depth).rsqrt_().mul_(config.proportional_excess_sd).add_(1))
        weights = weights * (ratios @ own.T).square_().clamp_(max=2)
    parts = (weights[:, None] * of_kind) @ profiles
    fitted = parts.sum(1).add_(1e-12)
    found = torch.nn.functional.pad(sink, (0, profiles.shape[1] - len(sink)))
    noise = _CLEAR * (fitted / depth).sqrt()
    lacking = (parts @ (found < 0.7 * fitted - noise).float()[..., None])[..., 0]
    matching = (
        ((found - fitted).abs() < 0.1 * fitted + noise / 2)[:, None]
        & (parts * depth > _ENOUGH_READS)
        & (parts > fitted[:, None] / 2)
    )
    is_copy = (lacking <= config.max_missing_fraction * parts.sum(2)) & (
        matching.sum(2) >= config.min_proportional_features
    )
    kept = torch.minimum(found, fitted + noise) / fitted
    return (parts * is_copy[..., None] * kept[:, None])[..., : len(sink)], is_copy
