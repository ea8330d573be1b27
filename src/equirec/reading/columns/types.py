"""The columns that tell what happened in a row of interactions: words, flags and ratings.

Where the values leave no doubt the column is used. Where they could tell it, the reader asks.
"""

from equirec.data.events import Effect, plain_effect
from equirec.data.ids import as_text
from equirec.errors import Option
from equirec.reading.columns import fit
from equirec.reading.columns.choice import (
    BY_NAME,
    BY_OPTION,
    BY_VALUES,
    Choice,
    is_named_flag,
    may_be_type,
    named,
)
from equirec.reading.names import is_context, is_known, is_money, name_tier, says_id, says_type

_LEAST_ROWS = 20


def find_types(choice: Choice) -> None:
    table = choice.table
    if "rating" not in choice.reasons:
        _find_rating(choice)
    if "type" in choice.reasons or ("type", BY_OPTION) in choice.further.values():
        return
    for column in choice.free():
        header = table.headers[column]
        if not may_be_type(choice, column) or is_context(header):
            continue
        # All of a user's rows may be one order, and so have one status.
        is_plain = None not in map(plain_effect, table.sample(column))
        if is_plain or choice.owner(column) in (None, *["user"] * says_type(header)):
            choice.further[column] = "type", BY_NAME if says_type(header) else BY_VALUES
    flags = [n for n in choice.free() if is_named_flag(choice, n)]
    # `liked=0` may still be a play, where `clicked=0` is nothing.
    is_log = bool(choice.further) or any(_starts_interest(choice, n) for n in flags)
    for column in range(len(table.headers)):
        if (column in flags and is_log) or _takes_back(choice, column):
            choice.further.setdefault(column, ("type", BY_NAME))
    if choice.reasons.get("count") != BY_OPTION or "count" in choice.columns:
        for column in choice.free():
            _ask_if_type(choice, column)


def _find_rating(choice: Choice) -> None:
    """A vague name such as `score` is enough only where an option asks for ratings."""
    table, is_wanted = choice.table, choice.reading.min_rating is not None
    found = [n for tier, n in named(choice, "rating") if tier <= 1 or is_wanted]
    found += [n for n in choice.free() if choice.headers[n] in ("relevance", "relevant", "rel")]
    found = [n for n in found if fit.are_numbers(table.sample(n))]
    if found := [n for n in found if not found[1:] or not choice.owner(n)]:
        choice.give("rating", found[0], BY_NAME)


def _starts_interest(choice: Choice, column: int) -> bool:
    header = choice.table.headers[column]
    is_count = name_tier(header, "count") is not None and "count" not in choice.columns
    return plain_effect(header) == Effect.GLANCE or is_count or header in choice.reading.types


def _takes_back(choice: Choice, column: int) -> bool:
    """A flag such as `returned`; or a column such as `Cancelled at`, which most rows leave out."""
    table = choice.table
    if column in choice.columns.values() or not (header := table.headers[column]):
        return False
    effect = choice.reading.types.effect(header) if header in choice.reading.types else None
    if max(effect or 0, plain_effect(header) or 0) <= Effect.CHOICE:
        return False
    said = [value for value in table.sample(column) if fit.numbers_in([value]) != [0]]
    return is_named_flag(choice, column) or 2 * len(said) < len(table.preview)


def _ask_if_type(choice: Choice, column: int) -> None:
    """Flags, signed grades and a few bare words could each tell the interactions from the rest."""
    table = choice.table
    header, values = table.headers[column], table.sample(column)
    if is_context(header) or is_money(header) or says_id(header):
        return
    if len(set(values)) == 1 and len(values) == len(table.preview) and fit.are_flags(values):
        # A log may be sorted by its flag.
        values = as_text(table.column(column).unique()).fill_null("0").head(10).to_list()
    is_sparse = 0 < len(values) < sum(map(any, table.preview)) and len(table.sample(column)) == len(
        values
    )
    title, remedies = choice.title(column), [choice.remedy(type=column)]
    if fit.are_flags(values) and (len(set(values)) > 1 or is_sparse):
        problem = f"has only yes and no under {title}"
        remedies += [("yes marks a return or a dislike", Option("negative", header))] * bool(header)
    elif name_tier(header, "rating") is not None and min(fit.numbers_in(values), default=1) <= 0:
        if (
            "rating" in choice.reasons
            or "count" in choice.columns
            or choice.further
            or choice.kind.takes_any_rating
        ):
            return
        problem, remedies = f"has 0 or less under {title}", [choice.remedy(rating=column)]
    elif not choice.further and _are_bare_words(values) and not (is_known(header) or is_sparse):
        problem = f"has a few repeated words under {title}"
    else:
        return
    if choice.owner(column) in (None, *["item"] * is_known(header)):
        raise table.doubt(
            f"{problem}, which may tell the rows that are interactions from those that are not.",
            *remedies,
            choice.remedy_without("type", "every row is an interaction"),
        )


def _are_bare_words(values: list[str]) -> bool:
    """As programs name events, in any language. Places have capitals, and notes have spaces."""
    words = set(values)
    is_bare = all(word.replace("_", "").isalpha() and word == word.lower() for word in words)
    return (
        is_bare
        and len(values) >= _LEAST_ROWS
        and 1 < len(words) <= len(values) // 5
        and fit.are_few(values)
    )
