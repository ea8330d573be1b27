"""The columns that tell what happened in a row of interactions: words, flags and numbers.

Where its values leave no doubt, a column is used. Where they could tell it, the reader asks.
"""

from equirec.data.events import Effect, plain_effect
from equirec.data.ids import as_text
from equirec.errors import Option
from equirec.reading import names
from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_NAME, BY_OPTION, BY_VALUES, Choice, named, unexplained

RELEVANCE = ("relevance", "relevant", "rel")


def find_types(choice: Choice) -> None:
    table, is_given = choice.table, ("type", BY_OPTION) in choice.further.values()
    if "rating" not in choice.reasons:
        _find_rating(choice)
    if not is_given and "type" not in choice.reasons:
        for column in (n for n in choice.free() if _holds_types(choice, n)):
            is_named = names.says_type(table.headers[column])
            choice.further[column] = "type", BY_NAME if is_named else BY_VALUES
        choice.further |= dict.fromkeys(_flags(choice), ("type", BY_NAME))
        # Without a count, `none` for it says that every row is an interaction.
        is_asked = "count" in (*choice.columns, *choice.open_roles())
        for column in choice.headed(choice.free()) if is_asked else ():
            _ask_if_type(choice, column)
    if "count" not in choice.reasons:
        _ask_if_count(choice)


def _find_rating(choice: Choice) -> None:
    """A vague name such as `score` is enough only where an option asks for ratings."""
    is_wanted = choice.reading.min_rating is not None
    found = [n for tier, n in named(choice, "rating") if tier <= 1 or is_wanted]
    found += [n for n in choice.free() if choice.headers[n] in RELEVANCE]
    found = [n for n in found if fit.are_numbers(choice.table.sample(n))]
    if found := [n for n in found if not found[1:] or not choice.owner(n)]:
        choice.give("rating", found[0], BY_NAME)


def _holds_types(choice: Choice, column: int) -> bool:
    header = choice.table.headers[column]
    if not choice.may_be_type(column) or names.is_context(header):
        return False
    # All of a user's rows may be one order, and so have one status.
    is_plain = None not in map(plain_effect, choice.table.sample(column))
    return is_plain or choice.owner(column) in (None, *["user"] * names.says_type(header))


def _flags(choice: Choice) -> list[int]:
    """Those whose header is a type. `liked=0` may still be a play, but `clicked=0` is nothing."""
    table, types = choice.table, choice.reading.types
    effects = {n: types.of_header(h) for n, h in enumerate(table.headers) if n not in choice.taken}
    flags = [n for n in effects if choice.is_named_flag(n) and effects[n] is not None]
    is_log = bool(choice.further) or any(
        effects[n] == Effect.GLANCE
        or table.headers[n] in types
        or ("count" not in choice.columns and names.name_tier(table.headers[n], "count"))
        for n in flags
    )
    # A column such as `Cancelled at` is empty, or 0, in most rows.
    said = {n: [v for v in table.sample(n) if fit.numbers_in([v]) != [0]] for n in effects}
    rare = [n for n in effects if 2 * len(said[n]) < len(table.preview)]
    return [
        n for n in {*flags, *rare} if (effects[n] or 0) > Effect.CHOICE or is_log * (n in flags)
    ]


def _ask_if_type(choice: Choice, column: int) -> None:
    table = choice.table
    header, values = table.headers[column], table.sample(column)
    is_full = len(values) == sum(map(any, table.preview))
    if names.is_harmless(header):
        return
    if is_full and len(set(values)) == 1 and fit.are_flags(values):  # It may be sorted by it.
        values = as_text(table.column(column).unique()).fill_null("0").head(10).to_list()
    is_flag = fit.are_flags(values) and (len(set(values)) > 1 or not is_full)
    are_words = is_full and fit.are_few_words(values) and not names.is_known(header)
    if not (is_flag or (are_words and not choice.further)):
        return
    if choice.owner(column) in (None, *["item"] * names.is_known(header)):
        given = choice.remedy(type=column)
        negative = "yes marks a return or a dislike", Option("negative", header)
        without = choice.remedy_without("type", "every row is an interaction")
        # `none` would also drop the columns that do tell the type.
        if found := [table.headers[n] or n + 1 for n in choice.having("type")]:
            without = "it tells nothing", Option("columns", {"type": found})
        raise table.doubt(
            f"has only {'yes and no' if is_flag else 'a few words'} under {choice.title(column)}, "
            "which may tell the rows that are interactions from those that are not.",
            given and ("yes marks an interaction" if is_flag else given[0], given[1]),
            negative if is_flag and header else None,
            without,
        )


def _ask_if_count(choice: Choice) -> None:
    """A whole number or a sum of money below 0 may be a return; and a grade of 0, no interest."""
    table, spare = choice.table, unexplained(choice)
    for column in spare:
        header, values = table.headers[column], table.sample(column)
        least = min(fit.numbers_in(values))
        is_grade = least <= 0 and names.name_tier(header, "rating") and not choice.further
        may_be_return = names.is_money(header) or not fit.has_fractions(values)
        is_signed = is_grade or (least < 0 and may_be_return)
        is_open = is_signed and not (choice.kind.takes_any_rating or "type" in choice.reasons)
        if (is_open or names.mentions(header, "count")) and not choice.owner(column):
            without = choice.remedy_without("count", "each row counts once")
            problem = f"has {choice.title(column)}, which may be a count."
            raise table.doubt(problem, choice.remedy(count=column), without)
    if unused := ", ".join(map(choice.title, spare)):
        note = f"{table.label}: each row is one interaction. The numbers of {unused} were not used."
        choice.reading.notes.append(note)
