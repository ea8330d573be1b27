"""When each row took place: the columns that tell it, and their seconds since 1970 in UTC.

Polars parses dates, by the `strftime` format that a date's own shape gives.
"""

import re

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.compute.columns import extremes
from equirec.data.attributes import MISSING, is_among
from equirec.data.ids import as_text
from equirec.errors import InputError, Option
from equirec.reading.columns import fit
from equirec.reading.columns.choice import BY_NAME, BY_VALUES, MOST_REMEDIES, Choice
from equirec.reading.names import is_harmless, name_tier
from equirec.reading.table import Table, is_number, shown
from equirec.reading.values.numbers import plain_numbers, to_numbers

_LATEST_SECONDS = 1e11
_SPREADSHEET_1970 = 25_569  # Spreadsheets count days.
_YEAR_1000 = -3e10
_MOST_FORMATS, _MOST_SLIPS = 50, 10
# Each is replaced once, in this order. The numbers that are left are the day, month and year.
_FIELDS = {
    r"^(19|20)\d{12}$": "%Y%m%d%H%M%S",
    r"^(19|20)\d{6}$": "%Y%m%d",
    r"\d\d?([:h])\d\d(?=(:\d\d(\.\d+)?)?\s?[ap]m)": r"%I\1%M",
    r"\d\d?([:h])\d\d(?<!:\d\d:\d\d)(?<![+-]\d\d:\d\d)": r"%H\1%M",
    r"(?<=%M):\d\d": ":%S",
    r"(?<=%S)\.\d+": "%.f",
    r"[ap]m\b": "%p",
    r"(%[MSp]|%\.f|gmt|utc)( ?)[+-]\d\d(:?\d\d)?\b": r"\1\2%#z",
    r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*": "%A",
    r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*": "%B",
    r"\b\d{4}(?!\d)": "%Y",
}
_NO_MEANING = re.compile(
    r"(%[.#]?\w|[\d\s,./:-]|st|nd|rd|th|at|de|er|utc|gmt|[tzh])*+", re.IGNORECASE
)
_FRACTION = re.compile(r"(?<=:\d\d\.)\d+")
# Months in Portuguese, Spanish, French and German, and other spellings that Polars does not know.
_MONTHS = (
    "Jan=jan|ene Feb=f[eé][bv] Mar=m[aä]r Apr=a[pbv]r May=ma[iy] Jun=jui?n Jul=jui?l "
    "Aug=aug|ago|aoû Sep=se[pt] Oct=o[cuk]t Nov=nov Dec=d[eéi][cz]"
)
_RESPELT = {rf"(?i)\b({month[4:]})\p{{L}}*": month[:3] for month in _MONTHS.split()}
_RESPELT |= {r"(?i)([ap])\.m\.?": "${1}m", r"(:\d\d),(\d)": "$1.$2", r"(GMT.)(\d)\b": "${1}0$2"}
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


def plain_times(table: Table, column: int, time_format: str | None) -> pl.Expr:
    """The quick first pass: null wherever a cell needs a closer look."""
    cells, dtype = pl.col(str(column)), table.dtype(column)
    if dtype in (pl.Datetime, pl.Date):
        return cells.dt.epoch("us") / 1e6
    if dtype == pl.String and time_format:
        try:
            pl.select(in_format(pl.lit(""), time_format))
        except pl.exceptions.PolarsError:
            raise InputError(Option("time_format"), " must be such as %d/%m/%Y.") from None
        return in_format(cells.str.strip_chars(), time_format)
    dates = [text for text in table.sample(column) if any(map(str.isdigit, text))]
    sample = pl.lit(pl.Series(dates))
    formats = {pattern for text in dates[:1] for pattern in date_formats(text) if pattern}
    unread = {f: pl.select(in_format(sample, f)).null_count().item() for f in formats}
    # Where only a few dates rule the other order out, they may be slips.
    fitting = [f for f in formats if _MOST_SLIPS * unread[f] < len(dates)]
    if len(fitting) == 1 and not unread[fitting[0]]:
        return in_format(cells.cast(pl.String), with_fixed_widths(fitting[0], dates))
    return plain_numbers(table, column)


def read_times(choice: Choice, plain: Floats) -> Floats:
    """Finish the first pass. NaN stands for an empty cell, or a code declared missing."""
    table, column = choice.table, choice.columns["timestamp"]
    codes, time_format = choice.missing_codes("timestamp"), choice.reading.time_format
    unread = np.flatnonzero(np.isnan(plain))
    is_code = np.isin(plain, to_numbers(pl.Series(codes))) if codes else False
    is_numeric = not time_format and any(map(is_number, table.sample(column)))
    seconds = _in_seconds(plain) if is_numeric else plain
    seconds[is_code] = np.nan
    if len(unread):
        cells, blanks = table.column(column), [*MISSING, "nat", *codes]
        if not is_among(as_text(cells.gather(unread)), blanks).all():
            text = as_text(cells)
            is_open = pl.repeat(not time_format, len(text), eager=True).scatter(unread, True)
            rows = (is_open & ~is_among(text, blanks)).arg_true()
            seconds[rows] = _spelt(table, text.gather(rows), rows, time_format)
    if _largest(seconds) > _LATEST_SECONDS:
        row = int(np.nanargmax(np.abs(seconds)))
        raise table.fault(row, f"the timestamp {plain[row]} is out of range. Correct it.")
    return sum((_times_of_day(table, n) for n in choice.having("time of day")), start=seconds)


def _times_of_day(table: Table, column: int) -> Floats:
    """Seconds since midnight. An empty cell stands for that."""
    text = as_text(table.column(column))
    *numbers, half = text.str.extract_groups(fit.CLOCK).struct.unnest()
    for row in (numbers[0].is_null() & text.is_not_null()).arg_true()[:1]:
        raise table.fault(row, f"{shown(text[row])} is no time of day, such as 14:30.")
    hour, minute, second = (part.cast(pl.Float64).fill_null(0).to_numpy() for part in numbers)
    is_late = half.is_in(["p", "P"]).fill_null(False).to_numpy()
    hour = np.where(half.is_null(), hour, hour % 12 + 12 * is_late)
    return hour * 3600 + minute * 60 + second


def _largest(seconds: Floats) -> float:
    low, high = extremes(seconds)
    return max(-low, high)


def _in_seconds(numbers: Floats) -> Floats:
    """A number's size tells its unit."""
    largest = _largest(numbers)
    if 0 < largest < 3 * _SPREADSHEET_1970 and np.nanmin(numbers) > _SPREADSHEET_1970:
        return np.round((numbers - _SPREADSHEET_1970) * 86_400, 3)
    for _ in ("milli", "micro", "nano") if largest > _LATEST_SECONDS else ():
        numbers = np.where(np.abs(numbers) > _LATEST_SECONDS, numbers / 1000, numbers)
    return numbers


def _spelt(table: Table, text: pl.Series, rows: pl.Series, time_format: str | None) -> Floats:
    """Whether the day comes first is settled by the column as a whole, or not at all."""

    def fault(row: int, *problem: str | Option) -> InputError:
        return table.fault(rows[row], f"the timestamp {shown(text[row])} ", *problem, ".")

    if time_format:
        raise fault(0, f"cannot be read as {time_format}. Correct it, or ", Option("time_format"))
    by_day, by_month = read_dates(text)
    if by_day.null_count() == by_month.null_count():
        for row in (by_day != by_month).arg_true()[:1]:
            day, month = (Option("time_format", pattern) for pattern in date_formats(text[row]))
            raise fault(row, "could have the day first or the month. Set ", day, " or ", month)
    chosen, other = sorted((by_day, by_month), key=pl.Series.null_count)
    deciding, differ = (chosen.is_not_null() & other.is_null()).arg_true(), chosen != other
    # One slip must not turn twelve days of March into the third of every month.
    is_rare = 0 < _MOST_SLIPS * len(deciding) < differ.sum()
    if is_rare and np.ptp(other.filter(differ).to_numpy()) < np.ptp(
        chosen.filter(differ).to_numpy()
    ):
        day, month = (Option("time_format", each) for each in date_formats(text[deciding[0]]))
        problem = "has day and month in another order than the rest seem to. Correct it, or set "
        raise fault(deciding[0], problem, day if chosen is by_day else month)
    seconds = chosen.to_numpy(writable=True)
    unread = np.flatnonzero(np.isnan(seconds))
    seconds[unread] = _in_seconds(to_numbers(text.gather(unread)))
    for row in np.flatnonzero(np.isnan(seconds))[:1].tolist():
        raise fault(row, "is no date. Write it as 2024-12-31 23:59, or set ", Option("time_format"))
    return seconds


def date_formats(text: str) -> list[str | None]:
    """With the day first and the month first: `1/2/24` gives `%d/%m/%y` and `%m/%d/%y`.

    The two are the same if the date shows its order, and None if it has a word of unknown meaning.
    """
    for field, code in _FIELDS.items():
        text = re.sub(field, code, text[:100], count=1, flags=re.IGNORECASE)
    template, numbers = re.subn(r"\d\d?", "%{}", text)
    orders = ("dy", "dy") if "%B" in text else ("mdy" if text[:2] == "%Y" else "dmy", "mdy")
    is_whole = numbers + len(re.findall("%[YBmd]", text)) == 3 and _NO_MEANING.fullmatch(text)
    return [template.format(*order) if is_whole else None for order in orders]


def with_fixed_widths(pattern: str, dates: list[str]) -> str:
    """Polars is several times as quick where each field has one width, as it has in `dates`."""
    digits = {len(found[0]) if (found := _FRACTION.search(date)) else 0 for date in dates}
    return pattern.replace("%.f", f".%{digits.pop()}f") if digits in ({3}, {6}, {9}) else pattern


def in_format(text: pl.Expr, pattern: str) -> pl.Expr:
    """Seconds since 1970, or null."""
    times = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    seconds = times.dt.epoch("us") / 1e6
    return pl.when(seconds > _YEAR_1000).then(seconds)  # %Y would take 24 for the year 24.


def read_dates(text: pl.Series) -> list[pl.Series]:
    """Seconds since 1970 with the day first, and with the month first. Formats may be mixed."""
    for spelling, english in _RESPELT.items() if text.str.contains(r"\pL{3}|[.,]").any() else ():
        text = text.str.replace(spelling, english)
    shapes = text.str.replace_all(r"\d\d?|[A-Z][a-z][a-z]+", "0")
    examples = text.gather(shapes.arg_unique()[:_MOST_FORMATS])
    unread = pl.repeat(None, pl.len(), dtype=pl.Float64)
    orders = [{date_formats(date)[order] for date in examples} for order in (0, 1)]
    readings = [[in_format(pl.first(), f) for f in formats if f] for formats in orders]
    return [text.to_frame().select(pl.coalesce(*tried, unread)).to_series() for tried in readings]
