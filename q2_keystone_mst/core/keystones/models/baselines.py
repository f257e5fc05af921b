"""Predictions that use no interactions, which a model is compared with."""

import numpy as np
import torch

from ...compute import split_range
from ...data.compositions import compute_bray_curtis
from ...data.tables import normalize_rows, replace_nonzero_values
from ..communities import Communities
from .optimizer import DecayingAdam

_STEP_COUNT = 50
_LEARNING_RATE = 0.15
_HUBER_DELTA = 0.02  # the relative error below which the loss is quadratic
_MAX_SAMPLE_COUNT = 5000  # that the optimization uses, evenly spaced
_NEIGHBOR_COUNT = 20


def fit_intercept_model(communities: Communities, is_training: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit the model with no interactions, softmax(intercepts) over the taxa present, by Bray-Curtis.

    Parameters
    ----------
    communities : Communities
    is_training : ndarray of shape (n_samples,)

    Returns
    -------
    intercepts : ndarray of shape (n_features,)
        Shifted so that the mean abundance of a taxon that is present is 1.
    unseen_intercept : float
        For a feature that no training sample has.
    """
    abundances = communities.to_sparse(communities.observed)
    occurrences = communities.present.T @ is_training.astype(np.float32)
    intercepts = np.log(np.maximum(abundances.T @ is_training / np.maximum(occurrences, 1), 1e-9))
    rows = np.flatnonzero(is_training)
    observed = abundances[rows[:: len(rows) // _MAX_SAMPLE_COUNT + 1]]
    present = replace_nonzero_values(observed, np.ones(observed.nnz))
    optimizer = DecayingAdam([torch.from_numpy(intercepts)], _LEARNING_RATE, _STEP_COUNT)
    for _ in range(_STEP_COUNT):
        weights = np.exp(intercepts)
        totals = present @ weights
        predicted = weights[observed.indices] / np.repeat(totals, np.diff(observed.indptr))
        # The derivative of a Huber loss. With the plain absolute error, rounding in the input could change the fit.
        slopes = np.clip((predicted - observed.data) / _HUBER_DELTA, -predicted, predicted)
        sample_slopes = np.add.reduceat(slopes, observed.indptr[:-1])
        gradient = np.bincount(observed.indices, slopes, len(weights)) - weights * (sample_slopes / totals @ present)
        optimizer.update([torch.from_numpy(gradient)])
    intercepts -= np.log(np.average(np.exp(intercepts), weights=occurrences))
    unseen_intercept = float(np.median(intercepts[occurrences == occurrences[occurrences > 0].min()]))
    return np.where(occurrences > 0, intercepts, unseen_intercept).astype(np.float32), unseen_intercept


def compute_nearest_neighbor_errors(
    communities: Communities, is_training: np.ndarray, held_out: np.ndarray
) -> np.ndarray:
    """Predict each taxon's mean abundance in the 20 training assemblages that are most similar by Jaccard index.

    Parameters
    ----------
    communities : Communities
    is_training : ndarray of shape (n_samples,)
    held_out : ndarray of shape (n_held_out,)
        Sample indices.

    Returns
    -------
    ndarray of shape (n_held_out,)
        The Bray-Curtis errors.
    """
    present = communities.present[held_out]
    richness = communities.richness
    neighbors = []
    for chunk in split_range(len(held_out), 2**24 // max(communities.present.shape)):
        intersections = (communities.present @ present[chunk].T.toarray()).T
        similarities = intersections / (richness[held_out[chunk], None] + richness - intersections)
        distances = torch.as_tensor(np.where(is_training, 1 - similarities, 2))
        neighbors.append(distances.topk(min(_NEIGHBOR_COUNT, is_training.sum()), largest=False).indices.numpy())
    observed = communities.to_sparse(communities.observed)
    totals = sum(observed[rows] for rows in np.vstack(neighbors).T)
    predicted = normalize_rows((present.multiply(totals) + present * 1e-9).tocsr())
    return np.ravel(compute_bray_curtis(predicted, observed[held_out]))
