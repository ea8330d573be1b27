"""Timestamps, however they are spelt, as seconds since 1970 in UTC."""

import numpy as np
import polars as pl

from equirec.arrays import Floats
from equirec.data.attributes import MISSING, is_among
from equirec.data.ids import as_text
from equirec.data.numbers import plain_numbers, to_numbers
from equirec.data.reading import Reading
from equirec.data.table import Table, shown
from equirec.errors import InputError

_LATEST_SECONDS = 1e11
_SPREADSHEET_1970 = 25_569  # Spreadsheets count days.
# Nearly every large file is in one of these, which are many times quicker to parse.
_ISO = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d")
_MONTHS = (
    "jan ene|feb fev fév|mar mär|apr abr avr|may mai|jun juin|jul juil|aug ago aoû|sep set|"
    "oct out okt|nov|dec dez dic déc"
)
_MONTH_NUMBERS = {
    name: n for n, names in enumerate(_MONTHS.split("|"), 1) for name in names.split()
}
_PARTS = (
    r"^(?:\p{L}+(?:-feira)?\.?,? )??"
    r"(?<a>\d{1,4}|\p{L}{3,})(?:st|nd|rd|th|er)?(?: de |[-/., ]+)"
    r"(?<b>\d{1,2}|\p{L}{3,})(?:st|nd|rd|th)?(?: de |[-/., ]+)(?<c>\d{1,4})"
    r"(?:(?:t|,? +(?:at )?)(?<hour>\d{1,2})[:h](?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?<half>[ap])\.?m\.?)?)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)


def plain_times(table: Table, column: int) -> pl.Expr:
    """The quick first pass: null wherever a cell needs a closer look."""
    if table.frame.collect_schema()[str(column)] in (pl.Datetime, pl.Date):
        return pl.col(str(column)).dt.epoch("us") / 1e6
    return plain_numbers(table, column)


def read_times(table: Table, column: int, plain: pl.Series, reading: Reading) -> Floats:
    """Finish the first pass. NaN stands for an empty cell, or a code declared missing."""
    codes = reading.missing_codes("timestamp", table.title(column))
    seconds = plain.to_numpy()
    earliest, latest = np.fmin.reduce(seconds, initial=np.inf), np.fmax.reduce(seconds, initial=0)
    if _SPREADSHEET_1970 < earliest <= latest < 3 * _SPREADSHEET_1970:
        seconds = (seconds - _SPREADSHEET_1970) * 86_400
    is_text = table.frame.collect_schema()[str(column)] == pl.String
    if plain.null_count() or codes or (reading.time_format and is_text):
        text = as_text(table.collect(pl.col(str(column))).to_series())
        # No date is as short as the words for "missing", so only short cells need comparing.
        short = text if codes else text.set(text.str.len_bytes() > 8, None)
        text = text.set(short.is_not_null() & is_among(short, [*MISSING, "nat", *codes]), None)
        if reading.time_format and is_text:
            seconds = _in_format(text, reading.time_format)
        else:
            seconds = np.where(text.is_null().to_numpy(), np.nan, seconds)
            rows = np.flatnonzero(np.isnan(seconds) & text.is_not_null().to_numpy())
            seconds[rows] = _spelt(table, text.gather(rows), rows)
        if len(bad := np.flatnonzero(np.isnan(seconds) & text.is_not_null().to_numpy())):
            raise table.fault(
                bad[0],
                f"the timestamp {shown(text[int(bad[0])])} cannot be read. Write it as "
                "2024-12-31 23:59, or describe it with --time-format.",
            )
    if max(latest, -earliest) < _LATEST_SECONDS:
        return seconds
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        seconds = np.where(np.abs(seconds) < _LATEST_SECONDS, seconds, seconds / 1000)
    for row in np.flatnonzero(np.abs(seconds) > _LATEST_SECONDS)[:1]:
        raise table.fault(row, f"the timestamp {plain[int(row)]} is out of range. Correct it.")
    return seconds


def _in_format(text: pl.Series, pattern: str) -> Floats:
    try:
        times = text.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise InputError(f"--time-format {pattern!r} is not a format such as %d/%m/%Y.") from None
    return times.dt.epoch("us").to_numpy() / 1e6


def _spelt(table: Table, text: pl.Series, rows: np.ndarray) -> Floats:
    """Dates in any order of day, month and year that the column as a whole leaves no doubt of."""
    for pattern in _ISO if text.str.contains(r"^\d{4}-").all() else ():
        if np.isfinite(_in_format(text.head(1), pattern)).all():
            seconds = _in_format(text, pattern)
            if np.isfinite(seconds).all():
                return seconds
    tidy = text.str.to_lowercase().str.replace_all(r"\s+", " ")
    parts = tidy.str.extract_groups(_PARTS).struct.unnest()
    day_first, month_first = _seconds(parts, "a", "b"), _seconds(parts, "b", "a")
    day_faults, month_faults = np.isnan(day_first).sum(), np.isnan(month_first).sum()
    if day_faults == month_faults and len(
        differ := np.flatnonzero(abs(day_first - month_first) > 0)
    ):
        raise table.fault(
            rows[differ[0]],
            f"{shown(text[int(differ[0])])} could have the day or the month first. Say which with "
            "--time-format, such as %d/%m/%Y or '%m/%d/%Y %H:%M'.",
        )
    seconds = day_first if day_faults <= month_faults else month_first
    return np.where(np.isnan(seconds), to_numbers(text), seconds)


def _seconds(parts: pl.DataFrame, day: str, month: str) -> Floats:
    """`day` and `month` say where they stand in the dates that do not show it themselves."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    def text(*cases: str) -> pl.Expr:
        a, b = pl.col("a"), pl.col("b")
        year_first, named_first, named_second, otherwise = map(pl.col, cases)
        return (
            pl.when(a.str.contains(r"^\d{4}")).then(year_first)
            .when(a.str.contains(r"\D")).then(named_first)
            .when(b.str.contains(r"\D")).then(named_second)
            .otherwise(otherwise)
        )  # fmt: skip

    year = text("a", "c", "c", "c").cast(pl.Int32, strict=False)
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    months = text("b", "a", "b", month)
    named = months.str.extract(f"^({'|'.join(_MONTH_NUMBERS)})")
    months = pl.coalesce(named.replace_strict(_MONTH_NUMBERS, default=None).cast(pl.String), months)
    date = pl.format("{}-{}-{}", year, months, text("c", "b", "a", day))
    midnight = date.str.to_date("%Y-%m-%d", strict=False).dt.epoch("s")
    on_twelve_hour_clock = number("hour") % 12 + 12 * (pl.col("half") == "p")
    clock = pl.coalesce(on_twelve_hour_clock, number("hour")) * 3600 + number("minute") * 60
    zone = (number("zone_hour") * 3600 + number("zone_minute") * 60) * (
        1 - 2 * pl.col("sign").eq_missing("-")
    )
    return parts.select(midnight + clock + number("second") - zone).to_series().to_numpy()
