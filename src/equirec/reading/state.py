"""One reading of a set of tables: its checked options, and what it has found so far."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, SupportsInt

import polars as pl

from equirec.compute.forks import require_polars_threads
from equirec.data.attributes import fold
from equirec.data.dataset import Scale
from equirec.data.events import EventTypes
from equirec.data.ids import cell_text, comparable
from equirec.errors import InputError, Option
from equirec.options import require_choice, require_number
from equirec.reading.options import Layout, ReadingOptions, Role

_COUNTS = (
    *("duplicates", "overlap", "unrated", "untimed"),
    *("unlisted_users", "unlisted_items", "conflicting_users", "conflicting_items"),
)


@dataclass(frozen=True)
class ColumnReading:
    """One column of a table, and what it was taken for."""

    number: int
    """Its place in the table, from 1."""
    header: str
    role: str | None
    """Such as "user", "rating" or "attribute". None, if the column is not used."""
    reason: str | None = None
    """The evidence for the role, such as "by its name"."""


@dataclass(frozen=True)
class TableReading:
    """One file, sheet or frame."""

    label: str
    kind: str
    """Such as "ratings", "interactions", "lists" or "users"."""
    rows: int
    """How many entries, users or items it gave."""
    columns: tuple[ColumnReading, ...]
    first_rows: tuple[tuple[str, ...], ...]
    """The first cells of those columns. A sheet or a column of lists is shown one item a row."""


@dataclass(frozen=True)
class IdMatch:
    """`table` has `ids` distinct users or items, `others` have `other_ids`, and both `shared`."""

    role: str
    table: str
    ids: int
    shared: int
    others: str
    other_ids: int


@dataclass(kw_only=True)
class Reading(ReadingOptions):
    """The options, and what one reading under them has found.

    Read the tables inside `with reading:`, which ends by refusing an option that met nothing.
    """

    is_further: bool = False
    """True if another reading has the same options, which may be meant for its tables."""
    is_log: bool = False
    """True if the lists are known to be a log, even where each user has just one."""
    notes: list[str] = field(default_factory=list, init=False)
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0), init=False)
    tables: list[TableReading] = field(default_factory=list, init=False)
    matches: list[IdMatch] = field(default_factory=list, init=False)
    roles_read: set[str] = field(default_factory=set, init=False)
    types_read: set[str] = field(default_factory=set, init=False)
    locate: Callable[[int], str] = field(default=str, init=False)
    """Where a row of the frame that `single.py` gave last stands in its source."""
    _ids: dict[str, list[pl.Series]] = field(default_factory=dict, init=False)
    _columns_seen: dict[str, None] = field(default_factory=dict, init=False)
    _unmet: dict[tuple[str, str], InputError | None] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        require_polars_threads()
        self.declared_scale = _parse_scale(self.scale)
        self.types = EventTypes.of(self.positive, self.negative, self.goal)
        self.event_options = [name for name, words in vars(self.types).items() if words]
        if self.min_rating is not None:
            require_number("min_rating", self.min_rating, -math.inf)
            self.event_options.append("min_rating")
        for name, example in (("columns", {"user": "who"}), ("missing", {"age": [-1]})):
            if not isinstance(getattr(self, name), Mapping | None):
                raise InputError(Option(name), f" must be a dict, such as {example}.")
        for role in self.columns or {}:
            require_choice("A key of columns", role, Role)
        if self.layout is not None:
            require_choice("layout", self.layout, Layout)
        if self.delimiter and not set(self.delimiter).isdisjoint('"\r\n'):
            raise InputError(f"{self.delimiter!r} cannot be the delimiter.")

    def count(self, what: str, number: SupportsInt, note: str) -> None:
        """Report `note`, unless it would be about nothing."""
        self.counts[what] = self.counts.get(what, 0) + int(number)
        if int(number):
            self.notes.append(note)

    def part(self) -> "Reading":
        """For tables that are read apart. An option need only meet one of all the parts' tables."""
        part = replace(self, is_further=True)
        part._unmet, part._columns_seen = self._unmet, self._columns_seen
        return part

    def absorb(self, other: "Reading") -> None:
        """Take over its notes and counts."""
        self.notes += other.notes
        self.counts |= {what: self.counts.get(what, 0) + n for what, n in other.counts.items()}

    def given(self, what: str) -> list[str]:
        """The headers or numbers that the options give for a role; or, for "sheet", the sheets."""
        value = self.sheet if what == "sheet" else (self.columns or {}).get(what)
        return [] if value is None else [str(each) for each in _listed(value)]

    def is_given(self, role: str, header: str) -> bool:
        """Whether the options give this header for the role."""
        return any(fold(name) == fold(header) for name in self.given(role))

    def meet(self, what: str, name: str, otherwise: InputError | None = None) -> None:
        """Record that one of `given(what)` was found, or else the error if no table has it."""
        self._unmet[what, name] = otherwise and self._unmet.get((what, name), otherwise)

    def has_met(self, what: str, name: str) -> bool:
        return (what, name) in self._unmet and self._unmet[what, name] is None

    def adding(self, what: str, name: str | int) -> Any:
        """The value for `what` that keeps the names which earlier tables needed."""
        needed = [each for each in self.given(what) if self.has_met(what, each) and each != name]
        return [*needed, name] if needed else name

    def adding_missing(self, column: str, codes: list[str]) -> Option:
        """The option that declares these codes, beside any that the column has."""
        codes = [*map(str, _listed((self.missing or {}).get(column, []))), *codes]
        return Option("missing", {column: codes if len(codes) > 1 else codes[0]})

    def missing_codes(self, *names: str) -> list[str]:
        """The values declared missing for a column that goes by any of these names."""
        wanted = dict.fromkeys(map(fold, names))
        self._columns_seen |= wanted
        declared = (codes for name, codes in (self.missing or {}).items() if fold(name) in wanted)
        return [fold(cell_text(code) or "nan") for codes in declared for code in _listed(codes)]

    def add_ids(self, role: str, ids: pl.Series) -> None:
        """Ids that exist, by which a later table's column of "user" or "item" ids can be told."""
        self._ids.setdefault(role, []).append(ids)

    def id_headers(self, role: str) -> set[str]:
        """The folded headers under which earlier tables had these ids."""
        columns = (column for table in self.tables for column in table.columns)
        return {fold(column.header) for column in columns if column.role == role} - {""}

    def known_ids(self, role: str) -> pl.Series:
        """Those ids as text, each once, in the form in which ids are compared."""
        columns = [ids.drop_nulls().cast(pl.String) for ids in self._ids.get(role, [])]
        return comparable(pl.concat([pl.Series(dtype=pl.String), *columns])).unique()

    def require_names_met(self) -> None:
        """A misspelt header or sheet would silently leave the choice to the reader."""
        for unmet in filter(None, self._unmet.values()):
            raise unmet

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error or self.is_further:
            return
        self.require_names_met()
        for name in self.event_options:
            role = "rating" if name == "min_rating" else "type"
            if not self.has_met("events", role):
                problem = f" needs interactions with a {role} column. Name it with "
                raise InputError(Option(name), problem, Option("columns", {role: "HEADER"}))
        for name in sorted({*self.types.goal} - self.types_read) if self.goal else ():
            problem = f" names {name!r}, which no row is. The types are "
            raise InputError(Option("goal"), problem, f"{', '.join(sorted(self.types_read))}.")
        for name in self.missing or {}:
            if fold(name) not in self._columns_seen:
                problem = f" names the column {name!r}, which was not read. These were: "
                raise InputError(Option("missing"), problem, f"{', '.join(self._columns_seen)}.")


def _listed(value: Any) -> Collection[Any]:
    return value if isinstance(value, Collection) and not isinstance(value, str) else [value]


def _parse_scale(scale: Any) -> Scale | None:
    if scale is None or isinstance(scale, Scale):
        return scale
    is_text = isinstance(scale, str)
    try:
        ends = scale.replace("−", "-").replace(",", ".").split(":") if is_text else scale
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise InputError(
            f"The scale must be LOW:HIGH with LOW below HIGH, such as 1:5, not {scale!r}."
        )
    return Scale(low, high)
