"""The charts of runs and audits. Each function draws on matplotlib axes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size

from equirec.evaluation.figures import Figures
from equirec.report.drawing import GRID, INK, LOOKS, MUTED, legend_above, set_margins
from equirec.report.words import TOO_LITTLE

MAX_LABEL = 26
Point = tuple[float | None, Sequence[float] | None]
"""A value and its interval."""


def rows_height(rows: int, series: int) -> float:
    """Inches for a chart with one row a group."""
    return 0.9 + min(8, rows * (0.1 + 0.12 * series if rows <= 5 else 0.12 + 0.07 * series))


def row_axes(figure: Any, names: Sequence[str], panels: int = 1, *, legend: bool = True) -> Any:
    """Panels side by side, with one labelled row for each name."""
    labels = [_shorten(name) for name in names]
    left = 0.3 + 0.085 * max(map(cell_len, labels))
    set_margins(figure, left=left, top=0.35 if legend else 0.1)
    found = figure.subplots(1, panels, squeeze=False, gridspec_kw={"wspace": 0.14})[0]
    for axes in found:
        axes.set(ylim=(len(names) - 0.5, -0.5), yticks=[])
        axes.spines["left"].set_visible(False)
        axes.grid(axis="x")
        axes.locator_params(axis="x", nbins=10 // (panels + 1) + 1)
        across = axes.get_yaxis_transform()
        axes.hlines(np.arange(len(names) - 1) + 0.5, 0, 1, GRID, transform=across, linewidth=0.8)
    # Plain text, as ticks take several times as long to draw.
    across = found[0].get_yaxis_transform()
    for row, label in enumerate(labels):
        found[0].text(-0.015, row, label, transform=across, ha="right", va="center")
    return found


def points(groups: Figures, names: Sequence[str], key: str) -> list[Point]:
    return [(groups[name][key], groups[name][f"{key}_interval"]) for name in names]


def draw_intervals(axes: Any, series: Mapping[str, Sequence[Point]], label: str) -> None:
    """Dots with their intervals. A dot with too little data for one is hollow."""
    for offset, (variant, entries) in zip(_offsets(len(series)), series.items(), strict=True):
        look = LOOKS[variant]
        rows = np.arange(len(entries)) + offset
        values = np.array([value for value, _ in entries], float)
        bounds = np.array([known or (np.nan, np.nan) for _, known in entries])
        sure = ~np.isnan(bounds[:, 0])
        axes.hlines(rows[sure], *bounds[sure].T, look["color"], linewidth=1.6)
        axes.plot(values[sure], rows[sure], linestyle="", markersize=5, label=variant, **look)
        axes.plot(values[~sure], rows[~sure], linestyle="", markersize=5, fillstyle="none", **look)
    _mark_empty(axes, [value is None for value, _ in next(iter(series.values()))])
    axes.set_xlabel(label)


def draw_zero(axes: Any) -> None:
    axes.axvline(0, color=MUTED, linewidth=1, zorder=1)


def draw_boxes(axes: Any, series: Mapping[str, Sequence[Sequence[float] | None]]) -> None:
    """From five quantiles: a thin line for 90% of users, a thick one for half, and the median."""
    for offset, (variant, entries) in zip(_offsets(len(series)), series.items(), strict=True):
        look = LOOKS[variant]
        rows = np.arange(len(entries)) + offset
        low, lower, median, upper, high = np.array([e or [np.nan] * 5 for e in entries]).T
        axes.hlines(rows, low, high, look["color"], linewidth=1)
        axes.hlines(rows, lower, upper, look["color"], linewidth=4.5)
        axes.plot(median, rows, linestyle="", markerfacecolor="white", label=variant, **look)
    _mark_empty(axes, [entry is None for entry in next(iter(series.values()))])
    axes.set_xlim(left=0)


def draw_trade_off(figure: Any, blocks: Figures, others: Sequence[Figures]) -> None:
    """R_grp against RMSE: the choices made, the path from fair to best, and harm budgets."""
    set_margins(figure, left=0.95)
    axes = figure.subplots()

    def places(entries: Sequence[Figures]) -> Any:
        return np.array([(entry["rmse"], entry["r_grp"]) for entry in entries], float).T

    def of_kind(kind: str) -> list[Figures]:
        return sorted((o for o in others if o["kind"] == kind), key=lambda other: other["setting"])

    for variant, block in blocks.items():
        # Markers shrink, so that choices that coincide all stay visible.
        size = {"base": 11, "fair": 11, "best": 8}[variant]
        axes.plot(*places([block]), linestyle="", markersize=size, label=variant, **LOOKS[variant])
    if "best" in blocks and (path := of_kind("path")):
        line = places([blocks["fair"], *path, blocks["best"]])
        axes.plot(*line, color=MUTED, linewidth=1.2, zorder=1, label="between fair and best")
    if budgets := of_kind("budget"):
        look = {"linestyle": "", "markersize": 5.5, "label": "with a harm budget"}
        axes.plot(*places(budgets), **look, **LOOKS["budget"])
    highest = axes.dataLim.y1 or 1
    axes.set(xmargin=0.08, ylim=(-0.05 * highest, 1.12 * highest))
    _label_budgets(axes, budgets)
    axes.locator_params(axis="y", nbins=5)
    axes.set_xlabel("Overall error, RMSE (left is more accurate)")
    axes.set_ylabel("R_grp (lower is more equal)")
    axes.grid()
    legend_above(axes)


def _label_budgets(axes: Any, budgets: Sequence[Figures]) -> None:
    """Label each budget, unless that would cover the label before it."""
    axes.autoscale_view()
    last = np.array([np.inf, np.inf])
    for budget in budgets:
        place = (budget["rmse"], budget["r_grp"])
        if None not in place and np.abs(axes.transLimits.transform(place) - last).max() > 0.055:
            last = axes.transLimits.transform(place)
            label = f"{budget['setting']:g}%"
            axes.annotate(label, place, (5, 6), textcoords="offset points", color=INK, size=8.5)


def _mark_empty(axes: Any, empty: Sequence[bool]) -> None:
    across = axes.get_yaxis_transform()
    for row in np.flatnonzero(empty):
        axes.text(0.01, row, TOO_LITTLE, transform=across, va="center", color=MUTED, size=8.5)


def _offsets(count: int) -> Any:
    return (np.arange(count) - (count - 1) / 2) * 0.8 / count


def _shorten(name: str) -> str:
    name = " ".join(name.split())
    if cell_len(name) <= MAX_LABEL:
        return name
    # Intersections differ at their ends, so both ends stay.
    return f"{set_cell_size(name, MAX_LABEL - 11)}…{name[-10:]}"
