"""The signed interaction network of a model's taxa."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy import stats

from ...data.lineages import get_display_names, get_genera
from ...data.wide_tables import concatenate_strata
from ...errors import InputError, format_ids
from ...stats.fdr import FALSE_DISCOVERY_RATE
from ..models.habitats import AssemblyModel
from .edges import estimate_edges
from .habitat_regression import HabitatRegression, fit_habitat_regressions
from .records import Network
from .study_design import StudyDesign
from .testability import MIN_GROUP_COUNT


def infer_network(model: AssemblyModel, design: StudyDesign, taxonomy: pd.Series | None = None) -> Network:
    """Estimate and test all edges between the modeled taxa of each habitat.

    Parameters
    ----------
    model : AssemblyModel
    design : StudyDesign
    taxonomy : Series of shape (n_features,), optional
        Lineages, for labels and the `same_genus` column.

    Returns
    -------
    Network
    """
    networks = {name: _infer_habitat_network(fit) for name, fit in fit_habitat_regressions(model, design)}
    edges, taxa, exclusions = (
        concatenate_strata(dict(zip(networks, tables)), "habitat") for tables in zip(*networks.values())
    )
    features = pd.Index(taxa["feature_id"].unique())
    if edges.empty:
        raise InputError(
            f"No effect of {format_ids(features, 3)} can be tested. A test requires {MIN_GROUP_COUNT} samples or "
            "groups that have a target with the source, and as many without it, that no covariate separates. Add "
            "samples. If `groups` are a few studies, give them as a covariate too."
        )
    taxa.insert(1, "label", taxa["feature_id"].map(get_display_names(features, taxonomy)))
    # A profiler assigns some of a species' reads to its relatives, which looks like a strong positive effect.
    genera = get_genera(features, taxonomy)
    if genera.any():
        source_genera, target_genera = (edges[column].map(genera) for column in ("source", "target"))
        edges["same_genus"] = ((source_genera == target_genera) & (source_genera != "")).map({True: "yes", False: "no"})
    return Network(edges, taxa, exclusions)


def _infer_habitat_network(fit: HabitatRegression) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the tables of `Network` for one habitat."""
    communities = fit.indexer.communities
    edges = estimate_edges(fit)
    supported = edges[edges["supported"] == "yes"]
    taxa = pd.DataFrame({"feature_id": communities.features})
    taxa["modelled"] = np.where(communities.features.isin(fit.indexer.taxa), "yes", "no")
    taxa["samples"] = communities.present.getnnz(axis=0)
    taxa["mean_abundance"] = np.bincount(communities.columns, communities.observed) / taxa["samples"]
    for column, ids in (
        ("targets_tested", edges["source"]),
        ("targets_supported", supported["source"]),
        ("sources_supported", supported["target"]),
    ):
        taxa[column] = ids.value_counts().reindex(communities.features, fill_value=0).array
    return edges, taxa, _find_exclusions(fit)


def _find_exclusions(fit: HabitatRegression) -> pd.DataFrame:
    """Return the pairs that co-occur significantly less often than the confounders predict (Bonferroni-corrected)."""
    regression = fit.regression
    probabilities = np.clip(regression.present - regression.residualized_presence, 0, 1)
    observed = regression.present.T @ regression.present
    expected = probabilities.T @ probabilities
    is_tested = np.triu(expected > MIN_GROUP_COUNT, 1)
    first, second = np.nonzero(is_tested & (observed < MIN_GROUP_COUNT))
    pairs = pd.DataFrame({"first": fit.indexer.taxa[first], "second": fit.indexer.taxa[second]})
    pairs["samples"] = observed[first, second].astype(int)
    pairs["expected"] = expected[first, second].astype(float).round(1)
    rates = pairs["expected"] * regression.effective_sample_size / len(probabilities)
    is_significant = stats.poisson.cdf(pairs["samples"], rates) * is_tested.sum() <= FALSE_DISCOVERY_RATE
    return pairs[is_significant].sort_values("expected", ascending=False, kind="stable")
