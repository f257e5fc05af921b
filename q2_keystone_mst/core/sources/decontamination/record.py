"""Assembly of the record of a decontamination."""

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import normalize_rows, replace_nonzero_values, sum_columns, sum_rows
from ..results.decontamination import Decontamination, DecontaminationSummary
from .estimation import Contamination, Run
from .evidence import describe_features
from .posterior import MIN_PROBABILITY


def build_record(
    run: Run,
    contamination: Contamination,
    removed: sparse.csr_matrix,
    has_counts: bool,
    batch_labels: np.ndarray,
    taxon_names: pd.Series,
) -> Decontamination:
    """Tabulate what was removed from a run, and why.

    Parameters
    ----------
    run : Run
    contamination : Contamination
    removed : csr_matrix of shape (n_rows, n_features)
        The removed amounts. Those of controls are ignored.
    has_counts : bool
        Whether the amounts are reads.
    batch_labels : ndarray of str, of shape (n_rows,)
    taxon_names : Series of shape (n_features,)
        Display names by feature ID.

    Returns
    -------
    Decontamination
    """
    is_sample, is_control = ~run.is_control, run.is_control
    abundances = normalize_rows(run.values)
    rows = pd.DataFrame({"sample_id": run.row_ids, "batch": batch_labels, "amount": sum_rows(run.values)})
    estimates = sum_rows(replace_nonzero_values(abundances, abundances.data * contamination.probabilities))
    samples = _add_removed(rows, sum_rows(removed))
    samples = samples.assign(estimated_fraction=estimates, concentration=run.concentrations)[is_sample]

    controls = rows.assign(feature_count=run.values.getnnz(axis=1)).join(contamination.controls)[is_control]
    controls["most_similar_sample"] = controls["most_similar_sample"].where(controls["similarity"].notna(), "")

    features = pd.DataFrame({"feature_id": taxon_names.index, "taxon": taxon_names.to_numpy()})
    features = _add_removed(features.assign(amount=sum_columns(run.values[is_sample])), sum_columns(removed[is_sample]))
    features = features.join(describe_features(run, contamination))[run.values.getnnz(axis=0) > 0]
    features = features.sort_values(["removed", "amount"], ascending=False, kind="stable")

    tables = (
        *(samples, features, controls),
        _list_entries(removed[is_sample], run.row_ids[is_sample], taxon_names.index),
        _list_entries(run.values[is_control], run.row_ids[is_control], taxon_names.index),
    )
    summary = DecontaminationSummary(MIN_PROBABILITY, has_counts, run.wells is not None)
    return Decontamination(summary, *(table.reset_index(drop=True) for table in tables))


def _add_removed(frame: pd.DataFrame, removed: np.ndarray) -> pd.DataFrame:
    return frame.assign(removed=removed, removed_fraction=(removed / frame["amount"]).fillna(0).clip(upper=1))


def _list_entries(amounts: sparse.csr_matrix, sample_ids: pd.Index, feature_ids: pd.Index) -> pd.DataFrame:
    rows, columns, values = sparse.find(amounts)
    return pd.DataFrame({"sample_id": sample_ids[rows], "feature_id": feature_ids[columns], "amount": values})
