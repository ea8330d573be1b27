"""Reading the rows that a caller sends, and writing them, all or nothing."""

from dataclasses import replace
from typing import Any

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, Field

from equirec.api.inspect import Inspection, inspect
from equirec.data.dataset import Scale
from equirec.errors import InputError, Option
from equirec.evaluation.ratings.plausibility import require_predicted_ratings
from equirec.reading.state import IdMatch, Reading
from equirec.reading.values.numbers import LARGEST
from equirec.service.core import Service
from equirec.service.data import frames
from equirec.service.errors import Conflict
from equirec.service.serving.answers import as_served
from equirec.service.serving.live_lists import live_lists
from equirec.service.store import tables
from equirec.service.store.ids import ROLES, in_stored_form
from equirec.service.store.projects import Kind, Project, lock_project, no_project
from equirec.service.store.reading import stored_ids
from equirec.service.store.writing import Counts, declare_scale, put_live_lists, put_rows


class Written(BaseModel):
    """What became of each row."""

    written: int = Field(description="`new` and `changed` together.")
    new: int
    changed: int
    ignored: int = Field(description="Rows that are stored already, or older than the stored one.")
    duplicates: int = Field(description="Rows that another row of the request replaced.")
    dropped: dict[str, int] = Field(description="What the reader left out of a file, by cause.")
    notes: list[str] = Field(description="What the reader guessed, dropped or merged.")

    @classmethod
    def of(cls, counts: Counts, duplicates: int = 0, reading: Reading | None = None) -> "Written":
        return cls(
            written=counts.new + counts.changed,
            **counts._asdict(),
            duplicates=duplicates,
            dropped={cause: n for cause, n in reading.counts.items() if n} if reading else {},
            notes=reading.notes if reading else [],
        )


def upload(service: Service, project_id: str, kind: Kind, source: Any, **options: Any) -> Written:
    """Upsert JSON bytes, a list of dicts, an `Upload` or a frame. `options` are as for `load`."""
    project, frame, reading = _read(service, project_id, kind, source, options)
    rows = frames.each_once(frame)
    if kind == "feedback":
        rows = with_predictions(service, project_id, rows, is_on_scale=bool(reading.scale))
    lists = None
    if kind == "events":
        lists = live_lists(service, project_id, in_stored_form(rows["user"].unique()))
    with service.database.write() as connection:
        locked = lock_unchanged(connection, project)
        if (scale := reading.declared_scale) and not project.scale:
            declare_scale(connection, locked, scale.low, scale.high)
        counts = put_rows(connection, locked, kind, rows)
        if lists is not None and counts.new:
            put_live_lists(connection, locked, lists)
    return Written.of(counts, len(frame) - len(rows), reading)


def lock_unchanged(connection: sa.Connection, project: Project) -> Project:
    """Lock the project against which rows were checked, unless it is no longer that one."""
    locked = lock_project(connection, project.id)
    if locked.number != project.number:
        raise no_project(project.id)
    if locked.scale != project.scale:
        raise Conflict("The project was given a scale meanwhile. Send this again.")
    return locked


def preview(
    service: Service, project_id: str, kind: Kind, source: Any, **options: Any
) -> Inspection:
    """What `equirec inspect` shows of a file, with its ids set against the project's."""
    _, frame, reading = _read(service, project_id, kind, source, options)
    table, roles = frames.as_table(frame), [role for role in ROLES if role in frame.columns]
    scale = None
    if "rating" in frame.columns:
        values = frame["rating"].to_numpy()
        ends = reading.declared_scale or Scale(float(values.min()), float(values.max()))
        table, scale = table.drop("timestamp"), (ends.low, ends.high)
    given: dict[str, Any] = {"columns": {role: role for role in roles}}
    if kind == "events":
        given |= {"ratings": table.select(roles), "implicit": True}
    else:
        table = table.drop("available", strict=False)
        given |= {"ratings" if scale else kind: table, "scale": (-LARGEST, LARGEST)}
    found = inspect(**given)
    with service.reading(project_id) as (connection, project):
        stored = {role: stored_ids(connection, project, role) for role in roles}
    label, own = (
        reading.tables[0].label,
        {role: in_stored_form(frame[role].unique()) for role in roles},
    )
    shared = {role: int(own[role].is_in(stored[role].implode()).sum()) for role in roles}
    matches = [
        IdMatch(role, label, len(own[role]), shared[role], "the project", len(ids))
        for role, ids in stored.items()
        if len(ids)
    ]
    repeated = len(frame) - len(frames.each_once(frame))
    merged = [f"{repeated:,} repeated row(s) will be merged."] * bool(repeated)
    notes = (*reading.notes, *merged)
    return replace(
        found, tables=tuple(reading.tables), notes=notes, scale=scale, matches=tuple(matches)
    )


def _read(
    service: Service, project_id: str, kind: Kind, source: Any, options: dict[str, Any]
) -> tuple[Project, pl.DataFrame, Reading]:
    is_file = not isinstance(source, bytes | list)
    with service.reading(project_id) as (connection, project):
        project.require(kind)
        if options.get("scale"):
            project.require("ratings")
        options["scale"] = options.get("scale") or project.scale
        reading = Reading(**options)
        for role in ROLES if is_file else ():
            # They tell which column, or which sheet, holds the ids.
            reading.add_ids(role, stored_ids(connection, project, role))
    ends = reading.declared_scale
    scale = (ends.low, ends.high) if ends else None
    if project.scale and scale != project.scale:
        raise InputError("That needs ", Option("new_project", options["scale"]), ".")
    if not is_file:
        return project, frames.from_rows(kind, source, scale), reading
    try:
        return project, frames.from_file(kind, source, reading), reading
    except InputError as error:
        if project.scale:
            error.args = tuple(map(_for_fixed_scale, error.args))
        raise


def _for_fixed_scale(part: Any) -> Any:
    is_scale = isinstance(part, Option) and part.name == "scale"
    return Option("new_project", part.value) if is_scale else part


def with_predictions(
    service: Service, project_id: str, rows: pl.DataFrame, is_on_scale: bool = True
) -> pl.DataFrame:
    """Feedback with the time at which it came, and what the live model says of each pair.

    Rows that name a `run` hold what that run served, and keep it.
    """
    rows = rows.with_columns(received=pl.lit(int(tables.now().timestamp()), pl.Int64))
    with service.reading(project_id) as (connection, project):
        if project.live_run is None or rows.is_empty() or "run" in rows.columns:
            return rows
        live = service.live.current(connection, project)
        if not is_on_scale:
            _require_on_scale(rows["rating"], live.rater.trained.catalogue.scale)
        return rows.hstack(as_served(connection, live, rows).drop("source"))


def _require_on_scale(ratings: pl.Series, scale: Scale) -> None:
    """Errors against clicks, ranks or timestamps would mean nothing."""
    values = ratings.to_numpy()
    try:
        require_predicted_ratings(values, scale)
    except InputError:
        raise InputError(
            f"This feedback runs from {values.min():,.6g} to {values.max():,.6g}, but the live "
            f"model predicts ratings from {scale.low:g} to {scale.high:g}. Send ratings, not "
            "clicks, scores or timestamps. If the scale is wider, add ",
            Option("scale", "LOW:HIGH"),
            ".",
        ) from None
