"""A project's rows as CSV."""

import polars as pl

from equirec.data.ids import as_text
from equirec.data.writing import csv_pieces
from equirec.service.core import Service
from equirec.service.data import frames
from equirec.service.settings import LAST_SECOND
from equirec.service.store.projects import Kind
from equirec.service.store.reading import all_rows, as_spelt


def export(
    service: Service, project_id: str, kind: Kind, with_dates: bool = False, **key: str | None
) -> bytes:
    """CSV that uploads and the commands read back. Times are in seconds, or `with_dates`."""
    with service.reading(project_id) as (connection, project):
        stored = as_spelt(connection, project, all_rows(connection, project, kind, **key))
    table = frames.as_table(stored)
    if kind not in ("users", "items"):
        times = table.select(pl.col("^(timestamp|received)$"))
        table = table.with_columns(map(_as_dates if with_dates else as_text, times))
        table = table if times["timestamp"].count() else table.drop("timestamp")
    # In pieces, since no other thread runs while text is copied.
    return b"".join(csv_pieces([table]))


def _as_dates(seconds: pl.Series) -> pl.Series:
    """ISO dates in UTC, if they hold each time exactly."""
    known = seconds.drop_nulls()
    if not (known.is_between(0, LAST_SECOND) & (known == known.cast(pl.Int64))).all():
        return as_text(seconds)
    return pl.from_epoch(seconds.cast(pl.Int64)).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
