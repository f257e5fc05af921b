"""The log-linear method: a regression predicts removals, and an MLP predicts compositions from presence.

`KeystoneMethod` documents the parameters and shapes.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ....compute import to_tensor
from ....io.model_files import Arrays
from ...communities import Communities
from ..batches import Removals, SampleBatch
from ..log_linear.draws import draw_effects
from ..log_linear.regression import Regression
from ..log_linear.removal import compute_fold_changes, shift_composition
from ..model import HabitatModel
from ..training_data import TrainingSet
from .network import NetworkMethod

_SQUARE = ("taxa", "taxa")


class LogLinearMethod:
    """Effects act on the observed sample, as whatever else shaped it is the same with and without a taxon."""

    def __init__(self, model: HabitatModel, device: torch.device) -> None:
        self._model = model
        self._device = device
        network_model = replace(model, method=model.composition_method, weights=model.composition_weights)
        self._network = NetworkMethod(network_model, device)

    @cached_property
    def _effects(self) -> Tensor:
        return to_tensor(self._model.weights["effects"], self._device)

    @cached_property
    def _removal_fold_changes(self) -> Tensor:
        return compute_fold_changes(-self._effects, 1 - torch.eye(len(self._model.taxa), device=self._device))

    def fit(self, data: TrainingSet, regression: Regression, seed: int) -> HabitatModel:
        """Store the regression's effects, and train the MLP."""
        return replace(
            self._model,
            weights={"effects": regression.compute_effects()[None]},
            composition_weights=self._network.fit(data, regression, seed).weights,
            regression=regression.get_estimates(),
            fit=replace(self._model.fit, gradients=regression.factor_scores.shape[1]),
        )

    def fit_members(self, communities: Communities, groups: pd.Series | None, indices: range, seed: int) -> Arrays:
        """Draw from the posterior of the effects."""
        assert self._model.regression is not None
        return {"effects": draw_effects(self._model.regression, indices, seed, self._device)}

    def predict(self, batch: SampleBatch, member: int = 0) -> Tensor:
        """Apply the MLP, which all members share."""
        return self._network.predict(batch)

    def predict_changes(self, batch: SampleBatch, is_added: Tensor, is_kept: Tensor) -> Tensor:
        """Apply the effects of the changes to the MLP's prediction for the initial assemblage.

        An added taxon's own abundance comes from the MLP, and is taken to include the other taxa's effects.
        """
        joint = self._network.predict(batch)
        is_resident = 1 - is_added
        residents = self._network.predict_without(batch, is_resident) * (joint * is_resident).sum(-1, keepdim=True)
        start = (residents + joint * is_added).clamp(min=1e-30) * (batch.observed > 0)
        return self._apply_effects(batch, start, is_resident, is_kept)

    def predict_without(self, batch: SampleBatch, is_kept: Tensor) -> Tensor:
        """Subtract the removed taxa's effects from the observed sample."""
        return self._apply_effects(batch, batch.observed, torch.ones_like(batch.observed), is_kept)

    def predict_removals(self, batch: SampleBatch, null: str = "predicted", member: int = 0) -> Iterator[Removals]:
        """Subtract each taxon's effects from the observed sample, whatever `null` is."""
        if batch.modeled_width:
            after = shift_composition(batch.observed, batch.gather(self._removal_fold_changes[member], _SQUARE))
            yield Removals(slice(0, batch.modeled_width), after, batch.observed_null, batch.observed)

    def compute_mean_effects(self, batches: Iterable[SampleBatch]) -> np.ndarray:
        """Return the posterior means, which are the same in every sample."""
        assert self._model.regression is not None
        return self._model.regression.means

    def has_effects(self, null: str) -> bool:
        """Return True, as the posterior is never exactly zero."""
        return True

    def _apply_effects(self, batch: SampleBatch, start: Tensor, is_resident: Tensor, is_kept: Tensor) -> Tensor:
        modeled = slice(0, batch.modeled_width)
        presence_changes = (is_kept - is_resident)[..., modeled] * batch.present
        log_changes = (presence_changes @ batch.gather(self._effects[0], _SQUARE)) * is_resident[..., modeled]
        return shift_composition(start * is_kept, compute_fold_changes(log_changes, is_kept[..., modeled]))
