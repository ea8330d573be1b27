"""Which columns tell when a row took place, whatever their headers, and the times in them."""

import re

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.ids import as_text
from equirec.errors import InputError
from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_NAME, BY_VALUES, MOST_REMEDIES, Choice
from equirec.reading.names import name_tier, says_id
from equirec.reading.table import is_number, shown
from equirec.reading.values.times import date_formats

_SINCE_1995 = re.compile(r"([89]|1\d|2[01])\d{8}(\d{3}){0,3}(\.\d+)?|(19|20)\d\d[01]\d[0-3]\d")
"""Unix time in any unit, or a date as eight digits."""


def find_times(choice: Choice) -> InputError | None:
    """Give the role to the one column of dates. Where it is in doubt, return the question."""
    table, chosen = choice.table, choice.columns.get("timestamp")
    if "timestamp" not in choice.open_roles() and chosen is None:
        return None
    # The service's export of feedback tells when each row was `received`.
    samples = {n: table.sample(n)[:20] for n in choice.free() if choice.headers[n] != "received"}
    clocks = [n for n, values in samples.items() if fit.are_clocks(values)]
    dates = [n for n, values in samples.items() if n not in clocks and _are_dates(values)]
    if chosen is None or _is_vague(choice, chosen):
        # A date of birth or of release goes with the user or the item.
        rivals = [n for n in dates if not choice.owner(n)]
        if chosen is None and len(rivals) == 1:
            choice.give("timestamp", chosen := rivals.pop(), BY_VALUES)
        elif chosen is None and not rivals:
            numbers = (
                n for n, values in samples.items() if all(map(_SINCE_1995.fullmatch, values))
            )
            rivals = dates + [
                n for n in numbers if not (says_id(table.headers[n]) or choice.owner(n) == "item")
            ]
        elif chosen is not None:
            rivals = [n for n in rivals if table.sample(n) != table.sample(chosen)]
            rivals = [chosen, *rivals] if rivals else []
        if rivals:
            titles = " and ".join(map(choice.title, rivals[:MOST_REMEDIES]))
            return table.doubt(
                f"has times under {titles}, which may tell when each row took place.",
                *(choice.remedy(timestamp=n) for n in rivals[:MOST_REMEDIES]),
                choice.remedy_without("timestamp", "the rows have no time"),
            )
    days = [] if chosen is None else table.sample(chosen)
    is_day = all(re.fullmatch(r"[^:]*?(.00:00(:00[.0]*)?)?", day) for day in days)
    is_day &= not (fit.are_times(days) and fit.are_numbers(days))
    clocks = [n for n in clocks if days and is_day and choice.owner(n) != "item"]
    if clocks and "time of day" not in dict(choice.further.values()):
        if clocks[1:]:
            titles = " and ".join(map(choice.title, clocks))
            return table.doubt(
                f"has times of day under {titles}. Name the date's column and one of those."
            )
        choice.further[clocks[0]] = "time of day", BY_VALUES
    return None


def times_of_day(choice: Choice) -> Floats | float:
    """The seconds to add to each row's date."""
    for column in (n for n, (role, _) in choice.further.items() if role == "time of day"):
        text = as_text(choice.table.column(column))
        hours, minutes, seconds, half = text.str.extract_groups(fit.CLOCK).struct.unnest()
        for row in (hours.is_null() & text.is_not_null()).arg_true()[:1]:
            raise choice.table.fault(row, f"{shown(text[row])} is no time of day, such as 14:30.")
        hour, minute, second = (
            part.cast(pl.Float64).fill_null(0).to_numpy() for part in (hours, minutes, seconds)
        )
        is_late = (half.str.to_lowercase() == "p").fill_null(False).to_numpy()
        return (
            np.where(half.is_null(), hour, hour % 12 + 12 * is_late) * 3600 + minute * 60 + second
        )
    return 0.0


def _are_dates(values: list[str]) -> bool:
    dated = (not is_number(text) and date_formats(text)[0] for text in values[:5])
    return 2 * sum(map(bool, dated)) > len(values[:5]) or (
        fit.are_times(values) and not fit.are_numbers(values)
    )


def _is_vague(choice: Choice, column: int) -> bool:
    """`date` may be that of the order or of its delivery. For ratings either will do."""
    header = choice.headers[column]
    is_sure = "timestamp" in header or (name_tier(header, "timestamp") or 0) <= 1
    return choice.kind.is_interactions and choice.reasons["timestamp"] == BY_NAME and not is_sure
