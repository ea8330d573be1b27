"""A project's rows at one moment, as the library reads them."""

from dataclasses import dataclass, replace

import polars as pl
import sqlalchemy as sa

from equirec.data.dataset import Dataset
from equirec.reading.loading import load
from equirec.service.data.frames import as_table
from equirec.service.store.projects import Project, get_project
from equirec.service.store.reading import all_events, all_rows, known_ratings

_SYNTHETIC = "This project holds the sample, which is synthetic: no real person is in it."


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`ratings` includes the feedback. In a project of interactions, it holds the events."""

    project: Project
    ratings: pl.DataFrame
    users: pl.DataFrame
    items: pl.DataFrame

    def dataset(self, scale: tuple[float, float] | None = None) -> Dataset:
        """Without a scale, here or in the project, doubtful ratings are refused as in a file."""
        # A user without ratings stays out of the model, to be folded in once they have some.
        raters = self.users.join(self.ratings, on="user", how="semi")
        is_rated = self.project.kind == "ratings"
        roles = ("user", "item", "rating" if is_rated else "count")
        data = load(
            _timed(self.ratings.drop("version", strict=False)),
            users=as_table(raters),
            items=as_table(self.items).drop("available"),
            scale=self.project.scale or scale,
            columns={role: role for role in roles},
            implicit=not is_rated,
        )
        if not self.project.synthetic:
            return data
        return replace(data, notes=(_SYNTHETIC, *data.notes), counts=data.counts | {"synthetic": 1})


def read_snapshot(
    connection: sa.Connection, project_id: str, ratings: pl.DataFrame | None = None
) -> Snapshot:
    """With every rating, unless some are given."""
    project = get_project(connection, project_id)
    users, items = all_rows(connection, project, "users"), all_rows(connection, project, "items")
    if ratings is None:
        ratings = (known_ratings if project.kind == "ratings" else all_events)(connection, project)
    return Snapshot(project, ratings, users, items)


def _timed(ratings: pl.DataFrame) -> pl.DataFrame:
    """Among ratings with a time, one without counts as the newest."""
    if not ratings["timestamp"].count():
        return ratings.drop("timestamp")
    return ratings.with_columns(pl.col("timestamp").fill_null(pl.col("timestamp").max()))
