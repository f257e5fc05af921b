"""Methods that predict a removal by applying a composition network to the smaller assemblage.

`KeystoneMethod` documents the parameters and shapes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ....compute import get_chunk_size, normalize_, split_range, to_tensor
from ....io.model_files import Arrays, select_key_prefix
from ...communities import Communities
from ..batches import Removals, SampleBatch
from ..fit_record import RESOLUTION
from ..log_linear.regression import Regression
from ..model import HabitatModel
from ..networks.base import Weights, compute_log_mask, get_network_class
from ..networks.training import fit_networks, to_composition
from ..registry import COVARIATE_WEIGHTS, METHODS, MODEL_WEIGHTS
from ..responses import sum_responses
from ..training_data import Resample, TrainingSet, build_training_set, draw_resample

_MIN_CHUNK_ROWS = 256  # smaller products run below the processor's peak rate
_PSEUDOCOUNT = 1e-5  # for a taxon that a removal drives to extinction


class NetworkMethod:
    """One composition network."""

    def __init__(self, model: HabitatModel, device: torch.device) -> None:
        self._model = model
        self._device = device
        self._weights = {key: to_tensor(array, device) for key, array in model.weights.items()}

    def fit(self, data: TrainingSet, regression: Regression, seed: int) -> HabitatModel:
        """Train on all samples."""
        resamples = [Resample("all", np.ones(len(data.groups)))]
        weights = fit_networks(self._model.hyperparameters, data, resamples, seed, self._device, regression)
        return replace(self._model, weights=weights)

    def fit_members(self, communities: Communities, groups: pd.Series | None, indices: range, seed: int) -> Arrays:
        """Train on bootstrap resamples of the groups."""
        data = build_training_set(self._model, communities.drop_single_taxon_samples(), groups)
        resamples = [draw_resample(data.groups, index, seed) for index in indices]
        return fit_networks(self._model.hyperparameters, data, resamples, seed, self._device)

    def predict(self, batch: SampleBatch, member: int = 0) -> Tensor:
        """Apply the network to each assemblage."""
        return self._compose(batch, self._gather_weights(batch, member), batch.present, batch.rare_logits)

    def predict_changes(self, batch: SampleBatch, is_added: Tensor, is_kept: Tensor) -> Tensor:
        """Apply the network to each final assemblage."""
        return self.predict_without(batch, is_kept)

    def predict_without(self, batch: SampleBatch, is_kept: Tensor) -> Tensor:
        """Apply the network to the taxa that are kept."""
        present = is_kept[..., : batch.modeled_width] * batch.present
        rare_logits = batch.rare_logits + compute_log_mask(is_kept[..., batch.modeled_width :])
        return self._compose(batch, self._gather_weights(batch, 0), present, rare_logits)

    def predict_removals(self, batch: SampleBatch, null: str = "predicted", member: int = 0) -> Iterator[Removals]:
        """Apply the network to each leave-one-out assemblage."""
        weights = self._gather_weights(batch, member)
        chunk_rows = max(_MIN_CHUNK_ROWS, get_chunk_size(self._device) // batch.nonzero_indices.size)
        for removed in split_range(batch.max_modeled_count, chunk_rows):
            is_kept = batch.build_leave_one_out_mask(removed)
            present = is_kept[..., : batch.modeled_width] * batch.present
            compositions = self._compose(batch, weights, present, batch.rare_logits)
            intact = compositions[:, -1:]
            # The lower bound keeps the null defined where one taxon is predicted to be the whole sample.
            start = intact.clamp(min=1e-30) if null == "predicted" else batch.observed
            yield Removals(removed, compositions[:, :-1], normalize_(start * is_kept[:, :-1]), intact)

    def compute_mean_effects(self, batches: Iterable[SampleBatch]) -> np.ndarray:
        """Average over the samples that have both taxa."""

        def compute_log_ratios(batch: SampleBatch) -> Iterator[Tensor]:
            for removals in self.predict_removals(batch):
                yield ((removals.null + _PSEUDOCOUNT) / (removals.after + _PSEUDOCOUNT)).log()

        sums, counts = sum_responses(batches, compute_log_ratios, len(self._model.taxa))
        means = sums / np.where(counts > 0, counts, np.nan)
        return np.where(np.abs(means) < 10 * RESOLUTION, 0, means)

    def has_effects(self, null: str) -> bool:
        """Return False for an untrained network, which is the model with no interactions."""
        return null != "predicted" or any(network.best_step for network in self._model.hyperparameters)

    def _gather_weights(self, batch: SampleBatch, member: int) -> Weights:
        stored_axes = METHODS[self._model.method].axes
        weights = {key: batch.gather(self._weights[key][member], axes) for key, axes in stored_axes.items()}
        if COVARIATE_WEIGHTS in self._weights:
            coefficients = batch.gather(self._weights[COVARIATE_WEIGHTS][member], ("terms", "taxa"))
            weights[COVARIATE_WEIGHTS] = batch.design @ coefficients
        return weights

    def _compose(self, batch: SampleBatch, weights: Weights, present: Tensor, rare_logits: Tensor) -> Tensor:
        if not batch.modeled_width:
            return rare_logits.softmax(-1)
        logits = self._compute_logits(weights, present)
        if COVARIATE_WEIGHTS in weights:
            logits = logits + weights[COVARIATE_WEIGHTS]
        return to_composition(logits, rare_logits)

    def _compute_logits(self, weights: Weights, present: Tensor) -> Tensor:
        return get_network_class(self._model.method).compute_logits(weights, present, self._model.solver_steps)


class AverageMethod(NetworkMethod):
    """The weighted mean of several networks' compositions."""

    def _compute_logits(self, weights: Weights, present: Tensor) -> Tensor:
        network_logits = []
        for method in METHODS[self._model.method].networks:
            network = get_network_class(method)
            solver_steps = self._model.solver_steps if network.is_ode else network.solver_steps
            network_logits.append(network.compute_logits(select_key_prefix(method, weights), present, solver_steps))
        logits = torch.stack(network_logits, dim=-1)
        model_weights = weights[MODEL_WEIGHTS][:, :, None]
        log_totals = logits.logsumexp(-2, keepdim=True)
        log_mean = (logits - log_totals + model_weights.clamp(min=1e-30).log()).logsumexp(-1)
        # The mean log total sets the abundance of the modeled taxa relative to the rare ones.
        return log_mean + (log_totals * model_weights).sum(-1)
