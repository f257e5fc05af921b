"""Temperature scaling of the network's probabilities, fitted on held-out samples.

A network fits even random labels, and is then overconfident on new samples. Scaling its log probabilities corrects
that, and preserves the order of a sample's sources.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

_MIN_PROBABILITY = 1e-30  # smaller float32 values may have underflowed to zero


def scale_probabilities(probabilities: np.ndarray, inverse_temperature: float) -> np.ndarray:
    """Raise probabilities to a power, and normalise each row.

    Parameters
    ----------
    probabilities : ndarray of shape (n_samples, n_sources)
        The network's output.
    inverse_temperature : float
        The power: 1 changes nothing, and 0 gives every source the same probability.

    Returns
    -------
    ndarray of shape (n_samples, n_sources)
    """
    powers = probabilities.clip(min=_MIN_PROBABILITY) ** inverse_temperature
    return powers / powers.sum(axis=1, keepdims=True)


def fit_inverse_temperature(probabilities: np.ndarray, source_indices: np.ndarray) -> float:
    """Find the inverse temperature that minimises the held-out cross-entropy.

    As in Platt scaling, the labels are smoothed by Laplace's rule: n correct predictions of n justify a probability of
    (n + 1) / (n + 2), and no more.

    Parameters
    ----------
    probabilities : ndarray of shape (n_samples, n_sources)
        The network's output for samples that it was not trained on.
    source_indices : ndarray of shape (n_samples,)
        Each sample's true source.

    Returns
    -------
    float
        Between 0 and 1, so that scaling never makes the network more confident.
    """
    sample_count, source_count = probabilities.shape
    if source_count == 1:
        return 1.0
    is_true = source_indices[:, None] == np.arange(source_count)
    targets = np.where(is_true, sample_count + 1, 1 / (source_count - 1)) / (sample_count + 2)
    logits = np.log(probabilities.astype(float).clip(min=_MIN_PROBABILITY))
    result = minimize_scalar(lambda scale: -(targets * log_softmax(scale * logits, axis=1)).sum(), bounds=(0, 1))
    return float(result.x)
