"""Subtraction of a model's sources from a table, with their samples as the negative controls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from ...data.tables import Table, get_row_indices, replace_nonzero_values, sum_columns
from ...errors import InputError, format_ids
from ..sinks import Sinks
from .design import split_batches
from .estimation import Contamination, Run, estimate_contamination
from .source_samples import SourceSamples, collect_source_samples, resize_matrix


@dataclass(frozen=True)
class Subtraction:
    """The part of a table that came from the subtracted sources.

    Attributes
    ----------
    fractions : ndarray of shape (n_entries, n_subtracted_sources)
        Of each stored value of the table.
    cross_contamination : DataFrame
        `source_sample`, `from_sample`, and `share`, the fraction of the former's reads.
    is_source_sample : ndarray of bool, of shape (n_samples,)
    """

    fractions: np.ndarray
    cross_contamination: pd.DataFrame
    is_source_sample: np.ndarray


def find_subtracted_sources(sinks: Sinks, names: Sequence[str]) -> np.ndarray:
    """Return the indices of the model's sources at or under the biomes in `names`."""
    model = sinks.model
    nodes = model.ontology.find_nodes(pd.Series(list(names), dtype=object), "subtract")
    is_selected = model.ontology.ancestry[np.ix_(model.sources, nodes)].any(axis=1)
    if not is_selected.any():
        raise InputError(
            f"The model has no samples of {format_ids(names)}. Use one of {format_ids(model.source_paths)}."
        )
    is_indistinguishable = np.isin(model.representative_indices, model.representative_indices[is_selected])
    if len(others := np.flatnonzero(is_indistinguishable & ~is_selected)):
        raise InputError(
            f"Sources {format_ids(np.array(model.source_paths)[others])} can't be told from {format_ids(names)}, so "
            "their reads would go too. Subtract all of them, or fit the model without some."
        )
    if model.summary.is_reference or not sinks.matching.has_known_id.any():
        raise InputError(
            f"Sources are subtracted by feature ID, and the table has none of the model's feature IDs. It has "
            f"{format_ids(sinks.table.features, 3)}, and the model {model.encoder.format_examples()}. Fit the model on "
            "samples from the same feature table, and leave `match_ids` on."
        )
    return np.flatnonzero(is_selected)


def subtract_sources(
    sinks: Sinks, sources: np.ndarray, attributed_fractions: np.ndarray, batches: pd.Series | None
) -> Subtraction:
    """Estimate the reads of `sources` in each entry of a table, as `decontaminate` does.

    Parameters
    ----------
    sinks : Sinks
    sources : ndarray of shape (n_subtracted_sources,)
        Indices of the model's sources. Those that can't be told apart are treated as one kind of control.
    attributed_fractions : ndarray of shape (n_entries, n_subtracted_sources + 1)
        The fraction of each entry that unmixing gave to each of `sources`, and last to all other sources. The former
        are subtracted too, in the features that are the source's own. The latter is always kept.
    batches : Series or None
        Batch labels by sample ID.

    Returns
    -------
    Subtraction
    """
    table = sinks.table
    controls = collect_source_samples(sinks, sources)
    _check_batches(controls, batches)
    run = _build_run(table, controls)
    batch_rows = split_batches(run.row_ids, run.is_control, batches)
    # These are also the first entries of `run`, in the same order.
    is_sample_entry = ~controls.is_in_table[get_row_indices(table.values)]
    sample_entries = slice(is_sample_entry.sum())
    row_sources = np.r_[np.full((~run.is_control).sum(), -1), controls.labels["source"]]
    sample_counts = np.r_[np.ones((~run.is_control).sum()), controls.labels["sample_count"]]

    fractions = np.zeros((table.values.nnz, len(sources)))
    available = 1 - attributed_fractions[:, -1]
    traces = []
    representatives = sinks.model.representative_indices[sources]
    for representative in np.unique(representatives):
        members = np.flatnonzero(representatives == representative)
        is_member = np.isin(row_sources, sources[members])
        member_batches = [rows[(is_member | ~run.is_control)[rows]] for rows in batch_rows]
        contamination = estimate_contamination(run, member_batches)
        traces.append(contamination.controls.dropna())

        source_values = _estimate_source_values(run, contamination, sample_counts * is_member)
        # The source's own samples lose its features wholly, and others the larger of the two estimates.
        total = _find_source_features(run, source_values, np.flatnonzero(is_member))[table.values.indices] * 1.0
        is_source_entry = _find_source_entries(run, source_values, member_batches)[sample_entries]
        attributed = is_source_entry * attributed_fractions[is_sample_entry][:, members].sum(axis=1)
        total[is_sample_entry] = np.maximum(attributed, contamination.fractions[sample_entries])
        total = np.minimum(total, available).clip(min=0)
        available = available - total
        # Members divide a feature by their reads of it, or equally if they have none.
        weights = np.column_stack([sum_columns(source_values[row_sources == source]) for source in sources[members]])
        weights = (weights + 1e-9) / (weights + 1e-9).sum(axis=1, keepdims=True)
        fractions[:, members] = total[:, None] * weights[table.values.indices]

    trace = pd.concat(traces)
    columns = {
        "source_sample": run.row_ids[trace.index],
        "from_sample": trace["most_similar_sample"].to_numpy(),
        "share": trace["cross_contamination"].to_numpy().round(4),
    }
    return Subtraction(fractions, pd.DataFrame(columns), controls.is_in_table)


def _build_run(table: Table, controls: SourceSamples) -> Run:
    """Stack the table's other samples, and then the controls."""
    is_sample = ~controls.is_in_table
    samples = resize_matrix(table.values[is_sample], (is_sample.sum(), controls.counts.shape[1]))
    row_ids = table.samples[is_sample].append(pd.Index(controls.labels["name"]))
    return Run(
        sparse.vstack([samples, controls.counts], "csr").sorted_indices(),
        np.r_[table.read_counts[is_sample], controls.labels["reads"]],
        row_ids,
        np.arange(len(row_ids)) >= samples.shape[0],
        np.full(len(row_ids), np.nan),
    )


def _estimate_source_values(run: Run, contamination: Contamination, sample_counts: np.ndarray) -> sparse.csr_matrix:
    """Estimate the reads of the controls that are the source's, given its `sample_counts` in each row.

    Reads of uncertain origin count only in a feature that several of its samples have. In one sample alone they may
    be cross-contamination, and unmixing would then give a native taxon wholly to the source.
    """
    is_replicated = (sample_counts @ run.values.sign() > 1)[run.values.indices]
    fractions = np.where(is_replicated, 1 - contamination.native_fractions, contamination.fractions)
    return replace_nonzero_values(run.values, run.values.data * fractions)


def _find_source_features(run: Run, source_values: sparse.csr_matrix, control_rows: np.ndarray) -> np.ndarray:
    """Mark the features of these controls, except those whose reads are mostly cross-contamination."""
    return sum_columns(source_values[control_rows]) > sum_columns(run.values[control_rows]) / 2


def _find_source_entries(run: Run, source_values: sparse.csr_matrix, batches: list[np.ndarray]) -> np.ndarray:
    """Mark the entries of `run` that are in a source feature of their own batch."""
    entry_indices = replace_nonzero_values(run.values, np.arange(run.values.nnz))
    is_source_entry = np.zeros(run.values.nnz, bool)
    for rows in batches:
        entries = entry_indices[rows].data
        is_source_feature = _find_source_features(run, source_values, rows[run.is_control[rows]])
        is_source_entry[entries] = is_source_feature[run.values.indices[entries]]
    return is_source_entry


def _check_batches(controls: SourceSamples, batches: pd.Series | None) -> None:
    if batches is None:
        return
    if not controls.labels["has_sample_id"].all():
        raise InputError(
            "`batches` needs the ID of each subtracted sample. A model stores no sample IDs, and recognises its "
            "training samples in `table` by their counts, but some are missing from `table` or have other counts "
            "there, or the source has thousands of samples. Keep the blanks in `table`, and fit the model on the "
            "blanks of that same table, after any filtering. Or leave `batches` out."
        )
    if len(missing := pd.Index(controls.labels["name"]).difference(batches.index)):
        raise InputError(f"The subtracted samples {format_ids(missing)} are not in `batches`. Add them to its file.")
