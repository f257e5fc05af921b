"""Detection limits, from dilution series of each source's held-out samples in those of other sources."""

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import build_indicator_matrix
from ..mixtures import draw_mixture_weights

SPIKE_PROPORTIONS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_BLANKS_PER_REPLICATE = 3  # a 95th percentile needs more mixtures than a detection rate
_MIN_BLANK_COUNT = 20
_MAX_BACKGROUND_SOURCES = 3
_FALSE_POSITIVE_RATE = 0.05
_DETECTION_RATE = 0.8


def build_dilution_series(
    nodes: np.ndarray, node: int, replicate_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Design mixtures of one source's samples with a background of other sources.

    Parameters
    ----------
    nodes : ndarray of shape (n_samples,)
        Each held-out sample's source, as an ontology node. There must be two or more sources.
    node : int
        The source to dilute.
    replicate_count : int
        Mixtures at each of `SPIKE_PROPORTIONS`. Blanks, at a proportion of 0, are added.
    rng : Generator

    Returns
    -------
    proportions : ndarray of shape (n_mixtures,)
        The source's proportion in each mixture.
    weights : csr_matrix of shape (n_mixtures, n_samples)
        Each sample's weight in each mixture.
    """
    proportions = np.repeat([0.0] * _BLANKS_PER_REPLICATE + list(SPIKE_PROPORTIONS), replicate_count)
    other_rows = np.flatnonzero(nodes != node)
    backgrounds = draw_mixture_weights(nodes[other_rows], len(proportions), rng, _MAX_BACKGROUND_SOURCES, 1)
    spikes = build_indicator_matrix(rng.choice(np.flatnonzero(nodes == node), len(proportions)), len(nodes))
    weights = sparse.diags(1 - proportions) @ backgrounds @ build_indicator_matrix(other_rows, len(nodes))
    return proportions, (weights + sparse.diags(proportions) @ spikes).tocsr()


def compute_detection_limit(proportions: np.ndarray, estimates: np.ndarray) -> dict[str, float]:
    """Bracket the proportion from which a source is detected in 80% of mixtures, with 5% false positives.

    Parameters
    ----------
    proportions : ndarray of shape (n_mixtures,)
        The source's true proportions: 0, or one of `SPIKE_PROPORTIONS`.
    estimates : ndarray of shape (n_mixtures,)
        Its estimated proportions. It is detected where these exceed the 95th percentile of the blanks'.

    Returns
    -------
    dict
        `detection_limit_lower` is the highest proportion that fails, or 0 if none does. `detection_limit` is the next
        one, or NaN if the highest fails. The dict is empty if there are too few blanks to measure a limit.
    """
    is_blank = proportions == 0
    if is_blank.sum() < _MIN_BLANK_COUNT or is_blank.all():
        return {}
    threshold = np.quantile(estimates[is_blank], 1 - _FALSE_POSITIVE_RATE, method="higher")
    rates = pd.Series(estimates[~is_blank] > threshold).groupby(proportions[~is_blank]).mean()
    lower = max(rates.index[rates < _DETECTION_RATE], default=0.0)
    return {"detection_limit": min(rates.index[rates.index > lower], default=np.nan), "detection_limit_lower": lower}


def find_least_detectable(biomes: pd.DataFrame) -> pd.Series | None:
    """Select the biome with the highest detection limit.

    Parameters
    ----------
    biomes : DataFrame
        One layer's rows of an evaluation's `biomes`.

    Returns
    -------
    Series or None
        Its row, in which `detection_limit` is NaN if it was never detected. None if no limit was measured.
    """
    measured = biomes[has_measured_limit(biomes)]
    return measured.iloc[measured["detection_limit"].fillna(np.inf).argmax()] if len(measured) else None


def has_measured_limit(biomes: pd.DataFrame) -> np.ndarray:
    """Test which biomes have a detection limit, or a limit above every tested proportion.

    Parameters
    ----------
    biomes : DataFrame of shape (n_biomes, n_columns)
        Rows of an evaluation's `biomes`. An evaluation without mixtures has no limit columns.

    Returns
    -------
    ndarray of bool, of shape (n_biomes,)
    """
    return biomes.reindex(columns=["detection_limit_lower"]).notna().to_numpy()[:, 0]
