"""Which column is which. A guess is reported, and a doubt names the option that settles it."""

from equirec.data.attributes import fold
from equirec.errors import InputError, Option
from equirec.reading.columns.kinds import ITEMS, SCORED_PAIRS, Kind
from equirec.reading.columns.names import is_known, rank
from equirec.reading.state import Reading
from equirec.reading.table import Table, could_be_ratings, shown

Roles = dict[str, int]
"""The position of each role's column."""


def find_roles(table: Table, kind: Kind, reading: Reading, *, main: bool = True) -> Roles:
    """The options that name columns must fit the `main` table; in others they apply if they fit."""
    roles = _named(table, kind, reading, main)
    if not table.has_header:
        return _by_position(table, kind, roles, reading)
    roles |= _recognised(table, kind, roles)
    lacking = [role for role in kind.required if role not in roles]
    free = [n for n in range(len(table.headers)) if n not in roles.values() and table.sample(n)]
    if len(kind.required) == 1 and lacking:
        free = [n for n in free[:1] if len(set(table.sample(n))) == len(table.sample(n))]
    else:
        free = [column for column in free if table.headers[column]]
    if len(lacking) == len(free) == 1 and not is_known(table.headers[free[0]]):
        title = shown(table.title(free[0]))
        reading.notes.append(f"{table.label}: {title} was taken as the {lacking[0]} column.")
        return roles | {lacking[0]: free[0]}
    if lacking:
        headers = ", ".join(shown(header) for header in table.headers[:12] if header)
        sheet = "rating" in lacking and "prediction" not in kind.required
        matrix = "; or, if it has a column for each item, add ", Option("layout", "matrix")
        problem = f"{table.label} has no {' and no '.join(lacking)} column. It has {headers}."
        raise InputError(problem, " Choose with ", _option(lacking), *matrix * sheet)
    return roles


def _named(table: Table, kind: Kind, reading: Reading, main: bool) -> Roles:
    headers = [fold(header) for header in table.headers]
    roles: Roles = {}
    for role in (*kind.required, *kind.optional):
        if (given := (reading.columns or {}).get(role)) is None:
            continue
        name = fold(str(given))
        strict = main or role in ITEMS.optional
        by_number = strict or (not table.has_header and len(kind.required) > 1)
        if name in headers:
            roles[role] = headers.index(name)
        elif by_number and name.isdecimal() and 1 <= int(name) <= len(headers):
            roles[role] = int(name) - 1
        elif strict:
            titles = ", ".join(shown(table.title(n)) for n in range(len(headers))[:12])
            problem = f"{table.label} has no column {given!r} for the {role}."
            raise InputError(f"{problem} Its columns are: {titles}.")
    if len(set(roles.values())) < len(roles):
        raise InputError(f"{table.label}: {' and '.join(roles)} must be different columns.")
    return roles


def _recognised(table: Table, kind: Kind, named: Roles) -> Roles:
    matches = sorted(
        (tier, order, role, column)
        for order, role in enumerate((*kind.required, *kind.optional))
        for column, header in enumerate(table.headers)
        if (tier := rank(header, role, alone=len(kind.required) == 1)) is not None
    )
    roles = dict(named)
    for tier, order, role, column in matches:
        if role in roles or column in roles.values():
            continue
        rivals = [m[3] for m in matches if m[:2] == (tier, order) and m[3] not in roles.values()]
        if len(rivals) > 1 and role in kind.required:
            titles = " and ".join(f"{shown(table.headers[n])} (column {n + 1})" for n in rivals[:5])
            problem = f"{table.label}: {titles} could each be the {role} column."
            raise InputError(problem, " Choose with ", _option([role]))
        roles[role] = column
    return roles


def _by_position(table: Table, kind: Kind, named: Roles, reading: Reading) -> Roles:
    free = [n for n in range(len(table.headers)) if n not in named.values() and table.sample(n)]
    wanted = [role for role in (*kind.required, *kind.optional) if role not in named]
    if kind == ITEMS and len(free) == 2 and len(wanted) == 3:
        values = table.sample(free[1])
        are_tags = any("|" in value for value in values) or len(set(values)) < len(values)
        wanted.remove("name" if are_tags else "tags")
    if kind == SCORED_PAIRS and len(free) == 4 and len(wanted) == 3:
        del free[2]
    lacking = [role for role in kind.required if role not in named]
    # Once columns are named, the others may hold anything.
    guessed = dict(zip(lacking if named and kind != ITEMS else wanted, free, strict=False))
    too_few = not set(lacking) <= set(guessed)
    too_many = len(kind.required) > 2 and len(free) > len(wanted) and lacking
    doubtful = "rating" in guessed and not could_be_ratings(table.sample(guessed["rating"]))
    if too_few or too_many or doubtful:
        raise InputError(
            f"{table.label} has no header, and its {len(table.headers)} column(s) are not plainly "
            f"{', '.join(kind.required)}; {table.place(0)} is "
            f"{shown(' | '.join(table.preview[0]))}. Add a header, or give column numbers with ",
            _option(lacking),
        )
    if guessed:
        order = ", ".join(f"{role} in column {column + 1}" for role, column in guessed.items())
        reading.notes.append(f"{table.label} has no header. It was read with {order}.")
    return named | guessed


def _option(roles: list[str]) -> Option:
    return Option("columns", dict.fromkeys(roles, "COLUMN"))
