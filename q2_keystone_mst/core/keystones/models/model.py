"""The fitted model of one habitat. Free of torch, so that the plugin loads quickly."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...data.wide_tables import UNNAMED
from ...errors import InputError, format_ids
from ...io.model_files import Arrays
from ..covariates import build_design_matrix
from .fit_record import Diagnostics, FitSummary
from .log_linear.estimates import EffectEstimates
from .registry import METHODS

DEFAULT_HABITAT = UNNAMED  # the name of the only habitat, if none were given


class Hyperparameters(NamedTuple):
    """How one network is trained, and its weight in the model."""

    method: str
    regularization_strength: float
    best_step: int  # from early stopping. It is 0 if no step beat the model with no interactions
    weight: float = 1.0


@dataclass(frozen=True)
class HabitatModel:
    """The assembly rules of one habitat.

    The arrays of `weights` have ensemble members on their first axis. Member 0 was fitted to all samples.
    """

    features: pd.Index
    intercepts: np.ndarray  # (n_features,) log abundances with no interactions
    unseen_intercept: float  # for a feature that is not in `features`
    modeled_indices: np.ndarray  # (n_taxa,) in `features`, of the taxa that interact
    method: str
    hyperparameters: list[Hyperparameters]  # one for each network
    solver_steps: int
    weights: Arrays
    fit: FitSummary
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)  # of the training samples
    groups: dict[str, str] = field(default_factory=dict)  # of the training samples
    # These two are for a method whose `weights` describe only removals.
    composition_weights: Arrays = field(default_factory=dict)
    regression: EffectEstimates | None = None
    # These two are empty in a model that was fitted before format version 5.
    clusters: list[int] = field(default_factory=list)  # of correlated training samples, in the order of their IDs
    training_checksum: list[float] = field(default_factory=list)

    @property
    def taxa(self) -> pd.Index:
        """The IDs of the modeled taxa."""
        return self.features[self.modeled_indices]

    @property
    def composition_method(self) -> str:
        """The method that predicts a composition from presence."""
        return METHODS[self.method].composition_method

    @property
    def member_count(self) -> int:
        """The size of the ensemble, plus one."""
        return len(next(iter(self.weights.values())))

    def get_intercepts(self, features: pd.Index) -> np.ndarray:
        """Return the log abundance with no interactions of each of `features`, which need not be known."""
        indices = self.features.get_indexer(features)
        return np.where(indices >= 0, self.intercepts[indices], self.unseen_intercept)

    def get_groups(self, samples: pd.Index, groups: pd.Series | None) -> pd.Series | None:
        """Return `groups`, or if it is None the groups of `samples` that the model was fitted with."""
        column_name = self.fit.held_out_by
        if groups is not None or column_name is None:
            return groups
        if len(unknown_ids := samples.difference(list(self.groups))):
            raise InputError(
                f"The model was fitted with groups from {column_name!r}, and has no record of the group of "
                f"{format_ids(unknown_ids)}. Give `groups`, or repeats of one subject would count as independent "
                "evidence."
            )
        return pd.Series(self.groups, name=column_name)

    def build_design(self, covariates: pd.DataFrame) -> np.ndarray:
        """Encode covariates as they were in training.

        Parameters
        ----------
        covariates : DataFrame of shape (n_samples, n_covariates)
            If it has no columns, the values that the model recorded for these samples are used.

        Returns
        -------
        ndarray of shape (n_samples, n_terms)
        """
        values = covariates if covariates.shape[1] else self.covariates.reindex(covariates.index)
        return build_design_matrix(values, self.covariates)

    def append_members(self, members: list[Arrays]) -> HabitatModel:
        """Return the model with more ensemble `members`, each of which has the keys of `weights`."""
        parts = [self.weights, *members]
        return replace(self, weights={key: np.concatenate([part[key] for part in parts]) for key in self.weights})
