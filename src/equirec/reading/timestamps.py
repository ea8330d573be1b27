"""A column of timestamps, as seconds since 1970 in UTC."""

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.attributes import MISSING, is_among
from equirec.data.ids import as_text
from equirec.errors import InputError
from equirec.reading.dates import both_readings
from equirec.reading.state import Reading
from equirec.reading.table import Table, is_number, shown
from equirec.reading.values.numbers import plain_numbers, to_numbers

_LATEST_SECONDS = 1e11
_SPREADSHEET_1970 = 25_569  # Spreadsheets count days.
_YEAR_1000 = -3e10
# Those of a fixed width come first, since Polars parses them the fastest.
_SECONDS = [f"{gap}%H:%M:%S{end}" for end in ("", "%.3f", "%.6f", "%.f", "%.f%#z") for gap in " T"]
_CLOCKS = ("", " %H:%M", *_SECONDS, " %I:%M %p", " %I:%M:%S %p")
_DAYS = ("%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m.%d.%Y")
_COMPACT = {8: "%Y%m%d", 14: "%Y%m%d%H%M%S"}


def plain_times(table: Table, column: int, time_format: str | None) -> pl.Expr:
    """The quick first pass: null wherever a cell needs a closer look."""
    cells, dtype = pl.col(str(column)), table.frame.collect_schema()[str(column)]
    if dtype in (pl.Datetime, pl.Date):
        return cells.dt.epoch("us") / 1e6
    sample = [text for text in table.sample(column) if text[0].isdigit()]
    if dtype == pl.String and time_format:
        try:
            pl.select(_in_format(pl.lit(""), time_format))
        except pl.exceptions.PolarsError:
            raise InputError(
                f"--time-format {time_format!r} is not a format such as %d/%m/%Y."
            ) from None
        return _in_format(cells.str.strip_chars(), time_format)
    if pattern := _usual_format(sample):
        return _in_format(cells.cast(pl.String), pattern)
    return plain_numbers(table, column)


def _usual_format(sample: list[str]) -> str | None:
    """A common format that fits beyond doubt: many times quicker than reading each date."""
    if all(map(is_number, sample)):
        is_compact = sample and all(text.startswith(("19", "20")) for text in sample)
        patterns = [_COMPACT[len(sample[0])]] if is_compact and len(sample[0]) in _COMPACT else []
    else:
        patterns = [day + clock for day in _DAYS if day[2] in sample[0] for clock in _CLOCKS]
    texts = pl.lit(pl.Series(sample, dtype=pl.String))
    tried = pl.select(_in_format(texts, p).is_not_null().all().alias(p) for p in patterns)
    fitting = [column.name for column in tried if column.item()]
    orders = {pattern[:8] for pattern in fitting}
    return fitting[0] if len(orders) == 1 else None


def read_times(table: Table, column: int, plain: pl.Series, reading: Reading) -> Floats:
    """Finish the first pass. NaN stands for an empty cell, or a code declared missing."""
    codes = reading.missing_codes("timestamp", table.title(column))
    seconds = plain.to_numpy(writable=True)
    if not reading.time_format and any(map(is_number, table.sample(column))):
        seconds = _in_seconds(seconds)
    if codes:
        seconds = np.where(np.isin(plain, to_numbers(pl.Series(codes))), np.nan, seconds)
    if plain.has_nulls():
        cells = table.collect(pl.col(str(column))).to_series()
        blanks = [*MISSING, "nat", *codes]
        if not is_among(as_text(cells.filter(plain.is_null())), blanks).all():
            text = as_text(cells)
            rows = (
                ~is_among(text, blanks) & (plain.is_null() | (not reading.time_format))
            ).arg_true()
            seconds[rows] = _spelt(table, text.gather(rows), rows, reading)
    if _largest(seconds) > _LATEST_SECONDS:
        row = int(np.nanargmax(np.abs(seconds)))
        raise table.fault(row, f"the timestamp {plain[row]} is out of range. Correct it.")
    return seconds


def _in_format(text: pl.Expr, pattern: str) -> pl.Expr:
    times = text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False)
    seconds = times.dt.epoch("us") / 1e6
    return pl.when(seconds > _YEAR_1000).then(seconds)  # %Y would take 24 for the year 24.


def _largest(seconds: Floats) -> float:
    return max(np.fmax.reduce(seconds, initial=0), -np.fmin.reduce(seconds, initial=0))


def _in_seconds(numbers: Floats) -> Floats:
    """A number's size tells its unit."""
    largest = _largest(numbers)
    if (
        _SPREADSHEET_1970 < largest < 3 * _SPREADSHEET_1970
        and np.nanmin(numbers) > _SPREADSHEET_1970
    ):
        return np.round((numbers - _SPREADSHEET_1970) * 86_400, 3)
    for _ in ("milli", "micro", "nano") if largest > _LATEST_SECONDS else ():
        numbers = np.where(np.abs(numbers) > _LATEST_SECONDS, numbers / 1000, numbers)
    return numbers


def _spelt(table: Table, text: pl.Series, rows: pl.Series, reading: Reading) -> Floats:
    """Whether the day comes first is settled by the column as a whole, or not at all."""
    seconds = np.full(len(text), np.nan)
    if not reading.time_format:
        day_first, month_first = both_readings(text)
        day_faults, month_faults = np.isnan(day_first).sum(), np.isnan(month_first).sum()
        for doubt in np.flatnonzero(abs(day_first - month_first) > 0)[:1].tolist():
            if day_faults == month_faults:
                raise table.fault(
                    rows[doubt],
                    f"{shown(text[doubt])} could have the day or the month first. Say which with "
                    "--time-format, such as %d/%m/%Y or '%m/%d/%Y %H:%M'.",
                )
        seconds = (day_first if day_faults <= month_faults else month_first).copy()
        unread = np.flatnonzero(np.isnan(seconds))
        seconds[unread] = _in_seconds(to_numbers(text.gather(unread)))
    for bad in np.flatnonzero(np.isnan(seconds))[:1].tolist():
        raise table.fault(
            rows[bad],
            f"the timestamp {shown(text[bad])} cannot be read as "
            f"{reading.time_format or 'a date'}. Write it as 2024-12-31 23:59, or describe it with "
            "--time-format.",
        )
    return seconds
