"""Lists and predictions from the live model, brought up to date with what was written since."""

from dataclasses import dataclass
from typing import Any

import polars as pl
import sqlalchemy as sa
from pydantic_core import to_json

from equirec.data.ids import composed
from equirec.service.core import Service
from equirec.service.errors import NotFound
from equirec.service.live import Live
from equirec.service.membership import groups_of
from equirec.service.rows import ListQuery
from equirec.service.store import attributes
from equirec.service.store.reading import any_deleted, ratings_of, stored_users
from equirec.serving.view import UserView

_PREDICTED = {"base": float, "prediction": float, "source": str, "unseen": bool}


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
    with service.reading(project_id) as (connection, project):
        live = service.live.current(connection, project)
        return Served(list_from(live, _view_of(connection, live, user), query, fair), live.run.id)


def predict(service: Service, project_id: str, pairs: pl.DataFrame) -> Served:
    with service.reading(project_id) as (connection, project):
        live = service.live.current(connection, project)
        users = composed(pairs["user"]).unique().to_list()
        stored = stored_users(connection, live.project, users)
        _refuse_deleted(connection, live, [user for user in users if user not in stored])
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
    found = view.recommend(**query.model_dump(exclude={"exclude"}), exclude=asked, fair=fair)
    return [{"item": row.item, "name": live.names[row.item], **row._asdict()} for row in found]


def predict_pairs(connection: sa.Connection, live: Live, pairs: pl.DataFrame) -> pl.DataFrame:
    """The columns of `equirec predict`; and `unseen`, if the pair's rating had no part."""
    asked: dict[str, list[int]] = {}
    for row, user in enumerate(composed(pairs["user"]).to_list()):
        asked.setdefault(user, []).append(row)
    rated = ratings_of(connection, live.project, [u for u in asked if not live.model.knows(u)])
    newcomers = stored_users(connection, live.project, list(rated))
    items = pairs["item"].to_list()
    predicted: list[Any] = [None] * len(pairs)
    for user, rows in asked.items():
        if user in newcomers:
            view = _with_ratings(live, newcomers[user], rated[user])
        else:
            view = live.model.for_user(user)
        seen, positions = set(view.rated.tolist()), view.catalogue.item_positions
        for row, found in zip(rows, view.predict([items[row] for row in rows]), strict=True):
            unseen = positions[found.item] not in seen
            predicted[row] = found.base, found.prediction, found.source, unseen
    return pairs.hstack(pl.DataFrame(predicted, schema=_PREDICTED, orient="row"))


def as_served(connection: sa.Connection, live: Live, pairs: pl.DataFrame) -> pl.DataFrame:
    """What feedback on each pair is judged by: the run, its predictions and the pair's groups."""
    predicted = predict_pairs(connection, live, pairs.select("user", "item")).drop("user", "item")
    groups = groups_of(connection, live.project, live.model, pairs)
    return predicted.with_columns(groups, run=pl.lit(live.run.id))


def _with_ratings(live: Live, stored: sa.Row[Any], ratings: dict[str, float] | None) -> UserView:
    # With no ratings, a group's step would be all that set a list apart, and so reveal the group.
    described = attributes.as_texts(stored.attributes) if ratings else None
    return live.model.for_user(stored.user, ratings=ratings, attributes=described)


def _refuse_deleted(connection: sa.Connection, live: Live, absent: list[str]) -> None:
    if deleted := any_deleted(connection, live.project, absent):
        raise NotFound(f"The user {deleted!r} was deleted.")
