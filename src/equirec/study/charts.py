"""The book's Figures 7 and 8: how much R_grp falls as k grows, for each recommender."""

from itertools import count

from equirec.evaluation.figures import Figures
from equirec.report.layout import Axis, Plot, PlotChart, Series
from equirec.study.experiment import HELD_OUT
from equirec.study.published import FIGURES
from equirec.study.rows import in_book, where

_OBJECTIVE_LOOKS = {"fairness": "fair", "accuracy": "best"}


def figures(document: Figures) -> dict[str, tuple[int, PlotChart]]:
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
        charts[spec] = number, PlotChart(_panels(rows, settings), caption)
    return charts


def _panels(rows: list[Figures], settings: Figures) -> list[Plot]:
    ks = settings["k"]
    panels = {name: _lines(where(rows, recommender=name), ks) for name in settings["recommenders"]}
    falls = [0, *(y or 0 for lines in panels.values() for line in lines for _, y in line.points)]
    # The values of k stand evenly apart, so that 10, 100 and 1,000 can all be read.
    across = Axis("Candidates, k", ticks=dict(enumerate(map(str, ks))), span=(0, len(ks) - 1))
    upright = Axis("Reduction of R_grp", unit="%", span=(min(falls), max(falls)))
    return [Plot(across, upright, lines, name) for name, lines in panels.items()]


def _lines(rows: list[Figures], ks: list[int]) -> list[Series]:
    def line(name: str, points: list[Figures], look: str, sample: str = "") -> Series:
        changes = {ks.index(point["k"]): point.get(f"{sample}r_grp_change") for point in points}
        falls = [(place, -change) for place, change in changes.items() if change is not None]
        return Series(name, falls, "dashed" if sample else "line", look=look)

    lines = [line("book", in_book(rows), "base")]
    for objective, look in _OBJECTIVE_LOOKS.items():
        points = where(rows, objective=objective)
        lines += [
            line(objective, points, look),
            line(f"{objective}, held out", points, look, HELD_OUT),
        ]
    return [each for each in lines if each.points]
