"""How each table was read, for whoever wants to check before training or storing."""

from dataclasses import dataclass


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
