"""Whether a column's first values are of the sort that a role calls for."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import polars as pl

from equirec.data.attributes import MISSING
from equirec.data.events import Effect, plain_effect
from equirec.data.ids import as_text, comparable
from equirec.reading.table import Table, is_number

USUAL_TOP = 100
"""The largest number that is taken for a rating with no name or option to say so."""
NO_VALUE = (*MISSING, "na")
"""What stands for no value among numbers, where `NA` cannot be North America."""
_YES = "yes true y t x sim si sí oui ja j wahr vrai verdadero verdadeiro like liked"
_NO = "no false n f não non nein falsch faux falso dislike disliked"
ANSWERS = dict.fromkeys(_YES.split(), "1") | dict.fromkeys(_NO.split(), "0")
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?(\b|T)|\d\d?[-/.]\d\d?[-/.]\d{4}\b")
CLOCK = r"(?i)^(?:1899-12-3\d )?([012]?\d):(\d\d)(?::(\d\d(?:\.\d+)?))?\s?(?:([ap])\.?m\.?)?$"
"""A time of day. A workbook puts its own first day before it."""
_SEVERAL = re.compile(r"\[.*\]|.+\|.+|[^\s,;\d]*\d[^\s,;]*+([ ,;]+[^\s,;\d]*\d[^\s,;]*+){2,}")
_TAKEN_BACK = re.compile(r"(?i)(retour|rück|gutschr|e?storn|devol|re?embo|an?nul|cancel)\w*$")
"""Returns and cancellations in other languages. They only show that a column needs asking about."""
_EPOCH_1973 = 1e8
_EVIDENCE_ROWS = 20_000
_MOST_TYPES = 30


def numbers_in(values: Iterable[str]) -> list[float]:
    return [float(v.replace(",", ".").replace("−", "-")) for v in values if is_number(v)]


def are_numbers(values: list[str]) -> bool:
    """Most of those that say anything are. The others are faults, to be named one by one."""
    said = [value for value in values if value.lower() not in NO_VALUE]
    return 2 * sum(map(is_number, said)) >= len(said) > 0


def are_ratings(values: list[str]) -> bool:
    """Numbers of the size that ratings have, but for a few."""
    sizes = sorted(map(abs, numbers_in(values)))
    return are_numbers(values) and sizes[len(sizes) * 9 // 10] <= USUAL_TOP


def has_fractions(values: list[str]) -> bool:
    """Finer than the half stars that people give, as averages and predictions have."""
    return any(2 * number % 1 for number in numbers_in(set(values)))


def are_times(values: list[str]) -> bool:
    dates = sum(bool(_DATE.match(value)) for value in values)
    return 2 * (dates + sum(n >= _EPOCH_1973 for n in numbers_in(values))) > len(values)


def are_clocks(values: list[str]) -> bool:
    return 2 * sum(bool(re.match(CLOCK, value)) for value in values if ":" in value) > len(values)


def are_answers(values: list[str]) -> bool:
    """One letter could as well be an id."""
    return bool(values) and all(len(value) > 1 and value.lower() in ANSWERS for value in values)


def are_ids(values: list[str]) -> bool:
    """Anything but measurements, dates, or yes and no."""
    are_measures = are_numbers(values) and any(n % 1 for n in numbers_in(values))
    return not (are_measures or are_answers(values) or any(map(_DATE.match, values)))


def are_lists(values: list[str], is_plural: bool) -> bool:
    """Most are printed lists, or have bars, or three or more codes; under `items`, commas too."""
    several = (_SEVERAL.fullmatch(value[:200]) or (is_plural and "," in value) for value in values)
    return 2 * sum(map(bool, several)) > len(values)


def are_ranks(values: list[str]) -> bool:
    """Whole numbers that start anew from 0 or 1, or go up by one."""
    numbers = numbers_in(values)
    steps = zip(numbers, [-1.0, *numbers], strict=False)
    return bool(numbers) and all(now in (0, 1, last + 1) for now, last in steps)


def are_scores(values: list[str]) -> bool:
    return are_numbers(values) and not are_ids(values)


def are_distinct(values: list[str]) -> bool:
    return len(set(values)) == len(values)


def are_running(values: list[str]) -> bool:
    """0, 1, 2… or 1, 2, 3…, as an index is."""
    numbers = numbers_in(values) if are_distinct(values) else []
    is_rising = all(b == a + 1 for a, b in pairwise(numbers))
    return len(numbers) == len(values) > 1 and numbers[0] in (0, 1) and is_rising


def are_flags(values: list[str]) -> bool:
    """Nothing but yes and no, or 1, 0 and -1."""
    said = [ANSWERS.get(value, value) for value in {*map(str.lower, values)} - {*NO_VALUE}]
    return bool(said) and all(map(is_number, said)) and {*numbers_in(said)} <= {-1, 0, 1}


def are_few(values: list[str]) -> bool:
    return 0 < len(set(values)) <= _MOST_TYPES


def are_few_words(values: list[str]) -> bool:
    """As events are named, in any language and letter case."""
    is_few = 1 < len(set(values)) <= min(_MOST_TYPES, len(values) // 10)
    return is_few and not re.search(r"\d", "".join(values))


def are_events(values: list[str]) -> bool:
    """Known types of event: all of them, or two, or one that is no interaction."""
    words = set(values) if are_few(values) else ()
    effects = [Effect.UNDO if _TAKEN_BACK.match(word) else plain_effect(word) for word in words]
    known = [effect for effect in effects if effect is not None]
    is_mostly = 3 * len(known) >= len(effects) and (known[1:] or max([0, *known]) > Effect.CHOICE)
    return bool(known and (known == effects or is_mostly))


def constant_repeats(table: Table, key: int, column: int) -> int:
    """If `column` has one value for each of `key`: the rows that show it.

    Rows of its commonest value show nothing, since a rare flag agrees with any key by chance.
    """
    pairs = set(filter(all, zip(table.cells(key), table.cells(column), strict=True)))
    if len(pairs) > len(dict(pairs)):
        return 0
    start = replace(table, frame=table.frame.head(_EVIDENCE_ROWS), widths=None)
    cells = start.collect(pl.col(str(key)).alias("key"), pl.col(str(column)).alias("value"))
    cells = cells.drop_nulls().group_by("key", "value").len()
    repeats = cells.group_by("value").agg(pl.col("len").sum() - pl.len())["len"]
    return int(repeats.sort()[:-1].sum()) if cells["key"].is_unique().all() else 0


def count_known(values: pl.Series, known: pl.Series) -> int:
    """How many distinct values are known ids."""
    return int(comparable(as_text(values).unique()).is_in(known.implode()).sum())
