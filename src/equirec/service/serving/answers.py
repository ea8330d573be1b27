"""Lists and predictions from the live model, brought up to date with what was written since."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from pydantic_core import to_json

from equirec.api.rerank import Reranker
from equirec.measures.exposure import position_discounts
from equirec.pipeline.catalogue import source_column
from equirec.service.core import Service
from equirec.service.errors import NotFound, invalid_field
from equirec.service.live.held import Label, Live
from equirec.service.live.membership import groups_of
from equirec.service.rows import Candidates, ListQuery
from equirec.service.store import attributes
from equirec.service.store.among import rows_among
from equirec.service.store.histories import History, histories, short_history
from equirec.service.store.ids import in_stored_form, spelt, stored_id
from equirec.service.store.reading import matching
from equirec.service.store.standing import Standings
from equirec.service.store.tables import items
from equirec.service.store.tombstones import any_deleted, is_deleted


@dataclass(frozen=True)
class Served:
    data: list[dict[str, Any]]
    run: str
    hides_scores: bool

    def to_json(self, is_trusted: bool) -> bytes:
        """A user's group shows in `base` beside the fair prediction, and in a priced score."""
        data = self.data
        if self.hides_scores and not is_trusted:
            worths = position_discounts(len(data)).tolist()
            data = [row | {"score": worth} for row, worth in zip(data, worths, strict=True)]
        hidden = None if is_trusted else {"data": {"__all__": {"base"}}}
        return to_json({"data": data, "run": self.run}, exclude=hidden)

    @classmethod
    def by(cls, live: Live, data: list[dict[str, Any]]) -> "Served":
        adjustment = live.model.trained.adjustment
        return cls(data, live.run.id, getattr(adjustment, "tells_groups_apart", False))


class News(NamedTuple):
    """What a user has done that the live model has not seen. One with no row has no `version`."""

    version: int | None = None
    items: dict[str, float] | None = None
    attributes: dict[str, str] | None = None


NO_NEWS = News()


def current(service: Service, project_id: str) -> Live:
    with service.reading(project_id) as (connection, project):
        return service.live.current(connection, project)


def read_news(service: Service, project_id: str, user: str) -> tuple[Live, News]:
    with service.reading(project_id) as (connection, project):
        live = service.live.current(connection, project)
        return live, _news_of_one(connection, live, user)


async def quick_news(standings: Standings, live: Live, user: str, has_row: bool) -> News | None:
    """`read_news_for` without a thread, or None where that has to answer."""
    if not has_row:
        return None if await is_deleted(standings, live.project, user) else NO_NEWS
    since = live.run.data_version or 0
    history = await short_history(standings, live.project, stored_id(user), since)
    return None if history is None else _as_news(history)


def read_news_for(service: Service, live: Live, user: str) -> News:
    """For a caller who knows that `live` is current."""
    with service.database.glance() as connection:
        return _news_of_one(connection, live, user)


def _news_of_one(connection: sa.Connection, live: Live, user: str) -> News:
    if not (news := news_of(connection, live, [stored_id(user)])):
        _refuse_deleted(connection, live, [user])
    return next(iter(news.values()), NO_NEWS)


def news_of(connection: sa.Connection, live: Live, users: list[str]) -> dict[str, News]:
    """Of those who have a row, by their stored ids."""
    stored = histories(connection, live.project, users, live.run.data_version or 0)
    return {user: _as_news(history) for user, history in stored.items()}


def _as_news(history: History) -> News:
    # With no ratings, a group's step would be all that set a list apart, and so reveal the group.
    if not history.items:
        return News(history.version)
    return News(history.version, history.items, attributes.as_texts(history.attributes))


def view_of(live: Live, user: str, news: News) -> Any:
    """A `UserView`, or in a project of interactions a `FairListView`."""
    user = stored_id(user)
    if isinstance(live.model, Reranker):
        return live.model.for_user(user, interactions=news.items or (), attributes=news.attributes)
    return live.model.for_user(user, ratings=news.items, attributes=news.attributes)


def recommend(
    service: Service, project_id: str, user: str, query: ListQuery, *, fair: bool = True
) -> Served:
    """A user's list; with `fair` false, as the base recommender alone would make it."""
    live, news = read_news(service, project_id, user)
    return Served.by(live, list_from(live, view_of(live, user, news), query, fair))


def predict(service: Service, project_id: str, pairs: pl.DataFrame) -> Served:
    with service.reading(project_id) as (connection, project):
        live = service.live.current(connection, project)
        project.require("ratings")
        keys = {user: stored_id(user) for user in pairs["user"].unique()}
        unknown = {user: key for user, key in keys.items() if not live.model.knows(key)}
        stored = histories(connection, project, list(unknown.values()), project.version)
        _refuse_deleted(connection, live, [u for u, key in unknown.items() if key not in stored])
        return Served.by(live, predict_pairs(connection, live, pairs).drop("unseen").to_dicts())


def rerank(service: Service, project_id: str, asked: Candidates) -> Served:
    """The caller's own candidates in fair order, without those that are marked unavailable."""
    scores = {
        stored_id(each["item"]): each["score"]
        for each in asked.candidates
        if isinstance(each, dict)
    }
    given = [each["item"] if isinstance(each, dict) else each for each in asked.candidates]
    ids = list(scores) or list(map(stored_id, given))
    with service.reading(project_id) as (connection, project):
        project.require("events")
        query = sa.select(*items.c["item", "name", "available"]).where(matching(items, project))
        stored = list(rows_among(connection, query, items.c.item, ids))
    live, news = read_news(service, project_id, asked.user)
    found = view_of(live, asked.user, news).recommend(
        asked.n or len(ids) or 1,
        exclude=[row.item for row in stored if row.available is False],
        candidates=scores or ids,
        keep_order=not asked.rescore,
    )
    names = {row.item: row.name for row in stored}
    labels = {(key := stored_id(item)): (spelt(item), names.get(key)) for item in reversed(given)}
    return Served.by(live, [_listed(row, labels[stored_id(row.item)]) for row in found])


def list_from(live: Live, view: Any, query: ListQuery, fair: bool = True) -> list[dict[str, Any]]:
    asked = [*query.exclude, *(item for text in query.exclude for item in text.split(","))]
    by_rating = query.model_dump(include={"rank_by", "min_rating"}, exclude_defaults=True)
    if by_rating and live.project.kind != "ratings":
        raise invalid_field(min(by_rating), "a project of interactions predicts no ratings")
    found = view.recommend(
        query.n, exclude=[*map(stored_id, asked)], tag=query.tag, fair=fair, **by_rating
    )
    return [_listed(row, live.labels[row.item]) for row in found]


def _listed(row: Any, label: Label) -> dict[str, Any]:
    return {"item": None, "name": label[1], **row._asdict()} | {"item": label[0]}


def predict_pairs(connection: sa.Connection, live: Live, pairs: pl.DataFrame) -> pl.DataFrame:
    """The columns of `equirec predict`; and `unseen`, if the pair's rating had no part."""
    model, users, wanted = (
        live.rater,
        in_stored_form(pairs["user"]).to_list(),
        in_stored_form(pairs["item"]).to_list(),
    )
    catalogue = model.trained.catalogue
    located = np.array([catalogue.user_positions[user] for user in users], np.int32)
    items = np.array([catalogue.item_positions[item] for item in wanted], np.int32)
    base, fair, is_fallback = model.trained.scorer().predict(located, items)
    # Without an adjustment, the two are one array.
    fair, unseen = fair.copy(), ~catalogue.rated.holds(located, items)

    news = news_of(connection, live, [user for user in set(users) if not model.knows(user)])
    of_newcomers: dict[str, list[int]] = {}
    for row, user in enumerate(users):
        if news.get(user, NO_NEWS).items:
            of_newcomers.setdefault(user, []).append(row)
    for user, rows in of_newcomers.items():
        view = view_of(live, user, news[user])
        theirs = view.users.repeat(len(rows)), items[rows]
        base[rows], fair[rows], is_fallback[rows] = view.trained.scorer().predict(*theirs)
        unseen[rows] = ~np.isin(items[rows], view.barred.trimmed().items)
    source = source_column(is_fallback)
    return pairs.with_columns(base=base, prediction=fair, source=source, unseen=unseen)


def as_served(connection: sa.Connection, live: Live, pairs: pl.DataFrame) -> pl.DataFrame:
    """What feedback on each pair is judged by: the run, its predictions and the pair's groups."""
    predicted = predict_pairs(connection, live, pairs.select("user", "item")).drop("user", "item")
    groups = groups_of(connection, live.project, live.model, pairs)
    return predicted.with_columns(groups, run=pl.lit(live.run.id))


def _refuse_deleted(connection: sa.Connection, live: Live, absent: list[str]) -> None:
    if deleted := any_deleted(connection, live.project, absent):
        raise NotFound(f"The user {deleted!r} was deleted.")
