"""A log of many lists for each user, and the events that name one of them."""

import polars as pl

from equirec.errors import InputError, Option
from equirec.reading.entries import Entries
from equirec.reading.id_map import IdMap
from equirec.reading.state import Reading


def rows_of(entries: Entries, users: IdMap, items: IdMap) -> pl.DataFrame:
    """The `user`, `item`, `time` in microseconds and `list` of each entry."""
    numbers = {name: entries.numbers.get(name) for name in ("timestamp", "list")}
    frame = pl.DataFrame(numbers | {"user": users.positions(entries)})
    return frame.select(
        "user",
        item=items.positions(entries),
        time=(pl.col("timestamp").cast(pl.Float64).fill_nan(None) * 1e6).round().cast(pl.Int64),
        list=pl.col("list").cast(pl.Int64).replace(0, None),
    )


def find_log(entries: Entries, users: IdMap, items: IdMap, reading: Reading) -> pl.DataFrame | None:
    """If the lists are a log: each entry's `row` in it, and that list's `user`, `time` and `list`.

    Without ids, a user's entries of one time are one list. Times alone do not make a log, since
    they may be those at which one list's rows were written.
    """
    if "timestamp" not in entries.numbers:
        if not reading.is_log:
            return None
        raise entries.time_fault or InputError(
            Option("period"), f" needs the time of each list, and {entries.label} has none."
        )
    rows = rows_of(entries, users, items)
    rows = rows.with_columns(rank=entries.numbers.get("rank", pl.col("item")))
    key = "list" if rows["list"].count() == len(rows) else "time"
    is_sure = reading.is_log or key == "list"
    if not (is_sure or rows.n_unique(["user", "rank", "time"]) > rows.n_unique(["user", "rank"])):
        return None
    for row in rows["time"].is_null().arg_true().head(1):
        raise InputError(f"{entries.place(row)}: this list has no time.")
    first = pl.int_range(pl.len()).alias("entry")
    rows = rows.with_columns(first).with_columns(pl.col("entry", "time").min().over("user", key))
    return rows.select("user", "time", "list", row=pl.col("entry").rank("dense").cast(pl.Int32) - 1)
