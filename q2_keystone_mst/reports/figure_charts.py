"""Matplotlib renderers for the chart types of assets/charts.js."""

import re
import textwrap
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, NullFormatter

from .colors import HEATMAP_SCALE, PALETTE, STATUS_COLORS
from .panels import Chart

_BINOMIAL_NAME = re.compile(
    r"\[?[A-Z][a-z]+\]?(_[A-Z]{1,2})?[ _](?!unclassified|noname|bacterium|sp\b|sp_|phage)[a-z]{3,}(?![a-z\d])"
)
_AXES_HEIGHT_POINTS = 290  # approximate
_MAX_COLUMN_LABELS = 60
_ARROW_STYLE: dict = {"width": 0.001, "head_width": 0.012, "head_length": 0.05, "length_includes_head": True}


def _format_name(name: str, is_taxon: bool = True) -> tuple[str, str]:
    """Return the wrapped `name` and its font style, which is italic for a species."""
    if is_taxon and _BINOMIAL_NAME.match(name):
        return textwrap.fill(name.replace("_", " "), 60), "italic"
    return textwrap.fill(name, 60), "normal"


def _label_rows(axes: Axes, names: Sequence[str], title: str) -> None:
    labels, styles = zip(*(_format_name(name, "taxon" in title.lower()) for name in names))
    line_count = sum(label.count("\n") + 1 for label in labels)
    axes.set_yticks(range(len(names)), labels, fontsize=min(7, 0.85 * _AXES_HEIGHT_POINTS / line_count))
    for tick_label, style in zip(axes.get_yticklabels(), styles):
        tick_label.set_fontstyle(style)
    axes.set(ylabel=title, ylim=(len(names) - 0.5, -0.5))


def _label_columns(axes: Axes, names: Sequence[str], title: str, groups: Sequence[str] = ()) -> None:
    """Label each run of equal `groups`, or without groups each column if there are few enough."""
    labels = list(names) if len(names) <= _MAX_COLUMN_LABELS else []
    positions = np.arange(len(labels), dtype=float)
    if any(groups):
        starts = [index for index, group in enumerate(groups) if index == 0 or group != groups[index - 1]]
        labels = [groups[start] for start in starts]
        positions = (np.array(starts) + [*starts[1:], len(names)] - 1) / 2
        for start in starts[1:]:
            axes.axvline(start - 0.5, color="black", linewidth=0.6)
    axes.set_xticks(positions, [textwrap.fill(label, 40) for label in labels], rotation=90, fontsize=6)
    axes.set(xlabel=title, xlim=(-0.5, len(names) - 0.5))


def _add_legend(axes: Axes, colors: dict[str, str], title: str | None = None) -> None:
    handles = [Line2D([], [], color=color, marker="s", linestyle="") for color in colors.values()]
    # The labels are set afterwards, because `legend` skips those that start with an underscore.
    legend = axes.legend(handles, ["."] * len(handles), title=title, loc="upper left", bbox_to_anchor=(1, 1))
    for text, name in zip(legend.get_texts(), colors):
        text.set_text(textwrap.fill(name, 40))


def _split_by_color(axes: Axes, frame: pd.DataFrame, column: str) -> list[tuple[pd.DataFrame, str]]:
    """Return the rows and the color of each level of `column`, and add their legend."""
    frame = frame.reset_index(drop=True)
    if not column:
        return [(frame, PALETTE[0])]
    names = frame[column].astype(str)
    colors = {name: STATUS_COLORS.get(name, PALETTE[index % len(PALETTE)]) for index, name in enumerate(names.unique())}
    _add_legend(axes, colors, column)
    return [(frame[names == name], color) for name, color in colors.items()]


def _draw_bars(axes: Axes, frame: pd.DataFrame, chart: Chart) -> None:
    bars = axes.barh(range(len(frame)), frame[chart.x], color=list(frame.get("Colour", [PALETTE[0]])))
    axes.set_xlabel(chart.x)
    _label_rows(axes, frame[chart.y], chart.y)
    labels = [f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in frame[chart.x]]
    axes.bar_label(bars, labels, padding=2, fontsize=axes.get_yticklabels()[0].get_fontsize())


def _draw_boxes(axes: Axes, frame: pd.DataFrame, chart: Chart) -> None:
    for rows, color in _split_by_color(axes, frame, chart.color):
        axes.hlines(rows.index, rows["5%"], rows["95%"], color=color, linewidth=0.8)
        axes.hlines(rows.index, rows["25%"], rows["75%"], color=color, linewidth=7)
        axes.plot(rows[chart.x], rows.index, "|", color="black", markersize=7)
    axes.set(xlabel=f"{chart.x} (median, quartiles, 5th and 95th percentiles)", xlim=(0, None))
    _label_rows(axes, frame[chart.y], chart.y)


def _draw_points(axes: Axes, frame: pd.DataFrame, chart: Chart) -> None:
    style: dict = {}
    if chart.chart_type == "scatter":
        style = {"marker": "o", "linestyle": "", "markeredgewidth": 0, "markersize": 2 if len(frame) > 500 else 4}
    for rows, color in _split_by_color(axes, frame, chart.color):
        axes.plot(rows[chart.x], rows[chart.y], color=color, alpha=0.75, **style)
    if chart.diagonal:
        limits = [frame[chart.x].min(), frame[chart.x].max()]
        axes.plot(limits, limits, ":", color="grey", linewidth=0.8)
    if chart.log_xy:
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):  # the default formatter needs mathtext, which is disabled
            axis.set_major_formatter(FormatStrFormatter("%g"))
            axis.set_minor_formatter(NullFormatter())
    axes.set(xlabel=chart.x, ylabel=chart.y)


def _draw_heatmap(axes: Axes, frame: pd.DataFrame, chart: Chart) -> None:
    row_indices, row_names = pd.factorize(frame[chart.y])
    column_names = pd.Index([*(row_names if chart.square else ()), *frame[chart.x]]).unique()
    column_indices = column_names.get_indexer(frame[chart.x])
    values = frame[chart.z]
    matrix = np.full((len(row_names), len(column_names)), np.nan)
    matrix[row_indices, column_indices] = values
    colormap = LinearSegmentedColormap.from_list("heatmap", HEATMAP_SCALE)
    image = axes.imshow(matrix, colormap, vmin=0, vmax=values.max() or 1, aspect="auto", interpolation="none")
    axes.figure.colorbar(image, ax=axes, label=chart.z, fraction=0.03)  # type: ignore[union-attr]
    if chart.label and len(row_names) <= 40:
        for x, y, label, intensity in zip(column_indices, row_indices, frame[chart.label], values / values.max()):
            text = label if isinstance(label, str) else f"{label:g}"
            axes.text(x, y, text, ha="center", va="center", fontsize=5, color="white" if intensity > 0.3 else "black")
    _label_rows(axes, row_names, chart.y)
    groups = list(frame[chart.x_group][: len(column_names)]) if chart.x_group else []
    _label_columns(axes, column_names, chart.x, groups)


def _draw_stacked_bars(axes: Axes, frame: pd.DataFrame, chart: Chart) -> None:
    """Draw a bar for each row of `frame`, with a segment for each column."""
    bar_edges = np.arange(len(frame) + 1) - 0.5
    cumulative = np.c_[np.zeros(len(frame)), frame.cumsum(axis=1)]
    cumulative = np.vstack([cumulative, cumulative[-1:]])
    for index, color in enumerate(chart.series_colors):
        axes.fill_between(
            bar_edges, cumulative[:, index], cumulative[:, index + 1], step="post", color=color, linewidth=0
        )
    _add_legend(axes, dict(zip(frame.columns[::-1], chart.series_colors[::-1])))
    axes.set(ylabel=chart.y, ylim=(0, 1))
    _label_columns(axes, frame.index, chart.x)


def _draw_network(axes: Axes, frame: pd.DataFrame, chart: Chart) -> None:
    """Draw the selected taxon in the center, with its sources on the left and its targets on the right."""
    taxon = frame["Taxon"].iloc[0]
    sides = [(-1, "Target", "Source", "Affected by"), (1, "Source", "Target", "Affects")]
    for x, taxon_column, neighbor_column, heading in sides:
        edges = frame[frame[taxon_column] == taxon]
        drawn = edges[edges["Effect"].abs().rank(method="first", ascending=False) <= chart.max_edges]
        for index, (neighbor, effect) in enumerate(zip(drawn[neighbor_column], drawn["Effect"])):
            y = ((len(drawn) - 1) / 2 - index) / max(len(drawn), 8)
            start_and_offset = (-1, y, 0.75, y / 4 - y) if x < 0 else (0, 0, 1, y)
            axes.arrow(*start_and_offset, color=PALETTE[int(effect < 0)], linewidth=0, **_ARROW_STYLE)
            label, style = _format_name(neighbor)
            alignment = "left" if x > 0 else "right"
            axes.text(x * 1.04, y, f"{label} ({effect:+.2f})", style=style, ha=alignment, va="center", fontsize=6)
        edge_count = f"{len(drawn)} of {len(edges)}" if len(drawn) < len(edges) else len(edges)
        axes.text(x, 0.54, f"{heading} {edge_count}", ha="center", weight="bold")
    label, style = _format_name(taxon)
    box = {"facecolor": "white", "linewidth": 0.5}
    axes.text(0, 0, textwrap.fill(label, 20), style=style, ha="center", va="center", bbox=box)
    axes.text(0, -0.56, "Numbers are changes in natural log abundance", ha="center")
    axes.set(xlim=(-3, 3), ylim=(-0.58, 0.58))
    axes.set_axis_off()


def _draw_icicle(axes: Axes, frame: pd.DataFrame, chart: Chart) -> None:
    """Draw the tree in `frame`, whose parents must precede their children."""
    next_offsets = {"": 0.0}  # by path: where the node's next child starts
    offsets = []
    for node in frame.itertuples():
        next_offsets[node.Path] = next_offsets[node.Parent]
        next_offsets[node.Parent] += node.Leaves
        offsets.append(next_offsets[node.Path])
    colors = ["#e8ebef", *frame["Colour"][1:]]
    axes.bar(frame["Layer"], frame["Leaves"], 1, offsets, color=colors, alpha=0.5, edgecolor="white", linewidth=0.4)
    leaf_count = frame["Leaves"].iloc[0]
    for node, offset in zip(frame.itertuples(), offsets):
        font_size = min(7, 0.9 * _AXES_HEIGHT_POINTS * node.Leaves / leaf_count)
        if font_size >= 2:
            label = f"{node.Biome} ({node.Samples:,})" if "Samples" in frame else node.Biome
            axes.text(node.Layer - 0.47, offset + node.Leaves / 2, label, va="center", fontsize=font_size)
    axes.set(xlabel="Layer", xticks=frame["Layer"].unique(), yticks=[], ylim=(leaf_count, 0))
    axes.spines["left"].set_visible(False)


CHART_RENDERERS: dict[str, Callable[[Axes, pd.DataFrame, Chart], None]] = {
    "bar": _draw_bars,
    "box": _draw_boxes,
    "scatter": _draw_points,
    "line": _draw_points,
    "heatmap": _draw_heatmap,
    "stack": _draw_stacked_bars,
    "network": _draw_network,
    "icicle": _draw_icicle,
}
