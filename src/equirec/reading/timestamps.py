"""Which columns tell when a row took place, whatever their headers."""

import re

from equirec.errors import InputError
from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_NAME, BY_VALUES, MOST_REMEDIES, Choice
from equirec.reading.names import is_harmless, name_tier
from equirec.reading.values.times import date_formats

_RECENT = re.compile(r"(([89]|1\d|2[01])\d{8}(\d{3}){0,3}|4\d{4})(\.\d+)?|20\d\d[01]\d[0-3]\d")
"""Unix time in any unit, a spreadsheet's days, or a date as eight digits."""
_DAY_ALONE = re.compile(r"(?!\d{9})[^:]*?(.00:00(:00[.0]*)?)?")


def find_times(choice: Choice) -> InputError | None:
    """Use the one column of dates, and any time of day. Where in doubt, return the question."""
    table, chosen = choice.table, choice.columns.get("timestamp")
    if chosen is None and "timestamp" in choice.reasons:
        return None
    # The service's export of feedback tells when each row was `received`.
    samples = {n: table.sample(n)[:5] for n in choice.free() if choice.headers[n] != "received"}
    dates = [n for n, values in samples.items() if _are_dates(values)]
    # A date of birth or of release goes with the user or the item.
    rivals = [n for n in dates if _is_open(choice, chosen, n) and not choice.owner(n)]
    if chosen is None and len(rivals) == 1:
        choice.give("timestamp", chosen := rivals.pop(), BY_VALUES)
    elif chosen is None and not rivals:
        large = [n for n in samples if all(map(_RECENT.fullmatch, table.sample(n)))]
        rivals = dates + [
            n for n in large if not (is_harmless(table.headers[n]) or choice.owner(n) == "item")
        ]
    if rivals:
        rivals = [n for n in (chosen, *rivals[:MOST_REMEDIES]) if n is not None]
        return table.doubt(
            f"has times under {' and '.join(map(choice.title, rivals))}, which may tell when each "
            "row took place.",
            *(choice.remedy(timestamp=n) for n in rivals),
            choice.remedy_without("timestamp", "the rows have no time"),
        )
    if chosen is None or choice.having("time of day"):
        return None
    clocks = [n for n, v in samples.items() if fit.are_clocks(v) and choice.owner(n) != "item"]
    if clocks and all(map(_DAY_ALONE.fullmatch, table.sample(chosen))):
        if clocks[1:]:
            return table.doubt("has several times of day. Name one of them, beside the date.")
        choice.further[clocks[0]] = "time of day", BY_VALUES
    return None


def _are_dates(values: list[str]) -> bool:
    if fit.are_numbers(values) or fit.are_clocks(values):
        return False
    return fit.are_times(values) or 2 * sum(bool(date_formats(v)[0]) for v in values) > len(values)


def _is_open(choice: Choice, chosen: int | None, rival: int) -> bool:
    """`date` may be that of the order or of its delivery. For ratings either will do."""
    if chosen is None:
        return True
    header, table = choice.headers[chosen], choice.table
    is_sure = "timestamp" in header or (name_tier(header, "timestamp") or 0) <= 1
    is_vague = choice.kind.is_interactions and choice.reasons["timestamp"] == BY_NAME
    return is_vague and not is_sure and table.sample(rival) != table.sample(chosen)
