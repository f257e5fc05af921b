"""The samples that networks are trained on, and their resamples."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...stats.groups import join_groups
from ...stats.randomness import create_rng
from ..communities import Communities, TaxonIndexer
from ..config import TRAINING
from .model import HabitatModel


@dataclass(frozen=True)
class TrainingSet:
    """Communities with what a network needs beside them."""

    indexer: TaxonIndexer
    groups: np.ndarray  # (n_samples,)
    intercepts: np.ndarray  # (n_features,) of the communities
    design: np.ndarray  # (n_samples, n_terms) of the covariates


class Resample(NamedTuple):
    """The weights of the samples in one fit."""

    name: str  # seeds the initial parameters
    sample_weights: np.ndarray  # (n_samples,)
    regularization_factor: float = 1.0


def build_training_set(model: HabitatModel, communities: Communities, groups: pd.Series | None) -> TrainingSet:
    """Prepare the training samples of `model` for a refit. `groups` defaults to those that it was fitted with."""
    group_indices = communities.encode_groups(model.get_groups(communities.samples, groups))
    if model.clusters:
        group_indices = merge_clusters(group_indices, np.array(model.clusters))
    indexer = TaxonIndexer(communities.replace_covariates(model.covariates), model.taxa)
    intercepts = model.get_intercepts(communities.features)
    return TrainingSet(indexer, group_indices, intercepts, model.build_design(communities.covariates))


def merge_clusters(groups: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """Merge the `groups` (n_samples,) that share one of the `clusters` (n_samples,), unless only one would remain."""
    merged = join_groups(groups, clusters)
    return merged if merged.any() else groups


def draw_resample(groups: np.ndarray, member_index: int, seed: int) -> Resample:
    """Draw a bootstrap resample of `groups` (n_samples,), which depends only on `member_index` and `seed`."""
    rng = create_rng(seed, "resample", member_index)
    group_count = groups.max() + 1
    weights = np.bincount(rng.integers(group_count, size=group_count), minlength=group_count)[groups]
    regularization_factor = TRAINING.bootstrap_regularization_range ** rng.uniform(-1, 1)
    return Resample(f"resample {member_index}", weights / weights.mean(), regularization_factor)
