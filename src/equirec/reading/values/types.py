"""The type of each row of interactions, from its words, its flags, its rating and its count."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.columns import Numbering
from equirec.data.events import (
    DISLIKE,
    NOT_CHOSEN,
    RETURN,
    UNTYPED,
    Effect,
    plain_effect,
    type_name,
)
from equirec.reading.columns import fit
from equirec.reading.columns.choice import Choice
from equirec.reading.names import says_type
from equirec.reading.table import advice

_EMPTY = "(empty)"
_UNSET = ["", *fit.NO_VALUE, "none", *(word for word, n in fit.ANSWERS.items() if n == "0")]


class TypeColumns:
    """A flag's type is its header. The columns are coded together, as they are parsed."""

    def __init__(self, choice: Choice) -> None:
        self._choice, self._numbering, table = choice, Numbering(), choice.table
        self.columns = [n for n, (role, _) in choice.further.items() if role == "type"]
        self._flags = {n: type_name(table.title(n)) for n in self.columns if self._is_flag(n)}

    def first_pass(self) -> pl.Expr:
        cells = []
        for column in self.columns:
            text = pl.col(str(column)).cast(pl.String).fill_null("")
            if column in self._flags:
                text = text.str.strip_chars().str.to_lowercase()
                sign = text.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(0).sign()
                text = sign.fill_null(~text.is_in(_UNSET)).cast(pl.Int8).cast(pl.String)
            cells.append(text)
        return self._numbering.of(pl.concat_str(cells, separator="\x1f") if cells[1:] else cells[0])

    def read(self, codes: Ints | None, numbers: dict[str, Floats]) -> tuple[str, ...]:
        """The types. `numbers["type"]` gets each row's place among them, or NaN for neither."""
        reading, size = self._choice.reading, len(next(iter(numbers.values()), ()))
        labels = self._labels() if self.columns else [UNTYPED]
        codes = np.zeros(size, np.uint32) if codes is None else codes
        marks = self._marks(codes, numbers)
        if not (self.columns or marks):
            return ()
        for label, is_marked in marks.items():
            # A row that is negative by its words stays what it is.
            is_open = np.array([self._effect(each) <= Effect.CHOICE for each in labels])
            codes = np.where(is_marked & is_open[codes], len(labels), codes)
            labels.append(label)
        is_neither = np.array([self._effect(label) == Effect.NEITHER for label in labels])
        numbers["type"] = np.where(is_neither, np.nan, np.arange(len(labels)))[codes]
        reading.types_read |= {word for label in labels for word in label.split("|")}
        return tuple(labels)

    def _marks(self, codes: Ints, numbers: dict[str, Floats]) -> dict[str, Mask]:
        """The rows whose rating or count gives them another type. Counts lose their sign."""
        choice, marks = self._choice, dict[str, Mask]()
        if (ratings := numbers.pop("rating", None)) is not None:
            choice.reading.meet("events", "rating")
            applies, least = self._applies(codes, ratings), choice.reading.min_rating
            is_graded = np.nanmax(np.abs(ratings), initial=0) > 1
            is_rating = "rel" not in choice.headers[choice.columns["rating"]]  # Not a relevance.
            if least is not None or not (is_graded and is_rating and choice.kind.takes_any_rating):
                is_low = applies & (ratings <= 0 if least is None else ~(ratings >= least))
                marks |= {DISLIKE: is_low & (ratings < 0), NOT_CHOSEN: is_low}
            if least is None and is_graded and np.nanmax(ratings) > 0:
                note = (
                    f"{choice.table.label}: low ratings count as high ones do, as no least rating"
                )
                choice.reading.notes.append(f"{note} is set.")
        if (counts := numbers.get("count")) is not None:
            marks[RETURN] = counts < 0
            if self.columns:
                counts[~self._applies(codes, counts)] = 1
            np.abs(counts, out=counts)
        return {label: is_marked for label, is_marked in marks.items() if is_marked.any()}

    def _applies(self, codes: Ints, values: Floats) -> Mask | np.bool_:
        """A log leaves the quantity or rating empty, or at 0, for the types that have none."""
        return (np.bincount(codes, np.abs(values) > 0) > 0)[codes] if self.columns else np.True_

    def _labels(self) -> list[str]:
        choice, types = self._choice, self._choice.reading.types
        choice.reading.meet("events", "type")
        rows = [row.split("\x1f") for row in self._numbering.values(pl.String())]
        words: list[Sequence[str]] = []
        for place, column in enumerate(self.columns):
            cells = [type_name(row[place]) for row in rows]
            if column in self._flags:
                names = {"1": self._flag_name(column), "0": "", "-1": DISLIKE}
                words.append([names[cell] for cell in cells])
                continue
            cells = self._said(["" if cell in fit.NO_VALUE else cell for cell in cells])
            where = f"{choice.table.label}, under {choice.title(column)},"
            remedy = choice.remedy_without("type", "every row is an interaction")
            types.require_known(filter(None, cells), where, *advice(remedy))
            words.append(cells)
        flags = {self._flag_name(column) for column in self._flags}
        flags = {name for name in flags if self._effect(name) <= Effect.CHOICE}
        plain = NOT_CHOSEN if flags and len(self._flags) == len(self.columns) else UNTYPED
        labels = []
        for row in zip(*words, strict=True):
            parts = [word for word in dict.fromkeys(row) if word]
            # An impression that was clicked is a click.
            is_chosen = not flags.isdisjoint(parts)
            kept = [w for w in parts if not (is_chosen and self._effect(w) == Effect.NEITHER)]
            labels.append(types.deciding("|".join(kept) or plain))
        return labels

    def _said(self, cells: list[str]) -> list[str]:
        """Beside other types, one word for all rows says nothing. No word may mean "as above"."""
        effects = {self._choice.reading.types.effect(cell) for cell in cells if cell}
        if effects == {None} and len(set(cells)) == 1 and self.columns[1:]:
            return [""] * len(cells)
        is_mixed = len({(effect or 0) <= Effect.CHOICE for effect in effects}) > 1
        return [cell or _EMPTY * is_mixed for cell in cells]

    def _is_flag(self, column: int) -> bool:
        table, types = self._choice.table, self._choice.reading.types
        header, values = table.headers[column], table.sample(column)
        if fit.are_events(values) or any(value in types for value in set(values)):
            return False
        is_code = says_type(header) and fit.are_numbers(values) and "-1" not in values
        return (fit.are_flags(values) and not is_code) or (
            plain_effect(header) or 0
        ) > Effect.CHOICE

    def _flag_name(self, column: int) -> str:
        name = self._flags[column]
        is_type = plain_effect(name) is not None or name in self._choice.reading.types
        return name if is_type else UNTYPED

    def _effect(self, label: str) -> Effect:
        return self._choice.reading.types.effect(label) or Effect.GLANCE
