"""Which column is which, in a table of (user, item) rows.

A role needs evidence: an option, a known name, ids that match the other tables or, without a
header, the usual order. Then the values must fit it. Where two readings remain, the reader stops.
"""

from collections.abc import Callable
from itertools import permutations

import polars as pl

from equirec.errors import InputError, Option
from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_IDS, BY_NAME, BY_OPTION, BY_PLACE, Choice
from equirec.reading.columns.kinds import IDS, INTERACTIONS, SCORED_PAIRS, Kind
from equirec.reading.columns.names import is_known, is_personal, rank, says_id
from equirec.reading.state import Reading
from equirec.reading.table import Remedy, Table

TO_AUDIT_LISTS = "Lists and clicks are audited by audit-lists (in Python, audit_lists)."
_TO_AUDIT = "Predicted ratings are audited by audit."
_LEAST_REPEATS = 20
_MOST_REMEDIES = 4


def find_roles(table: Table, kind: Kind, reading: Reading) -> Choice:
    choice = _evidence(table, kind, reading)
    if not table.has_header:
        _by_place(choice)
    if choice.lacking():
        raise _lacking(choice)
    if "rating" in kind.required and choice.reasons["rating"] != BY_OPTION:
        _check_rating(choice)
    if kind.is_interactions and "count" not in choice.reasons:
        _check_uncounted(choice)
    if kind.is_lists:
        _check_lists(choice)
    for role in IDS:
        if table.has_header and choice.reasons[role] not in (BY_NAME, BY_OPTION):
            title, reason = choice.title(choice.columns[role]), choice.reasons[role]
            reading.notes.append(f"{table.label}: {title} was taken as the {role}, {reason}.")
    return choice


def holds_interactions(table: Table, reading: Reading) -> bool:
    """Whether it has no rating column, and no column of numbers that might be one."""
    if reading.given("rating") or reading.declared_scale or table.is_sparse:
        return False
    if reading.given("count"):
        return True
    choice = _evidence(table, INTERACTIONS, reading)
    if _named(choice, "rating"):
        return False
    ids = _proposals(choice, choice.lacking())[:1]
    spare = _unexplained(choice, *(ids[0].values() if ids else ()))
    return "count" in choice.columns or not spare


def _evidence(table: Table, kind: Kind, reading: Reading) -> Choice:
    choice = Choice(table, kind, reading)
    choice.apply_options()
    if table.has_header:
        by_name(choice)
        _by_ids(choice)
    return choice


def _named(choice: Choice, role: str) -> list[tuple[float, int]]:
    """The rank and position of each column without a role whose name and values suit `role`."""
    table = choice.table
    ranks = ((rank(header, role), n) for n, header in enumerate(table.headers))
    return sorted(
        (tier, n)
        for tier, n in ranks
        if tier is not None
        and n not in choice.columns.values()
        # The surest name holds whatever the values are: a fault in them is then named.
        and (not tier or not table.sample(n) or _FITS.get(role, bool)(table.sample(n)))
    )


def by_name(choice: Choice) -> None:
    """The surest names go first. Beside a rating, `score` is the prediction."""
    roles = sorted(choice.open_roles(), key=lambda role: role != "prediction")
    while named := [(found[0][0], n) for n, r in enumerate(roles) if (found := _named(choice, r))]:
        tier, role = min(named)[0], roles.pop(min(named)[1])
        rivals = [column for rival, column in _named(choice, role) if rival == tier]
        if len(rivals) > 1 and role not in ("timestamp", "name", "tags"):
            rivals = _matching(choice, role, rivals) or rivals
            if len(rivals) > 1:
                raise either(choice, role, rivals)
        choice.give(role, rivals[0], BY_NAME)


def either(choice: Choice, role: str, rivals: list[int]) -> InputError:
    titles = " and ".join(map(choice.title, rivals[:_MOST_REMEDIES]))
    remedies = [choice.remedy(**{role: column}) for column in rivals[:_MOST_REMEDIES]]
    rename = "" if all(remedies) else " Give the right one a header of its own."
    return choice.table.doubt(f"has {titles}, which could each be the {role}.{rename}", *remedies)


def _matching(choice: Choice, role: str, columns: list[int]) -> list[int]:
    """The columns in which most of the first values are ids that the other tables have."""
    if role not in IDS or not len(known := choice.reading.known_ids(role)):
        return []
    samples = {n: pl.Series(choice.table.sample(n), dtype=pl.String).unique() for n in columns}
    return [n for n, ids in samples.items() if 2 * fit.count_known(ids, known) > len(ids)]


def _by_ids(choice: Choice) -> None:
    """An id column with an unknown name: it matches the other tables, or is the only one left."""
    table = choice.table
    unknown = [n for n in choice.free() if table.headers[n] and not is_known(table.headers[n])]
    unknown = [n for n in unknown if _could_be(choice, "user", n)]
    lacking = [role for role in choice.lacking() if role in IDS]
    for role in lacking:
        free = [column for column in unknown if column not in choice.columns.values()]
        same = [n for n in free if choice.headers[n] in choice.reading.id_headers(role)]
        matching = _matching(choice, role, same or free)
        others = [_matching(choice, other, matching) for other in lacking if other != role]
        # Small numbers match by chance, so they count only under the same header.
        is_sure = same or not (
            any(others) or any(fit.are_numbers(table.sample(n)) for n in matching)
        )
        if len(matching) == 1 and is_sure:
            choice.give(role, matching[0], BY_IDS)
    free = [column for column in unknown if column not in choice.columns.values()]
    free = [column for column in free if says_id(table.headers[column])] or free
    lacking = [role for role in choice.lacking() if role in IDS]
    if len(lacking) == len(free) == 1 and (
        choice.lacking() == lacking or says_id(table.headers[free[0]])
    ):
        choice.give(lacking[0], free[0], "as the only column of ids left")


def _by_place(choice: Choice) -> None:
    """The usual order, if every column's values fit their place in it."""
    table, kind, free = choice.table, choice.kind, choice.free()
    # Once columns are named, the others may hold anything.
    wanted = choice.lacking() if choice.reasons else list(kind.required)
    if kind == SCORED_PAIRS and len(free) == 4 and len(wanted) == 3:
        del free[2]
    places, spare = dict(zip(wanted, free, strict=False)), free[len(wanted) :]
    if not all(_could_be(choice, role, n) for role, n in places.items() if role not in IDS):
        return
    for role in (role for role in choice.open_roles() if role in _PLAINLY):
        if found := [n for n in spare if _PLAINLY[role](table.sample(n))]:
            places[role] = spare.pop(spare.index(found[0]))
    if spare and len(kind.required) > 2 and not choice.reasons:
        # With fractions in it, a further column could as well be the rating or the prediction.
        is_open = "timestamp" in kind.optional and "timestamp" not in places
        if len(spare) > 1 or not is_open or _are_scores(table.sample(spare[0])):
            return
        places["timestamp"] = spare[0]
    if len(free) >= len(wanted) and places:
        for role, column in places.items():
            choice.give(role, column, BY_PLACE)
        order = ", ".join(f"{role} in column {column + 1}" for role, column in places.items())
        choice.reading.notes.append(f"{table.label} has no header. It was read with {order}.")


def _are_ranks(values: list[str]) -> bool:
    """Whole numbers that start anew from 0 or 1, or go up by one."""
    numbers = fit.numbers_in(values)
    steps = zip(numbers, [-1.0, *numbers], strict=False)
    return bool(numbers) and all(now in (0, 1, last + 1) for now, last in steps)


def _are_scores(values: list[str]) -> bool:
    return fit.are_numbers(values) and not fit.are_ids(values)


def _are_counts(values: list[str]) -> bool:
    return fit.are_numbers(values) or fit.are_answers(values)


Fit = Callable[[list[str]], bool]
_FITS: dict[str, Fit] = {
    **dict.fromkeys(IDS, fit.are_ids),
    **dict.fromkeys(("rating", "prediction", "rank", "score"), fit.are_numbers),
    "count": _are_counts,
}
# Without a header, an optional role goes only to values that could be nothing else.
_PLAINLY: dict[str, Fit] = {"timestamp": fit.are_times, "rank": _are_ranks, "score": _are_scores}


def _could_be(choice: Choice, role: str, column: int) -> bool:
    """For a column that no name or option speaks for."""
    values, header = choice.table.sample(column), choice.table.headers[column]
    if role in IDS:
        is_index = len(values) > 20 and fit.are_running(values) and _repeats_others(choice)
        return fit.are_ids(values) and not is_personal(header) and not is_index
    return fit.are_ratings(values) and not says_id(header)


def _repeats_others(choice: Choice) -> bool:
    """Whether the first rows are of several users and items, so that neither can run on."""
    ids = [choice.table.sample(n) for role, n in choice.columns.items() if role in IDS]
    return any(len(set(values)) > 1 for values in ids)


def _unexplained(choice: Choice, *taken: int) -> list[int]:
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


def _proposals(choice: Choice, roles: list[str]) -> list[dict[str, int]]:
    """Ways to fill the roles from the free columns, those that keep the usual order first."""
    table = choice.table
    free = [n for n in choice.free() if table.headers[n] or not table.has_header][:8]
    fitting = {
        role: {n for n in free if _could_be(choice, role, n)}
        or {n for n in free if role not in IDS and fit.are_numbers(table.sample(n))}
        for role in roles
    }
    ways = (dict(zip(roles, way, strict=True)) for way in permutations(free, len(roles)))
    found = [way for way in ways if all(n in fitting[role] for role, n in way.items())]
    return sorted(found, key=lambda way: list(way.values()) != sorted(way.values()))


def _lacking(choice: Choice) -> InputError:
    table, kind, lacking = choice.table, choice.kind, choice.lacking()
    for role in lacking:
        for name in choice.reading.given(role):
            if not choice.reading.has_met(role, name) and not choice.reading.tables:
                return table.doubt(f"has no column {name!r} for the {role}.")
    ways = _proposals(choice, lacking)[: _MOST_REMEDIES if len(lacking) == 1 else 1]
    remedies = [choice.remedy(**way) for way in ways]
    problem = f"has no {' and no '.join(lacking)} column."
    if not table.has_header:
        problem = f"has no header, and its columns are not plainly {', '.join(kind.required)}."
    if "rating" in lacking and _has_lists(choice):
        return table.doubt(f"{problem} It looks like ranked lists. {TO_AUDIT_LISTS}")
    if "rating" in lacking and "prediction" in kind.required and table.has_header:
        problem += f" An audit of predictions needs the true ratings. {TO_AUDIT_LISTS}"
    if kind.or_interactions and not choice.reading.declared_scale and ways:
        ids = {role: column for role, column in ways[0].items() if role in IDS}
        if "rating" in lacking:
            remedies.append(choice.remedy(**ids, count=ways[0]["rating"]))
        if lacking == ["rating"]:
            remedies.append(choice.remedy_without("count", "each row is one click or purchase"))
    if "rating" in lacking and kind.may_be_matrix and _could_be_matrix(choice):
        remedies.append(("it has a column for each item", Option("layout", "matrix")))
    return table.doubt(problem, *remedies)


def _could_be_matrix(choice: Choice) -> bool:
    table = choice.table
    cells = [cell for row in table.preview[:20] for cell in row[1:] if cell]
    is_long = "item" in choice.columns and "user" in choice.columns
    has_rows = fit.are_distinct(table.sample(0)) or len(table.headers) > 4
    return len(table.headers) > 2 and has_rows and not is_long and fit.are_ratings(cells)


def _has_lists(choice: Choice) -> bool:
    types = choice.table.frame.collect_schema().dtypes()
    return bool(_named(choice, "rank")) or any(isinstance(t, pl.List | pl.Array) for t in types)


def _check_rating(choice: Choice) -> None:
    """Under a rating's name may stand an item's average, an index, a time or a score."""
    table, column = choice.table, choice.columns["rating"]
    title, values = choice.title(column), table.sample(column)
    keep = choice.remedy(rating=column)
    others = [choice.remedy(rating=n) for n in _unexplained(choice)[: _MOST_REMEDIES - 1]]
    if choice.headers[column] == "score" and _named(choice, "rank"):
        raise table.doubt(f"looks like ranked lists, and not ratings. {TO_AUDIT_LISTS}", keep)
    is_vague = (rank(table.headers[column], "rating") or 0) > 1
    if is_vague and choice.kind.or_interactions and (counts := _named(choice, "count")):
        problem = f"has {title}, which may be a rating, and {choice.title(counts[0][1])}, a count."
        as_counts, as_ratings = (
            choice.remedy(**{role: counts[0][1]}) for role in ("count", "rating")
        )
        raise table.doubt(problem, keep, as_counts, as_ratings)
    if values and fit.are_times(values):
        raise table.doubt(f"has times, and not ratings, under {title}.", *others, keep)
    if len(values) > _LEAST_REPEATS and fit.are_running(values):
        raise table.doubt(f"has a running number, and not ratings, under {title}.", *others, keep)

    # In a small or made-up table, whole ratings may all agree. Averages have fractions.
    has_fractions = any(2 * number % 1 for number in fit.numbers_in(values))

    def averaged_over(column: int, least: int) -> str | None:
        for role in ("item", "user") if has_fractions else ("item",):
            if fit.constant_repeats(table, choice.columns[role], column) >= least:
                return role
        return None

    rivals = [n for tier, n in _named(choice, "rating") if tier <= 1 and table.sample(n) != values]
    rivals = [n for n in rivals if table.sample(n) and not averaged_over(n, 1)]
    if not (rivals or others or has_fractions):
        return
    owner = averaged_over(column, 1 if rivals else _LEAST_REPEATS)
    problem = f"has under {title} one value for each {owner}, as an average has."
    if owner and len(rivals) == 1:
        choice.give("rating", rivals[0], f"by its name, and since {title} is the {owner}'s")
        taken = f"{choice.title(rivals[0])} was taken as the rating."
        choice.reading.notes.append(f"{table.label} {problem} {taken}")
    elif rivals:
        raise either(choice, "rating", rivals if owner else [column, *rivals])
    elif owner:
        raise table.doubt(problem, *others, keep)


def _check_uncounted(choice: Choice) -> None:
    """In a log of what was shown, only the rows marked 1 are interactions."""
    table = choice.table
    for column in choice.free():
        header, values = table.headers[column], table.sample(column)
        is_label = (
            not table.has_header or rank(header, "rating") is not None or not is_known(header)
        )
        if is_label and not is_personal(header) and fit.are_zero_or_one(values):
            if fit.are_running(values) or fit.constant_repeats(
                table, choice.columns["user"], column
            ):
                continue
            raise table.doubt(
                f"has only yes and no under {choice.title(column)}, which may tell the rows that "
                "are interactions from those that are not.",
                choice.remedy(count=column),
                choice.remedy_without("count", "every row is an interaction"),
            )
    if unused := ", ".join(map(choice.title, _unexplained(choice))):
        note = f"{table.label}: each row is one interaction. The numbers of {unused} were not used."
        choice.reading.notes.append(note)


def _check_lists(choice: Choice) -> None:
    table = choice.table
    if "rank" in choice.columns or choice.reasons.get("score") == BY_OPTION:
        return
    rated = [column for _, column in _named(choice, "rating")]
    if "score" in choice.columns:
        if rated and choice.kind.name != "candidates":
            problem = f"has ratings and predictions, and no rank. {_TO_AUDIT}"
            raise table.doubt(problem, choice.remedy(score=choice.columns["score"]))
        return
    spare = _unexplained(choice)
    is_unordered = choice.kind.name == "candidates" and (not spare or "score" in choice.reasons)
    if is_unordered or (not spare and fit.are_distinct(table.sample(choice.columns["user"]))):
        return
    remedies: list[Remedy | None] = [
        choice.remedy(**{"rank" if _are_ranks(table.sample(n)) else "score": n})
        for n in spare[:_MOST_REMEDIES]
    ]
    if choice.kind.name == "candidates":
        remedies.append(choice.remedy_without("score", "the rows are in order"))
    problem = "has no rank and no score column, so the order of its lists is not known."
    raise table.doubt(
        problem + " Add a column 'rank', from 1 for the best." * (not spare), *remedies
    )
