"""The panel of mean source proportions over time."""

import pandas as pd

from ...core.errors import format_ids
from ..page import Report
from ..panels import Chart

_MAX_SOURCES = 8


def add_trend_panel(report: Report, layer: pd.DataFrame, times: pd.Series, unit: str) -> None:
    """Add a line chart over numeric `times`, or a heatmap over categorical ones.

    Parameters
    ----------
    report : Report
    layer : DataFrame of shape (n_samples, n_sources)
        Proportions, with display labels as columns.
    times : Series of shape (n_metadata_samples,)
        By sample ID. Categorical times are drawn in their order of appearance.
    unit : str
        The axis label of a proportion.
    """
    heading = f"Time ({times.name})"
    if len(undated := layer.index[times[layer.index].isna()]):
        report.notes.append(f"Not in the chart over time, for want of a {times.name!r}: {format_ids(undated)}.")
    largest = layer[layer.mean().nlargest(_MAX_SOURCES).index]
    means = largest.groupby(times[layer.index].rename(heading)).mean().rename_axis(columns="Source")
    if pd.api.types.is_numeric_dtype(times):
        frame = means.stack().rename(unit).reset_index()
        chart = Chart("line", x=heading, y=unit, color="Source")
    else:
        order = times[times.index.isin(layer.index)].dropna().unique()
        frame = means.loc[order].stack().rename(unit).reset_index()
        frame["Mean"] = frame[unit].map("{:.2f}".format)
        chart = Chart("heatmap", x=heading, y="Source", z=unit, label="Mean")
    caption = f"The mean of the samples at each time, for the {len(largest.columns)} largest sources."
    report.add_panel("Over time", caption, frame, chart, export=True)
