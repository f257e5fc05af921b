"""Measured removals: pairs of communities that differ by one taxon, predicted with the smaller one held out."""

from __future__ import annotations

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from ...compute import CPU, show_progress
from ...data.compositions import compute_bray_curtis
from ...data.tables import Table, build_indicator_matrix, normalize_rows
from ...errors import InputError
from ...stats.randomness import assign_folds, create_rng
from ..communities import Communities
from ..covariates import encode_strata
from ..models.fitting import fit_assembly_model
from ..models.predictor import Predictor

_REQUIRED_COLUMNS = ["sample_id", "feature_id", "abundance", "measured", "predicted"]


def average_replicates(communities: Communities) -> Communities:
    """Average the compositions of the samples that have the same assemblage and covariates.

    Parameters
    ----------
    communities : Communities

    Returns
    -------
    Communities
        Each mean has the ID of its first sample.
    """
    codes = pd.factorize(_hash_assemblages(communities)[0])[0]
    samples = communities.samples[np.unique(codes, return_index=True)[1]]
    sums = build_indicator_matrix(codes, len(samples)).T.tocsr() @ communities.table.relative_abundances
    table = Table.build(normalize_rows(sums), samples, communities.table.features)
    assemblages = communities.assemblages if communities.has_inoculum else None
    return Communities.from_table(table, assemblages, communities.covariates)


def find_removal_pairs(communities: Communities) -> pd.DataFrame:
    """Find the pairs of samples that have the same covariates, and differ by one taxon with at least two remaining.

    Parameters
    ----------
    communities : Communities
        From `average_replicates`.

    Returns
    -------
    DataFrame of shape (n_pairs, 3)
        The sample indices `larger` and `smaller`, and the feature index `removed`.
    """
    rows = communities.rows
    hashes, keys = _hash_assemblages(communities)
    smaller = pd.Index(hashes).get_indexer(hashes[rows] - keys)
    is_detected = communities.observed > 0
    has_other_taxa = np.bincount(rows, is_detected)[rows] > is_detected
    is_pair = (smaller >= 0) & (communities.richness[rows] > 2) & has_other_taxa
    return pd.DataFrame({"larger": rows, "smaller": smaller, "removed": communities.columns})[is_pair]


def predict_removal_pairs(
    communities: Communities, method: str, folds: int, seed: int, device: torch.device = CPU, only: int | None = None
) -> pd.DataFrame:
    """Cross-validate keystoneness against the removals that `communities` contain.

    Parameters
    ----------
    communities : Communities
    method : str
    folds : int
        The number of folds.
    seed : int
    device : torch.device
    only : int, optional
        The index of the one fold to predict. By default, all are predicted.

    Returns
    -------
    DataFrame of shape (n_pairs, n_columns)
        Measured and predicted keystoneness, and the errors of the predicted compositions.
    """
    communities = average_replicates(communities)
    pairs = find_removal_pairs(communities)
    if pairs.empty:
        raise InputError(
            "No two samples differ by exactly one taxon and in no covariate, so there is no measured removal to "
            "validate against. Give `truth` from `simulate-communities`, or synthetic communities with their "
            "`assemblages`."
        )
    pairs["fold"] = assign_folds(pairs["smaller"].to_numpy(), folds, create_rng(seed, "pairs"))
    if only is not None:
        pairs = pairs[pairs["fold"] == only]
    tables = []
    for _, held_out in show_progress(pairs.groupby("fold"), "Folds"):
        training = communities.take(~np.isin(np.arange(len(communities)), held_out["smaller"]))
        (model,) = fit_assembly_model(training, method=method, seed=seed, device=device).habitats.values()
        tables.append(_score_removals(held_out, Predictor(model, communities, device)))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=_REQUIRED_COLUMNS)


def _hash_assemblages(communities: Communities) -> tuple[np.ndarray, np.ndarray]:
    """Return a hash of each sample's taxa and covariates, and the key that each of its taxa adds to it."""
    rng = create_rng(0, "keys")
    keys = rng.integers(2**63, size=len(communities.features), dtype=np.uint64)[communities.columns]
    stratum_keys = rng.integers(2**63, size=len(communities), dtype=np.uint64)[encode_strata(communities.covariates)]
    return np.add.reduceat(keys, communities.present.indptr[:-1]) + stratum_keys, keys


def _score_removals(pairs: pd.DataFrame, predictor: Predictor) -> pd.DataFrame:
    """Return the rows of `predict_removal_pairs` for one fold."""
    communities = predictor.communities
    observed = communities.to_sparse(communities.observed)
    intact = communities.to_sparse(predictor.predict_without(np.zeros(observed.nnz, bool)))
    larger, smaller, removed = pairs[["larger", "smaller", "removed"]].to_numpy().T
    is_removed = np.arange(observed.shape[1]) == removed[:, None]

    def compute_null(compositions: sparse.csr_matrix) -> np.ndarray:
        remaining = compositions[larger].toarray() * ~is_removed
        return remaining / np.maximum(remaining.sum(axis=1, keepdims=True), 1e-300)

    abundance = observed[larger].toarray()[is_removed]
    measured = observed[smaller].toarray()
    observed_null = compute_null(observed)
    null = compute_null(intact)
    after = np.empty_like(null)
    for taxon in np.unique(removed):
        predicted = communities.to_sparse(predictor.predict_without(communities.columns == taxon))
        after[removed == taxon] = predicted[larger[removed == taxon]].toarray()
    columns = {
        "sample_id": communities.samples[larger],
        "feature_id": communities.features[removed],
        "abundance": abundance,
        "measured": compute_bray_curtis(measured, observed_null) * (1 - abundance),
        "predicted": compute_bray_curtis(after, null) * (1 - abundance),
        "predicted_observed_null": compute_bray_curtis(after, observed_null) * (1 - abundance),
        "community_error": compute_bray_curtis(after, measured),
        "no_interaction_error": compute_bray_curtis(observed_null, measured),
        "after_sample_id": communities.samples[smaller],
        "method": predictor.model.method,
    }
    return pd.DataFrame(columns)
