"""What a report says, before it becomes text or a page. Every string in it is plain text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Table:
    """The first `labels` columns are names, aligned left; the rest are figures.

    On a narrow screen each figure stands under its own header, which must make sense alone.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    labels: int = 1
    title: str = ""


@dataclass(frozen=True)
class Axis:
    title: str
    unit: str = ""
    """Follows the number at each tick."""
    from_zero: bool = False
    ticks: Mapping[float, str] | None = None
    """Places and their texts, for dates or categories. Crowded ones are thinned out."""
    span: tuple[float, float] | None = None
    """A range to cover besides the data, so that panels can share one."""


Estimate = tuple[float | None, Sequence[float | None] | None]
"""A value and its interval. An interval that ends in None has no upper bound."""


@dataclass(frozen=True)
class Intervals:
    """Marks with their intervals. A mark without an interval is hollow."""

    axis: Axis
    series: Mapping[str, Sequence[Estimate]]
    reference: float | None = None


@dataclass(frozen=True)
class Boxes:
    """From five quantiles: a thin line for the outer two, a thick one, and the median."""

    axis: Axis
    series: Mapping[str, Sequence[Sequence[float] | None]]
    reference: float | None = None


@dataclass(frozen=True)
class Bars:
    """A bar runs from `reference` to its value."""

    axis: Axis
    series: Mapping[str, Sequence[float | None]]
    reference: float = 0


@dataclass(frozen=True)
class RowChart:
    """Panels side by side. Each of their series has an entry for each name."""

    names: Sequence[str]
    panels: Sequence[Intervals | Boxes | Bars]
    caption: str


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[tuple[float | None, float | None]]
    """A point with a None breaks the line."""
    style: Literal["line", "dashed", "curve", "marks"] = "line"
    """A curve has no marks, and a dashed line has hollow ones."""
    labels: Sequence[str] = ()
    look: str = ""
    """base, fair, best, budget or guide. By default the name decides."""


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: Sequence[Series]
    title: str = ""


@dataclass(frozen=True)
class PlotChart:
    panels: Sequence[Plot]
    caption: str


Chart = RowChart | PlotChart
"""The text form leaves charts out."""


@dataclass(frozen=True)
class Bullets:
    entries: Sequence[str]


@dataclass(frozen=True)
class Facts:
    """Names with their values, such as settings."""

    entries: Sequence[tuple[str, str]]


Tone = Literal["good", "warning", "neutral"]
Part = str | Table | Chart | Bullets | Facts


@dataclass(frozen=True)
class Section:
    """A string among the parts is a paragraph; an empty part is skipped."""

    title: str
    parts: Sequence[Part | None]
    in_text: bool = True
    """False for detail that would crowd a terminal."""
    chapter: str = ""
    """Sections with the same chapter share one entry in the contents, in place of their titles."""


@dataclass(frozen=True)
class Headline:
    """One large figure under the verdict."""

    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    subtitle: str = ""
    verdict: str
    summary: Sequence[str] = ()
    tone: Tone = "neutral"
    headlines: Sequence[Headline] = ()
    sections: Sequence[Section] = ()
