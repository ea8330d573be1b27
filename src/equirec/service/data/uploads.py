"""Reading the rows that callers send, and writing them: each request all or nothing."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, Field

from equirec.api.inspect import Inspection, inspect
from equirec.data.dataset import Scale
from equirec.data.events import Effect, EventTypes
from equirec.errors import EquirecError, InputError, Option
from equirec.evaluation.ratings.plausibility import require_predicted_ratings
from equirec.reading.state import IdMatch, Reading
from equirec.reading.values.numbers import LARGEST
from equirec.service.answers import as_served
from equirec.service.core import Service
from equirec.service.data import frames
from equirec.service.errors import Conflict, log
from equirec.service.rows import parse
from equirec.service.store import tables, writing
from equirec.service.store.attributes import as_table
from equirec.service.store.ids import ROLES
from equirec.service.store.projects import Kind, Project, no_project
from equirec.service.store.reading import stored_ids
from equirec.service.store.writing import Outcomes, put_rows, requests_of

_PREVIEWED = 5
_NOTES = {
    "merged": "{:,} row(s) have an id that differs from another only in invisible or full-width "
    "characters, or in the kind of space. Such ids are one id.",
    "erased": "{:,} row(s) of erased users were left out, as not dated after the erasure. To take "
    "them, first write those users to `users` again.",
    "back": "{:,} of these users had been erased. Their earlier rows are now accepted again.",
}


class Written(BaseModel):
    """What became of each row."""

    written: int = Field(description="`new` and `changed` together.")
    new: int
    changed: int
    ignored: int = Field(description="Rows that are stored already, or older than the stored one.")
    duplicates: int = Field(description="Rows that were joined with another of the request.")
    merged: int = Field(description="Rows with an id that was taken for one that looks the same.")
    dropped: dict[str, int] = Field(description="What was left out, by cause.")
    notes: list[str] = Field(description="What the reader guessed, dropped or merged.")

    @classmethod
    def of(cls, outcomes: Outcomes, request: int, sent: int, reading: Reading | None) -> "Written":
        names = "new", "changed", "ignored", "merged", "erased", "neither"
        new, changed, ignored, merged, erased, neither = (outcomes[request, name] for name in names)
        dropped = {**(reading.counts if reading else {}), "erased": erased}
        dropped["neither"] = dropped.get("neither", 0) + neither
        said = [note.format(n) for name, note in _NOTES.items() if (n := outcomes[request, name])]
        return cls(
            written=new + changed,
            new=new,
            changed=changed,
            ignored=ignored,
            duplicates=sent - new - changed - ignored - erased - neither,
            merged=merged,
            dropped={cause: n for cause, n in dropped.items() if n},
            notes=[*(reading.notes if reading else ()), *said],
        )


def upload(service: Service, project_id: str, kind: Kind, source: Any, **options: Any) -> Written:
    """Upsert JSON bytes, a list of dicts, an `Upload` or a frame. `options` are as for `load`."""
    project, frame, reading = _read(service, project_id, kind, source, options)
    scale = (ends.low, ends.high) if (ends := reading.declared_scale) else None
    outcomes = _write(service, project_id, kind, frame, project, scale, reading)
    return Written.of(outcomes, 0, len(frame), reading)


def write_together(
    service: Service, project_id: str, kind: Kind, bodies: list[list[Any]]
) -> list[Written | EquirecError]:
    """Small requests in one transaction, each with the outcome that it would have had alone.

    `bodies` hold rows that `frames.ROWS[kind]` has parsed, at most `FEW_ROWS` in all.
    """
    try:
        frame = frames.from_rows(kind, [row for body in bodies for row in body])
        requests = [n for n, body in enumerate(bodies) for _ in body]
        frame = frame.hstack([pl.Series("request", requests, pl.Int64)])
        outcomes = _write(service, project_id, kind, frame)
        return [Written.of(outcomes, n, len(body), None) for n, body in enumerate(bodies)]
    except EquirecError as error:
        if len(bodies) == 1:
            return [error]
    # Nothing was written. Halving finds the requests at fault, and spares the others.
    halves = bodies[: len(bodies) // 2], bodies[len(bodies) // 2 :]
    return [each for half in halves for each in write_together(service, project_id, kind, half)]


def _write(
    service: Service,
    project_id: str,
    kind: Kind,
    frame: pl.DataFrame,
    known: Project | None = None,
    scale: frames.Scale = None,
    reading: Reading | None = None,
    is_trial: bool = False,
) -> Outcomes:
    """`known` is the project for which the rows were read, and `scale` what they were read by."""
    neither = Outcomes()
    if kind == "events":
        known = known or service.project(project_id)
        known.require(kind)
        frame = frames.with_effects(frame, *_event_settings(known, reading))
        if (is_neither := frame["effect"].to_numpy() == Effect.NEITHER).any():
            neither.update((n, "neither") for n in requests_of(frame.filter(is_neither)))
            frame = frame.filter(~is_neither)
    rows = frames.each_once(frame)
    if len(rows) < len(frame) and "request" in frame and frame["request"].n_unique() > 1:
        raise Conflict("Requests that may hold the same row are written one after the other.")
    if kind == "feedback":
        # The live model is asked before the lock, for which other writers would wait.
        with service.reading(project_id) as (connection, project):
            project.require(kind)
            known = known or project
            rows = with_predictions(service, connection, project, rows, scale or project.scale)
    with service.writing(project_id) as (connection, project):
        if known and known.number != project.number:
            raise no_project(project_id)
        if known and known.scale != project.scale:
            raise Conflict("The project was given a scale meanwhile. Send this again.")
        frames.require_on_scale(frame, scale or project.scale)
        if scale and not project.scale:
            writing.declare_scale(connection, project, *scale)
        merged = writing.count_merged(connection, project, frame)
        outcomes = put_rows(connection, project, kind, rows, known.version if known else None)
        if is_trial:
            connection.rollback()
    if merged and not is_trial:
        log.info("project=%s merged the look-alike ids of %d rows", project_id, merged.total())
    return outcomes + merged + neither


def _event_settings(project: Project, reading: Reading | None) -> tuple[EventTypes, float | None]:
    """An upload's own options replace the project's."""
    names = "positive", "negative", "goal", "min_rating"
    given = {name: getattr(reading, name, None) for name in names}
    *words, least = (getattr(project, name) if own is None else own for name, own in given.items())
    return EventTypes.of(*words), least


class Preview(NamedTuple):
    inspection: Inspection
    """What `equirec inspect` shows of a file, with its ids set against the project's."""
    first_rows: pl.DataFrame
    """As they would be stored."""
    written: Written


def preview(service: Service, project_id: str, kind: Kind, source: Any, **options: Any) -> Preview:
    """Read a file and write it, in a transaction that is rolled back."""
    project, frame, reading = _read(service, project_id, kind, source, options)
    roles = [role for role in ROLES if role in frame.columns]
    table = as_table(frame.drop("^(user_spelling|item_spelling|is_respelt|dated)$"))
    scale, first_rows = None, table.head(_PREVIEWED).drop("effect", strict=False)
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
    with service.database.read() as connection:
        stored = {role: stored_ids(connection, project, role) for role in roles}
    label, own = reading.tables[0].label, {role: frame[role].unique() for role in roles}
    shared = {role: int(own[role].is_in(stored[role].implode()).sum()) for role in roles}
    matches = [
        IdMatch(role, label, len(own[role]), shared[role], "the project", len(ids))
        for role, ids in stored.items()
        if len(ids)
    ]
    declared = scale if reading.declared_scale else None
    outcomes = _write(service, project_id, kind, frame, project, declared, reading, is_trial=True)
    written = Written.of(outcomes, 0, len(frame), reading)
    found = replace(found, tables=tuple(reading.tables), scale=scale, matches=tuple(matches))
    return Preview(replace(found, notes=tuple(written.notes)), first_rows, written)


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
        reading.types, reading.min_rating = _event_settings(project, reading)
        for role in ROLES if is_file else ():
            # They tell which column, or which sheet, holds the ids.
            reading.add_ids(role, stored_ids(connection, project, role))
    ends = reading.declared_scale
    if project.scale and ends and (ends.low, ends.high) != project.scale:
        raise InputError("That needs ", Option("new_project", options["scale"]), ".")
    if not is_file:
        for name in sorted(options.keys() - {"scale", *reading.event_options * (kind == "events")}):
            if options[name]:
                raise InputError(Option(name), " is for files. JSON rows name their fields.")
        return project, frames.from_rows(kind, parse(frames.ROWS[kind], source)), reading
    try:
        frame = frames.from_file(kind, source, reading)
    except InputError as error:
        if project.scale:
            error.args = tuple(map(_for_fixed_scale, error.args))
        raise
    if "timestamp" in frame.columns:
        # A file can be of any age, so its rows without a time may be from before an erasure.
        frame = frame.with_columns(dated=pl.col("timestamp").fill_null(-math.inf))
    return project, frame, reading


def _for_fixed_scale(part: Any) -> Any:
    is_scale = isinstance(part, Option) and part.name == "scale"
    return Option("new_project", part.value) if is_scale else part


def with_predictions(
    service: Service,
    connection: sa.Connection,
    project: Project,
    rows: pl.DataFrame,
    scale: frames.Scale,
) -> pl.DataFrame:
    """Feedback with the time at which it came, and what the live model says of each pair.

    Rows that name a `run` hold what that run served, and keep it.
    """
    rows = rows.with_columns(received=pl.lit(int(tables.now().timestamp()), pl.Int64))
    if project.live_run is None or rows.is_empty() or "run" in rows.columns:
        return rows
    live = service.live.current(connection, project)
    if not scale:
        _require_ratings(rows["rating"], live.model.trained.catalogue.scale)
    return rows.hstack(as_served(connection, live, rows))


def _require_ratings(ratings: pl.Series, scale: Scale) -> None:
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
