"""A project's rows at one moment: as the library reads them, and as CSV."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import sqlalchemy as sa

from equirec.data.dataset import Dataset
from equirec.data.events import UNTYPED, Effect
from equirec.data.ids import as_text
from equirec.data.writing import csv_pieces
from equirec.reading.loading import load
from equirec.service.core import Service
from equirec.service.settings import LAST_SECOND
from equirec.service.store.attributes import as_table
from equirec.service.store.ids import ROLES
from equirec.service.store.projects import Kind, Project, get_project
from equirec.service.store.reading import all_rows, known_ratings, spellings, stored_types

_SYNTHETIC = "This project holds the sample, which is synthetic: no real person is in it."


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`ratings` includes the feedback. In a project of interactions, it holds the events."""

    project: Project
    ratings: pl.DataFrame
    users: pl.DataFrame
    items: pl.DataFrame
    types: dict[str, int]
    """The effect of each type of event."""

    def dataset(self, scale: tuple[float, float] | None = None) -> Dataset:
        """Without a scale, here or in the project, doubtful ratings are refused as in a file."""
        # A user without ratings stays out of the model, to be folded in once they have some.
        raters = self.users.join(self.ratings, on="user", how="semi")
        is_rated = self.project.kind == "ratings"
        roles = ["user", "item", "rating" if is_rated else "count"] + ["type"] * bool(self.types)
        words = {word for label in self.types for word in label.split("|")}
        negative = [word for word, effect in self.types.items() if effect > Effect.CHOICE]
        positive = sorted(words - {*negative})
        typed: Any = {"positive": positive, "negative": negative, "goal": self.project.goal}
        data = load(
            _timed(self.ratings.drop("version", "list", strict=False)),
            users=as_table(raters),
            items=as_table(self.items).drop("available"),
            scale=self.project.scale or scale,
            columns={role: role for role in roles},
            implicit=not is_rated,
            **typed if self.types else {},
        )
        if not self.project.is_synthetic:
            return data
        return replace(data, notes=(_SYNTHETIC, *data.notes), counts=data.counts | {"synthetic": 1})


def read_snapshot(
    connection: sa.Connection, project_id: str, ratings: pl.DataFrame | None = None
) -> Snapshot:
    """With every rating, unless some are given."""
    project = get_project(connection, project_id)
    users, items = all_rows(connection, project, "users"), all_rows(connection, project, "items")
    if ratings is None and project.kind == "ratings":
        ratings = known_ratings(connection, project)
    elif ratings is None:
        ratings = all_rows(connection, project, "events")
    types = stored_types(connection, project) if "type" in ratings.columns else {}
    return Snapshot(project, ratings, users, items, types)


def _timed(ratings: pl.DataFrame) -> pl.DataFrame:
    """Among ratings with a time, one without counts as the newest."""
    if not ratings["timestamp"].count():
        return ratings.drop("timestamp")
    return ratings.with_columns(pl.col("timestamp").fill_null(pl.col("timestamp").max()))


def export(
    service: Service, project_id: str, kind: Kind, with_dates: bool = False, **key: str | None
) -> bytes:
    """CSV that uploads and the commands read back. Times are in seconds, or `with_dates`."""
    with service.reading(project_id) as (connection, project):
        stored = all_rows(connection, project, kind, **key)
        for ids in [stored[role] for role in ROLES if role in stored.columns]:
            if found := spellings(connection, project, ids.name, ids.unique().to_list()):
                stored = stored.with_columns(ids.replace(found))
    table = as_table(stored)
    if kind not in ("users", "items"):
        times = table.select(pl.col("^(timestamp|received)$"))
        table = table.with_columns(map(_as_dates if with_dates else as_text, times))
        optional = table.select(pl.col("^(timestamp|list)$"))
        table = table.drop(column.name for column in optional if not column.count())
    if kind == "events" and (table["type"] == UNTYPED).all():
        table = table.drop("type")
    # In pieces, since no other thread runs while text is copied.
    return b"".join(csv_pieces([table]))


def _as_dates(seconds: pl.Series) -> pl.Series:
    """ISO dates in UTC, if they hold each time exactly."""
    known = seconds.drop_nulls()
    if not (known.is_between(0, LAST_SECOND) & (known == known.cast(pl.Int64))).all():
        return as_text(seconds)
    return pl.from_epoch(seconds.cast(pl.Int64)).dt.strftime("%Y-%m-%dT%H:%M:%SZ")
