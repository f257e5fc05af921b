"""The training loop. It fits a batch of members at once: regularization strengths, folds or resamples."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ....compute import limit_threads, show_progress, split_range, to_tensor
from ....errors import InputError
from ....io.model_files import Arrays, add_key_prefix
from ....stats.randomness import create_rng
from ...communities import ABSENT_LOGIT, TaxonIndexer
from ...config import TRAINING
from ..log_linear.regression import Regression
from ..model import Hyperparameters
from ..optimizer import DecayingAdam
from ..registry import COVARIATE_WEIGHTS, MODEL_WEIGHTS
from ..training_data import Resample, TrainingSet
from .base import TaxonStatistics, Weights, get_network_class
from .effect_scales import compute_effect_scales

_CHECKPOINT_INTERVAL = 10
_TAXA_PER_THREAD = 128  # with fewer, waking a thread takes as long as its part of a product
_COVARIATE_PENALTY = 0.5  # L2


@dataclass(frozen=True)
class Member:
    """One of the fits that are trained together."""

    name: str  # seeds the initial parameters
    sample_weights: np.ndarray  # (n_samples,)
    regularization_strength: float
    intercepts: np.ndarray  # (n_features,)
    effect_scales: np.ndarray  # (n_taxa,)


class _TrainingTensors:
    """The samples as dense tensors, with the rare taxa pooled in the last column."""

    def __init__(self, indexer: TaxonIndexer, members: list[Member], device: torch.device) -> None:
        def stack(arrays: list[np.ndarray]) -> Tensor:
            return to_tensor(np.stack(arrays), device)

        communities = indexer.communities
        present = indexer.to_sparse(communities.present.data)
        observed = indexer.to_sparse(communities.observed.astype(np.float32))
        self.present = torch.as_tensor(indexer.to_dense(communities.present.data > 0), device=device)[None, :, :-1]
        self.observed = to_tensor(observed.toarray()[None], device)
        self.sample_weights = stack([member.sample_weights for member in members])
        self.rare_logits = stack([_pool_rare_taxa(indexer, member.intercepts) for member in members])[..., None]
        feature_indices = communities.features.get_indexer(indexer.taxa)
        # A taxon that these samples lack has index -1, and gets the lowest intercept.
        intercepts = [np.append(member.intercepts, member.intercepts.min())[feature_indices] for member in members]
        mean_weights = np.array([member.sample_weights / member.sample_weights.sum() for member in members], np.float32)
        self.statistics = TaxonStatistics(
            sample_count=len(communities),
            intercepts=stack(intercepts)[:, None],
            prevalence=to_tensor(mean_weights @ present, device)[:, None, :-1],
            mean_abundance=to_tensor(mean_weights @ observed, device)[:, None, :-1],
            effect_scales=stack([member.effect_scales for member in members])[:, None],
        )


def _pool_rare_taxa(indexer: TaxonIndexer, intercepts: np.ndarray) -> np.ndarray:
    """Return the log of the total abundance (n_samples,) of the rare taxa, with no interactions."""
    communities = indexer.communities
    totals = communities.present @ (np.exp(intercepts) * ~communities.features.isin(indexer.taxa))
    return np.where(totals > 0, np.log(np.maximum(totals, 1e-30)), ABSENT_LOGIT)


def to_composition(logits: Tensor, rare_logits: Tensor) -> Tensor:
    """Return the softmax of the modeled taxa's `logits` (B, R, k), followed by `rare_logits` (B, R or 1, K - k)."""
    if rare_logits.shape[-1]:
        logits = torch.cat([logits, rare_logits.expand(*logits.shape[:-1], -1)], -1)
    return logits.softmax(-1)


def train_network(
    method: str, indexer: TaxonIndexer, design: np.ndarray, members: list[Member], seed: int, device: torch.device
) -> Iterator[tuple[int, Weights]]:
    """Train by Adam, starting from the model with no interactions.

    Parameters
    ----------
    method : str
    indexer : TaxonIndexer
    design : ndarray of shape (n_samples, n_terms)
    members : list of Member
    seed : int
    device : torch.device

    Yields
    ------
    step : int
        Every multiple of `_CHECKPOINT_INTERVAL`, from 0.
    weights : dict of str to Tensor
        The moving average, with `members` on the first axis.
    """
    data = _TrainingTensors(indexer, members, device)
    network = get_network_class(method)(
        data.statistics, [create_rng(seed, "weights", member.name) for member in members]
    )
    schedule = network.get_schedule(indexer.taxon_count)
    sample_count, term_count = design.shape
    scaled_design = to_tensor(design, device) * TRAINING.covariate_gain
    coefficients = network.create_zero_parameter(term_count, indexer.taxon_count)
    parameters = [*network.parameters, coefficients] if term_count else network.parameters
    averages = [parameter.detach().clone() for parameter in parameters]
    optimizer = DecayingAdam(parameters, schedule.learning_rate, schedule.step_count)
    strengths = [member.regularization_strength / member.sample_weights.sum() for member in members]
    penalty_weights = to_tensor(strengths, device)[:, None, None]
    rng = create_rng(seed, "batches")
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
    minibatches = torch.as_tensor(_draw_minibatches(sample_count, schedule.step_count, rng), device=device)

    def take_step(rows: Tensor) -> None:
        logits = network.compute_training_logits(data.present.index_select(1, rows).float(), generator)
        if term_count:
            logits = logits + scaled_design[rows] @ coefficients
        predicted = to_composition(logits, data.rare_logits.index_select(1, rows))
        losses = network.compute_loss(predicted, data.observed.index_select(1, rows))
        loss = (losses * data.sample_weights.index_select(1, rows)).sum() / len(rows)
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, parameters)]
        with torch.no_grad():
            for gradient, parameter in zip(gradients, network.penalized_parameters):
                gradient.addcmul_(network.compute_penalty_gradient(parameter), penalty_weights)
            if term_count:
                gradients[-1].add_(coefficients, alpha=_COVARIATE_PENALTY / sample_count)
            optimizer.update(gradients)
            for average, parameter in zip(averages, parameters):
                average.lerp_(parameter, schedule.polyak_weight)

    for step in range(0, schedule.step_count + 1, _CHECKPOINT_INTERVAL):
        with limit_threads(indexer.taxon_count // _TAXA_PER_THREAD):
            for rows in minibatches[max(step - _CHECKPOINT_INTERVAL, 0) : step]:
                take_step(rows)
        weights = network.export_weights(averages[: len(network.parameters)])
        if term_count:
            weights[COVARIATE_WEIGHTS] = averages[-1] * TRAINING.covariate_gain
        yield step, weights


def _draw_minibatches(sample_count: int, step_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return sample indices (step_count, batch_size), with a new permutation for each epoch."""
    batch_size = min(sample_count, int(np.clip(sample_count / 32, 64, 256)))
    epochs = [rng.permutation(sample_count) for _ in range(step_count * batch_size // sample_count + 1)]
    return np.concatenate(epochs)[: step_count * batch_size].reshape(step_count, batch_size)


def count_concurrent_members(indexer: TaxonIndexer, device: torch.device) -> int:
    """Return the number of members whose weights fit near the cache, and whose data fit in memory."""
    weight_budget = 2**27 if device.type == "cuda" else 2**19
    cell_count = indexer.taxon_count * len(indexer.communities)
    return max(1, min(weight_budget // indexer.taxon_count**2, 2**26 // cell_count))


def fit_networks(
    hyperparameters: list[Hyperparameters],
    data: TrainingSet,
    resamples: list[Resample],
    seed: int,
    device: torch.device,
    regression: Regression | None = None,
) -> Arrays:
    """Train a member for each resample, with hyperparameters that have been chosen.

    Parameters
    ----------
    hyperparameters : list of Hyperparameters
        Of one network, or of each network of an average.
    data : TrainingSet
    resamples : list of Resample
    seed : int
    device : torch.device
    regression : Regression, optional
        The log-linear regression of `data`. By default it is fitted, if a network needs it.

    Returns
    -------
    dict of str to ndarray
        The weights, with `resamples` on the first axis.
    """
    effect_scales = np.ones(data.indexer.taxon_count)
    if any(get_network_class(network.method).uses_effect_scales for network in hyperparameters):
        effect_scales = compute_effect_scales(regression or Regression.fit(data.indexer, data.groups, device=device))
    fitted = []
    for network in hyperparameters:
        members = [
            Member(name, weights, network.regularization_strength * factor, data.intercepts, effect_scales)
            for name, weights, factor in resamples
        ]
        fitted.append(_fit_members(network, data, members, seed, device))
    if len(fitted) == 1:
        return fitted[0]
    model_weights = np.array([network.weight for network in hyperparameters], np.float32)
    joined = {MODEL_WEIGHTS: np.tile(model_weights, (len(resamples), 1, 1))}
    if data.design.shape[1]:
        joined[COVARIATE_WEIGHTS] = np.tensordot(model_weights, [arrays.pop(COVARIATE_WEIGHTS) for arrays in fitted], 1)
    for network, arrays in zip(hyperparameters, fitted):
        joined |= add_key_prefix(network.method, arrays)
    return joined


def _fit_members(
    network: Hyperparameters, data: TrainingSet, members: list[Member], seed: int, device: torch.device
) -> Arrays:
    parts = []
    chunks = split_range(len(members), count_concurrent_members(data.indexer, device))
    for chunk in show_progress(chunks, "Training"):
        checkpoints = train_network(network.method, data.indexer, data.design, members[chunk], seed, device)
        parts.append(next(weights for step, weights in checkpoints if step == network.best_step))
    arrays = {key: torch.cat([part[key] for part in parts]).cpu().numpy() for key in parts[0]}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise InputError(
            f"Training by method {network.method!r} diverged on this table. Try another `method` or `seed`."
        )
    return arrays
