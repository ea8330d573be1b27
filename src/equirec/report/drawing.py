"""Where a chart's ticks, marks and labels go. The templates draw them.

Places are percentages of a panel and sizes are pixels, so a chart stretches and its text does not.
Whatever must not collide is laid out for the narrowest screen.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count, groupby, pairwise, product, repeat
from typing import NamedTuple

from rich.cells import cell_len

from equirec.report.layout import Axis, Bars, Boxes, Intervals, Plot, PlotChart, RowChart, Series
from equirec.report.words import TOO_LITTLE

NARROW, WIDE = 290, 1030
"""The least and the most pixels across a chart."""
PLOT_HEIGHT = 210
_LETTER, _LINE = 7.7, 14
"""The most pixels that a digit takes, across and down."""


class Look(NamedTuple):
    """Okabe & Ito's colours, each with a mark and a dash of its own for grey prints."""

    name: str
    colour: str
    mark: str
    dash: str = "none"


_CIRCLE = "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z"
_LOOKS = (
    Look("fair", "#0072b2", _CIRCLE),
    Look("base", "#d55e00", "m-4.5-4.5h9v9h-9z", "7 3"),
    Look("best", "#009e73", "m0-5.5l5 9h-10z", "2 3"),
    Look("budget", "#cc79a7", "m0-5l5 5-5 5-5-5z", "9 3 2 3"),
    Look("fifth", "#a87400", "m0 5.5l5-9h-10z", "12 6"),
    Look("sixth", "#1c2430", "m-5-2h3v-3h4v3h3v4h-3v3h-4v-3h-3z", "4 7"),
)
_GUIDE = Look("guide", "#7b8696", "m-2.5 0a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0z")


def looks(names: Iterable[str]) -> dict[str, Look]:
    """A look's own name gets that look. Other names get the unused ones, in order."""
    known = {look.name: look for look in (*_LOOKS, _GUIDE)}
    wanted = dict.fromkeys(names)
    spare = (look for look in _LOOKS if look.name not in wanted)
    return {name: known.get(name) or next(spare, _GUIDE) for name in wanted}


def text_width(text: str) -> float:
    return _LETTER * cell_len(text)


@dataclass(frozen=True)
class Scale:
    """Called with a value, it gives the percentage of the way along an axis."""

    low: float
    high: float
    margin: float
    ticks: dict[float, str]

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.margin + share * (100 - 2 * self.margin), 2)


def scale(axis: Axis, values: Iterable[float | None], pixels: float, upright: bool) -> Scale:
    """The scale with the most round ticks that have room in `pixels`."""
    known = [value for value in values if value is not None]
    known += [*(axis.span or ()), *dict(axis.ticks or ()), *[0] * axis.from_zero]
    low, high = min(known, default=0), max(known, default=0)
    if math.isclose(low, high, rel_tol=1e-6):
        low, high = (low - abs(low) / 20, high + abs(high) / 20) if low else (0, 1)
    for ticks in _tick_choices(axis, low, high):
        places = sorted(ticks)
        size = _LINE if upright else max(map(text_width, ticks.values()))
        margin = min(25, max(4, 100 * (size / 2 - 6) / pixels))
        found = Scale(min(low, places[0]), max(high, places[-1]), margin, ticks)
        if len(places) == 1:
            break
        room = min(found(b) - found(a) for a, b in pairwise(places))
        if room * pixels / 100 >= size + (20 if upright else 10):
            break
    return found


def _tick_choices(axis: Axis, low: float, high: float) -> Iterator[dict[float, str]]:
    """From many ticks to one."""
    *finer, coarsest = [dict(axis.ticks)] if axis.ticks else _round_ticks(axis.unit, low, high)
    yield from finer
    yield from (dict(list(coarsest.items())[::every]) for every in count(1))


def _round_ticks(unit: str, low: float, high: float) -> Iterator[dict[float, str]]:
    least = math.floor(math.log10(high - low)) - 1
    for power, factor in [*product((least, least + 1), (1, 2, 5)), (least + 2, 1)]:
        step = factor * 10.0**power
        # A tick just beyond the data is worth the room that it takes.
        first, last = math.ceil(low / step - 0.4), math.floor(high / step + 0.4)
        if last <= first:
            first, last = math.floor(low / step), math.ceil(high / step)
        if last - first < 8:
            style = f"z,.{max(0, -power)}f" if -8 < power < 6 else "z.6g"
            places = [index * step for index in range(first, last + 1)]
            yield {place: f"{place:{style if place else '.0f'}}{unit}" for place in places}


class Entry(NamedTuple):
    """One series in one row of a panel. `lines` holds the ends and the thickness of each line."""

    value: float | None
    lines: Sequence[tuple[float, float | None, int]] = ()
    detail: str = ""


class RowPanel(NamedTuple):
    panel: Intervals | Boxes | Bars
    scale: Scale
    series: dict[str, list[Entry]]


def row_panels(chart: RowChart) -> list[list[RowPanel]]:
    """The panels in pairs, since a phone has no room for more side by side."""
    pixels = NARROW / min(2, len(chart.panels))
    found = []
    for panel in chart.panels:
        series = {name: list(_entries(panel, name)) for name in panel.series}
        entries = [entry for row in series.values() for entry in row]
        values = [entry.value for entry in entries] + [panel.reference]
        values += [end for entry in entries for line in entry.lines for end in line[:2]]
        found.append(RowPanel(panel, scale(panel.axis, values, pixels, upright=False), series))
    return [found[start : start + 2] for start in range(0, len(found), 2)]


def has_hollow(panels: Sequence[RowPanel]) -> bool:
    entries = (entry for panel in panels for row in panel.series.values() for entry in row)
    return any(entry.value is not None and not entry.lines for entry in entries)


def _entries(panel: Intervals | Boxes | Bars, name: str) -> Iterator[Entry]:
    if isinstance(panel, Bars):
        for value in panel.series[name]:
            yield Entry(value, [(panel.reference, value, 7)])
    elif isinstance(panel, Boxes):
        for q in panel.series[name]:
            if not q:
                yield Entry(None)
                continue
            detail = f" (half lie from {spoken(q[1])} to {spoken(q[3])})"
            yield Entry(q[2], [(q[0], q[4], 1), (q[1], q[3], 5)], detail)
    else:
        for value, ends in panel.series[name]:
            if not ends or ends[0] is None:
                yield Entry(value)
                continue
            upper = "or more" if ends[1] is None else f"to {spoken(ends[1])}"
            yield Entry(value, [(ends[0], ends[1], 2)], f" ({spoken(ends[0])} {upper})")


def spoken(value: float, axis: Axis | None = None) -> str:
    """A value in a chart's text alternative."""
    number = f"{value:z.4g}" if abs(value) < 1000 else f"{value:,.0f}"
    return (axis.ticks or {}).get(value, number + axis.unit) if axis else number


class Label(NamedTuple):
    """Text whose middle is `dx` and `dy` pixels from a point, and the end of the line to it."""

    text: str
    x: float
    y: float
    dx: float
    dy: float
    leader: tuple[float, float]


class Drawn(NamedTuple):
    series: Series
    look: Look
    stretches: list[list[tuple[float, float]]]
    """The places of the points, cut where one is missing."""
    size: float = 1


class PlotPanel(NamedTuple):
    plot: Plot
    x: Scale
    y: Scale
    indent: int
    """Pixels for the ticks on the left."""
    series: list[Drawn]
    labels: list[Label]


def plot_panels(chart: PlotChart) -> list[PlotPanel]:
    chosen = looks(series.look or series.name for plot in chart.panels for series in plot.series)
    return [_plot_panel(plot, chosen, len(chart.panels) > 1) for plot in chart.panels]


def _plot_panel(plot: Plot, chosen: dict[str, Look], is_small: bool) -> PlotPanel:
    points = [point for series in plot.series for point in series.points if None not in point]
    y = scale(plot.y, (point[1] for point in points), PLOT_HEIGHT, upright=True)
    indent = round(8 + max(map(text_width, y.ticks.values())))
    narrow = (215 if is_small else NARROW + 20) - indent
    x = scale(plot.x, (point[0] for point in points), narrow, upright=False)
    drawn, marks, texts = [], [], []
    for series in plot.series:
        places = [
            None if a is None or b is None else (x(a), round(100 - y(b), 2))
            for a, b in series.points
        ]
        stretches = [list(filter(None, run)) for known, run in groupby(places, bool) if known]
        drawn.append(Drawn(series, chosen[series.look or series.name], stretches))
        marks += [place for place in places if place and series.style != "curve"]
        texts += [(t, p) for t, p in zip(series.labels, places, strict=False) if t and p]
    return PlotPanel(plot, x, y, indent, _uncovered(drawn), _labels(texts, marks, narrow))


def _uncovered(drawn: list[Drawn]) -> list[Drawn]:
    """A single mark grows for each later series that covers it, and so stays visible."""

    def size(index: int) -> float:
        places = list(chain(*drawn[index].stretches))
        covers = [
            any(
                abs(x - places[0][0]) < 1.2 and abs(y - places[0][1]) < 2
                for x, y in chain(*later.stretches)
            )
            for later in drawn[index + 1 :]
            if len(places) == 1 and later.series.style != "curve"
        ]
        return 1 + sum(covers) * 0.5

    return [each._replace(size=size(index)) for index, each in enumerate(drawn)]


def _labels(
    texts: Sequence[tuple[str, tuple[float, float]]],
    marks: Sequence[tuple[float, float]],
    narrow: float,
) -> list[Label]:
    """Each label takes the nearest spot that is free at every width, with a line to its point.

    Points that coincide share a label. One that finds no free spot is left to the text alternative.
    """
    placed: list[Label] = []

    def is_free(label: Label, width: float) -> bool:
        x, y = label.x * width / 100 + label.dx, label.y * PLOT_HEIGHT / 100 + label.dy
        half = text_width(label.text) / 2
        taken = [(a, b, 0.0, 0.0, 7.0) for a, b in marks]
        taken += [(o.x, o.y, o.dx, o.dy, text_width(o.text) / 2 + 3) for o in placed]
        return (half <= x <= width - half and 0 <= y <= PLOT_HEIGHT - 1.3 * _LINE) and all(
            abs(a * width / 100 + dx - x) > half + reach
            or abs(b * PLOT_HEIGHT / 100 + dy - y) > _LINE + 1
            for a, b, dx, dy, reach in taken
        )

    directions = ((0, -1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (1, 1), (-1, 1))
    for x, y in dict.fromkeys(place for _, place in texts):
        text = ", ".join(text for text, place in texts if place == (x, y))
        for distance, (right, down) in product((14, 30, 46, 62), directions):
            leader = right * distance, down * distance
            middle = leader[0] + right * text_width(text) / 2, leader[1] + down * _LINE / 2
            label = Label(text, x, y, round(middle[0], 1), middle[1], leader)
            if all(is_free(label, width) for width in range(int(narrow), WIDE, 30)):
                placed.append(label)
                break
    return placed


def plot_keys(panels: Sequence[PlotPanel]) -> list[Drawn]:
    """One series of each name, for the legend."""
    keys = {each.series.name: each for panel in panels for each in panel.series if each.stretches}
    return list(keys.values())


def described(plot: Plot) -> str:
    """A plot's text alternative. A long series is told by about ten of its points."""
    said = [f"{plot.title}: " * bool(plot.title) + f"{plot.y.title} against {plot.x.title}"]
    for series in plot.series:
        points = [
            f"{spoken(y, plot.y)} at {spoken(x, plot.x)}" + f" ({label})" * bool(label)
            for (x, y), label in zip(series.points, chain(series.labels, repeat("")), strict=False)
            if x is not None and y is not None
        ]
        told = points[:-1][:: 1 + len(points) // 12] + points[-1:]
        said.append(f"{series.name}: {', '.join(told) or TOO_LITTLE}")
    return ". ".join(said)
