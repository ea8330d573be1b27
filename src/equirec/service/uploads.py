"""Writing rows, all or nothing, and exporting them."""

from typing import Any

import polars as pl

from equirec.data.ids import as_text
from equirec.data.writing import csv_bytes
from equirec.service import frames
from equirec.service.core import Service
from equirec.service.serving import predict_pairs
from equirec.service.store import tables
from equirec.service.store.projects import get_project, lock_project, no_project
from equirec.service.store.reading import Kind, all_rows
from equirec.service.store.writing import put_rows


def upload(
    service: Service, project_id: str, kind: Kind, source: Any, **reading: Any
) -> dict[str, int]:
    """Upsert JSON bytes, a list of dicts, an `Upload` or a frame. `reading` is as for `load`."""
    with service.database.read() as connection:
        project = get_project(connection, project_id)
    if isinstance(source, bytes | list):
        frame = frames.from_rows(kind, source, project.scale)
    else:
        frame = frames.from_file(kind, source, project.scale, **reading)
    rows = frames.each_once(frame)
    if kind == "feedback":
        rows = with_predictions(service, project_id, rows)
    with service.database.write() as connection:
        if lock_project(connection, project_id).number != project.number:
            raise no_project(project_id)
        put_rows(connection, project_id, kind, rows)
    return {"written": len(rows), "duplicates": len(frame) - len(rows)}


def export(service: Service, project_id: str, kind: Kind, **key: str | None) -> bytes:
    """CSV that `upload` and the commands read back."""
    with service.reading(project_id) as (connection, project):
        stored = all_rows(connection, project, kind, **key)
    table = frames.as_table(stored)
    if kind in ("users", "items"):
        return csv_bytes(table)
    times = table["timestamp"]
    return csv_bytes(
        table.with_columns(as_text(times)) if times.count() else table.drop(times.name)
    )


def with_predictions(service: Service, project_id: str, rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(received=pl.lit(int(tables.now().timestamp()), pl.Int64))
    with service.reading(project_id) as (connection, project):
        if project.live_run is None or rows.is_empty():
            return rows
        live = service.live.current(connection, project)
        predicted = predict_pairs(connection, live, rows.select("user", "item"))
    return rows.hstack(predicted["base", "prediction", "unseen"]).with_columns(
        run=pl.lit(live.run.id)
    )
