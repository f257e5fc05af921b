"""Predicted compositions, after any additions and removals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from ...compute import CPU
from ...data.tables import Table, build_alignment_matrix
from ...errors import InputError, format_ids
from ..communities import Communities
from ..models.feature_checks import check_known_features, check_known_ids, check_misspelled_ids, check_modeled_ids
from ..models.habitats import AssemblyModel, get_habitat_labels, iterate_habitats
from ..models.predictor import Predictor


@dataclass(frozen=True)
class Prediction:
    """Predictions for the samples of a table, over its features and the added ones."""

    relative_abundances: sparse.csr_matrix  # (n_samples, n_features)
    present: sparse.csr_matrix  # the final assemblages, whatever abundance each taxon reaches
    features: pd.Index
    habitats: pd.Series  # by sample
    empty_samples: pd.Index  # which the removal leaves no taxon in, and which have no row
    covariates: pd.DataFrame  # by sample, possibly with no columns

    @property
    def samples(self) -> pd.Index:
        """The IDs of the rows."""
        return self.habitats.index


def predict_composition(
    model: AssemblyModel,
    table: Table,
    remove: Sequence[str] = (),
    habitats: pd.Series | None = None,
    device: torch.device = CPU,
    covariates: pd.DataFrame | None = None,
    add: Sequence[str] = (),
) -> Prediction:
    """Predict relative abundances from presence.

    Parameters
    ----------
    model : AssemblyModel
    table : Table of shape (n_samples, n_features)
        Only which of its values are nonzero matters.
    remove, add : sequence of str
        IDs of the features to remove from and to add to every sample.
    habitats : Series, optional
        Habitat by sample ID. By default, those that `model` recorded for its training samples.
    device : torch.device
    covariates : DataFrame, optional
        By sample ID. By default, those that `model` recorded for its training samples.
    """
    known_ids = model.features
    check_known_ids(add, known_ids, "`add`")
    check_known_ids([feature_id for feature_id in remove if feature_id not in table.features], known_ids, "`remove`")
    if both := sorted(set(add) & set(remove)):
        raise InputError(f"{format_ids(both)} can't be both added and removed. Name each in `add` or in `remove`.")
    features = table.features.union(pd.Index(add, dtype=object).unique())
    initial = (table.values > 0) @ build_alignment_matrix(table.features, features)
    additions = sparse.csr_matrix(np.ones((len(table), 1))) @ sparse.csr_matrix(features.isin(add) * 1.0)
    with_additions = initial.maximum(additions)
    final = with_additions @ sparse.diags(~features.isin(remove) * 1.0)
    has_taxa = final.getnnz(axis=1) > 0
    if not has_taxa.any():
        raise InputError(
            f"Removing {format_ids(remove)} leaves nothing in any sample: {format_ids(table.samples)}. Remove fewer."
        )

    communities = Communities.from_table(table if has_taxa.all() else table.take(has_taxa), covariates=covariates)
    labels = get_habitat_labels(model, communities, habitats)
    if len(unfitted := labels[labels.isin(list(model.too_small))]):
        raise InputError(
            f"Habitats {format_ids(unfitted.unique())} had too few samples to fit, so {format_ids(unfitted.index)} "
            "can't be predicted. Filter those samples out."
        )
    predicted = sparse.csr_matrix((len(labels), len(features)))
    for name, habitat_model, samples in iterate_habitats(model, communities, habitats):
        check_known_features(habitat_model, samples)
        check_modeled_ids(add, habitat_model, name, "`add`")
        other_habitat_ids = known_ids.difference(habitat_model.features)
        check_misspelled_ids(samples.features.difference(other_habitat_ids).difference(remove), habitat_model)
        rows = table.samples.get_indexer(samples.samples)
        joint = Communities.from_table(Table.build(with_additions[rows], samples.samples, features), None, covariates)
        columns = features.get_indexer(joint.features)[joint.columns]
        is_added = initial[rows[joint.rows], columns].A1 == 0
        is_removed = features.isin(remove)[columns]
        values = Predictor(habitat_model, joint, device).predict_changes(is_added, is_removed)
        aligned = joint.to_sparse(values) @ build_alignment_matrix(joint.features, features)
        predicted += build_alignment_matrix(joint.samples, labels.index).T @ aligned
    return Prediction(predicted, final[has_taxa], features, labels, table.samples[~has_taxa], communities.covariates)
