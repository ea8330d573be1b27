"""Lists and predictions from the live model, brought up to date with what was written since."""

import time
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sqlalchemy as sa
from pydantic_core import to_json

from equirec.evaluation.lists.log import DAY
from equirec.measures.exposure import position_discounts
from equirec.pipeline.catalogue import source_column
from equirec.service.core import Service
from equirec.service.errors import NotFound, invalid_field
from equirec.service.live_models import Label, LiveModel, groups_of
from equirec.service.rows import Candidates, ListQuery, Showing
from equirec.service.store import attributes
from equirec.service.store import impressions as log
from equirec.service.store.bulk import rows_among
from equirec.service.store.erased import any_deleted
from equirec.service.store.histories import (
    History,
    histories,
)
from equirec.service.store.ids import ROLES, in_stored_form, spelt, stored_id
from equirec.service.store.impressions import SERIAL_BITS
from equirec.service.store.projects import Project
from equirec.service.store.reading import matching
from equirec.service.store.tables import impressions, items

_WRITTEN_WITHIN, _MOST_PAGES = 2.0, 100


class Reply(NamedTuple):
    live: LiveModel
    data: list[dict[str, Any]]

    def to_json(self, is_trusted: bool) -> bytes:
        """A user's group shows in `base` beside the fair prediction, and in a priced score."""
        data = self.data
        if not is_trusted and self.live.model.trained.scores_tell_groups:
            discounts = position_discounts(len(data)).tolist()
            data = [row | {"score": each} for row, each in zip(data, discounts, strict=True)]
        hidden = None if is_trusted else {"data": {"__all__": {"base"}}}
        return to_json({"data": data, "run": self.live.run.id}, exclude=hidden)

    @property
    def items(self) -> list[str]:
        return [stored_id(row["item"]) for row in self.data]


def deliver(
    service: Service, live: LiveModel, user: str, reply: bytes, items: list[str], asked: Showing
) -> bytes:
    """Every list leaves through here: it becomes an impression, and its JSON gains that id."""
    arm = to_json(live.source.arm)
    if not asked.log:
        return b'%s,"list":null,"arm":%s}' % (reply[:-1], arm)
    after = int(asked.after, 16) if asked.after else None
    number = service.recorder.record(live, user, items, asked.placement, after)
    return b'%s,"list":"%016x","arm":%s}' % (reply[:-1], number, arm)


class RecentActivity(NamedTuple):
    """What a user has done that the live model has not seen. One with no row has no `version`."""

    version: int | None = None
    items: dict[str, Any] | None = None
    attributes: dict[str, str] | None = None

    @classmethod
    def of(cls, history: History) -> "RecentActivity":
        # With no ratings, a group's step would be all that set a list apart, and so reveal it.
        if not history.items:
            return cls(history.version)
        return cls(
            history.version, history.types or history.items, attributes.as_texts(history.attributes)
        )


NOTHING_RECENT = RecentActivity()


def read_recent(service: Service, live: LiveModel, user: str) -> RecentActivity:
    """Refuses a user who was deleted."""
    with service.database.autocommit() as connection:
        if not (recent := _recent_of(connection, live, [stored_id(user)])):
            _refuse_deleted(connection, live, [user])
    return next(iter(recent.values()), NOTHING_RECENT)


def _recent_of(
    connection: sa.Connection, live: LiveModel, users: list[str]
) -> dict[str, RecentActivity]:
    """Of those who have a row, by their stored ids."""
    stored = histories(connection, live.project, users, live.data_version)
    return {user: RecentActivity.of(history) for user, history in stored.items()}


def _for_user(live: LiveModel, user: str, recent: RecentActivity) -> Any:
    # A model takes recent activity under the name of its project's kind.
    given: dict[str, Any] = {live.project.kind: recent.items} if recent.items else {}
    return live.priced.for_user(stored_id(user), attributes=recent.attributes, **given)


def recommend(
    live: LiveModel, user: str, recent: RecentActivity, query: ListQuery, fair: bool | None = None
) -> Reply:
    """A user's list; with `fair` false, as the base recommender alone would make it."""
    fair = live.source.variant == "fair" if fair is None else fair
    asked = [*query.exclude, *(item for text in query.exclude for item in text.split(","))]
    by_rating = query.model_dump(include={"rank_by", "min_rating"}, exclude_defaults=True)
    if by_rating and live.project.kind != "ratings":
        raise invalid_field(min(by_rating), "a project of interactions predicts no ratings")
    found = _for_user(live, user, recent).recommend(
        query.n, exclude=[*map(stored_id, asked)], tag=query.tag, fair=fair, **by_rating
    )
    return Reply(live, [_listed(row, live.labels[row.item]) for row in found])


def predict(service: Service, project_id: str, pairs: pl.DataFrame) -> Reply:
    with service.reading(project_id) as (connection, project):
        live = service.live.current(connection, project)
        project.require("ratings")
        keys = {user: stored_id(user) for user in pairs["user"].unique()}
        unknown = {user: key for user, key in keys.items() if not live.model.knows(key)}
        stored = histories(connection, project, list(unknown.values()), project.version)
        _refuse_deleted(connection, live, [u for u, key in unknown.items() if key not in stored])
        return Reply(live, predict_pairs(connection, live, pairs).drop("unseen").to_dicts())


def rerank(service: Service, project_id: str, asked: Candidates) -> Reply:
    """The caller's own candidates in fair order, without those that are marked unavailable."""
    pairs = ((c["item"], c["score"]) for c in asked.candidates if isinstance(c, dict))
    scored = [(item, score) for item, score in pairs if score is not None]
    scores: dict[str, float] = {}
    for item, score in scored:
        key = stored_id(item)
        scores[key] = max(score, scores.get(key, score))
    given = [item for item, _ in scored] or [c for c in asked.candidates if isinstance(c, str)]
    ids = list(scores) or list(map(stored_id, given))
    with service.reading(project_id) as (connection, project):
        project.require("events")
        query = sa.select(*items.c["item", "name", "available"]).where(matching(items, project))
        stored = list(rows_among(connection, query, items.c.item, ids))
        live = service.live.current(connection, project).arm_for(asked.user)
    shown = shown_until(service, project, asked.user, asked.after) if asked.after else []
    found = _for_user(live, asked.user, read_recent(service, live, asked.user)).recommend(
        asked.n or len(ids) or 1,
        exclude=[*shown, *(row.item for row in stored if row.available is False)],
        candidates=scores or ids,
        keep_order=not asked.rescore,
        fair=live.source.variant == "fair",
    )
    names = {row.item: row.name for row in stored}
    labels = {(key := stored_id(item)): (spelt(item), names.get(key)) for item in reversed(given)}
    return Reply(live, [_listed(row, labels[stored_id(row.item)]) for row in found])


def shown_until(service: Service, project: Project, user: str, after: str) -> list[str]:
    """The items of one of a user's lists, and of the pages before it."""
    service.recorder.flush()
    number: int | None = int(after, 16)
    pages: list[bytes] = []
    while number is not None and len(pages) < _MOST_PAGES:
        seconds = (number >> SERIAL_BITS) / 1e3
        key = {"day": int(seconds * 1e6 // DAY), "hash": log.user_hash(stored_id(user))}
        query = sa.select(*impressions.c["items", "after"]).filter_by(**key, list=number)
        with service.database.autocommit() as connection:
            row = connection.execute(query.filter_by(project=project.number)).first()
        if row:
            pages, number = [*pages, row[0]], row.after
        elif abs(time.time() - seconds) < _WRITTEN_WITHIN:
            time.sleep(0.05)  # Another process may be about to write it.
        else:
            raise invalid_field("after", "the log has no such list for this user or visitor")
    with service.database.autocommit() as connection:
        numbers = log.unpacked(pl.Series(pages))[0].tolist()
        return log.read_labels(connection, project, numbers)["text"].to_list()


def _listed(row: Any, label: Label) -> dict[str, Any]:
    return {"item": None, "name": label[1], **row._asdict()} | {"item": label[0]}


def predict_pairs(connection: sa.Connection, live: LiveModel, pairs: pl.DataFrame) -> pl.DataFrame:
    """The columns of `equirec predict`; and `unseen`, if the pair's rating had no part."""
    model: Any = live.model
    users, wanted = (in_stored_form(pairs[role]).to_list() for role in ROLES)
    catalogue = model.trained.catalogue
    located = np.array([catalogue.user_positions[user] for user in users], np.int32)
    items = np.array([catalogue.item_positions[item] for item in wanted], np.int32)
    base, fair, is_fallback = model.trained.scorer().predict(located, items)
    # Without an adjustment, the two are one array.
    fair, unseen = fair.copy(), ~catalogue.rated.holds(located, items)

    recent = _recent_of(connection, live, [user for user in set(users) if not model.knows(user)])
    of_newcomers: dict[str, list[int]] = {}
    for row, user in enumerate(users):
        if recent.get(user, NOTHING_RECENT).items:
            of_newcomers.setdefault(user, []).append(row)
    for user, rows in of_newcomers.items():
        view = _for_user(live, user, recent[user])
        theirs = view.users.repeat(len(rows)), items[rows]
        base[rows], fair[rows], is_fallback[rows] = view.trained.scorer().predict(*theirs)
        unseen[rows] = ~np.isin(items[rows], view.barred.trimmed().items)
    source = source_column(is_fallback)
    return pairs.with_columns(base=base, prediction=fair, source=source, unseen=unseen)


def as_served(connection: sa.Connection, live: LiveModel, pairs: pl.DataFrame) -> pl.DataFrame:
    """What feedback on each pair is judged by: the run, its predictions and the pair's groups."""
    predicted = predict_pairs(connection, live, pairs.select("user", "item")).drop("user", "item")
    groups = groups_of(connection, live.project, live.model, pairs)
    return predicted.with_columns(groups, run=pl.lit(live.run.id))


def _refuse_deleted(connection: sa.Connection, live: LiveModel, absent: list[str]) -> None:
    if deleted := any_deleted(connection, live.project, absent):
        raise NotFound(f"The user {deleted!r} was deleted.")
