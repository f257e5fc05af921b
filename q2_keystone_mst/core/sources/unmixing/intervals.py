"""90% intervals, from draws of whole share vectors, so that the layers agree."""

import numpy as np
import torch
from scipy.stats import norm, qmc
from torch import Tensor

from ...compute import get_chunk_size, split_range, to_tensor
from ..config import SourceConfig
from ..records import ErrorModel
from .basis import Mode
from .em import normalise
from .unmixer import SourceAssignment

COVERAGE = 0.9
_RUN = 19  # one more draw falls within the range of this many nine times in ten. Ranges are quicker than quantiles
_LARGE = 0.3  # the root of a share from which its spread grows no further


def compute_min_deviations(division: SourceAssignment, config: SourceConfig) -> np.ndarray:
    """By sink. Held-out source samples say too little about the errors of one that is from another study.

    Such a sink seldom has the sources' feature IDs, and the reference's profiles often fit it better than theirs.
    """
    by_lineage = config.min_lineage_sd * (division.mode == Mode.BY_LINEAGE)
    return np.maximum(by_lineage, config.min_reference_mediated_sd * np.sqrt(division.borrowed))


def draw_bounds(
    shares: np.ndarray,
    depths: np.ndarray,
    errors: ErrorModel,
    alike: np.ndarray,
    summing: np.ndarray,
    config: SourceConfig,
    device: torch.device,
    least: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Bounds on `shares @ summing`, for `shares` (sinks, sources and then Unknown).

    A draw moves the square root of every share, by the error of unmixing new samples of that source and by that of
    counting so few reads. All sinks use the same quasi-random draws, so no result depends on the others or on a seed.
    `least` has the sinks' `least_spreads`.
    """
    points = qmc.LatinHypercube(shares.shape[1] + 1, scramble=False, seed=0).random(config.draw_count)
    own, common = norm.ppf(points[:, 1:]), norm.ppf(points[:, :1])
    noise = to_tensor((1 - config.draw_correlation) ** 0.5 * own + config.draw_correlation**0.5 * common, device)
    # Any one of the sources that can't be told apart may hold all of their share.
    units = np.append(alike, len(alike))
    same = units[:, None] == units
    split = np.exp(4 * own) / (np.exp(4 * own) @ same) if (units != np.arange(len(units))).any() else None
    least = np.zeros(len(shares)) if least is None else least
    summed = to_tensor(summing, device)
    lower, upper = (np.empty((len(shares), summing.shape[1]), np.float32) for _ in range(2))
    for batch in split_range(len(shares), 4 * get_chunk_size(device) // (config.draw_count * summing.shape[1])):
        estimates, spreads = (
            to_tensor(shares[batch], device),
            to_tensor(np.maximum(errors.standard_deviations, least[batch, None]), device),
        )
        draws = _draw(estimates, to_tensor(depths[batch], device), spreads, errors.read_variance, noise, config)
        if split is not None:
            draws = draws @ to_tensor(same, device) * to_tensor(split, device)
        runs, estimates = (draws @ summed).unflatten(1, (-1, _RUN)), estimates @ summed
        lower[batch] = runs.amin(2).mean(1).minimum(estimates).cpu().numpy()
        upper[batch] = runs.amax(2).mean(1).maximum(estimates).cpu().numpy()
    return lower, upper


def _draw(
    shares: Tensor, depths: Tensor, spreads: Tensor, read_variance: float, noise: Tensor, config: SourceConfig
) -> Tensor:
    """(sinks, draws, shares)."""
    roots = shares.sqrt()
    size = config.absent_sd_ratio + (1 - config.absent_sd_ratio) * (roots / _LARGE).clamp(max=1)
    deviations = ((spreads * size) ** 2 + read_variance / (4 * depths[:, None])).sqrt()
    draws = torch.addcmul(roots[:, None], deviations[:, None], noise).clamp_(min=0).square_()
    return normalise(draws.add_(1e-6 * shares[:, None]))
