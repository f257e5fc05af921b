"""The regression that every test of a habitat's samples uses."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..communities import Communities, TaxonIndexer
from ..covariates import select_categorical
from ..models.feature_checks import check_known_features
from ..models.habitats import AssemblyModel, iterate_habitats
from ..models.log_linear.regression import Regression
from ..models.model import HabitatModel
from ..models.training_table import is_training_table
from .study_design import StudyDesign, select_covariates

_MAX_STUDY_COUNT = 19


@dataclass(frozen=True)
class HabitatRegression:
    """The log-linear regression of one habitat's samples."""

    model: HabitatModel
    indexer: TaxonIndexer
    regression: Regression
    group_codes: np.ndarray  # (n_samples,) each sample's independent group


def fit_habitat_regressions(
    model: AssemblyModel, design: StudyDesign, names: Container[str] | None = None
) -> Iterator[tuple[str, HabitatRegression]]:
    """Fit the regression to each habitat's samples. On the training table, a model's stored effects are reused.

    Parameters
    ----------
    model : AssemblyModel
    design : StudyDesign
    names : container of str, optional
        The habitats to fit. By default, all that have samples.

    Yields
    ------
    name : str
    fit : HabitatRegression
    """
    for name, habitat, communities in iterate_habitats(model, design.communities, design.habitats):
        check_known_features(habitat, communities)
        if names is not None and name not in names:
            continue
        communities = communities.drop_single_taxon_samples()
        communities = communities.replace_covariates(select_covariates(habitat, communities.samples, design))
        groups = habitat.get_groups(communities.samples, design.groups)
        group_codes = communities.encode_groups(None if _is_fixed_effect(groups, communities) else groups)
        indexer = TaxonIndexer(communities, habitat.taxa)
        known_effects = habitat.regression if is_training_table(habitat, communities) else None
        regression = Regression.fit(indexer, group_codes, known_effects)
        yield name, HabitatRegression(habitat, indexer, regression, group_codes)


def _is_fixed_effect(groups: pd.Series | None, communities: Communities) -> bool:
    """Return whether `groups` are a few studies that a covariate adjusts for, so that samples are independent."""
    if groups is None or (labels := communities.table.get_labels(groups)).nunique() > _MAX_STUDY_COUNT:
        return False
    columns = select_categorical(communities.covariates).items()
    return any(labels.groupby(column).nunique().max() == 1 for _, column in columns)
