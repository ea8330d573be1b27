"""The options that say how to read tables. Commands import this, so it imports nothing heavy."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

Number = Literal["rating", "timestamp", "prediction", "count", "rank", "score"]
Role = Literal["user", "item", Number, "type", "name", "tags"]
Words = str | Sequence[str]
Layout = Literal["long", "matrix"]
ScaleLike = tuple[float, float] | str
Columns = Mapping[str, str | int | Sequence[str | int]]
Missing = Mapping[str, str | float | Collection[str | float]]


@dataclass(kw_only=True)
class ReadingOptions:
    """The keywords that `equirec.load` describes, for Python, the commands and the service."""

    scale: ScaleLike | None = None
    columns: Columns | None = None
    missing: Missing | None = None
    layout: Layout | None = None
    sheet: str | Sequence[str] | None = None
    encoding: str | None = None
    delimiter: str | None = None
    time_format: str | None = None
    positive: Words | None = None
    negative: Words | None = None
    goal: Words | None = None
    min_rating: float | None = None


OPTION_NAMES = tuple(option.name for option in fields(ReadingOptions))


def options_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The reading options that are set among a call's `locals()`."""
    return {name: arguments[name] for name in OPTION_NAMES if arguments.get(name) is not None}
