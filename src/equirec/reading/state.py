"""One reading of a set of tables: its checked options, its notes and its counts."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from equirec.data.attributes import fold
from equirec.data.dataset import Scale
from equirec.data.ids import cell_text
from equirec.errors import InputError, Option
from equirec.options import require_choice
from equirec.reading.options import Layout, ReadingOptions, Role

_COUNTS = (
    *("duplicates", "overlap", "unrated", "untimed"),
    *("unlisted_users", "unlisted_items", "conflicting_users", "conflicting_items"),
)


@dataclass(kw_only=True)
class Reading(ReadingOptions):
    """The options, and what one reading under them has found to report.

    Read the tables inside `with reading:`, which ends by refusing options that met no column.
    """

    notes: list[str] = field(default_factory=list, init=False)
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_COUNTS, 0), init=False)
    _columns_seen: dict[str, None] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.declared_scale = _parse_scale(self.scale)
        for name, example in (("columns", {"user": "who"}), ("missing", {"age": [-1]})):
            if not isinstance(getattr(self, name), Mapping | None):
                raise InputError(Option(name), f" must be a dict, such as {example}.")
        for role in self.columns or {}:
            require_choice("A key of columns", role, Role)
        if self.layout is not None:
            require_choice("layout", self.layout, Layout)
        if self.delimiter and not set(self.delimiter).isdisjoint('"\r\n'):
            raise InputError(f"{self.delimiter!r} cannot be the delimiter.")

    def count(self, what: str, number: int, note: str) -> None:
        """Report `note`, unless it would be about nothing."""
        self.counts[what] += number
        if number:
            self.notes.append(note)

    def missing_codes(self, *names: str) -> list[str]:
        """The values declared missing for a column that goes by any of these names."""
        wanted = dict.fromkeys(map(fold, names))
        self._columns_seen |= wanted
        declared = (codes for name, codes in (self.missing or {}).items() if fold(name) in wanted)
        return [
            fold(cell_text(code) or "nan")
            for codes in declared
            for code in (
                codes if isinstance(codes, Collection) and not isinstance(codes, str) else [codes]
            )
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        # A misspelt column would silently leave its codes in the data.
        for name in self.missing or {}:
            if not error and fold(name) not in self._columns_seen:
                problem = f" names the column {name!r}, which was not read. These were: "
                raise InputError(Option("missing"), problem, f"{', '.join(self._columns_seen)}.")


def _parse_scale(scale: Any) -> Scale | None:
    if scale is None or isinstance(scale, Scale):
        return scale
    is_text = isinstance(scale, str)
    try:
        ends = scale.replace("−", "-").replace(",", ".").split(":") if is_text else scale
        low, high = map(float, ends)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise InputError(
            f"The scale must be LOW:HIGH with LOW below HIGH, such as 1:5, not {scale!r}."
        )
    return Scale(low, high)
