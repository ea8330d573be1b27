"""The evidence for a column's role: an option, a known name, matching ids, or its place."""

import re
from collections.abc import Callable
from itertools import permutations

import polars as pl

from equirec.errors import InputError
from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_IDS, BY_NAME, BY_PLACE, Choice
from equirec.reading.columns.kinds import IDS, SCORED_PAIRS, Kind
from equirec.reading.columns.names import (
    is_known,
    is_of_a_row,
    is_personal,
    mentions,
    name_tier,
    says_id,
)
from equirec.reading.state import Reading
from equirec.reading.table import Table

MOST_REMEDIES = 4
_UNFIT = 10
"""A name's tier below all others."""

Fit = Callable[[list[str]], bool]
_FITS: dict[str, Fit] = {
    **dict.fromkeys(IDS, fit.are_ids),
    **dict.fromkeys(("rating", "prediction", "rank", "score"), fit.are_numbers),
    "count": fit.are_counts,
}
# Without a header, an optional role goes only to values that could be nothing else.
_PLAINLY: dict[str, Fit] = {
    "timestamp": fit.are_times,
    "rank": fit.are_ranks,
    "score": fit.are_scores,
}


def gather(table: Table, kind: Kind, reading: Reading) -> Choice:
    choice = Choice(table, kind, reading)
    choice.apply_options()
    if table.has_header:
        by_name(choice)
        _by_ids(choice)
    return choice


def named(choice: Choice, role: str) -> list[tuple[float, int]]:
    """The tier and position of each column without a role whose name and values suit `role`."""
    table, found = choice.table, []
    for column, header in enumerate(table.headers):
        if (tier := name_tier(header, role)) is None or column in choice.columns.values():
            continue
        values = table.sample(column)
        # The surest name holds whatever the values are: a fault in them is then named.
        if not tier or not values or _FITS.get(role, bool)(values):
            found.append((tier, column))
        elif role in ("rating", "count") and tier == 1 and re.search(r"\d", values[0][:3]):
            found.append((_UNFIT, column))  # Such as "4/5" or "3 stars".
    return sorted(found)


def by_name(choice: Choice) -> None:
    """The surest names go first. Beside a rating, `score` is the prediction."""
    roles = sorted(choice.open_roles(), key=lambda role: role != "prediction")
    while best := [(found[0][0], n) for n, r in enumerate(roles) if (found := named(choice, r))]:
        tier, role = min(best)[0], roles.pop(min(best)[1])
        rivals = [column for rival, column in named(choice, role) if rival == tier]
        if len(rivals) > 1 and role not in ("timestamp", "name", "tags"):
            rivals = matching(choice, role, rivals) or rivals
            if len(rivals) > 1:
                raise either(choice, role, rivals)
        choice.give(role, rivals[0], BY_NAME)


def either(choice: Choice, role: str, rivals: list[int]) -> InputError:
    titles = " and ".join(map(choice.title, rivals[:MOST_REMEDIES]))
    remedies = [choice.remedy(**{role: column}) for column in rivals[:MOST_REMEDIES]]
    rename = "" if all(remedies) else " Give the right one a header of its own."
    return choice.table.doubt(f"has {titles}, which could each be the {role}.{rename}", *remedies)


def matching(choice: Choice, role: str, columns: list[int]) -> list[int]:
    """The columns in which most of the first values are ids that the other tables have."""
    if role not in IDS or not len(known := choice.reading.known_ids(role)):
        return []
    samples = {n: pl.Series(choice.table.sample(n), dtype=pl.String).unique() for n in columns}
    return [n for n, ids in samples.items() if 2 * fit.count_known(ids, known) > len(ids)]


def unknown_ids(choice: Choice) -> list[int]:
    """The free columns that could hold ids, under a header that names no role of theirs."""
    headers = choice.table.headers
    unknown = (n for n in choice.free() if not is_known(headers[n]) or choice.headers[n] == "name")
    return [n for n in unknown if headers[n] and _could_be(choice, "user", n)]


def _by_ids(choice: Choice) -> None:
    """An id column with an unknown name: it matches the other tables, or is the only one left."""
    table = choice.table
    unknown = unknown_ids(choice)
    lacking = [role for role in choice.lacking() if role in IDS]
    for role in lacking:
        free = [column for column in unknown if column not in choice.columns.values()]
        same = [n for n in free if choice.headers[n] in choice.reading.id_headers(role)]
        found = matching(choice, role, same or free)
        others = [matching(choice, other, found) for other in lacking if other != role]
        # Small numbers match by chance, so they count only under the same header.
        is_sure = same or not (any(others) or any(fit.are_numbers(table.sample(n)) for n in found))
        if len(found) == 1 and is_sure:
            choice.give(role, found[0], BY_IDS)
    free = [column for column in unknown if column not in choice.columns.values()]
    free = [column for column in free if says_id(table.headers[column])] or free
    lacking = [role for role in choice.lacking() if role in IDS]
    if len(lacking) == len(free) == 1 and (
        choice.lacking() == lacking or says_id(table.headers[free[0]])
    ):
        choice.give(lacking[0], free[0], "as the only column of ids left")


def by_place(choice: Choice) -> None:
    """The usual order, if every column's values fit their place in it."""
    table, kind, free = choice.table, choice.kind, choice.free()
    # Once columns are named, the others may hold anything.
    wanted = choice.lacking() if choice.reasons else list(kind.required)
    if kind == SCORED_PAIRS and len(free) == 4 and len(wanted) == 3:
        del free[2]
    places, spare = dict(zip(wanted, free, strict=False)), free[len(wanted) :]
    if not all(_could_be(choice, role, n) for role, n in places.items() if role not in IDS):
        return
    if {"rating", "prediction"} <= places.keys():
        rated, predicted = (table.sample(places[role]) for role in ("rating", "prediction"))
        if fit.has_fractions(rated) and not fit.has_fractions(predicted):
            return
    for role in (role for role in choice.open_roles() if role in _PLAINLY):
        if found := [n for n in spare if _PLAINLY[role](table.sample(n))]:
            places[role] = spare.pop(spare.index(found[0]))
    if spare and len(kind.required) > 2 and not choice.reasons:
        # With fractions in it, a further column could as well be the rating or the prediction.
        is_open = "timestamp" in kind.optional and "timestamp" not in places
        if len(spare) > 1 or not is_open or fit.are_scores(table.sample(spare[0])):
            return
        places["timestamp"] = spare[0]
    if len(free) >= len(wanted) and places:
        for role, column in places.items():
            choice.give(role, column, BY_PLACE)
        choice.note_order(places)


def _could_be(choice: Choice, role: str, column: int) -> bool:
    """For a column that no name or option speaks for."""
    values, header = choice.table.sample(column), choice.table.headers[column]
    if role in IDS:
        is_index = len(values) > 20 and fit.are_running(values) and _repeats_others(choice)
        return fit.are_ids(values) and not (is_personal(header) or is_of_a_row(header) or is_index)
    return fit.are_ratings(values) and not says_id(header)


def _repeats_others(choice: Choice) -> bool:
    """Whether the first rows are of several users and items, so that neither can run on."""
    ids = [choice.table.sample(n) for role, n in choice.columns.items() if role in IDS]
    return any(len(set(values)) > 1 for values in ids)


def unexplained(choice: Choice, *taken: int) -> list[int]:
    """Columns of numbers that have no role, and are neither ids, times nor an index."""
    table = choice.table
    return [
        n
        for n in choice.free()
        if n not in taken
        and (table.headers[n] or not table.has_header)
        and not says_id(table.headers[n])
        and fit.are_numbers(table.sample(n))
        and not fit.are_times(table.sample(n))
    ]


def proposals(choice: Choice, roles: list[str]) -> list[dict[str, int]]:
    """Ways to fill the roles from the free columns, the likeliest first."""
    table = choice.table
    free = [n for n in choice.free() if table.headers[n] or not table.has_header][:8]
    fitting = {
        role: {n for n in free if _could_be(choice, role, n)}
        or {n for n in free if role not in IDS and fit.are_numbers(table.sample(n))}
        for role in roles
    }
    rows = sum(map(any, table.preview))
    for role in set(IDS) & set(roles):
        fitting[role] = {n for n in fitting[role] if len(table.sample(n)) >= 0.7 * rows}
    # Users and items repeat, where a row's own number does not.
    unique = {n for n in free if rows > 20 and fit.are_distinct(table.sample(n))}

    def doubts(way: dict[str, int]) -> tuple[int, ...]:
        return (
            sum(n in unique for role, n in way.items() if role in IDS),
            -sum(mentions(table.headers[n], role) for role, n in way.items()),
            "rating" in way and fit.has_fractions(table.sample(way["rating"])),
            list(way.values()) != sorted(way.values()),
        )

    ways = (dict(zip(roles, way, strict=True)) for way in permutations(free, len(roles)))
    return sorted((w for w in ways if all(n in fitting[r] for r, n in w.items())), key=doubts)
