"""Reproducible random number generators and cross-validation folds."""

import warnings
import zlib
from typing import Any

import numpy as np
import pandas as pd

_MAX_GROUPS_PER_FOLD = 10  # of one class, in stratified folds


def create_rng(seed: int, *stream_key: str | int) -> np.random.Generator:
    """Create an independent generator for each `stream_key`, so that no result depends on execution order."""
    return np.random.default_rng([seed, *(zlib.crc32(str(part).encode()) for part in stream_key)])


def encode_groups(groups: pd.Series | None, sample_count: int) -> np.ndarray:
    """Encode group labels as integers, in sorted order.

    Parameters
    ----------
    groups : Series of shape (sample_count,) or None
        If None, each sample is a separate group.
    sample_count : int

    Returns
    -------
    ndarray of int, of shape (sample_count,)
    """
    return np.arange(sample_count) if groups is None else pd.factorize(groups, sort=True)[0]


def assign_folds(
    groups: np.ndarray, fold_count: int, rng: np.random.Generator, strata: np.ndarray | None = None
) -> np.ndarray:
    """Assign whole groups to cross-validation folds of similar size and composition.

    Parameters
    ----------
    groups : ndarray of shape (n_samples,)
        Group labels.
    fold_count : int
        Number of folds. It is reduced to the number of groups if there are fewer.
    rng : Generator
    strata : ndarray of shape (n_samples,), optional
        Class labels to balance across the folds.

    Returns
    -------
    ndarray of int, of shape (n_samples,)
        Fold indices. No fold is empty, and the assignment does not depend on the order of the samples.
    """
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    labels, codes = np.unique(groups, return_inverse=True)
    fold_count = min(fold_count, len(labels))
    if fold_count < 2:
        return np.zeros(len(codes), int)
    # The splitters break ties by group label, so relabelling shuffles. GroupKFold has no `shuffle` before version 1.6.
    codes = rng.permutation(len(labels))[codes]
    if strata is not None:
        _, classes, class_sizes = np.unique(strata, return_inverse=True, return_counts=True)
        if len(class_sizes) > 1 and class_sizes.max() >= fold_count:
            merged_codes = _merge_groups(codes, classes, _MAX_GROUPS_PER_FOLD * fold_count)
            folds = _apply_splitter(StratifiedGroupKFold(fold_count), classes, merged_codes)
            if len(np.unique(folds)) == fold_count:  # StratifiedGroupKFold can leave a fold empty
                return folds
    return _apply_splitter(GroupKFold(fold_count), None, codes)


def _merge_groups(codes: np.ndarray, classes: np.ndarray, max_group_count: int) -> np.ndarray:
    """Merge each class's groups into at most `max_group_count`: StratifiedGroupKFold loops over groups in Python."""
    groups = pd.DataFrame({"class": classes}).groupby(codes).min()
    groups["bin"] = groups.groupby("class").cumcount() % max_group_count
    return groups.groupby(["class", "bin"], sort=False).ngroup().to_numpy()[codes]


def _apply_splitter(splitter: Any, classes: np.ndarray | None, codes: np.ndarray) -> np.ndarray:
    folds = np.empty(len(codes), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        for fold, (_, test_indices) in enumerate(splitter.split(codes, classes, codes)):
            folds[test_indices] = fold
    return folds
