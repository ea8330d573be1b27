"""The roles that a table's columns have, and the evidence: an option, a name, ids or the place."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import polars as pl

from equirec.data.attributes import fold
from equirec.errors import InputError, Option
from equirec.reading import names
from equirec.reading.columns import fit
from equirec.reading.columns.kinds import IDS, SCORED_PAIRS, Kind
from equirec.reading.names import is_known, is_personal, mentions, name_tier, names_role, says_id
from equirec.reading.state import ColumnReading, Reading, TableReading
from equirec.reading.table import Remedy, Table, shown

BY_OPTION = "by an option"
BY_NAME = "by its name"
BY_IDS = "by ids that match the other tables"
BY_PLACE = "by its place"
BY_LAYOUT = "by the layout of a users × items matrix"
BY_VALUES = "by its values"
_STATED = BY_OPTION, BY_NAME, BY_LAYOUT
NO_COLUMN = "none"
"""In place of a header, it says that the table has no column for an optional role."""

_SHOWN_ROWS = 5
_SHOWN_COLUMNS = 50
MOST_REMEDIES = 4
_UNFIT = 10
"""A name's tier below all others."""
Fit = Callable[[list[str]], bool]
_FITS: dict[str, Fit] = {
    **dict.fromkeys(IDS, fit.are_ids),
    **dict.fromkeys(("rating", "prediction", "rank", "score"), fit.are_numbers),
    "count": lambda values: fit.are_numbers(values) or fit.are_answers(values),
    "timestamp": lambda values: not fit.are_clocks(values),
}
_BY_NAME = (*IDS, "count", "timestamp")
# Without a header, an optional role goes only to values that could be nothing else.
_PLAINLY: dict[str, Fit] = {
    "timestamp": fit.are_times,
    "rank": fit.are_ranks,
    "score": fit.are_scores,
}


@dataclass(eq=False)
class Choice:
    """`columns` has the position of each role's column, and `reasons` the evidence for it.

    `further` has the role and evidence of the columns of types, and of a time of day.
    """

    table: Table
    kind: Kind
    reading: Reading
    columns: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    further: dict[int, tuple[str, str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.headers = [fold(header) for header in self.table.headers]

    def give(self, role: str, column: int, reason: str) -> None:
        self.columns[role], self.reasons[role] = column, reason

    def open_roles(self) -> list[str]:
        return [role for role in self.kind.roles if role not in self.reasons]

    def lacking(self) -> list[str]:
        return [role for role in self.kind.required if role not in self.columns]

    @property
    def taken(self) -> set[int]:
        return {*self.columns.values(), *self.further}

    def free(self) -> list[int]:
        """The columns that have values, and no role yet."""
        return sorted({*self.table.filled()} - self.taken)

    def headed(self, columns: list[int]) -> list[int]:
        """Not an index, which has no header where the others have one."""
        return [n for n in columns if self.table.headers[n] or not self.table.has_header]

    def having(self, role: str) -> list[int]:
        return [column for column, (each, _) in self.further.items() if each == role]

    def owner(self, column: int, least: int = 3) -> str | None:
        """`item` or `user`, if the column has one value for each, and so only describes them."""
        for role in (role for role in IDS[::-1] if role in self.columns):
            if fit.constant_repeats(self.table, self.columns[role], column) >= least:
                return role
        return None

    def is_named_flag(self, column: int) -> bool:
        """As `clicked` is. `clicks` is a count, even where it starts with 0 and 1."""
        header = self.table.headers[column]
        is_count = header.lower().endswith("s") and names_role(header, "count")
        is_type = self.reading.types.of_header(header) is not None and not is_count
        is_type &= not names_role(header, "rating")
        return is_type and fit.are_flags(self.table.sample(column))

    def may_be_type(self, column: int) -> bool:
        values = self.table.sample(column)
        if not fit.are_few(values):
            return False
        is_named = any(word in self.reading.types for word in set(values))
        return is_named or names.says_type(self.table.headers[column]) or fit.are_events(values)

    def named(self, role: str) -> list[tuple[float, int]]:
        """The tier and position of each column without a role whose name and values suit `role`."""
        table, found = self.table, []
        for column, header in enumerate(table.headers):
            tier = name_tier(header, role, alone=self.kind.is_members)
            if tier is None or column in self.taken or self.is_named_flag(column):
                continue
            values = table.sample(column)
            # Under a vague name, the key of a table of users or items must be distinct.
            is_key = self.kind.required == (role,) and not all(map(table.names, IDS))
            if is_key and tier and column and not (says_id(header) or fit.are_distinct(values)):
                continue
            # The surest name holds whatever the values are: a fault in them is then named.
            if not (tier or role == "timestamp") or not values or _FITS.get(role, bool)(values):
                found.append((tier, column))
            elif role in ("rating", "count") and tier == 1 and re.search(r"\d", values[0][:3]):
                found.append((_UNFIT, column))  # Such as "4/5" or "3 stars".
        return sorted(found)

    def matching(self, role: str, columns: list[int]) -> list[int]:
        """The columns in which most of the first values are ids that the other tables have."""
        if role not in IDS or not len(known := self.reading.known_ids(role)):
            return []
        samples = {n: pl.Series(self.table.sample(n), dtype=pl.String).unique() for n in columns}
        return [n for n, ids in samples.items() if 2 * fit.count_known(ids, known) > len(ids)]

    def unknown_ids(self) -> list[int]:
        """The free columns that could hold ids, under a header that names no role of theirs."""
        headers = self.table.headers
        unknown = (n for n in self.free() if not is_known(headers[n]) or self.headers[n] == "name")
        return [n for n in unknown if headers[n] and self.could_be("user", n)]

    def could_be(self, role: str, column: int) -> bool:
        """For a column that no name or option speaks for."""
        values, header = self.table.sample(column), self.table.headers[column]
        if role not in IDS:
            return fit.are_ratings(values) and not says_id(header)
        # Where the first rows are of several users or items, the other id cannot run on.
        vary = any(len(set(self.table.sample(n))) > 1 for r, n in self.columns.items() if r in IDS)
        is_index = len(values) > 20 and vary and fit.are_running(values)
        is_other = is_personal(header) or names.is_of_a_row(header) or names.is_money(header)
        is_other |= bool(header) and (self.may_be_type(column) or mentions(header, "timestamp"))
        return (says_id(header) or fit.are_ids(values)) and not (is_other or is_index)

    def unexplained(self, *taken: int) -> list[int]:
        """Columns of numbers that have no role, and are neither ids, times nor an index."""
        table, free = self.table, self.headed(self.free())
        free = [n for n in free if n not in taken and not says_id(table.headers[n])]
        numeric = (n for n in free if fit.are_numbers(table.sample(n)))
        return [n for n in numeric if not fit.are_times(table.sample(n))]

    def doubt_between(self, role: str, rivals: list[int]) -> InputError:
        titles = " and ".join(map(self.title, rivals[:MOST_REMEDIES]))
        remedies = [self.remedy(**{role: column}) for column in rivals[:MOST_REMEDIES]]
        rename = "" if all(remedies) else " Give the right one a header of its own."
        return self.table.doubt(f"has {titles}, which could each be the {role}.{rename}", *remedies)

    def title(self, column: int) -> str:
        header = self.table.headers[column]
        return shown(header) if self._is_unique(column) else f"column {column + 1}"

    def apply_options(self) -> None:
        """A header applies in every table that has it."""
        for role in self.kind.roles:
            for name in self.reading.given(role):
                column = self._find(role, name)
                is_none = name == NO_COLUMN and role in self.kind.optional
                if column is None and not is_none:
                    problem = f"has no column {name!r} for the {role}."
                    self.reading.meet(role, name, self.table.doubt(problem))
                elif column is not None and (role == "type" or self._is_clock(role, column)):
                    self.reading.meet(role, name)
                    self.further[column] = role if role == "type" else "time of day", BY_OPTION
                elif role not in self.columns:
                    self.reading.meet(role, name)
                    self.reasons[role] = BY_OPTION
                    self.columns |= {} if column is None else {role: column}
        if len(set(self.columns.values())) < len(self.columns):
            roles = " and ".join(self.columns)
            raise InputError(f"{self.table.label}: {roles} must be different columns.")

    def remedy(self, **columns: int) -> Remedy | None:
        """The option that gives these columns these roles, if one can."""
        given = {}
        for role, column in columns.items():
            if not (self._is_unique(column) or self._is_first(role)):
                return None
            name = self.table.headers[column] if self._is_unique(column) else column + 1
            given[role] = self.reading.adding(role, name)
        when = [f"{self.title(column)} is the {role}" for role, column in columns.items()]
        listed = " and ".join(filter(None, (", ".join(when[:-1]), when[-1])))
        return listed, Option("columns", given)

    def empty_cell(self, role: str, row: int) -> InputError:
        title = shown(self.table.title(self.columns[role]))
        problem = f"the {role} ({title}) is empty. Fill it in, or delete the row."
        return self.table.fault(row, problem)

    def missing_codes(self, role: str) -> list[str]:
        """The values declared missing for a role, or for its column's header."""
        return self.reading.missing_codes(role, self.table.title(self.columns[role]))

    def remedy_without(self, role: str, when: str) -> Remedy:
        return when, Option("columns", {role: self.reading.adding(role, NO_COLUMN)})

    def record(self, rows: int, others: str | None = None) -> None:
        """Tell the reading how this table was read. `others` is the role of the other columns."""
        table, notes = self.table, self.reading.notes
        roles: dict[int, Any] = {
            n: (role, self.reasons[role]) for role, n in self.columns.items()
        } | self.further
        guessed = {n: each for n, each in roles.items() if each[1] not in _STATED}
        if guessed and not table.has_header:
            placed = ", ".join(f"{role} in column {n + 1}" for n, (role, _) in guessed.items())
            notes.append(f"{table.label} has no header. It was read with {placed}.")
        for n, (role, reason) in guessed.items() if table.has_header else ():
            notes.append(f"{table.label}: {self.title(n)} was taken as the {role}, {reason}.")
        shown_columns = sorted({*range(len(table.headers))[:_SHOWN_COLUMNS], *roles})
        roles = dict.fromkeys(self.headed(shown_columns), (others, None)) | roles
        columns = tuple(
            ColumnReading(n + 1, table.headers[n], *roles.get(n, [None])) for n in shown_columns
        )
        first_rows = tuple(
            tuple(row[n][:200] if n < len(row) else "" for n in shown_columns)
            for row in [row for row in table.preview if any(row)][:_SHOWN_ROWS]
        )
        found = TableReading(table.label, self.kind.name, rows, columns, first_rows)
        self.reading.tables.append(found)
        self.reading.roles_read |= set(filter(self.kind.is_numbered, self.kind.roles))

    def _find(self, role: str, name: str) -> int | None:
        if fold(name) in self.headers:
            return self.headers.index(fold(name))
        # A number means a column of the first table with that role, and of its like.
        applies = self._is_first(role) or not (self.table.has_header or self.kind.is_members)
        is_number = name.isdecimal() and 1 <= int(name) <= len(self.headers)
        return int(name) - 1 if is_number and applies and self.kind.is_numbered(role) else None

    def _is_clock(self, role: str, column: int) -> bool:
        is_beside = role == "timestamp" and len(self.reading.given(role)) > 1
        return is_beside and fit.are_clocks(self.table.sample(column))

    def _is_first(self, role: str) -> bool:
        return role not in self.reading.roles_read

    def _is_unique(self, column: int) -> bool:
        return bool(self.headers[column]) and self.headers.count(self.headers[column]) == 1


def gather(table: Table, kind: Kind, reading: Reading) -> Choice:
    choice = Choice(table, kind, reading)
    choice.apply_options()
    if kind.is_members and choice.lacking():
        choice.give(kind.required[0], *_id_column(choice, kind.required[0]))
    if table.has_header:
        _by_name(choice)
        _by_ids(choice)
    else:
        _by_place(choice)
    return choice


def _by_name(choice: Choice) -> None:
    """The surest names go first. Beside a rating, `score` is the prediction."""
    roles = sorted(choice.open_roles(), key=lambda role: role != "prediction")
    roles = [role for role in roles if not choice.kind.is_interactions or role in _BY_NAME]
    claims = [(tier, role, column) for role in roles for tier, column in choice.named(role)]
    while claims:
        tier, role, _ = min(claims, key=lambda claim: claim[0])
        rivals = [column for *claim, column in claims if claim == [tier, role]]
        if len(rivals) > 1 and role not in ("timestamp", "name", "tags"):
            rivals = choice.matching(role, rivals) or rivals
            if len(rivals) > 1:
                raise choice.doubt_between(role, rivals)
        choice.give(role, rivals[0], BY_NAME)
        claims = [(t, r, column) for t, r, column in claims if r != role and column != rivals[0]]


def _by_ids(choice: Choice) -> None:
    """An id column with an unknown name: it matches the other tables, or is the only one left."""
    table, unknown = choice.table, choice.unknown_ids()
    lacking = [role for role in choice.lacking() if role in IDS]
    for role in lacking:
        free = [column for column in unknown if column not in choice.taken]
        same = [n for n in free if choice.headers[n] in choice.reading.id_headers(role)]
        found = choice.matching(role, same or free)
        others = [choice.matching(other, found) for other in lacking if other != role]
        # Small numbers match by chance, so they count only under the same header.
        is_sure = same or not (any(others) or any(fit.are_numbers(table.sample(n)) for n in found))
        if len(found) == 1 and is_sure:
            choice.give(role, found[0], BY_IDS)
    free = [column for column in unknown if column not in choice.taken]
    sure = [column for column in free if says_id(table.headers[column])]
    lacking, left = [role for role in choice.lacking() if role in IDS], sure or free
    if len(lacking) == len(left) == 1 and (sure or choice.lacking() == lacking):
        choice.give(lacking[0], left[0], "as the only column of ids left")


def _by_place(choice: Choice) -> None:
    """The usual order, if every column's values fit their place in it. Else the reader asks."""
    table, kind, free = choice.table, choice.kind, choice.free()
    if kind.is_members:
        wanted = choice.open_roles()
        if len(free) == 1 and len(wanted) == 2:
            values = table.sample(free[0])
            are_tags = any("|" in value for value in values) or not fit.are_distinct(values)
            wanted.remove("name" if are_tags else "tags")
        for role, column in zip(wanted, free, strict=False):
            choice.give(role, column, BY_PLACE)
        return
    wanted = choice.lacking()
    free = [n for n in free if not (kind.is_interactions and n > 1 and choice.may_be_type(n))]
    if kind == SCORED_PAIRS and len(free) == 4 and len(wanted) == 3:
        del free[2]
    places, spare = dict(zip(wanted, free, strict=False)), free[len(wanted) :]
    if len(places) < len(wanted) or not all(choice.could_be(*pair) for pair in places.items()):
        return
    if {"rating", "prediction"} <= places.keys():
        rated, predicted = (table.sample(places[role]) for role in ("rating", "prediction"))
        if fit.has_fractions(rated) and not fit.has_fractions(predicted):
            return
    for role in (role for role in choice.open_roles() if role in _PLAINLY):
        if found := [n for n in spare if _PLAINLY[role](table.sample(n))]:
            places[role] = spare.pop(spare.index(found[0]))
    # Until an option names a column, a further one could as well be an id or the rating.
    are_numbers = all(fit.are_numbers(table.sample(n)) for n in spare)
    if choice.reasons or not spare or (are_numbers and len(kind.required) == 2):
        for role, column in places.items():
            choice.give(role, column, BY_PLACE)


def proposals(choice: Choice, roles: list[str]) -> list[dict[str, int]]:
    """Ways to fill the roles from the free columns, the likeliest first."""
    table, free = choice.table, choice.headed(choice.free())
    fitting = {
        role: {n for n in free if choice.could_be(role, n)}
        or {n for n in choice.unexplained() if role not in IDS}
        for role in roles
    }
    rows = sum(map(any, table.preview))
    for role in set(IDS) & set(roles):
        fitting[role] = {n for n in fitting[role] if len(table.sample(n)) >= 0.5 * rows}
        fitting[role] = {n for n in fitting[role] if _suggests(table, n, role)} or fitting[role]
    # Users and items repeat, where a row's own number does not.
    unique = {n for n in free if rows > 20 and fit.are_distinct(table.sample(n))}

    def doubts(way: dict[str, int]) -> tuple[int, ...]:
        return (
            sum(n in unique for role, n in way.items() if role in IDS),
            -sum(_suggests(table, n, role) for role, n in way.items()),
            "rating" in way and fit.has_fractions(table.sample(way["rating"])),
            list(way.values()) != sorted(way.values()),
        )

    ways = product(*(sorted(fitting[role])[:8] for role in roles))
    apart = (dict(zip(roles, way, strict=True)) for way in ways if len(set(way)) == len(way))
    return sorted(apart, key=doubts)


def _suggests(table: Table, column: int, role: str) -> bool:
    are_addresses = role == "user" and all("@" in value for value in table.sample(column))
    return are_addresses or mentions(table.headers[column], role)


def _id_column(choice: Choice, role: str) -> tuple[int, str]:
    """The key of a table of users or items. Its whole column is compared with the known ids."""
    table, ranks = choice.table, {column: tier for tier, column in choice.named(role)}
    same = [n for n in choice.free() if choice.headers[n] in choice.reading.id_headers(role)]
    surest = [column for column, tier in ranks.items() if tier == min(ranks.values())]
    if len(surest) == 1 and ranks[surest[0]] <= 1 and set(same) <= set(surest):
        return surest[0], BY_NAME
    ids = (n for n in choice.free() if fit.are_ids(table.sample(n)))
    distinct = [
        n for n in ids if fit.are_distinct(table.sample(n)) and not is_personal(table.headers[n])
    ]
    first = table.filled()[:1]
    # pandas and R write their row numbers under an empty header.
    index = [n for n in first if table.has_header and not table.headers[n]]
    index = [n for n in index if fit.are_numbers(table.sample(n))]
    placed = [n for n in first if n not in index and (n in distinct or not table.has_header)]
    if not table.has_header and fit.are_flags(keys := table.sample(0)) and len(keys) > 4:
        raise table.doubt(f"has no header, and no {role} ids in its first column. Add them.")
    # In the order of their evidence, before any ids are compared.
    columns, known = [*same, *ranks, *placed, *distinct], choice.reading.known_ids(role)
    shared = {n: fit.count_known(table.column(n), known) for n in columns if len(known)}
    if any(shared.values()):
        return _best_match(choice, role, shared, {*same, *ranks}, index, len(known))
    if len(surest) > 1:
        raise choice.doubt_between(role, surest)
    if surest or placed:
        return (surest[0], BY_NAME) if surest else (placed[0], BY_PLACE)
    if distinct == index != []:
        return index[0], BY_PLACE
    remedies = (choice.remedy(**{role: column}) for column in distinct[:4])
    hint = "" if table.is_file else f" If the ids are a frame's index, name the index {role!r}."
    raise table.doubt(f"has no {role} column.{hint}", *remedies)


def _best_match(
    choice: Choice, role: str, shared: dict[int, int], named: set[int], index: list[int], known: int
) -> tuple[int, str]:
    """Numbers match by chance, and row numbers most of all. So a name outweighs a tie."""
    matching = [n for n in shared if shared[n] and (n not in index or n in named)]
    if not matching:
        return index[0], BY_IDS
    best = max(matching, key=shared.__getitem__)
    first = next(n for n in shared if n in matching)
    rivals = [n for n in shared if n != best and shared[n] > shared[best]]
    if best != first and first in named:
        rivals.append(first)
    if best not in named and best != choice.table.filled()[0]:
        rivals += [n for n in matching if n != best and shared[n] == shared[best]]
        if not rivals and 2 * shared[best] < min(known, len(choice.table.preview)):
            raise choice.table.doubt(f"has no {role} column.", choice.remedy(**{role: best}))
    # The other tables' own header for their ids settles it against row numbers.
    if rivals and not (rivals == index and best in named):
        raise choice.doubt_between(role, [best, *rivals])
    return best, BY_NAME if names_role(choice.table.headers[best], role, alone=True) else BY_IDS
