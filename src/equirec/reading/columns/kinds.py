"""What a table is for, and which sheet of a workbook holds it."""

from dataclasses import dataclass, replace

from equirec.errors import InputError
from equirec.reading.columns.header import find_table
from equirec.reading.columns.matrix import is_matrix
from equirec.reading.columns.names import rank
from equirec.reading.formats.sources import Source, read_cells
from equirec.reading.state import Reading
from equirec.reading.table import Table


@dataclass(frozen=True)
class Kind:
    """What a table is for. Without a header, its columns are `required`, then `optional`."""

    name: str
    required: tuple[str, ...]
    optional: tuple[str, ...] = ()


RATINGS = Kind("ratings", ("user", "item", "rating"), ("timestamp",))
FEEDBACK = replace(RATINGS, name="feedback")
PREDICTIONS = Kind("predictions", ("user", "item", "rating", "prediction"), ("timestamp",))
PAIRS = Kind("pairs", ("user", "item"))
SCORED_PAIRS = Kind("pairs", ("user", "item", "prediction"))
USERS = Kind("users", ("user",))
ITEMS = Kind("items", ("item",), ("name", "tags"))


def open_table(source: Source, kind: Kind, reading: Reading) -> Table:
    """In a workbook, that is the sheet whose header suits `kind` best; the first, if several do."""
    best, best_fit = None, -1.0
    sheet = reading.sheet if kind in (RATINGS, PREDICTIONS) else None
    found = list(read_cells(source, f"the {kind.name} table", reading.encoding, reading.delimiter))
    names = [cells.sheet for cells in found if cells.sheet]
    if names and sheet not in (None, *names):
        file = getattr(source, "name", source)
        raise InputError(f"{file} has no sheet {sheet!r}. It has: {', '.join(names)}.")
    found = [c for c in found if (c.sheet == sheet if names and sheet else not c.is_hidden)]
    for cells in sorted(found, key=lambda cells: (cells.sheet or "").strip().lower() != kind.name):
        table = find_table(cells, reading)
        if (fit := _fit(table, kind, reading)) > best_fit:
            best, best_fit = table, fit
        if fit == 1:
            break
    if best is None:
        raise InputError(f"{getattr(source, 'name', source)} is empty: no sheet holds anything.")
    reading.notes += best.notes
    return best


def _fit(table: Table, kind: Kind, reading: Reading) -> float:
    """The share of the required columns that the header names."""
    if kind in (RATINGS, FEEDBACK) and is_matrix(table, reading):
        return 1
    if kind in (USERS, ITEMS) and any(rank(header, "rating") == 0 for header in table.headers):
        return 0.5
    named = [
        any(rank(h, role, alone=kind in (USERS, ITEMS)) is not None for h in table.headers)
        for role in kind.required
    ]
    return sum(named) / len(named)
