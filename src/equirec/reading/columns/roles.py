"""Which column is which, in a table of any kind.

A role needs evidence: an option, a known name, ids that match the other tables or, without a
header, the usual order. Then the values must fit it. Where two readings remain, the reader stops.
"""

from equirec.errors import InputError, Option
from equirec.reading.columns import fit
from equirec.reading.columns.choice import (
    BY_NAME,
    BY_OPTION,
    MOST_REMEDIES,
    Choice,
    by_place,
    either,
    gather,
    matching,
    named,
    proposals,
    unexplained,
    unknown_ids,
)
from equirec.reading.columns.kinds import IDS, INTERACTIONS, Kind
from equirec.reading.columns.matrix import UNORIENTED
from equirec.reading.names import is_known, is_personal, name_tier
from equirec.reading.state import Reading
from equirec.reading.table import Remedy, Table

TO_AUDIT_LISTS = "Lists and clicks are audited by audit-lists (in Python, audit_lists)."
_TO_AUDIT = "Predicted ratings are audited by audit."
_LEAST_REPEATS = 20
_VAGUE_ID = 4
"""The tier of a name such as `artist` or `title` for an item."""


def find_roles(table: Table, kind: Kind, reading: Reading) -> Choice:
    choice = gather(table, kind, reading)
    if not table.has_header:
        by_place(choice)
    if choice.lacking():
        raise _lacking(choice)
    if "rating" in kind.required and choice.reasons["rating"] != BY_OPTION:
        _check_rating(choice)
    if kind.is_interactions and "count" not in choice.reasons:
        _check_uncounted(choice)
    if kind.is_lists:
        _check_lists(choice)
    for role in (role for role in IDS if role in kind.required):
        if not kind.is_members:
            _check_vague_id(choice, role)
        if table.has_header:
            choice.note_guess(role)
    return choice


def holds_interactions(table: Table, reading: Reading) -> bool:
    """Whether it has no rating column, and no column of numbers that might be one."""
    if reading.given("rating") or reading.declared_scale or table.is_sparse:
        return False
    if reading.given("count"):
        return True
    choice = gather(table, INTERACTIONS, reading)
    if named(choice, "rating"):
        return False
    ids = proposals(choice, choice.lacking())[:1]
    spare = unexplained(choice, *(ids[0].values() if ids else ()))
    return "count" in choice.columns or not spare


def _check_vague_id(choice: Choice, role: str) -> None:
    """`artist` is the item, unless it only describes the one in a column before it."""
    column = choice.columns[role]
    is_vague = (name_tier(choice.table.headers[column], role) or 0) >= _VAGUE_ID
    before = [n for n in unknown_ids(choice) if n < column] if is_vague else []
    if before and choice.reasons[role] == BY_NAME and not matching(choice, role, [column]):
        raise either(choice, role, [*before, column])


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
    if "rating" in lacking and (table.list_columns() or named(choice, "rank")):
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
    others = [choice.remedy(rating=n) for n in unexplained(choice)[: MOST_REMEDIES - 1]]
    if choice.headers[column] == "score" and named(choice, "rank"):
        raise table.doubt(f"looks like ranked lists, and not ratings. {TO_AUDIT_LISTS}", keep)
    is_vague = (name_tier(table.headers[column], "rating") or 0) > 1
    counts = [found for found in named(choice, "count") if found[0] <= 1]
    if is_vague and counts and "prediction" not in choice.columns:
        problem = f"has {title}, which may be a rating, and {choice.title(counts[0][1])}, a count."
        as_counts, as_ratings = (
            choice.remedy(**{role: counts[0][1]}) for role in ("count", "rating")
        )
        raise table.doubt(
            problem, keep, as_counts if choice.kind.or_interactions else None, as_ratings
        )
    if values and fit.are_times(values):
        raise table.doubt(f"has times, and not ratings, under {title}.", *others, keep)
    if len(values) > _LEAST_REPEATS and fit.are_running(values):
        raise table.doubt(f"has a running number, and not ratings, under {title}.", *others, keep)

    # In a small or made-up table, whole ratings may all agree. Averages have fractions.
    has_fractions = fit.has_fractions(values)

    def averaged_over(column: int, least: int) -> str | None:
        for role in ("item", "user") if has_fractions else ("item",):
            if fit.constant_repeats(table, choice.columns[role], column) >= least:
                return role
        return None

    rivals = [n for tier, n in named(choice, "rating") if tier <= 1 and table.sample(n) != values]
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
            not table.has_header or name_tier(header, "rating") is not None or not is_known(header)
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
    if unused := ", ".join(map(choice.title, unexplained(choice))):
        note = f"{table.label}: each row is one interaction. The numbers of {unused} were not used."
        choice.reading.notes.append(note)


def _check_lists(choice: Choice) -> None:
    table = choice.table
    if "rank" in choice.columns or choice.reasons.get("score") == BY_OPTION:
        return
    rated = [column for _, column in named(choice, "rating")]
    if "score" in choice.columns:
        if rated and choice.kind.name != "candidates":
            problem = f"has ratings and predictions, and no rank. {_TO_AUDIT}"
            raise table.doubt(problem, choice.remedy(score=choice.columns["score"]))
        return
    spare = unexplained(choice)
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
    raise table.doubt(
        problem + " Add a column 'rank', from 1 for the best." * (not spare), *remedies
    )
