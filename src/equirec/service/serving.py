"""Lists and predictions from the live model, brought up to date with what was written since."""

from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa
from pydantic_core import to_json

from equirec.recommenders.serving.view import UserView
from equirec.service.core import Service
from equirec.service.errors import NotFound
from equirec.service.frames import attribute_texts
from equirec.service.live import Live
from equirec.service.rows import ListQuery
from equirec.service.store.projects import get_project
from equirec.service.store.reading import any_deleted, ratings_of, stored_users


@dataclass(frozen=True)
class Served:
    data: list[dict[str, Any]]
    run: str

    def to_json(self, with_base: bool) -> bytes:
        """`base` beside the fair prediction gives away the user's group."""
        return to_json(self, exclude=None if with_base else {"data": {"__all__": {"base"}}})


def recommend(
    service: Service, project_id: str, user: str, query: ListQuery, *, fair: bool = True
) -> Served:
    """A user's list; with `fair` false, as the base recommender alone would make it."""
    with service.database.read() as connection:
        live = service.live.current(connection, get_project(connection, project_id))
        return Served(list_from(live, _view_of(connection, live, user), query, fair), live.run.id)


def predict(service: Service, project_id: str, pairs: pl.DataFrame) -> Served:
    with service.database.read() as connection:
        live = service.live.current(connection, get_project(connection, project_id))
        _refuse_deleted(connection, live, pairs["user"].unique().to_list())
        return Served(predict_pairs(connection, live, pairs).drop("unseen").to_dicts(), live.run.id)


def _view_of(connection: sa.Connection, live: Live, user: str) -> UserView:
    stored = stored_users(connection, live.project, [user]).get(user)
    if stored is None:
        _refuse_deleted(connection, live, [user])
    if stored is None or live.has_seen(stored.version):
        return live.model.for_user(user)
    return _with_ratings(live, stored, ratings_of(connection, live.project, [user]).get(user))


def list_from(
    live: Live, view: UserView, query: ListQuery, fair: bool = True
) -> list[dict[str, Any]]:
    asked = [*query.exclude, *(item for text in query.exclude for item in text.split(","))]
    found = view.recommend(
        query.n,
        exclude=asked,
        tag=query.tag,
        rank_by=query.rank_by,
        min_rating=query.min_rating,
        fair=fair,
    )
    return [
        {
            "item": suggestion.item,
            "name": live.names[suggestion.item],
            "prediction": suggestion.prediction,
            "base": suggestion.base,
            "source": suggestion.source,
        }
        for suggestion in found
    ]


def predict_pairs(connection: sa.Connection, live: Live, pairs: pl.DataFrame) -> pl.DataFrame:
    """The library's columns, in order; and `unseen`, if no rating of the pair went into it."""
    catalogue, predicted = live.model.trained.catalogue, live.model.predict(pairs)
    predicted = predicted.with_columns(unseen=~catalogue.rated.holds(*catalogue.locate(pairs)))
    strangers = [user for user in pairs["user"].unique() if not live.model.knows(user)]
    rated = ratings_of(connection, live.project, strangers)
    if not rated:
        return predicted
    stored = stored_users(connection, live.project, list(rated))
    predicted = predicted.with_row_index("row")
    newcomers = predicted.filter(pl.col("user").is_in(list(rated))).group_by("user")
    folded = []
    for user, rows, items in newcomers.agg("row", "item").iter_rows():
        suggestions = _with_ratings(live, stored[user], rated[user]).predict(items)
        folded += [
            (row, found.base, found.prediction, found.source, found.item not in rated[user])
            for row, found in zip(rows, suggestions, strict=True)
        ]
    schema = predicted["row", "base", "prediction", "source", "unseen"].schema
    changes = pl.DataFrame(folded, schema=schema, orient="row")
    return predicted.update(changes, on="row").sort("row").drop("row")


def _with_ratings(live: Live, stored: sa.Row[Any], ratings: dict[str, float] | None) -> UserView:
    # With no ratings, a group's step would be all that set a list apart, and so reveal the group.
    attributes = attribute_texts(stored.attributes) if ratings else None
    return live.model.for_user(stored.user, ratings=ratings, attributes=attributes)


def _refuse_deleted(connection: sa.Connection, live: Live, users: list[str]) -> None:
    stored = stored_users(connection, live.project, users)
    absent = [user for user in users if user not in stored]
    if deleted := any_deleted(connection, live.project, absent):
        raise NotFound(f"The user {deleted!r} was deleted.")
