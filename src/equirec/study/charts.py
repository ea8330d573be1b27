"""The book's Figures 7 and 8: how much R_grp falls as k grows, for each recommender."""

from functools import partial
from itertools import count
from math import ceil
from typing import Any

from equirec.evaluation.figures import Figures
from equirec.report.drawing import LOOKS, MUTED, set_margins
from equirec.report.layout import Chart
from equirec.study.experiment import HELD_OUT
from equirec.study.published import FIGURES
from equirec.study.rows import in_book, where

_COLUMNS = 3
_MOST_TICKS = 6
_OBJECTIVE_LOOKS = {"fairness": LOOKS["fair"], "accuracy": LOOKS["best"]}


def figures(document: Figures) -> dict[str, tuple[int, Chart]]:
    """Each grouping's chart and its number, which is the book's where the book has one."""
    settings, charts = document["settings"], {}
    on_workbook = "measures" in document
    spare = count(max(FIGURES.values()) + 1 if on_workbook else 1)
    for spec in settings["groups"]:
        number = FIGURES[spec] if on_workbook and spec in FIGURES else next(spare)
        rows = where(document["tables"], group=spec)
        kinds = "in-sample" if on_workbook else "in-sample (solid) and held out (dashed)"
        caption = (
            f"Figure {number}. Grouping {spec}: the mean reduction of R_grp, {kinds}. "
            "Higher is fairer; below 0, the gap grew."
        )
        height = 0.5 + 2.6 * ceil(len(settings["recommenders"]) / _COLUMNS)
        charts[spec] = number, Chart(partial(_draw, rows, settings), caption, height)
    return charts


def _draw(rows: list[Figures], settings: Figures, figure: Any) -> None:
    names, ks = settings["recommenders"], settings["k"]
    grid = figure.subplots(
        ceil(len(names) / _COLUMNS), min(len(names), _COLUMNS), sharey=True, squeeze=False
    )
    for axes, name in zip(grid.flat, names, strict=False):
        _draw_panel(axes, where(rows, recommender=name), ks)
        axes.set(title=name, xlabel="Candidates, k")
        # The values of k stand evenly apart, so that 10, 100 and 1,000 can all be read.
        every = ceil(len(ks) / _MOST_TICKS)
        axes.set_xticks(range(0, len(ks), every), map(str, ks[::every]))
    for axes in grid.flat[len(names) :]:
        axes.remove()
    for axes in grid[:, 0]:
        axes.set_ylabel("Reduction of R_grp (%)")
    set_margins(figure, left=0.8, top=0.7)
    figure.subplots_adjust(wspace=0.1, hspace=0.45)
    keys = {
        line.get_label(): line
        for axes in figure.axes
        for line in axes.get_legend_handles_labels()[0]
    }
    figure.legend(keys.values(), keys, loc="upper center", ncols=4, borderaxespad=0.2)


def _draw_panel(axes: Any, rows: list[Figures], ks: list[int]) -> None:
    def line(points: list[Figures], sample: str, label: str, **look: Any) -> None:
        known = [point for point in points if point.get(f"{sample}r_grp_change") is not None]
        if known:
            falls = [-point[f"{sample}r_grp_change"] for point in known]
            axes.plot(
                [ks.index(point["k"]) for point in known], falls, label=label, markersize=5, **look
            )

    axes.grid(axis="y")
    axes.axhline(0, color=MUTED, linewidth=0.8)
    line(in_book(rows), "", "book", **LOOKS["base"])
    for objective, look in _OBJECTIVE_LOOKS.items():
        points = where(rows, objective=objective)
        line(points, "", objective, **look)
        line(points, HELD_OUT, f"{objective}, held out", ls="--", mfc="white", **look)
