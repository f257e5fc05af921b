"""Export of a report's main charts as SVG and PDF files."""

import textwrap
import warnings
from itertools import chain
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from .figure_charts import CHART_RENDERERS
from .panels import Panel, slugify

_FIGURE_INCHES = (180 / 25.4, 135 / 25.4)  # two journal columns wide
_RC_PARAMS: dict = {
    "font.size": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "savefig.dpi": 300,
    "savefig.bbox": None,
    "text.usetex": False,
    "text.parse_math": False,  # dollar signs in users' text are literal
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "",
    "pdf.fonttype": 42,
}


def write_figures(panels: list[Panel], output_directory: Path) -> list[str]:
    """Write an SVG and a PDF file for each habitat or group of each panel.

    Parameters
    ----------
    panels : list of Panel
    output_directory : Path
        Created if there is a figure to write.

    Returns
    -------
    list of str
        The file stems.
    """
    stems: list[str] = []
    with rc_context(_RC_PARAMS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # SVG viewers fall back to a font that has the glyph
        for panel in chain.from_iterable(map(Panel.split_by_filters, panels)):
            stem = slugify(panel.title)
            if stem in stems:
                stem += f"-{len(stems) + 1}"
            stems.append(stem)
            figure = Figure(_FIGURE_INCHES)
            figure.suptitle(textwrap.fill(panel.title, 100), fontsize=9)
            if panel.chart.footnote:
                figure.supxlabel(panel.chart.footnote.strip(), fontsize=6)
            CHART_RENDERERS[panel.chart.chart_type](figure.add_subplot(), panel.frame, panel.chart)
            figure.tight_layout()
            figure.set_layout_engine(None)  # otherwise each `savefig` repeats the layout
            output_directory.mkdir(exist_ok=True)
            figure.savefig(output_directory / f"{stem}.svg", metadata={"Date": None})
            figure.savefig(output_directory / f"{stem}.pdf", metadata={"CreationDate": None})
    return stems
