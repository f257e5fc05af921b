"""How much of each taxon came from each source, and tables with a source taken out."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from ...compute import CPU
from ...data.lineages import get_display_names
from ...data.tables import get_row_indices, replace_nonzero_values, sum_columns, sum_rows
from ...errors import InputError, format_ids
from ..decontamination.estimation import compute_removed_amounts
from ..decontamination.subtraction import find_subtracted_sources, subtract_sources
from ..results.attribution import Attribution
from ..results.contributions import UNKNOWN
from ..sinks import Sinks, check_matched_fraction
from .unmixer import Unmixer

_NEGLIGIBLE = 1e-3  # of one feature's reads in one sample


def attribute_taxa(
    sinks: Sinks,
    subtract: Sequence[str] = (),
    batches: pd.Series | None = None,
    min_matched: float = 0.2,
    max_removed: float = 0.5,
    device: torch.device = CPU,
) -> tuple[Attribution, sparse.csr_matrix]:
    """The attribution, and the table's values less the sources in `subtract`."""
    model, table = sinks.model, sinks.table
    if model.objective != "mixture":
        raise InputError("Class scores don't divide reads among sources. Fit the model with objective 'mixture'.")
    if batches is not None and not subtract:
        raise InputError("`batches` says which blanks to subtract from which samples. Name the blanks in `subtract`.")
    removed = find_subtracted_sources(sinks, subtract) if subtract else np.zeros(0, int)
    kept = ~np.isin(np.arange(len(model.sources)), removed)
    # With blanks as the only source, the reads that match nothing are the samples' own.
    fractions = sparse.csc_matrix((table.values.nnz, len(kept)))
    if kept.any():
        check_matched_fraction(sinks, min_matched)
        fractions = _divide_entries(sinks, device)
    if not subtract:
        return Attribution(_rows(sinks, fractions.multiply(table.values.data[:, None]), ~kept)), table.values

    attributed = np.c_[fractions[:, removed].toarray(), sum_rows(fractions[:, np.flatnonzero(kept)])]
    subtraction = subtract_sources(sinks, removed, attributed, batches)
    amounts, removed_fractions = table.values.data, subtraction.fractions.sum(axis=1)
    total = compute_removed_amounts(table.values, removed_fractions, table.has_counts)
    removed_amounts = subtraction.fractions * (total / np.maximum(removed_fractions, 1e-30))[:, None]
    taken = replace_nonzero_values(table.values, total)
    if not kept.any():
        _refuse_most(sinks, taken, ~subtraction.is_source_sample, max_removed)

    # What a subtracted source gave is what went. Anything more that unmixing gave it is Unknown.
    others = fractions.multiply(kept).multiply(amounts[:, None])
    others = others.multiply(np.minimum(1, (amounts - total) / np.maximum(sum_rows(others), 1e-30 * amounts))[:, None])
    by_source = others + sparse.csr_matrix(removed_amounts) @ sparse.identity(len(kept), format="csr")[removed]
    by_sample = _log(table.samples.rename("sample_id"), table.totals, sum_rows(taken))
    by_feature = _log(table.features.rename("feature_id"), sum_columns(table.values), sum_columns(taken))
    by_feature = by_feature[by_feature["subtracted"] > 0].sort_values("subtracted", ascending=False, kind="stable")
    by_feature["taxon"] = get_display_names(pd.Index(by_feature["feature_id"]), sinks.taxonomy).to_numpy()
    attribution = Attribution(_rows(sinks, by_source, ~kept), by_sample, by_feature, subtraction.cross_contamination)
    return attribution, replace_nonzero_values(table.values, amounts - total)


def _divide_entries(sinks: Sinks, device: torch.device) -> sparse.csc_matrix:
    """The table's stored values by sources: the fraction of each that came from each."""
    found, starts = [], sinks.table.values.indptr
    for part in Unmixer(sinks.model, sinks.matching, sinks.config, device).assign_reads(sinks.table):
        entries = np.concatenate([np.arange(starts[row], starts[row + 1]) for row in part.rows])
        fractions = np.c_[part.source_fractions, 1 - part.source_fractions.sum(axis=1)].astype(float)
        fractions *= fractions >= np.minimum(_NEGLIGIBLE, fractions.max(axis=1, keepdims=True))
        fractions = (fractions / fractions.sum(axis=1, keepdims=True))[:, :-1]
        which, sources = fractions.nonzero()
        found.append((fractions[which, sources], entries[which], part.sources[sources]))
    values, entries, sources = map(np.concatenate, zip(*found))
    return sparse.csc_matrix((values, (entries, sources)), (sinks.table.values.nnz, len(sinks.model.sources)))


def _rows(sinks: Sinks, amounts: sparse.spmatrix, subtracted: np.ndarray) -> pd.DataFrame:
    """From stored values by sources to a row for each sample, feature and source, with the rest as Unknown."""
    table = sinks.table
    rest = table.values.data - sum_rows(amounts)
    whole = sparse.hstack([amounts, sparse.csr_matrix((rest * (rest > 1e-9 * table.values.data))[:, None])], "csr")
    whole.eliminate_zeros()
    entries = get_row_indices(whole)
    return pd.DataFrame(
        {
            "sample_id": table.samples[get_row_indices(table.values)[entries]],
            "feature_id": table.features[table.values.indices[entries]],
            "source": np.array([*sinks.model.source_paths, UNKNOWN], dtype=object)[whole.indices],
            "amount": whole.data,
            "subtracted": whole.data * np.append(subtracted, False)[whole.indices],
        }
    )


def _log(ids: pd.Index, amounts: np.ndarray, subtracted: np.ndarray) -> pd.DataFrame:
    columns = {"amount": amounts, "subtracted": subtracted, "share": (subtracted / amounts).round(6)}
    return pd.DataFrame(columns, ids).reset_index()


def _refuse_most(sinks: Sinks, taken: sparse.csr_matrix, samples: np.ndarray, max_removed: float) -> None:
    by_feature = (samples / sinks.table.totals) @ taken / max(samples.sum(), 1)
    if by_feature.sum() > max_removed:
        largest = sinks.table.features[np.argsort(-by_feature, kind="stable")[:3]]
        raise InputError(
            f"Subtracting would take {by_feature.sum():.0%} of the average sample, over `max_removed` "
            f"({max_removed:.0%}), mostly features {format_ids(largest)}. Check that the subtracted samples are "
            "labelled correctly. If the samples are mostly contamination, raise `max_removed`, or use `decontaminate`."
        )
