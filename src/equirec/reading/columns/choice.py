"""The roles that a table's columns have so far, and the remedies that would give more."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from equirec.data.attributes import fold
from equirec.errors import InputError, Option
from equirec.reading.columns.kinds import Kind
from equirec.reading.state import ColumnReading, Reading, TableReading
from equirec.reading.table import Remedy, Table, shown

BY_OPTION = "by an option"
BY_NAME = "by its name"
BY_IDS = "by ids that match the other tables"
BY_PLACE = "by its place"
NO_COLUMN = "none"
"""In place of a header, it says that the table has no column for an optional role."""

_SHOWN_ROWS = 5
_SHOWN_COLUMNS = 50


@dataclass(eq=False)
class Choice:
    """`columns` has the position of each role's column, and `reasons` the evidence for it."""

    table: Table
    kind: Kind
    reading: Reading
    columns: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.headers = [fold(header) for header in self.table.headers]

    def give(self, role: str, column: int, reason: str) -> None:
        self.columns[role], self.reasons[role] = column, reason

    def open_roles(self) -> list[str]:
        return [role for role in self.kind.roles if role not in self.reasons]

    def lacking(self) -> list[str]:
        return [role for role in self.kind.required if role not in self.columns]

    def free(self) -> list[int]:
        """The columns that have values, and no role yet."""
        return [column for column in self.table.filled() if column not in self.columns.values()]

    def title(self, column: int) -> str:
        header = self.table.headers[column]
        return shown(header) if self._is_unique(column) else f"column {column + 1}"

    def apply_options(self) -> None:
        """A header applies in every table that has it. See `takes_numbers` for numbers."""
        for role in self.kind.roles:
            for name in self.reading.given(role):
                column = self._find(role, name)
                is_none = name == NO_COLUMN and role in self.kind.optional
                if column is None and not is_none:
                    problem = f"has no column {name!r} for the {role}."
                    self.reading.meet(role, name, self.table.doubt(problem))
                elif role not in self.columns:
                    self.reading.meet(role, name)
                    self.reasons[role] = BY_OPTION
                    self.columns |= {} if column is None else {role: column}
        if len(set(self.columns.values())) < len(self.columns):
            roles = " and ".join(self.columns)
            raise InputError(f"{self.table.label}: {roles} must be different columns.")

    def takes_numbers(self, role: str) -> bool:
        """A number means a column of the first table with that role, and of its like."""
        return self._is_first(role) or not (self.table.has_header or self.kind.is_members)

    def remedy(self, **columns: int) -> Remedy | None:
        """The option that gives these columns these roles, if one can."""
        names = {}
        for role, column in columns.items():
            if not (self._is_unique(column) or self._is_first(role)):
                return None
            name = self.table.headers[column] if self._is_unique(column) else column + 1
            names[role] = self.reading.adding(role, name)
        when = [f"{self.title(column)} is the {role}" for role, column in columns.items()]
        listed = " and ".join(filter(None, (", ".join(when[:-1]), when[-1])))
        return listed, Option("columns", names)

    def remedy_without(self, role: str, when: str) -> Remedy:
        return when, Option("columns", {role: self.reading.adding(role, NO_COLUMN)})

    def note_order(self, roles: Iterable[str]) -> None:
        """Say where these roles were found in a table without a header."""
        order = ", ".join(f"{role} in column {self.columns[role] + 1}" for role in roles)
        self.reading.notes.append(f"{self.table.label} has no header. It was read with {order}.")

    def note_guess(self, role: str) -> None:
        """Say which column has the role, unless its name or an option says so."""
        if (reason := self.reasons[role]) not in (BY_NAME, BY_OPTION):
            title = self.title(self.columns[role])
            self.reading.notes.append(
                f"{self.table.label}: {title} was taken as the {role}, {reason}."
            )

    def record(self, rows: int, others: str | None = None) -> None:
        """Tell the reading how this table was read. `others` is the role of the other columns."""
        table, roles = self.table, {column: role for role, column in self.columns.items()}
        shown_columns = sorted({*range(len(table.headers))[:_SHOWN_COLUMNS], *roles})
        columns = tuple(
            ColumnReading(
                n + 1,
                table.headers[n],
                roles.get(n, others if table.headers[n] or not table.has_header else None),
                self.reasons.get(roles.get(n, "")),
            )
            for n in shown_columns
        )
        first_rows = tuple(
            tuple(row[n][:200] if n < len(row) else "" for n in shown_columns)
            for row in [row for row in table.preview if any(row)][:_SHOWN_ROWS]
        )
        found = TableReading(table.label, self.kind.name, rows, columns, first_rows)
        self.reading.tables.append(found)
        self.reading.roles_read |= {*self.kind.roles}

    def _find(self, role: str, name: str) -> int | None:
        if fold(name) in self.headers:
            return self.headers.index(fold(name))
        is_number = name.isdecimal() and 1 <= int(name) <= len(self.headers)
        return int(name) - 1 if is_number and self.takes_numbers(role) else None

    def _is_first(self, role: str) -> bool:
        return role not in self.reading.roles_read

    def _is_unique(self, column: int) -> bool:
        return bool(self.headers[column]) and self.headers.count(self.headers[column]) == 1
