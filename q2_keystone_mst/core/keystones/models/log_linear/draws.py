"""Ensemble members of a log-linear model, as draws from the posterior of its effects."""

from collections.abc import Sequence

import numpy as np
import torch

from ....compute import CPU, to_tensor
from ....stats.randomness import create_rng
from ...config import REGRESSION
from .estimates import EffectEstimates
from .shrinkage import iterate_posteriors, unpack_prior_weights


def draw_effects(fitted: EffectEstimates, indices: range, seed: int, device: torch.device = CPU) -> np.ndarray:
    """Draw the effects of ensemble members. A member depends only on its index and `seed`.

    Parameters
    ----------
    fitted : EffectEstimates
    indices : range
        Indices of the members.
    seed : int
    device : torch.device

    Returns
    -------
    ndarray of shape (n_members, n_taxa, n_taxa)
    """
    rngs = [create_rng(seed, "posterior", index) for index in indices]
    draws = draw_from_posterior(
        fitted.estimates, fitted.variances, unpack_prior_weights(fitted.prior_weights), rngs, device
    )
    taxa = np.arange(len(fitted.estimates))
    draws[:, taxa, taxa] = 0
    return draws


def draw_from_posterior(
    estimates: np.ndarray,
    variances: np.ndarray,
    prior_weights: np.ndarray,
    rngs: Sequence[np.random.Generator],
    device: torch.device = CPU,
) -> np.ndarray:
    """Draw effects, and multiply each source's by a log-normal factor that stands for model error.

    Random numbers come from the host, so they are the same on every device. Source i and target j use number i + j
    of a sequence. The numbers within a row or a column are thus independent, and a draw needs only O(n_taxa) of them.

    Parameters
    ----------
    estimates, variances : ndarray of shape (n_sources, n_targets)
        Unbiased estimates of the effects, and their sampling variances.
    prior_weights : ndarray of shape (n_probabilities, n_slabs)
    rngs : sequence of Generator
        One for each draw.
    device : torch.device

    Returns
    -------
    ndarray of shape (n_draws, n_sources, n_targets)
    """
    source_count, target_count = estimates.shape
    sequence_length = source_count + target_count - 1
    factors = to_tensor(np.array([rng.lognormal(0, REGRESSION.model_error, source_count) for rng in rngs]), device)
    prior_uniforms = to_tensor(np.array([rng.random(source_count) for rng in rngs]), device)
    uniforms = to_tensor(np.array([rng.random(sequence_length) for rng in rngs]), device).unfold(1, target_count, 1)
    normals = to_tensor(np.array([rng.normal(size=sequence_length) for rng in rngs]), device).unfold(1, target_count, 1)
    draws = torch.empty(normals.shape, device=device)
    tensors = (to_tensor(array, device) for array in (estimates, variances, prior_weights))
    for sources, posterior in iterate_posteriors(*tensors):
        draws[:, sources] = posterior.draw(prior_uniforms[:, sources], uniforms[:, sources], normals[:, sources])
    return draws.mul_(factors[..., None]).cpu().numpy()
