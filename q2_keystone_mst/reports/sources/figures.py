"""The figure files of source contributions. The page computes its own versions for any layer, group and order."""

import math

import numpy as np
import pandas as pd

from ...core.errors import format_count
from ...core.sources.ontology.tree import Ontology
from ...core.sources.results.contributions import UNKNOWN
from ..colors import OTHER_COLOR, UNKNOWN_COLOR, get_biome_colors
from ..panels import Chart, Panel

MAX_SERIES = 24  # smaller sources are summed as "Other"
_MAX_BARS = 500


def build_source_figures(layer: pd.DataFrame, ontology: Ontology, labels: pd.Series, unit: str) -> list[Panel]:
    """Build a stacked bar chart of the samples, sorted by their largest source, and a bar chart of their mean.

    Parameters
    ----------
    layer : DataFrame of shape (n_samples, n_sources + 1)
        Proportions at the deepest layer, by path, and Unknown.
    ontology : Ontology
    labels : Series of shape (n_nodes,)
        Display labels by path.
    unit : str
        The axis label of a proportion.

    Returns
    -------
    list of Panel
    """
    known = layer.drop(columns=UNKNOWN).rename(columns=labels)
    largest = known[known.mean().nlargest(MAX_SERIES).index]
    other = {"Other": known.drop(columns=largest.columns).sum(axis=1)} if known.shape[1] > MAX_SERIES else {}
    order = np.lexsort((-largest.to_numpy().max(axis=1), largest.to_numpy().argmax(axis=1)))
    bars = largest.assign(**other, **{UNKNOWN: layer[UNKNOWN]}).iloc[order]
    color_by_label = dict(zip(labels, get_biome_colors(ontology))) | {"Other": OTHER_COLOR, UNKNOWN: UNKNOWN_COLOR}
    colors = [color_by_label[label] for label in bars]
    mean_chart = Chart("bar", x=f"Mean {unit.lower()}", y="Source")
    means = pd.DataFrame({mean_chart.y: bars.columns, mean_chart.x: bars.mean().to_numpy(), "Colour": colors})
    footnote = ""
    if (bin_size := math.ceil(len(bars) / _MAX_BARS)) > 1:
        bars = bars.groupby(np.arange(len(bars)) // bin_size).mean()
        footnote = f"Each bar is the mean of {bin_size:,} neighbouring samples."
    sample_chart = Chart("stack", x=format_count(layer, "sample"), y=unit, series_colors=colors, footnote=footnote)
    return [
        Panel(f"Sources by sample (layer: {ontology.depth})", bars, sample_chart),
        Panel(f"Mean of all samples (layer: {ontology.depth})", means, mean_chart),
    ]
