"""Lists and predictions from the live model, brought up to date with what was written since."""

import time
from collections import OrderedDict
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl
import sqlalchemy as sa
from pydantic_core import to_json

from equirec.data.events import UNTYPED
from equirec.evaluation.lists.log import DAY
from equirec.measures.exposure import position_discounts
from equirec.pipeline.catalogue import source_column
from equirec.service.core import Service
from equirec.service.errors import NotFound, invalid_field
from equirec.service.live_models import NO_LABEL, Label, LiveModel, groups_of
from equirec.service.rows import ListQuery, ListRequest, Showing
from equirec.service.store import attributes
from equirec.service.store import impressions as log
from equirec.service.store.erased import any_deleted
from equirec.service.store.histories import History, histories
from equirec.service.store.ids import ROLES, in_stored_form, spelt, stored_id
from equirec.service.store.impressions import SERIAL_BITS
from equirec.service.store.projects import Project
from equirec.service.store.tables import impressions

_WRITTEN_WITHIN, _MOST_PAGES = 2.0, 100
Asked = TypeVar("Asked", bound=ListQuery)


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
        described = attributes.as_texts(history.attributes)
        return cls(history.version, history.types or history.items, described)

    def followed_by(self, session: Sequence[str]) -> "RecentActivity":
        if not session:
            return self
        items = OrderedDict(self.items or {})
        for item in map(stored_id, session):
            counts = items.pop(item, {})
            items[item] = counts | {UNTYPED: counts.get(UNTYPED, 0) + 1}
        return self._replace(items=items)


NOTHING_RECENT = RecentActivity()


def read_recent(service: Service, live: LiveModel, user: str | None) -> RecentActivity:
    """Refuses a user who was deleted."""
    if user is None:
        return NOTHING_RECENT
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


def _for_user(live: LiveModel, user: str | None, recent: RecentActivity) -> Any:
    # A model takes recent activity under the name of its project's kind.
    given: dict[str, Any] = {live.project.kind: recent.items} if recent.items else {}
    return live.priced.for_user(user and stored_id(user), attributes=recent.attributes, **given)


def answer(service: Service, project_id: str, asked: ListRequest, is_trusted: bool) -> bytes:
    """Any list, as it is sent: by the arm of its user or visitor, and logged under their id."""
    viewer = asked.user or asked.visitor
    live = service.live_model(project_id).arm_for(viewer)
    if asked.after:
        asked = next_page(service, live.project, viewer or log.NOBODY, asked)
    made = recommend(live, read_recent(service, live, asked.user), asked)
    return deliver(service, live, viewer or log.NOBODY, made.to_json(is_trusted), made.items, asked)


def recommend(
    live: LiveModel, recent: RecentActivity, asked: ListRequest, fair: bool | None = None
) -> Reply:
    """Every list is made here. With `fair` false, it is the base recommender's."""
    is_rated, labels = live.project.kind == "ratings", live.labels
    options = {name: getattr(asked, name) for name in ("where", "cap", "boost", "explain")}
    if is_rated and asked.session:
        raise invalid_field("session", "a project of ratings has no sessions. Use `like`")
    if is_rated:
        options |= {"rank_by": asked.rank_by, "min_rating": asked.min_rating}
    elif asked.rank_by == "rating" or asked.min_rating is not None:
        name = "rank_by" if asked.min_rating is None else "min_rating"
        raise invalid_field(name, "a project of interactions predicts no ratings")
    exclude = [*map(stored_id, asked.exclude)]
    if asked.candidates is not None:
        options["candidates"], spelling = _candidates(asked.candidates)
        options["keep_order"] = not (asked.rescore or is_rated)
        labels = {
            key: (spelt(item), labels.get(key, NO_LABEL)[1]) for key, item in spelling.items()
        }
        exclude += live.withdrawn.intersection(spelling)
    found = _for_user(live, asked.user, recent.followed_by(asked.session)).recommend(
        asked.n,
        like=[*map(stored_id, asked.like)] or None,
        exclude=exclude,
        tag=asked.tag or None,
        pin=asked.pin and {place: stored_id(item) for place, item in asked.pin.items()},
        fair=live.source.variant == "fair" if fair is None else fair,
        **options,
    )
    rows = [_listed(row, labels[row.item]) for row in found]
    for because in (row["because"] for row in rows if asked.explain):
        because["items"] = [live.labels.get(item, (item,))[0] for item in because["items"]]
    return Reply(live, rows)


def _candidates(given: Sequence[Any]) -> tuple[Any, dict[str, str]]:
    """Their stored ids, or each one's score; and how the caller spelt each."""
    spelling, scores = dict[str, str](), dict[str, float]()
    for each in given:
        item, score = (each, 0) if isinstance(each, str) else (each["item"], each["score"])
        if score is not None:
            spelling.setdefault(key := stored_id(item), item)
            scores[key] = max(score, scores.get(key, score))
    return [*spelling] if all(isinstance(each, str) for each in given) else scores, spelling


def predict(service: Service, project_id: str, pairs: pl.DataFrame) -> Reply:
    with service.reading(project_id) as (connection, project):
        live = service.live.current(connection, project)
        project.require("ratings")
        keys = {user: stored_id(user) for user in pairs["user"].unique()}
        unknown = {user: key for user, key in keys.items() if not live.model.knows(key)}
        stored = histories(connection, project, list(unknown.values()), project.version)
        _refuse_deleted(connection, live, [u for u, key in unknown.items() if key not in stored])
        return Reply(live, predict_pairs(connection, live, pairs).drop("unseen").to_dicts())


def next_page(service: Service, project: Project, user: str, asked: Asked) -> Asked:
    """Exclude the items of the user's list that it comes `after`, and of the pages before that."""
    number = int(asked.after, 16) if asked.after else None
    pages: list[Sequence[str]] = []
    while number is not None and len(pages) < _MOST_PAGES:
        if (own := service.recorder.waiting(project.id, number)) and own.user == stored_id(user):
            pages, number = [*pages, own.items], own.after
            continue
        seconds = (number >> SERIAL_BITS) / 1e3
        key = {"day": int(seconds * 1e6 // DAY), "hash": log.user_hash(stored_id(user))}
        query = sa.select(*impressions.c["items", "after"]).filter_by(**key, list=number)
        with service.database.autocommit() as connection:
            if row := connection.execute(query.filter_by(project=project.number)).first():
                numbers = log.unpacked(pl.Series([row[0]]))[0].tolist()
                items = log.read_labels(connection, project, numbers)["text"].to_list()
                pages, number = [*pages, items], row.after
                continue
        if abs(time.time() - seconds) > _WRITTEN_WITHIN:
            raise invalid_field("after", "the log has no such list for this user or visitor")
        time.sleep(0.05)  # Another process may be about to write it.
    return asked.model_copy(update={"exclude": (*asked.exclude, *chain(*pages))})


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
