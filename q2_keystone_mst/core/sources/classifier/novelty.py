"""Detection of samples that resemble none of the reference's biomes.

A softmax always prefers some biome, even for taxa drawn at random, so a call also needs an absolute measure of fit.
"""

import numpy as np

from ...data.tables import build_indicator_matrix, normalize_rows
from ..sinks import Sinks

_SMOOTHING = 0.1  # weight of the uniform distribution in each biome's profile, for taxa that the profile lacks


def compute_log_likelihood_ratios(sinks: Sinks) -> np.ndarray:
    """Compare each sample's best-fitting biome with a uniform distribution over the model's taxa.

    Both are multinomial models of square-root relative abundances, as in unmixing.

    Parameters
    ----------
    sinks : Sinks
        Matched to a reference model, whose columns are all taxa.

    Returns
    -------
    ndarray of shape (n_samples,)
        The mean log-likelihood ratio. It is negative if taxa drawn at random fit better than every biome.
    """
    model = sinks.model
    components = normalize_rows(model.profiles.relative_abundances.sqrt())
    aggregation = build_indicator_matrix(model.profiles.source_indices, len(model.sources)).T
    biome_profiles = normalize_rows((aggregation @ components).tocsr()).toarray()
    log_ratios = np.log((1 - _SMOOTHING) * biome_profiles * biome_profiles.shape[1] + _SMOOTHING)
    samples = normalize_rows((sinks.table.values @ model.encoder.build_column_matrix(sinks.matching)).sqrt())
    return (samples @ log_ratios.T).max(axis=1)
