"""The samples that a model is tested on, with their metadata. This module must not import torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from ...errors import check_ids_present, format_ids
from ..communities import Communities
from ..covariates import check_estimable, select_sample_covariates
from ..models.model import HabitatModel


@dataclass(frozen=True)
class StudyDesign:
    """Communities with their sample metadata."""

    communities: Communities
    groups: pd.Series | None = None
    habitats: pd.Series | None = None
    metadata: pd.DataFrame | None = None
    covariates: Sequence[str] = ()  # columns of `metadata` to adjust for, in addition to the model's


def select_covariates(model: HabitatModel, samples: pd.Index, design: StudyDesign) -> pd.DataFrame:
    """Select the model's and the design's covariates.

    Parameters
    ----------
    model : HabitatModel
        Supplies the training samples' values of any of its covariates that `design.metadata` lacks.
    samples : Index of shape (n_samples,)
    design : StudyDesign

    Returns
    -------
    DataFrame of shape (n_samples, n_covariates)
    """
    names = [name for name in model.covariates if design.metadata is not None and name in design.metadata]
    names += design.covariates
    stored = model.covariates.drop(columns=names, errors="ignore")
    if stored.shape[1]:
        remedy = f"The model was adjusted for {format_ids(stored)}, so give `metadata` with those columns."
        check_ids_present(samples, stored.index, "sample", "the model's training samples", remedy)
    covariates = select_sample_covariates(design.metadata, names, samples).join(stored)
    if design.covariates:
        check_estimable(covariates.loc[:, covariates.nunique() > 1])
    return covariates
