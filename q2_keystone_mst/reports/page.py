"""A report page. Python supplies the data frames, and assets/report.js draws, filters and exports them."""

import json
import shutil
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from ..core.io.model_files import Json
from ..core.io.tsv import write_tsv
from .colors import HEATMAP_SCALE, OTHER_COLOR, PALETTE, STATUS_COLORS, UNKNOWN_COLOR
from .panels import Chart, Panel, slugify
from .references import format_methods

TABLE = Chart("table")
_ASSET_DIRECTORY = Path(__file__).parent / "assets"
_COLORS = {
    "palette": PALETTE,
    "unknown": UNKNOWN_COLOR,
    "other": OTHER_COLOR,
    "heatmap_scale": HEATMAP_SCALE,
    "status": STATUS_COLORS,
}


@dataclass
class Report:
    """The content of a report page."""

    title: str
    summary: str = ""  # the headline
    severity: str = "plain"  # the headline's CSS class: "plain", "good" or "caution"
    metrics: list[tuple[str, str]] = field(default_factory=list)  # (formatted value, label)
    notes: list[str] = field(default_factory=list)
    panels: list[Json] = field(default_factory=list)
    shared_data: Json = field(default_factory=dict)  # for the charts that are computed in the browser
    downloads: dict[str, pd.DataFrame] = field(default_factory=dict)  # by file name
    figures: list[Panel] = field(default_factory=list)  # written as SVG and PDF files
    methods: list[str] = field(default_factory=list)  # the sentences of the methods paragraph

    def add_panel(
        self,
        title: str,
        caption: str,
        frame: pd.DataFrame | None,
        chart: Chart = TABLE,
        download_table: pd.DataFrame | None = None,
        export: bool = False,
    ) -> None:
        """Append a chart or table to the page.

        Parameters
        ----------
        title, caption : str
        frame : DataFrame of shape (n_rows, n_columns) or None
            The data to draw, or None for a chart that is computed from `shared_data`.
        chart : Chart, default=TABLE
            Filters that are not columns of `frame` are ignored.
        download_table : DataFrame, optional
            The complete data to offer as TSV, if `frame` is subsampled or averaged.
        export : bool, default=False
            Whether to also write the chart as SVG and PDF files.
        """
        panel: Json = {"title": title, "caption": caption}
        if frame is not None:
            chart = replace(chart, filters=[name for name in chart.filters if name in frame])
            is_exact = download_table is None
            panel["columns"] = [_encode_column(str(name), column, is_exact) for name, column in frame.items()]
        if export:
            self.figures.append(Panel(title, frame, chart))
        if download_table is not None:
            panel["download"] = slugify(title) + ".tsv"
            self.downloads[panel["download"]] = download_table
        self.panels.append(panel | {name: value for name, value in vars(chart).items() if value})

    def write(self, output_directory: Path) -> None:
        """Write the page with its scripts, downloads and figure files into the existing `output_directory`."""
        from jinja2 import Environment, FileSystemLoader

        from .figure_files import write_figures

        figure_stems = write_figures(self.figures, output_directory / "figures")
        methods = format_methods(self.methods) if self.methods else []
        if methods:
            (output_directory / "methods.txt").write_text("\n\n".join(methods) + "\n", encoding="utf-8")
        template = Environment(loader=FileSystemLoader(_ASSET_DIRECTORY), autoescape=True).get_template("page.html")
        html = template.render(report=self, figure_stems=figure_stems, methods=methods)
        (output_directory / "index.html").write_text(html, encoding="utf-8")
        page_data = {"panels": self.panels, "shared_data": self.shared_data, "colors": _COLORS}
        serialized = json.dumps(page_data, allow_nan=False, separators=(",", ":"))
        (output_directory / "data.js").write_text(f"window.REPORT = {serialized};", encoding="utf-8")
        for file_name, table in self.downloads.items():
            write_tsv(table, output_directory / file_name)
        # `find_spec` avoids the time to import plotly.
        plotly_js = Path(find_spec("plotly").origin).parent / "package_data/plotly.min.js"  # type: ignore[union-attr, arg-type]
        for asset in (plotly_js, _ASSET_DIRECTORY / "report.css", *_ASSET_DIRECTORY.glob("*.js")):
            shutil.copyfile(asset, output_directory / asset.name)


def _encode_column(name: str, column: pd.Series, is_exact: bool) -> Json:
    """Encode text as indices into its levels. Round numbers to six significant digits unless `is_exact`."""
    if pd.api.types.is_numeric_dtype(column):
        codes, unique_values = pd.factorize(column.astype(float).replace([np.inf, -np.inf], np.nan))
        numbers = unique_values.tolist() if is_exact else [float(f"{value:.6g}") for value in unique_values]
        return {"name": name, "values": np.array([*numbers, None], object)[codes].tolist()}
    codes, levels = pd.factorize(column.fillna("").astype(str))
    return {"name": name, "values": codes.tolist(), "levels": list(levels)}


def subsample_rows(frame: pd.DataFrame, max_rows: int = 3000) -> tuple[pd.DataFrame, str]:
    """Limit the number of points to draw.

    Parameters
    ----------
    frame : DataFrame of shape (n_rows, n_columns)
    max_rows : int, default=3000

    Returns
    -------
    subsample : DataFrame of shape (min(n_rows, max_rows), n_columns)
    note : str
        A sentence to append to the caption, or "" if every row is kept.
    """
    if len(frame) <= max_rows:
        return frame, ""
    note = f" A random {max_rows:,} of {len(frame):,} points are drawn."
    return frame.sample(max_rows, random_state=0).sort_index(), note


def select_and_rename_columns(frame: pd.DataFrame, headings: dict[str, str]) -> pd.DataFrame:
    """Select columns for display.

    Parameters
    ----------
    frame : DataFrame of shape (n_rows, n_columns)
    headings : dict of str to str
        Display headings by column name, in display order. Names that `frame` lacks are ignored.

    Returns
    -------
    DataFrame of shape (n_rows, n_selected)
    """
    return frame[[name for name in headings if name in frame]].rename(columns=headings)
