"""Which taxa have enough samples with and without them to be tested."""

import numpy as np
from scipy import sparse

from ..config import INFERENCE
from ..models.log_linear.regression import Regression

TESTED = "tested"  # the status of a row that has a p-value
MIN_GROUP_COUNT = 5  # on each side of a contrast
COMMON_PREVALENCE = 0.1  # the minimum for the taxa that define the typical effect size


def classify_taxa(regression: Regression, mask: np.ndarray | None = None) -> np.ndarray:
    """Determine whether each taxon's effects can be tested.

    Parameters
    ----------
    regression : Regression
    mask : ndarray of shape (n_samples,), optional
        The samples to test in. By default, all.

    Returns
    -------
    ndarray of shape (n_taxa,)
        `TESTED`, or the reason that the taxon is untestable.
    """
    mask = np.ones(len(regression.present), bool) if mask is None else mask
    membership = regression.cluster_design.membership.multiply(mask).tocsr()
    groups_with, groups_without = (
        array.sum(axis=0) for array in compute_group_presence(membership, regression.present)
    )
    min_absence_count = 0 if regression.has_inoculum else INFERENCE.min_absence_fraction * mask.sum()
    absence_counts = mask.sum() - mask @ regression.present
    reasons = {
        "untestable: almost never absent": absence_counts < max(MIN_GROUP_COUNT, min_absence_count),
        "untestable: absent from too few groups": groups_without < MIN_GROUP_COUNT,
        "untestable: present in too few samples or groups": groups_with < MIN_GROUP_COUNT,
        "untestable: its presence follows the confounders": regression.find_confounded_taxa(),
    }
    return np.select(list(reasons.values()), list(reasons), TESTED).astype(object)


def compute_group_presence(membership: sparse.csr_matrix, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the independent groups that have a sample with each taxon, and those that have a sample without it.

    Parameters
    ----------
    membership : sparse matrix of shape (n_groups, n_samples)
    present : ndarray of shape (n_samples, n_taxa)

    Returns
    -------
    has_taxon, lacks_taxon : ndarray of shape (n_groups, n_taxa)
        0 or 1, as float32.
    """
    presence_counts = membership @ present
    absence_counts = membership.sum(axis=1).A - presence_counts
    return np.sign(presence_counts, out=presence_counts), np.sign(absence_counts, out=absence_counts)
