"""Which columns of a table of users or items hold the ids, the names and the tags."""

import polars as pl

from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_IDS, BY_NAME, BY_PLACE, Choice
from equirec.reading.columns.evidence import by_name, either
from equirec.reading.columns.kinds import IDS, ITEMS, Kind
from equirec.reading.columns.names import is_personal, name_tier, says_id
from equirec.reading.state import Reading
from equirec.reading.table import Table


def find_member_roles(table: Table, cells: pl.DataFrame, kind: Kind, reading: Reading) -> Choice:
    """`cells` is the whole table, since ids are told by how many of them match."""
    choice, role = Choice(table, kind, reading), kind.required[0]
    choice.apply_options()
    if choice.lacking():
        choice.give(role, *_id_column(choice, role, cells))
    if table.has_header:
        by_name(choice)
        choice.note_guess(role)
        return choice
    wanted, free = choice.open_roles(), choice.free()
    if kind == ITEMS and len(free) == 1 and len(wanted) == 2:
        values = table.sample(free[0])
        are_tags = any("|" in value for value in values) or not fit.are_distinct(values)
        wanted.remove("name" if are_tags else "tags")
    for other, column in zip(wanted, free, strict=False):
        choice.give(other, column, BY_PLACE)
    choice.note_order(choice.columns)
    return choice


def _id_column(choice: Choice, role: str, cells: pl.DataFrame) -> tuple[int, str]:
    table = choice.table
    ranks = _ranks(choice, role)
    same = [n for n in choice.free() if choice.headers[n] in choice.reading.id_headers(role)]
    surest = [column for column, tier in ranks.items() if tier == min(ranks.values())]
    if len(surest) == 1 and ranks[surest[0]] <= 1 and set(same) <= set(surest):
        return surest[0], BY_NAME
    distinct = [
        n
        for n in choice.free()
        if fit.are_ids(table.sample(n))
        and not is_personal(table.headers[n])
        and fit.are_distinct(table.sample(n))
    ]
    first = table.filled()[:1]
    # pandas and R write their row numbers under an empty header.
    index = [n for n in first if table.has_header and not table.headers[n]]
    index = [n for n in index if fit.are_numbers(table.sample(n))]
    placed = [n for n in first if n not in index and (n in distinct or not table.has_header)]
    # In the order of their evidence, before any ids are compared.
    columns = list(
        dict.fromkeys([*same, *sorted(ranks, key=ranks.__getitem__), *placed, *distinct])
    )
    known = choice.reading.known_ids(role)
    shared = {n: fit.count_known(cells[str(n)], known) for n in columns if len(known)}
    if any(shared.values()):
        return _best_match(choice, role, shared, {*same, *ranks}, index, len(known))
    if len(surest) > 1:
        raise either(choice, role, surest)
    if surest or placed:
        return (surest[0], BY_NAME) if surest else (placed[0], BY_PLACE)
    if distinct == index != []:
        return index[0], BY_PLACE
    remedies = (choice.remedy(**{role: column}) for column in distinct[:4])
    hint = "" if table.is_file else f" If the ids are a frame's index, name the index {role!r}."
    raise table.doubt(f"has no {role} column.{hint}", *remedies)


def _ranks(choice: Choice, role: str) -> dict[int, float]:
    """The columns that are named like the id. Under a vague name, the values must be distinct."""
    table, ranks = choice.table, {}
    is_beside_entries = all(any(name_tier(h, r) is not None for h in table.headers) for r in IDS)
    for column, header in enumerate(table.headers):
        tier, values = name_tier(header, role, alone=True), table.sample(column)
        if tier is None or column in choice.columns.values():
            continue
        may_repeat = column == 0 or says_id(header) or is_beside_entries
        if not tier or (fit.are_ids(values) and (may_repeat or fit.are_distinct(values))):
            ranks[column] = tier
    return ranks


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
        raise either(choice, role, [best, *rivals])
    is_named = name_tier(choice.table.headers[best], role, alone=True) is not None
    return best, BY_NAME if is_named else BY_IDS
