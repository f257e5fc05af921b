"""The contaminant reads of a whole run, batch by batch, and the cross-contamination in its negative controls."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import get_row_indices, normalize_rows, replace_nonzero_values, sum_columns, sum_rows
from .batch import Batch
from .design import build_adjacency
from .posterior import MIN_PROBABILITY, infer_posterior, load_network

ALL_SAMPLES = "(every sample)"  # as the origin of cross-contamination, which index hopping causes
MIN_REPORTED_CROSS_CONTAMINATION = 0.1  # of a control's reads. It selects what is listed, and not what is removed


@dataclass(frozen=True)
class Run:
    """Samples and negative controls. A row may be empty.

    Attributes
    ----------
    values : csr_matrix of shape (n_rows, n_features)
        Abundances in any unit. Indices must be sorted, because SciPy sorts derived matrices in place.
    depths : ndarray of shape (n_rows,)
        Reads, which are estimated if `values` are not counts.
    row_ids : Index of shape (n_rows,)
    is_control : ndarray of bool, of shape (n_rows,)
    concentrations : ndarray of shape (n_rows,)
        NaN where they are unknown.
    wells : Series of shape (n_rows,) or None
    """

    values: sparse.csr_matrix
    depths: np.ndarray
    row_ids: pd.Index
    is_control: np.ndarray
    concentrations: np.ndarray
    wells: pd.Series | None = None

    def get_batch(self, rows: np.ndarray) -> Batch:
        """Return the batch of these non-empty rows, with the run's columns."""
        values, is_control = self.values[rows], self.is_control[rows]
        counts = replace_nonzero_values(
            values, values.data * (self.depths[rows] / sum_rows(values))[get_row_indices(values)]
        )
        adjacent_abundances = sparse.csr_matrix(counts.shape)
        if self.wells is not None:
            adjacency = build_adjacency(self.wells.iloc[rows], is_control)
            adjacent_abundances = normalize_rows(adjacency) @ normalize_rows(counts)
        return Batch(counts, is_control, self.concentrations[rows], adjacent_abundances)


class Contamination(NamedTuple):
    """The estimate for a run.

    Attributes
    ----------
    probabilities : ndarray of shape (n_entries,)
        That a read of each stored value of `Run.values` is a reagent contaminant.
    fractions : ndarray of shape (n_entries,)
        The part of each that is a contaminant with a probability of at least `MIN_PROBABILITY`, and is to be removed.
    native_fractions : ndarray of shape (n_entries,)
        The part of each that is native with the same probability.
    controls : DataFrame of shape (n_controls, 3)
        By row index, for controls that share a batch with a sample. `cross_contamination` is the fraction of the reads
        that are from samples, with the same probability. `most_similar_sample` is the sample that those reads resemble
        most, if they are enough to report, and `similarity` is their Bhattacharyya coefficient.
    """

    probabilities: np.ndarray
    fractions: np.ndarray
    native_fractions: np.ndarray
    controls: pd.DataFrame


def estimate_contamination(run: Run, batches: Iterable[np.ndarray]) -> Contamination:
    """Estimate the contaminants of each batch independently.

    Parameters
    ----------
    run : Run
    batches : iterable of ndarray
        Row indices. A control may be in several batches. A batch needs reads in a control and in a sample.

    Returns
    -------
    Contamination
    """
    entry_indices = replace_nonzero_values(run.values, np.arange(run.values.nnz))
    totals, batch_counts = np.zeros((3, run.values.nnz)), np.zeros(run.values.nnz)
    is_nonempty = run.values.getnnz(axis=1) > 0
    controls = []
    for batch_rows in batches:
        rows = batch_rows[is_nonempty[batch_rows]]
        if run.is_control[rows].all() or not run.is_control[rows].any():
            continue
        batch = run.get_batch(rows)
        posterior = infer_posterior(batch, load_network())
        entries = entry_indices[rows].data
        native_fractions = 1 - posterior.compute_lower_bounds(1 - MIN_PROBABILITY)
        totals[:, entries] += [posterior.compute_means(), posterior.compute_lower_bounds(), native_fractions]
        batch_counts[entries] += 1
        controls += _trace_cross_contamination(batch, native_fractions, rows, run.row_ids[rows])
    frame = pd.DataFrame(controls, columns=["row", "cross_contamination", "most_similar_sample", "similarity"])
    frame = frame.astype({"row": int, "cross_contamination": float, "most_similar_sample": object, "similarity": float})
    # A control of several batches is described by the batch in which it has the most cross-contamination.
    frame = frame.sort_values("cross_contamination", kind="stable").drop_duplicates("row", keep="last")
    probabilities, fractions, native_fractions = totals / np.maximum(batch_counts, 1)
    return Contamination(probabilities, fractions, native_fractions, frame.set_index("row").sort_index())


def compute_removed_amounts(values: sparse.csr_matrix, fractions: np.ndarray, has_counts: np.ndarray) -> np.ndarray:
    """Return `fractions` of the stored `values`, in whole reads for the rows in `has_counts`."""
    amounts = values.data * fractions.clip(max=1)
    return np.where(has_counts[get_row_indices(values)], amounts.round(), amounts)


def _trace_cross_contamination(
    batch: Batch, native_fractions: np.ndarray, rows: np.ndarray, row_ids: pd.Index
) -> list[tuple[int, float, str, float]]:
    """Compare the native part of each control with that of each sample, and with the samples' mean."""
    abundances, is_control = batch.relative_abundances, batch.is_control
    native = replace_nonzero_values(abundances, abundances.data * native_fractions)
    samples = normalize_rows(native[~is_control])
    origins = sparse.vstack([samples, sparse.csr_matrix(sum_columns(samples) / samples.shape[0])], format="csr").sqrt()
    origin_ids = [*row_ids[~is_control], ALL_SAMPLES]
    results = []
    for index, fraction in zip(np.flatnonzero(is_control), sum_rows(native[is_control])):
        if fraction < MIN_REPORTED_CROSS_CONTAMINATION:
            results.append((rows[index], fraction, "", np.nan))
            continue
        similarities = origins @ np.sqrt(native[index].toarray()[0] / fraction)
        results.append((rows[index], fraction, origin_ids[similarities.argmax()], similarities.max()))
    return results
