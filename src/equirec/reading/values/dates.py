"""Dates as text. Polars parses them, by the `strftime` format that a date's own shape gives."""

import re

import polars as pl

_YEAR_1000 = -3e10
_MOST_FORMATS = 50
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
