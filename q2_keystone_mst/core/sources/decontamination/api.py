"""The Python interface to decontamination."""

from typing import Any

import biom
import pandas as pd

from ...compute import use_compute_resources
from ...data.conversion import TableLike, align_sample_values, get_table_ids
from ...data.labels import align_taxonomy
from ...data.lineages import get_display_names
from ...data.parameters import check_integer
from ...data.tables import build_alignment_matrix, normalize_rows, replace_nonzero_values
from ...errors import InputError, check_ids_present, format_ids
from ...notices import emit_warning
from ..inputs import to_abundance_table
from ..results.decontamination import Decontamination
from .design import find_controls, format_batch_labels, get_column, parse_concentrations, split_batches
from .estimation import Run, compute_removed_amounts, estimate_contamination
from .record import build_record


def decontaminate(
    table: TableLike,
    metadata: pd.DataFrame,
    control_column: str,
    control_values: Any,
    batch_column: str | None = None,
    concentration_column: str | None = None,
    well_column: str | None = None,
    taxonomy: Any = None,
    *,
    threads: int = 0,
) -> tuple[Any, Decontamination]:
    """Remove reagent contaminants from the samples of a sequencing run, as `qiime keystone-mst decontaminate` does.

    Parameters
    ----------
    table : DataFrame with samples as rows, biom.Table or AnnData
        Counts or relative abundances of the samples and the negative controls. Some may have no reads.
    metadata : DataFrame
        Indexed by sample ID. It must cover `table`.
    control_column : str
        The column of `metadata` that marks the negative controls.
    control_values : scalar or list
        The values that mark them, in any letter case.
    batch_column : str, optional
        The extraction batch or plate. A control with no value is used in every batch.
    concentration_column : str, optional
        DNA concentration before the libraries were pooled, in any one unit. 0 is below the detection limit.
    well_column : str, optional
        Well positions, such as "B7" or "plate2_B07".
    taxonomy : Series or DataFrame with the column `Taxon`, optional
        Lineages by feature ID. They name the features, and have no effect on what is removed.
    threads : int, default=0
        Number of CPU threads. 0 uses the available cores.

    Returns
    -------
    cleaned : DataFrame if `table` is one, and otherwise biom.Table
        The samples, without the controls, in the order and units of `table`. Relative frequencies sum to 1 again.
    record : Decontamination
        What was removed by sample and by feature, and the controls. Its IDs are strings.

    Examples
    --------
    >>> cleaned, record = decontaminate(counts, metadata, "kind", ["Blank"], batch_column="extraction")
    >>> record.features.query("removed > 0")
    """
    check_integer("threads", threads, 0)
    abundances = to_abundance_table(table, drop_empty_samples=True)
    if abundances.values.nnz > len(abundances) and (abundances.values.data == 1).all():
        raise InputError("The table has only 0 and 1, but decontamination needs counts or relative abundances.")
    # Sorted IDs make the result independent of the table's order. Unlike those of `abundances`, they are complete.
    input_samples, input_features = get_table_ids(table)
    sample_ids, feature_ids = input_samples.sort_values(), input_features.sort_values()
    taxon_names = get_display_names(feature_ids, align_taxonomy(taxonomy, table))
    frame = pd.DataFrame(align_sample_values(metadata, table, "metadata"))
    check_ids_present(sample_ids, frame.index, "sample", "the metadata")
    control_values = list(control_values) if pd.api.types.is_list_like(control_values) else [control_values]
    is_control = find_controls(sample_ids, get_column(frame, str(control_column), "control_column"), control_values)
    batch_labels = get_column(frame, batch_column, "batch_column")
    wells = get_column(frame, well_column, "well_column")
    row_alignment = build_alignment_matrix(abundances.samples, sample_ids).T
    values = (row_alignment @ abundances.values @ build_alignment_matrix(abundances.features, feature_ids)).tocsr()
    run = Run(
        values.sorted_indices(),
        row_alignment @ abundances.read_counts,
        sample_ids,
        is_control,
        parse_concentrations(sample_ids, is_control, get_column(frame, concentration_column, "concentration_column")),
        None if wells is None else wells.reindex(sample_ids),
    )
    if not run.depths[~is_control].any():
        raise InputError(f"None of the samples {format_ids(sample_ids[~is_control])} has any reads. Check the table.")
    with use_compute_resources("cpu", int(threads)):
        contamination = estimate_contamination(run, split_batches(sample_ids, is_control, batch_labels))

    has_counts = row_alignment @ abundances.has_counts > 0
    removed = replace_nonzero_values(
        run.values, compute_removed_amounts(run.values, contamination.fractions, has_counts)
    )
    labels = format_batch_labels(sample_ids, batch_labels)
    record = build_record(run, contamination, removed, abundances.is_count_table, labels, taxon_names)
    for message in record.list_warnings():
        emit_warning(message)

    cleaned = run.values - removed
    if abundances.is_relative_frequency_table:
        cleaned = normalize_rows(cleaned)
    is_kept = ~input_samples.isin(sample_ids[is_control])
    cleaned = cleaned[sample_ids.get_indexer(input_samples[is_kept])][:, feature_ids.get_indexer(input_features)]
    if not isinstance(table, pd.DataFrame):
        return biom.Table(cleaned.T.tocsr(), list(input_features), list(input_samples[is_kept])), record
    return pd.DataFrame(cleaned.toarray(), table.index[is_kept], table.columns), record
