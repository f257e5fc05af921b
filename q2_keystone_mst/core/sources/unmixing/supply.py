"""Taking back from the sources what they could not have supplied.

What is given by source may also be given for each sink, with one more axis in front.
"""

import torch
from torch import Tensor

from ..config import SourceConfig
from .em import normalise
from .profiles import sampling_room

MARKERS = 32  # a source's most abundant features, by which it is recognised as sampled
_STEEPNESS = 3  # of the rise from "all excess is usual" to "only the typical excess is"
_LOW, _MIDDLE = 0.1, 0.35  # quantiles of the markers' ratios


def within_ceilings(given: Tensor, ceilings: Tensor, limited: Tensor, usual_excess: Tensor, depths: Tensor) -> Tensor:
    """The part (sinks, columns) of `given` (sinks, sources, columns) that the sources keep.

    A column keeps what lies under the sources' `ceilings` (sources, columns). New samples of a source exceed those
    too, so a sink keeps its excess if that is usual for its sources, and the typical excess if it is far beyond.
    """
    by_column = given.sum(1).clamp(min=1e-12)
    kept = torch.ones_like(by_column)
    for _ in range(2):  # a source that loses reads can supply less of everything
        shares = (given @ kept[..., None])[..., 0]
        kept = torch.where(
            limited, sampling_room((shares[:, None] @ ceilings)[:, 0], depths[:, None]) / by_column, 1
        ).clamp(max=1)
    shares, excess = (given @ kept[..., None])[..., 0], (by_column * (1 - kept)).sum(1)
    odds = usual_excess.clamp(max=0.9) / (1 - usual_excess.clamp(max=0.9))
    typical, most = odds @ shares.T
    unusual = torch.minimum(excess - typical, _STEEPNESS * (excess - most)).clamp(min=0)
    return 1 - (1 - kept) * (unusual / excess.clamp(min=1e-12))[:, None]


def exact_shares(found: Tensor, expected: Tensor, config: SourceConfig) -> Tensor:
    """The share (sinks, sources) of each source that stands in the sink just as it was sampled, or else infinity.

    `found` (sinks, sources, markers) are the sink's shares of the sources' markers, and `expected` (sources, markers)
    their own. Other sources only add to a marker, so the ratios have a sharp lower edge at the source's share.
    """
    ratios, order = (found / expected.clamp(min=1e-12)).sort(-1)
    reached = normalise(expected.sqrt().expand_as(found).gather(-1, order)).cumsum(-1)
    low, middle = (
        ratios.gather(-1, (reached < level).sum(-1, keepdim=True).clamp(max=MARKERS - 1))[..., 0]
        for level in (_LOW, _MIDDLE)
    )
    return torch.where(low > config.min_ratio_agreement * middle, middle, torch.inf)


def trim_to(given: Tensor, shares: Tensor, means: Tensor, most: Tensor) -> Tensor:
    """`given` with each source cut down to `shares`, where it most exceeds its mean, and by `most` in all."""
    surplus = (given.sum(2) - shares).clamp(min=0)
    surplus *= (most / surplus.sum(1).clamp(min=1e-12)).clamp(max=1)[:, None]
    above = (given - shares.clamp(max=1)[..., None] * means).clamp(min=0)
    return (given - surplus[..., None] * normalise(above)).clamp(min=0)
