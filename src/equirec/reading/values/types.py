"""The type of each row of interactions, from its words, its flags, its rating and its count."""

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.columns import Numbering
from equirec.data import events
from equirec.data.events import UNTYPED, Effect, type_name
from equirec.errors import InputError
from equirec.reading.columns import fit
from equirec.reading.columns.choice import Choice
from equirec.reading.columns.types import RELEVANCE
from equirec.reading.names import says_type
from equirec.reading.table import advice, shown
from equirec.reading.values.ids import Coded

_ANSWERS = fit.ANSWERS | dict.fromkeys(("", "none", *fit.NO_VALUE), "0")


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

    def read(self, codes: Ints, numbers: dict[str, Floats], *ids: Coded) -> tuple[str, ...]:
        """The types. `numbers["type"]` gets each row's place among them, or NaN for neither."""
        labels = self._labels(codes, ids) if self.columns else [UNTYPED]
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
        unnamed = (
            w for w in words - {events.NOT_CHOSEN} if self._types.effect(w) == Effect.NEITHER
        )
        positive = filter(self._types.is_positive, words - {UNTYPED})
        for what, types in (("positive types", positive), ("types left out", unnamed)):
            if listed := ", ".join(sorted(types)):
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
            is_scale = is_scale and choice.headers[choice.columns["rating"]] not in RELEVANCE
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

    def _labels(self, codes: Ints, ids: tuple[Coded, ...]) -> list[str]:
        """By code. Nobody is asked about a type whose rows all lack an id, as `scroll` does."""
        self._choice.reading.meet("events", "type")
        cells = self._numbering.values(pl.String())
        if empty := [each.empty() for each in ids if each.has_empty()]:
            uses = np.bincount(codes[~np.any(empty, axis=0)], minlength=len(cells))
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
        remedy = choice.remedy_without("type", "every row is an interaction")
        types.require_known(
            filter(None, words), where, *advice(*[remedy] * (not choice.reading.given("type")))
        )
        return words

    def _flag(self, column: int) -> str | None:
        """The type of the rows in which it is set, if the column is a flag."""
        header, values = self._choice.table.headers[column], self._choice.table.sample(column)
        if fit.are_events(values) or any(value in self._types for value in set(values)):
            return None
        effect = self._types.of_header(header)
        if effect is not None and (effect > Effect.CHOICE or fit.are_flags(values)):
            return type_name(header)
        is_code = says_type(header) and fit.are_numbers(values) and "-1" not in values
        return UNTYPED if fit.are_flags(values) and not is_code else None
