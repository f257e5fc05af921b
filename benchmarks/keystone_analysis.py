"""Helpers for the keystone controls, which analyze many tables without QIIME 2."""

import warnings
from typing import Any

import pandas as pd

from q2_keystone_mst import KeystoneEstimator
from q2_keystone_mst.core.data.tables import Table
from q2_keystone_mst.core.keystones.inference.comparison import ComparisonDesign, compare_keystones
from q2_keystone_mst.core.keystones.scoring.results import Keystoneness
from q2_keystone_mst.core.stats.fdr import FALSE_DISCOVERY_RATE


def fit_estimator(
    counts: pd.DataFrame,
    covariates: pd.DataFrame | pd.Series | None = None,
    groups: pd.Series | None = None,
    *,
    habitats: pd.Series | None = None,
    assemblages: pd.DataFrame | None = None,
    **parameters: Any,
) -> KeystoneEstimator:
    """Fit an estimator on one thread, by default without an ensemble, which no hypothesis test uses."""
    estimator = KeystoneEstimator(**{"ensemble_size": 0, "threads": 1} | parameters)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The model.* does not beat")
        return estimator.fit(counts, covariates, groups, habitats=habitats, assemblages=assemblages)


def compare_groups(
    keystoneness: Keystoneness,
    labels: pd.Series,
    counts: pd.DataFrame | None = None,
    covariates: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Return the result of `compare-keystones`, with `counts` as its `table`."""
    names = None if covariates is None else list(covariates)
    design = ComparisonDesign.from_metadata(keystoneness, labels, None, covariates, names)
    return compare_keystones(keystoneness, design, table=None if counts is None else Table.from_frame(counts))


def get_significant(table: pd.DataFrame, column: str = "q_value") -> list:
    """Return the index labels of the rows that are significant at the plugin's false discovery rate."""
    return list(table.index[table[column] <= FALSE_DISCOVERY_RATE])
