"""What a report says, before it becomes text or a page. Every string in it is plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Table:
    """The first `labels` columns are names, aligned left; the rest are figures."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    labels: int = 1


@dataclass(frozen=True)
class Chart:
    """`draw` is given a matplotlib Figure of `height` inches. The text form leaves charts out."""

    draw: Callable[[Any], None]
    caption: str
    height: float = 3.0


@dataclass(frozen=True)
class Bullets:
    entries: Sequence[str]


Tone = Literal["good", "warning", "neutral"]
Part = str | Table | Chart | Bullets


@dataclass(frozen=True)
class Section:
    """A string among the parts is a paragraph; an empty part is skipped."""

    title: str
    parts: Sequence[Part | None]
    in_text: bool = True
    """False for detail that would crowd a terminal."""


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
