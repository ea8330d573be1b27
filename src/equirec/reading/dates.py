"""Dates as people write them: in any order, with names of months, AM and PM, and time zones."""

import polars as pl

from equirec.arrays import Floats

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
    r"(?:(?:t|,? +(?:at )?)(?<hour>[01]?\d|2[0-4])[:h](?<minute>[0-5]\d)"
    r"(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?<half>[ap])\.?m\.?)?)?"
    r" ?(?:z|utc|gmt)? ?(?:(?<sign>[+-])(?<zone_hour>\d\d):?(?<zone_minute>\d\d)?)?$"
)


def both_readings(text: pl.Series) -> tuple[Floats, Floats]:
    """Seconds since 1970 with the day first, and with the month first; NaN if impossible.

    The two are the same for a date that starts with its year, or names its month.
    """
    tidy = text.str.to_lowercase().str.replace_all(r"\s+", " ")
    parts = tidy.str.extract_groups(_PARTS).struct.unnest()
    return _seconds(parts, "a", "b"), _seconds(parts, "b", "a")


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
