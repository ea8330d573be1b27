"""A source's table and, in a workbook, the sheet that holds it."""

from equirec.data.attributes import fold
from equirec.errors import InputError, Option
from equirec.reading.columns.header import find_table
from equirec.reading.columns.kinds import Kind
from equirec.reading.columns.matrix import is_matrix
from equirec.reading.columns.names import name_tier
from equirec.reading.formats.sources import Source, read_cells
from equirec.reading.state import Reading
from equirec.reading.table import Table, advice, shown


def open_table(source: Source, kind: Kind, reading: Reading) -> Table:
    """Of the sheets whose columns suit `kind` best: the one that an option names, else the one
    that is named after `kind`, else the only one whose ids match the tables read so far.
    """
    sheets: dict[str, Table] = {}
    label = f"the {kind.name} table"
    for cells in read_cells(source, label, reading.encoding, reading.delimiter):
        if not cells.is_hidden or cells.sheet in reading.given("sheet"):
            sheets[cells.sheet or ""] = find_table(cells, kind, reading)
    file = str(getattr(source, "name", source)) if "" not in sheets else label
    if not sheets:
        raise InputError(f"{file} is empty: no sheet holds anything.")
    table = sheets[""] if "" in sheets else sheets[_choose(file, sheets, kind, reading)]
    reading.notes += table.notes
    return table


def _choose(file: str, sheets: dict[str, Table], kind: Kind, reading: Reading) -> str:
    fits = {name: _fit(table, kind, reading) for name, table in sheets.items()}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    for name in reading.given("sheet"):
        if name not in sheets:
            problem = f"{file} has no sheet {name!r}. It has: {', '.join(sheets)}."
            reading.meet("sheet", name, InputError(problem))
        elif name not in best:
            lacks = f"lacks a column for one of {', '.join(kind.required)}, and was not read."
            reading.meet("sheet", name, sheets[name].doubt(f"{lacks} Name its columns."))
    # A sheet that an earlier table took is another table's only if there is no other.
    taken = {table.label for table in reading.tables}
    best = [name for name in best if sheets[name].label not in taken] or best
    for name in (name for name in reading.given("sheet") if name in best):
        reading.meet("sheet", name)
        return name
    best = [name for name in best if fold(name) == kind.name] or best
    if len(best) > 1 and kind.is_members:
        known = reading.known_ids(kind.required[0])
        best = [name for name in best if _has_any(sheets[name], set(known))] or best
    if len(best) > 1:
        options = ((name, Option("sheet", reading.adding("sheet", name))) for name in best[:8])
        raise InputError(
            f"{file} has {len(best)} sheets that could hold the {kind.name}. To use several, put "
            "their rows on one sheet.",
            *advice(*((f"it is {shown(name)}", option) for name, option in options)),
        )
    return best[0]


def _has_any(table: Table, ids: set[str]) -> bool:
    return any(not ids.isdisjoint(row) for row in table.preview)


def _fit(table: Table, kind: Kind, reading: Reading) -> float:
    """The share of the required columns that the header names."""
    if kind.may_be_matrix and is_matrix(table, reading):
        return 1
    headers = set(map(fold, table.headers))
    named = [
        not headers.isdisjoint(map(fold, reading.given(role)))
        or any(
            name_tier(header, role, alone=kind.is_members) is not None for header in table.headers
        )
        for role in kind.required
    ]
    if kind.is_members and any(name_tier(header, "rating") == 0 for header in table.headers):
        return sum(named) / 2
    # A sheet of remarks has too few columns.
    return sum(named) / len(named) or -(len(table.filled()) < max(2, len(named)))
