"""The protocol that all keystone methods share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pkgutil import resolve_name
from typing import Protocol

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ....io.model_files import Arrays
from ...communities import Communities
from ..batches import Removals, SampleBatch
from ..log_linear.regression import Regression
from ..model import HabitatModel
from ..registry import METHODS
from ..training_data import TrainingSet


class KeystoneMethod(Protocol):
    """A method, with a habitat's model on a device. B, k and K are the dimensions of a `SampleBatch`."""

    def __init__(self, model: HabitatModel, device: torch.device) -> None: ...

    def fit(self, data: TrainingSet, regression: Regression, seed: int) -> HabitatModel:
        """Return the model, whose hyperparameters have been chosen, with its weights fitted to `data`.

        Parameters
        ----------
        data : TrainingSet
        regression : Regression
            The log-linear regression of `data`.
        seed : int
        """

    def fit_members(self, communities: Communities, groups: pd.Series | None, indices: range, seed: int) -> Arrays:
        """Return the weights of the ensemble members with these `indices`, given the training samples."""

    def predict(self, batch: SampleBatch, member: int = 0) -> Tensor:
        """Return the compositions (B, 1, K) that one ensemble `member` predicts from presence."""

    def predict_changes(self, batch: SampleBatch, is_added: Tensor, is_kept: Tensor) -> Tensor:
        """Predict compositions from presence, after some taxa are added and others are removed.

        Parameters
        ----------
        batch : SampleBatch
            Includes both the added and the removed taxa.
        is_added, is_kept : Tensor of shape (B, 1, K)
            Binary.

        Returns
        -------
        Tensor of shape (B, 1, K)
        """

    def predict_without(self, batch: SampleBatch, is_kept: Tensor) -> Tensor:
        """Return the compositions (B, R, K) after the removal of the taxa where `is_kept` (B, R, K) is 0."""

    def predict_removals(self, batch: SampleBatch, null: str = "predicted", member: int = 0) -> Iterator[Removals]:
        """Remove each modeled taxon in turn, a chunk of taxa at a time.

        Parameters
        ----------
        batch : SampleBatch
        null : {"predicted", "observed"}
            The composition that is renormalized to give `Removals.null`, where the method has a choice.
        member : int
            Index in the ensemble.
        """

    def compute_mean_effects(self, batches: Iterable[SampleBatch]) -> np.ndarray:
        """Return the mean log fold changes (n_taxa, n_taxa) that a source's presence causes, or NaN if unknown."""

    def has_effects(self, null: str) -> bool:
        """Return False if every removal gives the `null` composition, apart from rounding."""


def load_method(model: HabitatModel, device: torch.device) -> KeystoneMethod:
    """Return the implementation of `model.method`, for `model` on `device`."""
    return resolve_name(f"{__package__}.{METHODS[model.method].implementation}")(model, device)
