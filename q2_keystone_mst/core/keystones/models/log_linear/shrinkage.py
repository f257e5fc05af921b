"""Empirical Bayes shrinkage of each source taxon's effects.

A source's effects share a spike-and-slab prior: each is 0, or with an inclusion probability is drawn from a slab. A
slab is an equal mixture of two normals at plus and minus a location. It is normal if that location is 0, and otherwise
bimodal, for effects of similar size. The posterior averages over a grid of such priors, weighted by the marginal
likelihood of the source's estimates and by prior weights that are learned from all sources.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from ....compute import get_chunk_size, split_range, to_tensor
from ...config import REGRESSION

# The stored prior weights refer to this grid, so it belongs to the model format and not to the configuration. The
# format has a normal and a bimodal slab for each of 22 scales. Those that data can hardly distinguish share one slab.
INCLUSION_PROBABILITIES = np.array([1, 0.5, 0.25, 0.125])
_SCALES = np.geomspace(0.04, 3.2, 22)
SLAB_LOCATIONS = np.r_[np.zeros(8), _SCALES[11:]]
SLAB_DEVIATIONS = np.r_[_SCALES[::3], _SCALES[11:] / 4]
_SLAB_INDICES = np.r_[np.arange(1, 23) // 3, np.arange(1, 12) // 3, np.arange(8, 19)]  # of each stored slab
_STORED_MEMBERSHIP = np.eye(len(SLAB_LOCATIONS))[_SLAB_INDICES]
INITIAL_WEIGHTS = np.tile(_STORED_MEMBERSHIP.mean(axis=0), (4, 1)) / 4


def pack_prior_weights(weights: np.ndarray) -> np.ndarray:
    """Convert prior weights (n_probabilities, n_slabs) to the vector that a model stores."""
    return (weights / _STORED_MEMBERSHIP.sum(axis=0))[:, _SLAB_INDICES].ravel()


def unpack_prior_weights(stored: np.ndarray) -> np.ndarray:
    """Convert the vector that a model stores to prior weights (n_probabilities, n_slabs)."""
    return stored.reshape(len(INCLUSION_PROBABILITIES), -1) @ _STORED_MEMBERSHIP


@cache
def _get_grid(device: torch.device) -> list[Tensor]:
    """Return the inclusion probabilities, the slabs' locations and the slabs' variances, with two trailing axes."""
    arrays = (INCLUSION_PROBABILITIES, SLAB_LOCATIONS, SLAB_DEVIATIONS**2)
    return [to_tensor(array[:, None, None], device) for array in arrays]


class Posterior:
    """Posterior distribution of the effects of several sources.

    Parameters
    ----------
    estimates : Tensor of shape (n_sources, n_targets)
        Unbiased estimates of the effects.
    variances : Tensor of shape (n_sources, n_targets)
        Their sampling variances.
    prior_weights : Tensor of shape (n_probabilities, n_slabs)

    Attributes
    ----------
    weights : Tensor of shape (n_probabilities, n_slabs, n_sources)
        Posterior probability of each prior.
    """

    def __init__(self, estimates: Tensor, variances: Tensor, prior_weights: Tensor) -> None:
        self._estimates = estimates
        self._variances = variances
        self._inclusion, locations, slab_variances = _get_grid(estimates.device)
        magnitudes = estimates.abs()
        precisions = (slab_variances + variances).reciprocal_()
        # Given a slab and one of its modes, an effect is normal with mean shrinkage * estimate ± offset.
        self._shrinkage = slab_variances * precisions
        self._offsets = (1 - self._shrinkage).mul_(locations)
        self._near_mode_probabilities = (2 * locations * magnitudes).mul_(precisions).sigmoid_()
        # Exponents are relative to the widest slab's and bounded, so that float32 does not underflow.
        reference = estimates**2 / (2 * (variances + SLAB_DEVIATIONS.max() ** 2))
        exponents = torch.addcmul(reference, (magnitudes - locations).square_(), precisions, value=-0.5)
        self._slab_likelihoods = exponents.clamp_(-40, 40).exp_().mul_(precisions.sqrt_())
        self._slab_likelihoods.div_(self._near_mode_probabilities).mul_(0.5)
        spike_log_likelihoods = reference - (estimates**2 / variances + variances.log()) / 2
        inclusion = self._inclusion[..., None]
        spike_terms = (1 - inclusion) * spike_log_likelihoods.clamp(min=-60).exp()
        self._marginals = torch.addcmul(spike_terms, inclusion, self._slab_likelihoods)
        log_joint = self._marginals.log().sum(dim=3) + prior_weights.log()[..., None]
        self.weights = log_joint.flatten(0, 1).softmax(dim=0).view_as(log_joint)

    def compute_moments(self) -> tuple[Tensor, Tensor]:
        """Compute the posterior means and variances, each of shape (n_sources, n_targets)."""
        weights = torch.threshold(self.weights, 1e-6, 0) * self._inclusion  # subnormal numbers are slow
        probabilities = (weights[..., None] / self._marginals).sum(dim=0).mul_(self._slab_likelihoods)
        mean_offsets = (2 * self._near_mode_probabilities).sub_(1).mul_(self._offsets)
        slab_means = torch.addcmul(mean_offsets, self._shrinkage, self._estimates.abs())
        slab_squares = (self._shrinkage * self._variances).addcmul_(slab_means, slab_means)
        slab_squares.addcmul_(self._offsets, self._offsets).addcmul_(mean_offsets, mean_offsets, value=-1)
        means = slab_means.mul_(probabilities).sum(dim=0) * self._estimates.sign()
        return means, (slab_squares.mul_(probabilities).sum(dim=0) - means**2).clamp_(min=0)

    def draw(self, prior_uniforms: Tensor, uniforms: Tensor, normals: Tensor) -> Tensor:
        """Transform random numbers into draws from the posterior.

        Parameters
        ----------
        prior_uniforms : Tensor of shape (n_draws, n_sources)
        uniforms, normals : Tensor of shape (n_draws, n_sources, n_targets)

        Returns
        -------
        Tensor of shape (n_draws, n_sources, n_targets)
        """
        cumulative_weights = self.weights.flatten(0, 1).cumsum(dim=0)
        priors = (cumulative_weights[:-1] < prior_uniforms[:, None]).sum(dim=1)
        inclusions = priors // len(SLAB_LOCATIONS)
        slabs = priors % len(SLAB_LOCATIONS)
        sources = torch.arange(priors.shape[1], device=priors.device)
        slab_probabilities = self._inclusion[inclusions, 0] * self._slab_likelihoods[slabs, sources]
        slab_probabilities /= self._marginals[inclusions, slabs, sources]
        is_near_mode = uniforms < slab_probabilities * self._near_mode_probabilities[slabs, sources]
        offsets = self._offsets[slabs, sources].copysign_(self._estimates) * (2.0 * is_near_mode - 1)
        shrinkage = self._shrinkage[slabs, sources]
        effects = shrinkage * self._estimates + offsets + (shrinkage * self._variances).sqrt_() * normals
        return effects * (uniforms < slab_probabilities)


def iterate_posteriors(
    estimates: Tensor, variances: Tensor, prior_weights: Tensor
) -> Iterator[tuple[slice, Posterior]]:
    """Yield chunks of sources, each with its `Posterior`. The parameters are those of that class."""
    chunk_size = get_chunk_size(estimates.device) // (len(SLAB_LOCATIONS) * estimates.shape[1])
    for sources in split_range(len(estimates), chunk_size):
        yield sources, Posterior(estimates[sources], variances[sources], prior_weights)


def rescale_posterior_means(means: np.ndarray, variances: np.ndarray, target_weights: np.ndarray) -> np.ndarray:
    """Scale each source's mean effects up to their posterior root mean square (constrained Bayes; Louis 1984).

    Keystoneness is a norm of the effects, and the norm of the mean is less than the mean of the norm.

    Parameters
    ----------
    means, variances : ndarray of shape (n_sources, n_targets)
        Posterior moments.
    target_weights : ndarray of shape (n_targets,)

    Returns
    -------
    ndarray of shape (n_sources, n_targets)
    """
    factors = np.sqrt(1 + (variances @ target_weights) / np.maximum(means**2 @ target_weights, 1e-20))
    return (means * np.minimum(factors, REGRESSION.max_rescaling)[:, None]).astype(np.float32)
