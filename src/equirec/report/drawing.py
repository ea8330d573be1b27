"""The look that all charts share, and their way into a page."""

import base64
import io
import re
import threading
import warnings
from typing import Any

from equirec.report.layout import Chart

WIDTH = 8.0
"""Inches; a page shows this at about one CSS pixel to 0.75 points."""
INK, MUTED, GRID = "#1c2430", "#566171", "#e3e7ec"
# Okabe & Ito's colours. Each also has its own marker, for grey prints.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
MARKERS = ("o", "s", "^", "D", "v", "P", "X")
LOOKS: dict[str, dict[str, str]] = {
    "fair": {"color": COLOURS[0], "marker": MARKERS[0]},
    "base": {"color": COLOURS[1], "marker": MARKERS[1]},
    "best": {"color": COLOURS[2], "marker": MARKERS[2]},
    "budget": {"color": COLOURS[3], "marker": MARKERS[3]},
}

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "equirec",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": MUTED,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
_PAGE_FONTS = "system-ui, 'Segoe UI', Roboto, Helvetica, Arial, sans-serif"
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# matplotlib's settings are global, and a server draws on several threads.
_lock = threading.Lock()


def svg(chart: Chart) -> str:
    """The chart as SVG whose text stays text. Equal charts give equal bytes."""
    import matplotlib
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

    output = io.StringIO()
    with _lock, matplotlib.rc_context(), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        figure = Figure(figsize=(WIDTH, chart.height))
        chart.draw(figure)
        FigureCanvasSVG(figure).print_svg(output, metadata=_NO_METADATA)
    drawn = output.getvalue()
    drawn = drawn[drawn.index("<svg") :].replace("'DejaVu Sans', sans-serif", _PAGE_FONTS)
    return _NOT_XML.sub(" ", drawn)


def image_source(chart: Chart) -> str:
    """A data URL. As an image, a chart's ids and styles cannot reach the page around it."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg(chart).encode()).decode()


def set_margins(
    figure: Any, *, left: float, top: float = 0.35, right: float = 0.2, bottom: float = 0.55
) -> None:
    """Margins in inches. Fixed ones cost half the time of a layout engine, which draws twice."""
    width, height = figure.get_size_inches()
    figure.subplots_adjust(left / width, bottom / height, 1 - right / width, 1 - top / height)


def legend_above(axes: Any) -> None:
    """One row of keys, over the plot."""
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=5, borderaxespad=0.2, handletextpad=0.4
    )
