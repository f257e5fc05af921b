"""Learning from mixtures of held-out samples how wide intervals must be."""

from collections.abc import Callable
from dataclasses import astuple, dataclass

import numpy as np

from ...compute import CPU
from ..config import SourceConfig
from ..records import ErrorModel
from .intervals import COVERAGE, draw_bounds

HIGH_DEPTH, LOW_DEPTH = 10_000, 30  # reads in a mixture
_PRIOR_MIXTURES = 10  # a source's own errors are shrunk toward all sources' with this weight


@dataclass(frozen=True)
class MixtureEstimates:
    """Mixtures' true and estimated shares (mixtures, sources and then Unknown)."""

    truth: np.ndarray
    deep: np.ndarray
    shallow: np.ndarray

    @classmethod
    def join(cls, parts: list["MixtureEstimates"]) -> "MixtureEstimates":
        return cls(*map(np.vstack, zip(*map(astuple, parts))))


def fit_error_model(outcomes: MixtureEstimates, samples: int, alike: np.ndarray, config: SourceConfig) -> ErrorModel:
    """The narrowest intervals that cover nine in ten of the sources that are present, at both depths.

    They are then widened if few `samples` were held out, as Student's t is wider than the normal.
    """
    units = np.append(alike, len(alike))
    joining = (units[:, None] == np.arange(len(units))).astype(float)
    truth = outcomes.truth @ joining
    involved = (truth > 0) | (outcomes.deep @ joining > 0.01)
    squares = (np.sqrt(truth) - np.sqrt(outcomes.deep @ joining)) ** 2 * involved
    pooled = squares.sum() / involved.sum()
    spreads = np.sqrt((squares.sum(axis=0) + _PRIOR_MIXTURES * pooled) / (involved.sum(axis=0) + _PRIOR_MIXTURES))[
        units
    ]

    def coverage(errors: ErrorModel, estimates: np.ndarray, depth: int) -> float:
        lower, upper = draw_bounds(estimates, np.full(len(truth), depth), errors, alike, joining, config, CPU)
        return float(((lower - 1e-3 <= truth) & (truth <= upper + 1e-3))[truth > 0].mean())

    scale = _least(lambda scale: coverage(ErrorModel(list(scale * spreads), 1), outcomes.deep, HIGH_DEPTH), 0.25, 4)
    scaled = (scale * spreads).tolist()
    read_variance = _least(lambda one: coverage(ErrorModel(scaled, one), outcomes.shallow, LOW_DEPTH), 1, 32)
    widening = 1 + 2 / samples
    return ErrorModel([widening * spread for spread in scaled], widening**2 * read_variance)


def _least(coverage: Callable[[float], float], low: float, high: float) -> float:
    """Bisection on a log scale."""
    for _ in range(7):
        middle = (low * high) ** 0.5
        low, high = (low, middle) if coverage(middle) >= COVERAGE else (middle, high)
    return high
