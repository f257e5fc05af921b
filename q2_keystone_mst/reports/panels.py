"""Charts and tables, described once for both the page and the figure files."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

_MAX_STEM_BYTES = 150


@dataclass(frozen=True)
class Chart:
    """The specification of a chart or table. `x` to `filters` name columns, and those names also label the axes."""

    chart_type: str  # a key of CHART_BUILDERS in assets/charts.js, or "table"
    x: str = ""
    y: str = ""
    z: str = ""
    color: str = ""
    label: str = ""  # the hover label of a point, or the text of a heatmap cell
    x_group: str = ""  # groups adjacent heatmap columns
    selects: str = ""  # a click sets the menu of this name
    filters: Sequence[str] = ()  # each gets a menu, synchronized with all menus of that name
    wrapped_column: str = ""  # of a table: its text is wrapped instead of truncated
    half_width: bool = False
    log_x: bool = False
    log_xy: bool = False
    diagonal: bool = False  # draw the line y = x
    square: bool = False  # give a heatmap a column for each row
    signed: bool = False  # color bars by their sign
    max_edges: int = 0  # on each side of a network
    series_colors: Sequence[str] = ()  # of stacked bars
    empty_text: str = ""  # shown if the filters leave no rows
    footnote: str = ""  # printed in the figure files, which have no caption


@dataclass(frozen=True)
class Panel:
    """A titled chart or table with its data."""

    title: str
    frame: pd.DataFrame
    chart: Chart

    def split_by_filters(self) -> Iterator[Panel]:
        """Yield a panel for each habitat or group, with every other filter at its first value, named in the title."""
        filters = self.chart.filters
        strata = [name for name in filters if name in ("Habitat", "Group")]
        for _, rows in self.frame.groupby(strata, sort=False) if strata else [((), self.frame)]:
            if not len(rows):
                continue
            first_row = rows.iloc[0]
            for name in filters:
                rows = rows[rows[name] == first_row[name]]
            selection = "; ".join(f"{name.lower()}: {first_row[name]}" for name in filters)
            yield replace(self, title=f"{self.title} ({selection})" if filters else self.title, frame=rows)


def slugify(title: str) -> str:
    """Convert `title` to a lowercase, hyphenated file stem."""
    return re.sub(r"[\W_]+", "-", title.lower()).encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip("-")
