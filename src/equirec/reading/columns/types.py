"""What happened in each row of interactions, from its words, flags, rating and count.

Where its values leave no doubt, a column is used. Where they could tell it, the reader asks.
"""

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.columns import Numbering
from equirec.data import events
from equirec.data.events import UNTYPED, Effect, plain_effect, type_name
from equirec.data.ids import as_text
from equirec.errors import InputError, Option
from equirec.reading import names
from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_NAME, BY_OPTION, BY_VALUES, Choice
from equirec.reading.table import advice, shown

_RELEVANCE = ("relevance", "relevant", "rel")
_ALL_ALIKE = "every row is an interaction"
_ANSWERS = fit.ANSWERS | dict.fromkeys(("", "none", *fit.NO_VALUE), "0")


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
    found = [n for tier, n in choice.named("rating") if tier <= 1 or is_wanted]
    found += [n for n in choice.free() if choice.headers[n] in _RELEVANCE]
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
    flags = list(filter(choice.is_named_flag, effects))
    is_log = bool(choice.further) or any(
        effects[n] == Effect.GLANCE
        or table.headers[n] in types
        or ("count" not in choice.columns and names.name_tier(table.headers[n], "count"))
        for n in flags
    )
    # A column such as `Cancelled at` is empty, or 0, in most rows.
    said = {n: [v for v in table.sample(n) if fit.numbers_in([v]) != [0]] for n in effects}
    rare = [n for n in effects if 2 * len(said[n]) < len(table.preview)]
    negative = {n for n, effect in effects.items() if (effect or 0) > Effect.CHOICE}
    return [n for n in {*flags, *rare} if n in negative or (is_log and n in flags)]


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
        without = choice.remedy_without("type", _ALL_ALIKE)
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
    table, spare = choice.table, choice.unexplained()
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


class TypeColumns:
    """A flag's type is its header. The columns are coded together, as they are parsed."""

    def __init__(self, choice: Choice) -> None:
        self._choice, self._types, self._numbering = choice, choice.reading.types, Numbering()
        self.columns = choice.having("type")
        self._flags = {n: flag for n in self.columns if (flag := self._flag(n))}

    def first_pass(self) -> pl.Expr:
        cells = {n: pl.col(str(n)).cast(pl.String).fill_null("") for n in self.columns}
        for column, flag in self._flags.items():
            text = cells[column].str.strip_chars().str.to_lowercase()
            sign = text.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(0).sign()
            # Any other text, such as a date, sets a negative flag.
            default = text if self._types.is_positive(flag) else pl.lit("1")
            other = text.replace_strict(_ANSWERS, default=default)
            cells[column] = sign.cast(pl.Int8).cast(pl.String).fill_null(other)
        return self._numbering.of(pl.concat_str(cells.values(), separator="\x1f"))

    def read(
        self, codes: Ints, numbers: dict[str, Floats], lacks_id: list[Mask]
    ) -> tuple[str, ...]:
        """The types. `numbers["type"]` gets each row's place among them, or NaN for neither."""
        labels = self._labels(codes, lacks_id) if self.columns else [UNTYPED]
        marks = self._marks(codes, numbers)
        if not (self.columns or marks):
            return ()
        effects = np.array([self._types.effect(label) for label in (*labels, *marks)])
        for code, is_marked in enumerate(marks.values(), start=len(labels)):
            # A row that is negative by its words stays what it is.
            codes = np.where(is_marked & (effects[codes] <= Effect.CHOICE), code, codes)
        numbers["type"] = np.where(effects == Effect.NEITHER, np.nan, range(len(effects)))[codes]
        words, reading = {*"|".join(labels).split("|")}, self._choice.reading
        reading.types_read |= words
        # A type that an option misspells is among those left out.
        unnamed = {word for word in words if self._types.effect(word) == Effect.NEITHER}
        positive = set(filter(self._types.is_positive, words))
        for what, types in (("positive types", positive), ("types left out", unnamed)):
            if listed := ", ".join(sorted(types - {UNTYPED, events.NOT_CHOSEN})):
                reading.notes.append(f"{self._choice.table.label}: the {what} are {listed}.")
        return (*labels, *marks)

    def _marks(self, codes: Ints, numbers: dict[str, Floats]) -> dict[str, Mask]:
        """The rows whose rating or count gives them another type. Counts lose their sign."""
        choice, reading, marks = self._choice, self._choice.reading, dict[str, Mask]()

        def has_such(values: Floats) -> Mask | np.bool_:
            """A log leaves the quantity or rating empty, or at 0, for the types that have none."""
            return (np.bincount(codes, abs(values) > 0) > 0)[codes] if self.columns else np.True_

        if (ratings := numbers.pop("rating", None)) is not None:
            reading.meet("events", "rating")
            is_scale = reading.min_rating is None and bool((abs(ratings) > 1).any())
            is_scale = is_scale and choice.headers[choice.columns["rating"]] not in _RELEVANCE
            if is_scale:
                reading.notes.append(f"{choice.table.label}: no least rating is set for a hit.")
            if not (is_scale and choice.kind.takes_any_rating):
                graded = events.graded(ratings, reading.min_rating)
                marks |= {label: rows & has_such(ratings) for label, rows in graded.items()}
        if (counts := numbers.get("count")) is not None:
            marks[events.RETURN] = counts < 0
            counts[~has_such(counts)] = 1
            np.abs(counts, out=counts)
        return {label: is_marked for label, is_marked in marks.items() if is_marked.any()}

    def _labels(self, codes: Ints, lacks_id: list[Mask]) -> list[str]:
        """By code. Nobody is asked about a type whose rows all lack an id, as `scroll` does."""
        self._choice.reading.meet("events", "type")
        cells = self._numbering.values(pl.String())
        if lacks_id:
            uses = np.bincount(codes[~np.any(lacks_id, axis=0)], minlength=len(cells))
            cells = cells[np.where(uses, range(len(cells)), uses.argmax())] if len(cells) else cells
        rows = (row.split("\x1f") for row in cells)
        columns = map(self._words, self.columns, zip(*rows, strict=True))
        flags = {flag for flag in self._flags.values() if self._types.is_positive(flag)}
        unset = events.NOT_CHOSEN if flags and len(self._flags) == len(self.columns) else UNTYPED
        labels = []
        for row in zip(*columns, strict=True):
            # An impression that was clicked is a click.
            spent = None if flags.isdisjoint(row) else Effect.NEITHER
            words = (w for w in dict.fromkeys(row) if w and self._types.effect(w) != spent)
            labels.append(self._types.deciding("|".join(words) or unset))
        return labels

    def _words(self, column: int, cells: tuple[str, ...]) -> list[str]:
        choice, types = self._choice, self._types
        where = f"{choice.table.label}, under {choice.title(column)},"
        if flag := self._flags.get(column):
            meanings = {"1": flag, "0": "", "-1": events.DISLIKE}
            for cell in sorted({*cells} - meanings.keys()):
                raise InputError(f"{where} has {shown(cell)}, which is neither yes nor no.")
            return [meanings[cell] for cell in cells]
        words = ["" if word in fit.NO_VALUE else word for word in map(type_name, cells)]
        # Beside other types, one unknown word for all rows says nothing.
        if self.columns[1:] and len(set(words)) == 1 and types.effect(words[0]) is None:
            return [""] * len(words)
        # Among types of both kinds, an empty cell may mean "as above".
        is_mixed = len({types.is_positive(word) for word in words if word}) > 1
        words = [word or "(empty)" * is_mixed for word in words]
        remedy = None if choice.reading.given("type") else choice.remedy_without("type", _ALL_ALIKE)
        types.require_known(filter(None, words), where, *advice(remedy))
        return words

    def _flag(self, column: int) -> str | None:
        """The type of the rows in which it is set, if the column is a flag."""
        header, values = self._choice.table.headers[column], self._choice.table.sample(column)
        if fit.are_events(values) or any(value in self._types for value in set(values)):
            return None
        effect = self._types.of_header(header)
        if effect is not None and (effect > Effect.CHOICE or fit.are_flags(values)):
            return type_name(header)
        is_code = names.says_type(header) and fit.are_numbers(values) and "-1" not in values
        return UNTYPED if fit.are_flags(values) and not is_code else None
