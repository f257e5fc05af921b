"""The heatmap of keystoneness, with samples ordered by metadata and averaged in bins."""

import math

import numpy as np
import pandas as pd

from ...core.data.wide_tables import concatenate_strata
from ..metadata import EncodedColumn, encode_metadata
from ..page import Report
from ..panels import Chart

_MAX_TAXA = 30
_COLUMN_LIMIT_RANGE = (20, 200)  # bounds on the maximum number of columns
_MAX_CELLS = 400_000  # over all habitats and sort orders


def add_heatmap_panel(
    report: Report, scores: dict[str, pd.DataFrame], rankings: dict[str, pd.DataFrame], metadata: pd.DataFrame
) -> None:
    """Add the heatmap of the top taxa's keystoneness in each sample.

    Parameters
    ----------
    report : Report
    scores : dict of str to DataFrame
        Each habitat's scores, with a row for each sample and taxon.
    rankings : dict of str to DataFrame
        Each habitat's ranking, best first, with a `Taxon` column.
    metadata : DataFrame of shape (n_samples, n_columns)
        Each column that may be embedded becomes a sort order.
    """
    orders = {"Sample ID": None} | {column.name: column for column in encode_metadata(report, metadata)}
    max_columns = int(np.clip(_MAX_CELLS / (_MAX_TAXA * len(rankings) * len(orders)), *_COLUMN_LIMIT_RANGE))
    binned = {}
    unbinned = {}
    for habitat, ranking in rankings.items():
        names = ranking["Taxon"][:_MAX_TAXA]
        rows = scores[habitat][scores[habitat]["feature_id"].isin(names.index)]
        unbinned[habitat] = pd.DataFrame(
            {"Sample": rows["sample_id"], "Taxon": rows["feature_id"].map(names), "Keystoneness": rows["keystoneness"]}
        )
        matrix = rows.pivot(index="sample_id", columns="feature_id", values="keystoneness")
        matrix = matrix.reindex(columns=names.index).set_axis(names, axis=1)
        frames = {name: _bin_samples(matrix, column, max_columns) for name, column in orders.items()}
        binned[habitat] = concatenate_strata(frames, "Order by")
    binning = f"With more than {max_columns} samples, a column is the mean of neighbouring ones."
    caption = f"The {_MAX_TAXA} highest-ranked taxa at most, blank where absent. {binning} The TSV has each sample."
    options: dict = {"x_group": "Group", "filters": ["Habitat", "Order by"]}
    chart = Chart("heatmap", "Samples", "Taxon", "Keystoneness", footnote=f"Blank where absent. {binning}", **options)
    frame = concatenate_strata(binned, "Habitat")
    download_table = concatenate_strata(unbinned, "Habitat")
    report.add_panel("Keystoneness by sample", caption, frame, chart, download_table, export=True)


def _bin_samples(matrix: pd.DataFrame, column: EncodedColumn | None, max_columns: int) -> pd.DataFrame:
    """Sort the rows of `matrix` (samples by taxa) by `column`, and average adjacent rows within each of its groups."""
    sample_count, taxon_count = matrix.shape
    codes = np.zeros(sample_count, int) if column is None else column.codes[matrix.index].to_numpy()
    order = np.argsort(codes, kind="stable")
    group_labels = column.labels if column else None
    groups = codes[order] if group_labels else np.zeros(sample_count, int)
    index_in_group = np.arange(sample_count) - np.searchsorted(groups, groups)
    bin_starts = np.flatnonzero(index_in_group % math.ceil(sample_count / max_columns) == 0)
    values = matrix.to_numpy()[order]
    sums = np.add.reduceat(np.nan_to_num(values), bin_starts)
    counts = np.add.reduceat(~np.isnan(values), bin_starts, dtype=float)
    bin_labels = [
        f"{sample} and {size - 1} more" if size > 1 else sample
        for sample, size in zip(matrix.index[order[bin_starts]], np.diff(bin_starts, append=sample_count))
    ]
    columns = {
        "Samples": np.tile(np.array(bin_labels, object), taxon_count),
        "Group": np.tile(np.array(group_labels or [""], object)[groups[bin_starts]], taxon_count),
        "Taxon": np.repeat(matrix.columns, len(bin_starts)),
        "Keystoneness": (sums / np.where(counts > 0, counts, np.nan)).T.ravel(),
    }
    return pd.DataFrame(columns)
