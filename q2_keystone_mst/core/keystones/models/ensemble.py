"""The ensemble of a model: bootstrap refits, or draws from a posterior."""

from dataclasses import replace

import pandas as pd
import torch

from ...io.model_files import Arrays
from ..communities import Communities
from .habitats import AssemblyModel, iterate_habitats
from .methods.base import load_method


def fit_ensemble_members(
    model: AssemblyModel,
    communities: Communities,
    groups: pd.Series | None,
    indices: range,
    seed: int,
    device: torch.device,
    habitats: pd.Series | None = None,
) -> dict[str, Arrays]:
    """Make some members of each habitat's ensemble.

    Parameters
    ----------
    model : AssemblyModel
    communities : Communities
        The training samples.
    groups, habitats : Series, optional
        By sample ID. By default, those that `model` was fitted with.
    indices : range
        Of the members. A member doesn't depend on which others are made in the same call.
    seed : int
    device : torch.device

    Returns
    -------
    dict
        By habitat, weights with `len(indices)` members on their first axis.
    """
    return {
        name: load_method(habitat_model, device).fit_members(samples, groups, indices, seed)
        for name, habitat_model, samples in iterate_habitats(model, communities, habitats)
    }


def add_members(model: AssemblyModel, parts: list[dict[str, Arrays]]) -> AssemblyModel:
    """Return `model` with the members in `parts`, which are results of `fit_ensemble_members`."""
    extended = {name: model.habitats[name].append_members([part[name] for part in parts]) for name in parts[0]}
    return replace(model, habitats=model.habitats | extended)
