"""Which column is which, in a table of any kind.

A role needs evidence: an option, a known name, ids that match the other tables or, without a
header, the usual order. Then the values must fit it. Where two readings remain, the reader stops.
"""

import polars as pl

from equirec.errors import InputError, Option
from equirec.reading.columns import fit
from equirec.reading.columns.choice import (
    BY_NAME,
    BY_OPTION,
    MOST_REMEDIES,
    Choice,
    gather,
    proposals,
)
from equirec.reading.columns.kinds import IDS, INTERACTIONS, Kind
from equirec.reading.columns.matrix import UNORIENTED
from equirec.reading.columns.types import find_types
from equirec.reading.names import is_context, is_known, is_money, mentions, name_tier, says_id
from equirec.reading.state import Reading
from equirec.reading.table import Remedy, Table

TO_AUDIT_LISTS = "Lists and clicks are audited by audit-lists (in Python, audit_lists)."
_TO_AUDIT = "Predicted ratings are audited by audit."
_LEAST_REPEATS, _LEAST_PLACES = 20, 6
_VAGUE_ID = 4
"""The tier of a name such as `artist` or `title` for an item."""


def find_roles(table: Table, kind: Kind, reading: Reading) -> Choice:
    choice = gather(table, kind, reading)
    if choice.lacking():
        raise _lacking(choice)
    _require_single_ids(choice)
    if kind.is_members:
        return choice
    if "rating" in kind.required and choice.reasons["rating"] != BY_OPTION:
        _check_rating(choice)
    if kind.is_interactions:
        find_types(choice)
    if kind.is_lists:
        _check_lists(choice)
    for role, column in choice.columns.items():
        if choice.reasons[role] == BY_NAME and (rivals := _rivals(choice, role, column)):
            raise choice.doubt_between(role, sorted((column, *rivals)))
    return choice


def holds_interactions(table: Table, reading: Reading) -> bool:
    """Whether it has no rating column, and no column of numbers that might be one."""
    if reading.given("rating") or reading.declared_scale or table.is_sparse:
        return False
    if reading.given("count") or reading.given("type"):
        return True
    choice = gather(table, INTERACTIONS, reading)
    types = [n for n in choice.free() if choice.may_be_type(n) or choice.is_named_flag(n)]
    # Beside an event, `value` is what it was worth.
    if any(tier != 3 or not types for tier, _ in choice.named("rating")):
        return False

    def may_be_rating(column: int) -> bool:
        header, values = table.headers[column], table.sample(column)
        is_other = mentions(header, "count") or choice.owner(column, _LEAST_REPEATS)
        are_stars = not fit.has_fractions(values) and max(fit.numbers_in(values)) <= 10
        is_worth = bool(types or (is_money(header) and len(values) > 2)) and not are_stars
        is_worth |= bool(types) and fit.are_flags(values)
        return not (is_worth or (is_other and not is_known(header)))

    ids = proposals(choice, choice.lacking())[:1] if table.has_header else []
    spare = choice.unexplained(*types, *(ids[0].values() if ids else ()))
    return "count" in choice.columns or not any(map(may_be_rating, spare))


def _rivals(choice: Choice, role: str, column: int) -> list[int]:
    """Columns that would give another answer in this role, and that nothing rules out."""
    table = choice.table
    if role in IDS:
        # `artist` is the item, unless it only describes the one in a column before it.
        is_vague = (name_tier(table.headers[column], role) or 0) >= _VAGUE_ID
        rivals = [n for n in choice.unknown_ids() if n < column and is_vague]
        rivals += [n for n in choice.free() if _is_other_id(table, role, column, n)]
        matched = choice.matching(role, [column, *rivals]) if rivals else []
        return [n for n in rivals if column not in matched]
    if role in ("rating", "timestamp") or (role == "score" and "rank" in choice.columns):
        return []
    others = [n for n in choice.unexplained() if table.sample(n) != table.sample(column)]
    others = [n for n in others if not is_money(table.headers[n])]
    # A merge with the items' table brings each item's own `score` or `plays`.
    is_merged = others and choice.owner(column, _LEAST_REPEATS) == "item"
    others = [n for n in others if is_merged or mentions(table.headers[n], role)]
    return [n for n in others if not choice.owner(n)]


def _is_other_id(table: Table, role: str, column: int, other: int) -> bool:
    """As `customer_unique_id` beside `customer_id` is, unless they part the rows alike."""
    header = table.headers[other]
    if not (says_id(header) and mentions(header, role)) or is_context(header):
        return False
    pairs = {(row[column], row[other]) for row in table.preview if max(column, other) < len(row)}
    is_alike = all(len(set(side)) == len(pairs) for side in zip(*pairs, strict=True))
    return not is_alike and (name_tier(header, role) or 0) < _VAGUE_ID - 1


def _require_single_ids(choice: Choice) -> None:
    table = choice.table
    is_open = choice.kind.is_interactions and choice.reasons["item"] != BY_OPTION
    for role, column in ((role, n) for role, n in choice.columns.items() if role in IDS):
        is_plural = choice.headers[column].endswith("s")
        is_many = role == "item" and is_open and fit.are_lists(table.sample(column), is_plural)
        if (is_nested := table.dtype(column).is_nested()) or is_many:
            problem = f"has several values in a cell of {choice.title(column)}. Give each a row."
            raise table.doubt(problem, None if is_nested else choice.remedy(**{role: column}))


def _lacking(choice: Choice) -> InputError:
    table, kind, lacking = choice.table, choice.kind, choice.lacking()
    for role in lacking:
        for name in choice.reading.given(role):
            if not choice.reading.has_met(role, name) and not choice.reading.tables:
                return table.doubt(f"has no column {name!r} for the {role}.")
    ways = proposals(choice, lacking)[: MOST_REMEDIES if len(lacking) == 1 else 1]
    remedies = [choice.remedy(**way) for way in ways]
    problem = f"has no {' and no '.join(lacking)} column."
    if not table.has_header:
        problem = f"has no header, and its columns are not plainly {', '.join(kind.required)}."
    if table.is_keyed and kind.is_lists:
        return table.doubt("is a dict of dicts. Give a row for each user, item and score.")
    if "rating" in lacking and (table.list_columns() or choice.named("rank")):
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
        if table.is_keyed:
            return table.doubt(f"{problem} {UNORIENTED}", *remedies)
        remedies.append(("it has a column for each item", Option("layout", "matrix")))
    return table.doubt(problem, *remedies)


def _could_be_matrix(choice: Choice) -> bool:
    table = choice.table
    cells = [cell for row in table.preview[:20] for cell in row[1:] if cell]
    is_long = "item" in choice.columns and "user" in choice.columns
    has_rows = fit.are_distinct(table.sample(0)) or len(table.headers) > 4
    return len(table.headers) > 2 and has_rows and not is_long and fit.are_ratings(cells)


def _check_rating(choice: Choice) -> None:
    """Under a rating's name may stand an item's average, an index, a time or a score."""
    table, column = choice.table, choice.columns["rating"]
    title, values = choice.title(column), table.sample(column)
    keep = choice.remedy(rating=column)
    others = [choice.remedy(rating=n) for n in choice.unexplained()[: MOST_REMEDIES - 1]]
    if choice.headers[column] == "score" and choice.named("rank"):
        raise table.doubt(f"looks like ranked lists, and not ratings. {TO_AUDIT_LISTS}", keep)
    is_vague = (name_tier(table.headers[column], "rating") or 0) > 1
    counts = [n for tier, n in choice.named("count") if tier <= 1]
    if is_vague and counts and "prediction" not in choice.columns:
        problem = f"has {title}, which may be a rating, and {choice.title(counts[0])}, a count."
        as_counts = choice.remedy(count=counts[0]) if choice.kind.or_interactions else None
        raise table.doubt(problem, keep, as_counts, choice.remedy(rating=counts[0]))
    if values and fit.are_times(values):
        raise table.doubt(f"has times, and not ratings, under {title}.", *others, keep)
    if len(values) > _LEAST_REPEATS and fit.are_running(values):
        raise table.doubt(f"has a running number, and not ratings, under {title}.", *others, keep)

    # In a small or made-up table, whole ratings may all agree. Averages have fractions.
    has_fractions = fit.has_fractions(values)

    def averaged_over(column: int, least: int) -> str | None:
        owner = choice.owner(column, least)
        return owner if has_fractions or owner == "item" else None

    rivals = [n for tier, n in choice.named("rating") if tier <= 1 and table.sample(n) != values]
    rivals = [n for n in rivals if table.sample(n) and not averaged_over(n, 1)]
    if not (rivals or others or has_fractions):
        return
    owner = averaged_over(column, 1 if rivals else _LEAST_REPEATS)
    problem = f"has under {title} one value for each {owner}, as an average has."
    if owner and len(rivals) == 1:
        choice.give("rating", rivals[0], f"by its name, and since {title} is the {owner}'s")
    elif rivals:
        raise choice.doubt_between("rating", rivals if owner else [column, *rivals])
    elif owner:
        raise table.doubt(problem, *others, keep)


def _check_lists(choice: Choice) -> None:
    table = choice.table
    if "rank" in choice.columns or choice.reasons.get("score") == BY_OPTION:
        return
    rated = [column for _, column in choice.named("rating")]
    if (score := choice.columns.get("score")) is not None:
        if rated and choice.kind.name != "candidates":
            problem = f"has ratings and predictions, and no rank. {_TO_AUDIT}"
            raise table.doubt(problem, choice.remedy(score=score))
        if score not in table.list_columns() and _are_places(table, choice.columns["user"], score):
            problem = f"has places from the first under {choice.title(score)}, as ranks are."
            raise table.doubt(problem, choice.remedy(rank=score), choice.remedy(score=score))
        return
    spare = choice.unexplained()
    is_unordered = choice.kind.name == "candidates" and (not spare or "score" in choice.reasons)
    if is_unordered or (not spare and fit.are_distinct(table.sample(choice.columns["user"]))):
        return
    remedies: list[Remedy | None] = [
        choice.remedy(**{"rank" if fit.are_ranks(table.sample(n)) else "score": n})
        for n in spare[:MOST_REMEDIES]
    ]
    if choice.kind.name == "candidates":
        remedies.append(choice.remedy_without("score", "the rows are in order"))
    problem = "has no rank and no score column, so the order of its lists is not known."
    if not (table.has_header or table.is_file) and len(spare) > 1:
        problem += " If each row holds one user's items, give (ids, scores) or {user: items}."
    if not spare:
        problem += " Add a column 'rank', from 1 for the best."
    raise table.doubt(problem, *remedies)


def _are_places(table: Table, user: int, column: int) -> bool:
    """Whether each user has 1, 2, 3… or 0, 1, 2…, and not falling from row to row as scores do."""
    numbers = fit.numbers_in(table.sample(column))
    if len(numbers) < _LEAST_PLACES or min(numbers) not in (0, 1) or any(n % 1 for n in numbers):
        return False
    value, owner = pl.col(str(column)).cast(pl.Float64, strict=False), str(user)
    is_place = (value - value.min() + 1 == value.rank().over(owner)).all()
    return table.frame.select(is_place & (value.diff().over(owner) > 0).any()).collect().item()
