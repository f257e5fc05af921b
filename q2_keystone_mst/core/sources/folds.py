"""Train-test splits that keep each group of samples on one side."""

from collections.abc import Iterator

import numpy as np

from ..stats.randomness import assign_folds

_FOLD_COUNT = 5


def generate_test_masks(labels: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Generate disjoint test sets of whole groups, each with about a fifth of every label's samples.

    Parameters
    ----------
    labels, groups : ndarray of shape (n_samples,)
    rng : Generator

    Yields
    ------
    ndarray of bool, of shape (n_samples,)
        A non-empty test set, whose complement contains every label.
    """
    folds = assign_folds(groups, _FOLD_COUNT, rng, labels)
    for fold in np.unique(folds)[::-1]:
        is_test = folds == fold
        for label in np.setdiff1d(labels, labels[~is_test]):
            is_test &= groups != groups[labels == label][0]
        if is_test.any():
            yield is_test
