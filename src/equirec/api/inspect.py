"""How tables will be read, shown before anything is trained."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from equirec.arrays import Mask
from equirec.data.dataset import Dataset
from equirec.errors import InputError, Option
from equirec.groups.forming import are_present
from equirec.groups.specs import parse_spec, spec_for
from equirec.reading.columns.guessing import guess_table
from equirec.reading.formats.sources import Source
from equirec.reading.loading import file_name, read_dataset
from equirec.reading.options import Columns, Layout, Missing, ScaleLike, Words, options_among
from equirec.reading.state import IdMatch, Reading, TableReading
from equirec.report.layout import Bullets, Page, Section, Table
from equirec.report.text import to_text

_SECOND = {"ratings": "feedback", "lists": "baseline"}
_MATCH_HEADER = ("Table", "Ids", "Against", "It has", "Shared", "It lacks")
_MOST_COLUMNS, _WIDEST_CELL, _MOST_GROUPS = 50, 24, 6


@dataclass(frozen=True)
class Grouping:
    """A SPEC for `group`, with the number of users in each group, or of items under `item:`."""

    spec: str
    sizes: dict[str, int]
    ungrouped: int


@dataclass(frozen=True, repr=False)
class Inspection:
    """How tables are read. `equirec.inspect` makes one, and it prints as text.

    Attributes:
        tables: For each table its kind, its rows, its columns' roles and why, and its first rows.
        users: How many users the tables have between them.
        items: How many items.
        scale: The lowest and highest rating, if there are ratings.
        matches: How many of each table's ids the other tables have.
        groupings: The groupings on offer.
        counts: What was dropped or merged, where anything was.
        notes: The same and more, in sentences.
    """

    tables: tuple[TableReading, ...]
    users: int
    items: int
    scale: tuple[float, float] | None
    matches: tuple[IdMatch, ...]
    groupings: tuple[Grouping, ...]
    counts: dict[str, int]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """The same as plain JSON values."""
        return json.loads(json.dumps(asdict(self)))

    def page(self) -> Page:
        """Its sentences and tables, before they become text or HTML."""
        scale = f" Ratings go from {self.scale[0]:g} to {self.scale[1]:g}." if self.scale else ""
        matches = Table(_MATCH_HEADER, list(map(_match_row, self.matches)), labels=3)
        sizes = [(each.spec, _sizes(each), f"{each.ungrouped:,}") for each in self.groupings]
        groupings = Table(("Group by", "Sizes", "In none"), sizes, labels=2)
        return Page(
            title="How the tables are read",
            verdict=f"{self.users:,} user(s) and {self.items:,} item(s).{scale}",
            sections=[
                *map(_table_section, self.tables),
                Section("Ids across tables", [matches] if self.matches else []),
                Section("Groupings", [groupings] if self.groupings else []),
                Section("Notes", [Bullets(self.notes)] if self.notes else []),
            ],
        )

    def __repr__(self) -> str:
        return to_text(self.page())


def inspect(
    *tables: Source,
    ratings: Source | None = None,
    feedback: Source | None = None,
    predictions: Source | None = None,
    history: Source | None = None,
    lists: Source | None = None,
    baseline: Source | None = None,
    candidates: Source | None = None,
    users: Source | None = None,
    items: Source | None = None,
    implicit: bool | None = None,
    scale: ScaleLike | None = None,
    columns: Columns | None = None,
    missing: Missing | None = None,
    layout: Layout | None = None,
    sheet: str | Sequence[str] | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    time_format: str | None = None,
    positive: Words | None = None,
    negative: Words | None = None,
    goal: Words | None = None,
    min_rating: float | None = None,
) -> Inspection:
    """Read tables as the other calls would, and show how.

    Args:
        tables: Files or frames. What each is for is told from its columns and its file's name.
        ratings, feedback, predictions, users, items: Tables whose purpose is given, as in `load`.
        history, lists, baseline, candidates: The same, for an audit of lists or a re-ranking.
        implicit, scale, columns, missing, layout, sheet, encoding, delimiter, time_format: As in
            `equirec.load`.
        positive, negative, goal, min_rating: Which events count, as there too.

    Returns:
        Each column's role and why, the first rows, the counts, the scale, how well the ids match
        across the tables, and the groupings on offer with their sizes.

    Raises:
        InputError: The one that the other calls would raise.

    Example:
        >>> import equirec
        >>> ratings = {"login": [1, 1, 2], "item": ["soup", "pie", "pie"], "stars": [4, 5, 2]}
        >>> found = equirec.inspect(ratings, {"login": [1, 2], "gender": ["F", "M"]})
        >>> [(column.header, column.role) for column in found.tables[0].columns]
        [('login', 'user'), ('item', 'item'), ('stars', 'rating')]
        >>> found.groupings[0]
        Grouping(spec='gender', sizes={'F': 1, 'M': 1}, ungrouped=0)
    """
    options = options_among(locals())
    given = {"ratings": ratings, "feedback": feedback, "predictions": predictions}
    given |= {"history": history, "lists": lists, "baseline": baseline, "candidates": candidates}
    given |= {"users": users, "items": items}
    named = _name_tables(tables, {k: v for k, v in given.items() if v is not None}, options)
    reading = Reading(**options)
    data = read_dataset(reading, implicit=implicit, **named)
    return Inspection(
        tuple(reading.tables),
        len(data.user_ids),
        len(data.item_ids),
        (data.scale.low, data.scale.high) if data.history is None else None,
        tuple(reading.matches),
        tuple(offered_groupings(data)),
        {what: number for what, number in data.counts.items() if number},
        data.notes,
    )


def _name_tables(
    tables: Sequence[Source], named: dict[str, Source], options: dict[str, Any]
) -> dict[str, Source]:
    for source in tables:
        file = file_name(source)
        name = guess_table(source, file, Reading(**options))
        if name in named and (name := _SECOND.get(name, name)) in named:
            raise InputError(
                f"{file or 'A table'} looks like {name}, and so does another. Inspect them one at "
                "a time, or say what each is for, as with ",
                Option("items"),
            )
        named[name] = source
    if not named:
        raise InputError("There is nothing to inspect: give a table.")
    if not named.keys().isdisjoint(("lists", "candidates", "baseline", "history")):
        if "ratings" in named and "history" not in named:
            named["history"] = named.pop("ratings")
        apart = [{"ratings", "history"}, {"predictions"}, {"lists", "candidates"}]
    else:
        apart = [{"predictions", "feedback"}]
    for names in apart:
        if names <= named.keys():
            raise InputError(f"Inspect the {' and the '.join(sorted(names))} apart from the rest.")
    return named


def offered_groupings(data: Dataset) -> Iterator[Grouping]:
    """Each attribute that parts the users or items into a few groups, and the users' activity."""
    seen = data.ratings if len(data.ratings) or data.feedback is None else data.feedback
    specs = [spec_for(column) for column in data.user_attributes[:, :_MOST_COLUMNS]]
    specs += ["95-5"] * bool(len(seen))
    for column in data.item_attributes[:, :_MOST_COLUMNS]:
        specs += [f"item:{spec}"] if column.name != "name" and (spec := spec_for(column)) else []
    for spec in filter(None, specs):
        # A column such as `a+b`, or too few users, may allow no such grouping.
        with suppress(InputError):
            of_items, (labels, *_) = parse_spec(spec, data, seen, 0)
            codes = labels.codes[_present(data, of_items)]
            ungrouped, *counts = np.bincount(codes + 1, minlength=len(labels.names) + 1).tolist()
            sizes = {name: size for name, size in zip(labels.names, counts, strict=True) if size}
            if len(sizes) > 1:
                yield Grouping(spec, sizes, ungrouped)


def _present(data: Dataset, of_items: bool) -> Mask:
    """Those who are in more than their own table; or all, if that table is alone."""
    present = are_present(data, of_items)
    if data.lists and of_items:
        present[data.lists.items] = True
    return present if present.any() else ~present


def _table_section(table: TableReading) -> Section:
    rows = [
        (
            _short(column.header) or f"(column {column.number})",
            column.role or "not used",
            ", ".join(_short(row[place]) or "(empty)" for row in table.first_rows[:3]),
            column.reason or "",
        )
        for place, column in enumerate(table.columns)
    ]
    header = ("Column", "Role", "First rows", "Why")
    return Section(
        f"{table.label}: {table.kind}, {table.rows:,} row(s)", [Table(header, rows, labels=4)]
    )


def _match_row(match: IdMatch) -> tuple[str, ...]:
    counts = match.ids, match.shared, match.other_ids - match.shared
    return match.table, f"{match.role}s", match.others, *(f"{count:,}" for count in counts)


def _short(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 1]}…"


def _sizes(grouping: Grouping) -> str:
    largest = sorted(grouping.sizes, key=grouping.sizes.__getitem__, reverse=True)[:_MOST_GROUPS]
    sizes = [
        f"{_short(name)}: {size:,}" for name, size in grouping.sizes.items() if name in largest
    ]
    more = len(grouping.sizes) - len(sizes)
    return ", ".join(sizes) + (f", and {more} more" if more else "")
