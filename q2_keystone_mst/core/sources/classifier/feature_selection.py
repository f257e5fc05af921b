"""Selection of the encoder's columns that are network inputs."""

import numpy as np
import torch
from scipy import sparse

from ...data.tables import sum_columns
from ..features.encoder import FeatureEncoder

_THRESHOLD = 0.001  # C in Zha et al. 2022: a column's minimum value, relative to the mean of its rank


def get_candidate_columns(encoder: FeatureEncoder) -> np.ndarray:
    """List the taxon and single-ID columns. ID pools are defined by training samples, and would leak their labels.

    Parameters
    ----------
    encoder : FeatureEncoder

    Returns
    -------
    ndarray of shape (n_candidates,)
    """
    return np.arange(len(encoder.taxa) + encoder.named_id_count)


def select_abundant_columns(
    inputs: sparse.csr_matrix, weights: np.ndarray, candidates: np.ndarray, max_count: int
) -> np.ndarray:
    """Select the candidate columns with the largest weighted means.

    Parameters
    ----------
    inputs : csr_matrix of shape (n_samples, n_columns)
    weights : ndarray of shape (n_samples,)
    candidates : ndarray of shape (n_candidates,)
    max_count : int

    Returns
    -------
    ndarray of shape (min(max_count, n_candidates),)
        Sorted column indices.
    """
    means = (weights.astype(np.float32) @ inputs)[candidates] / weights.sum()
    return np.sort(candidates[np.argsort(-means.round(5), kind="stable")[:max_count]])


def select_features(encoder: FeatureEncoder, inputs: sparse.csr_matrix, labels: np.ndarray, seed: int) -> np.ndarray:
    """Filter the candidate columns by abundance and then by random forest importance, as ONN4MST_FS does.

    Parameters
    ----------
    encoder : FeatureEncoder
    inputs : csr_matrix of shape (n_samples, n_columns)
        The result of `compute_network_inputs`.
    labels : ndarray of shape (n_samples,)
    seed : int

    Returns
    -------
    ndarray of shape (n_selected,)
        Sorted column indices.
    """
    from sklearn.ensemble import RandomForestClassifier

    column_ranks = np.pad(encoder.taxa.ancestry.getnnz(axis=1), (0, encoder.named_id_count))

    def filter_columns(columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        ranks = column_ranks[columns]
        return columns[values >= _THRESHOLD * np.bincount(ranks, values)[ranks] / np.bincount(ranks)[ranks]]

    columns = get_candidate_columns(encoder)
    columns = filter_columns(columns, sum_columns(inputs.power(4))[columns])
    forest = RandomForestClassifier(max_depth=10, random_state=seed, n_jobs=torch.get_num_threads())
    return filter_columns(columns, forest.fit(inputs[:, columns], labels).feature_importances_)
