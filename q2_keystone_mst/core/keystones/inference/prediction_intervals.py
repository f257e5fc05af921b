"""Prediction intervals from cross-validation errors, and each sample's distance from the training samples.

Folds hold out whole assemblages, because the communities that users predict are new ones.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.special import expit, logit

from ...compute import CPU, split_range
from ...data.tables import build_alignment_matrix, sum_rows
from ...data.wide_tables import concatenate_strata
from ...errors import InputError, format_count, format_ids
from ...stats.randomness import assign_folds, create_rng
from ..communities import Communities
from ..covariates import find_extrapolated
from ..models.habitats import AssemblyModel, iterate_habitats
from ..models.model import HabitatModel
from ..models.networks.training import fit_networks
from ..models.predictor import Predictor
from ..models.training_data import Resample, TrainingSet, build_training_set
from ..models.training_table import is_training_table
from ..scoring.prediction import Prediction
from .records import PredictedCommunities

_FOLD_COUNT = 5
_HELD_OUT_GROUP_COUNT = 150  # no more folds are fitted once this many assemblages or groups are held out
_WINDOW_COUNT = 21
_MIN_WINDOW_SIZE = 100
_MIN_ABUNDANCE = 1e-7  # keeps logits finite
_DISTANCE_QUANTILE = 0.95
_DISTANCE_BATCH_SIZE = 1000


def compute_prediction_intervals(
    prediction: Prediction, model: AssemblyModel, training: Communities, seed: int = 0, device: torch.device = CPU
) -> PredictedCommunities:
    """Compute 90% prediction intervals, and flag out-of-distribution samples.

    Parameters
    ----------
    prediction : Prediction
    model : AssemblyModel
    training : Communities
        The samples that `model` was fitted to.
    seed : int
    device : torch.device

    Returns
    -------
    PredictedCommunities
    """
    interval_tables = {}
    sample_tables = {}
    training_samples = {name: communities for name, _, communities in iterate_habitats(model, training)}
    for name in prediction.habitats.unique():
        habitat = model.habitats[name]
        data = _rebuild_training_set(habitat, training_samples.get(name))
        in_habitat = (prediction.habitats == name).to_numpy()
        present = prediction.present[in_habitat]
        samples = prediction.samples[in_habitat]
        rows, columns = present.sorted_indices().nonzero()
        abundances = prediction.relative_abundances[in_habitat][rows, columns].A1
        lower, upper = _compute_bounds(abundances, *_cross_validate(habitat, data, seed, device))
        lower = np.where(present.getnnz(axis=1)[rows] == 1, abundances, lower)
        ids = pd.DataFrame({"sample_id": samples[rows], "feature_id": prediction.features[columns]})
        interval_tables[name] = ids.assign(predicted=abundances, lower=lower, upper=upper)
        table = _find_nearest_samples(present, prediction.features, data, seed)
        table.loc[find_extrapolated(prediction.covariates.reindex(samples), habitat.covariates), "far"] = "yes"
        table["unmodelled_taxa"] = present @ ~prediction.features.isin(habitat.taxa)
        sample_tables[name] = table.assign(**{"sample-id": samples}, status="predicted")
    empty = pd.DataFrame({"sample-id": prediction.empty_samples, "status": "left out: the removal leaves nothing"})
    sample_table = pd.concat([concatenate_strata(sample_tables, "habitat"), empty]).set_index("sample-id").sort_index()
    return PredictedCommunities(concatenate_strata(interval_tables, "habitat"), sample_table)


def _rebuild_training_set(model: HabitatModel, communities: Communities | None) -> TrainingSet:
    """Check that `communities` are the model's training samples, and group those that share an assemblage."""
    sample_count = 0 if communities is None else (communities.richness > 1).sum()
    if communities is None or sample_count != model.fit.samples:
        raise InputError(
            f"The model was fitted to {format_count(model.fit.samples, 'sample')} of two or more taxa, and "
            f"`training_table` has {sample_count:,}. Give the table, and any `assemblages`, that it was fitted to."
        )
    communities = communities.drop_single_taxon_samples()
    if model.fit.designed not in (None, communities.has_inoculum):
        cause = "without `assemblages`. Leave them out" if communities.has_inoculum else "with `assemblages`. Give them"
        raise InputError(f"The model was fitted {cause} here too.")
    if not is_training_table(model, communities):
        raise InputError(
            f"`training_table` (samples {format_ids(communities.samples, 3)}) has other taxa or abundances than the "
            "table that the model was fitted to. Give that table, and any `assemblages`, unchanged."
        )
    data = build_training_set(model, communities, None)
    groups = communities.join_groups_by_assemblage(data.groups)
    if not groups.any():
        raise InputError(
            f"No assemblage can be held out, as the training samples ({format_ids(communities.samples)}) all have "
            "the same taxa, or share a group with one that has. Fit the model to more varied communities."
        )
    return replace(data, groups=groups)


def _cross_validate(
    model: HabitatModel, data: TrainingSet, seed: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """Return the predicted and the observed relative abundance of each taxon in each held-out sample."""
    folds = assign_folds(data.groups, _FOLD_COUNT, create_rng(seed, "new assemblages"))
    fold_count = min(folds.max() + 1, math.ceil(_FOLD_COUNT * _HELD_OUT_GROUP_COUNT / (data.groups.max() + 1)))
    resamples = [Resample("all", 1.0 * (folds != fold)) for fold in range(fold_count)]
    weights = fit_networks(model.hyperparameters, data, resamples, seed, device)
    refitted = replace(model, method=model.composition_method, weights=weights)
    held_out = [data.indexer.communities.take(folds == fold) for fold in range(fold_count)]
    predicted = [Predictor(refitted, communities, device).predict(fold) for fold, communities in enumerate(held_out)]
    return np.concatenate(predicted), np.concatenate([communities.observed for communities in held_out])


def _compute_bounds(queries: np.ndarray, predicted: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add to each query the 5th and 95th percentiles of the logit errors of similar held-out predictions."""
    query_logits, predicted_logits, observed_logits = (
        logit(abundances.clip(_MIN_ABUNDANCE, 1 - _MIN_ABUNDANCE)) for abundances in (queries, predicted, observed)
    )
    order = np.argsort(predicted_logits, kind="stable")
    errors = (observed_logits - predicted_logits)[order]
    window_size = min(len(errors), max(_MIN_WINDOW_SIZE, len(errors) // _WINDOW_COUNT))
    starts = np.linspace(0, len(errors) - window_size, _WINDOW_COUNT).astype(int)
    centers = predicted_logits[order][starts + window_size // 2]
    quantiles = np.quantile(errors[starts[:, None] + np.arange(window_size)], [0.05, 0.95], axis=1)
    lower, upper = (expit(query_logits + np.interp(query_logits, centers, quantile)) for quantile in quantiles)
    return np.minimum(lower, queries), np.maximum(upper, queries)


def _find_nearest_samples(present: sparse.csr_matrix, features: pd.Index, data: TrainingSet, seed: int) -> pd.DataFrame:
    """Return each row's nearest training sample, and whether the row is unusually distant or richer than them all."""
    training = data.indexer.communities

    def compute_hamming_distances(aligned: sparse.csr_matrix, richness: np.ndarray) -> np.ndarray:
        return richness[:, None] + training.richness - 2.0 * (aligned @ training.present.T).toarray()

    subsample = create_rng(seed, "distances").permutation(len(training))[:_DISTANCE_BATCH_SIZE]
    distances = compute_hamming_distances(training.present[subsample], training.richness[subsample])
    distances[data.groups[subsample, None] == data.groups] = np.inf
    threshold = np.quantile(distances.min(axis=1), _DISTANCE_QUANTILE, method="higher")
    aligned = present @ build_alignment_matrix(features, training.features)
    richness = sum_rows(present)
    nearest, min_distances = np.empty((2, len(richness)), int)
    for rows in split_range(len(richness), _DISTANCE_BATCH_SIZE):
        distances = compute_hamming_distances(aligned[rows], richness[rows])
        nearest[rows] = distances.argmin(axis=1)
        min_distances[rows] = distances.min(axis=1)
    is_distant = (min_distances > threshold) | (richness > training.richness.max())
    table = pd.DataFrame({"far": np.where(is_distant, "yes", "no"), "nearest_sample": training.samples[nearest]})
    return table.assign(taxa_differing=min_distances, usual_difference=threshold)
