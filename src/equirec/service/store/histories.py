"""What is stored of some users: each list may need to know."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from equirec.data.events import Effect
from equirec.service.store.bulk import ROWS_A_STEP, for_ids, is_asked
from equirec.service.store.ids import stored_id
from equirec.service.store.lookups import Lookups
from equirec.service.store.projects import Project
from equirec.service.store.tables import events, feedback, ratings, users

_SINCE = sa.bindparam("since", type_=sa.BigInteger)
_USERS = sa.select(*users.c["user", "version"], sa.null(), sa.null(), users.c.attributes)


@dataclass
class History:
    version: int = 0
    attributes: str | None = None
    items: dict[str, float] = field(default_factory=dict)
    """The latest rating or feedback for each item; or the summed counts of its events."""
    types: OrderedDict[str, dict[str, float]] = field(default_factory=OrderedDict)
    """Those counts by type, with the latest item last. A negative one blocks the item."""


def _theirs(table: sa.Table) -> sa.ColumnElement[bool]:
    return (table.c.project == sa.bindparam("number")) & is_asked(table.c.user)


def _rated(table: sa.Table) -> sa.Select[Any]:
    own = (table.c.project == users.c.project) & (table.c.user == users.c.user)
    columns = table.c["user", "version", "item", "rating"]
    return sa.select(*columns, sa.null()).where(
        _theirs(users), users.c.version > _SINCE, own, is_asked(table.c.user)
    )


_USERS = _USERS.where(_theirs(users))
_COUNT = sa.case((events.c.effect > Effect.CHOICE.value, -1), else_=events.c["count"])
_LAST_TIME = sa.cast(sa.func.max(events.c.timestamp) * 1000, sa.BigInteger)
# A cancellation counts from the next run on.
_EVENTS = (
    sa.select(events.c.user, _LAST_TIME, events.c.item, sa.func.sum(_COUNT), events.c.type)
    .where(_theirs(events), events.c.version > _SINCE, events.c.effect != Effect.UNDO.value)
    .group_by(*events.c["user", "item", "type"])
)
_QUERIES: dict[str, sa.CompoundSelect[Any]] = {
    "ratings": sa.union_all(_USERS, _rated(ratings), _rated(feedback)).order_by("version"),
    "interactions": sa.union_all(_USERS, _EVENTS).order_by(sa.text("2, 3")),
}
_SHORT_QUERIES = {kind: query.limit(ROWS_A_STEP) for kind, query in _QUERIES.items()}


def histories(
    connection: sa.Connection, project: Project, ids: list[str], since: int = -1
) -> dict[str, History]:
    """Of those who exist. Only a user who was written after the version `since` has `items`:
    all of their ratings, or their events after it.
    """
    query = _QUERIES[project.kind]
    return _by_user(for_ids(connection, query, ids, number=project.number, since=since))


async def short_history(
    lookups: Lookups, project: Project, user: str, since: int
) -> History | None:
    """One user's, unless they are gone, or have too many rows to read on the event loop."""
    query = _SHORT_QUERIES[project.kind]
    rows = await lookups.rows(query, [user := stored_id(user)], number=project.number, since=since)
    return _by_user(rows).get(user) if len(rows) < ROWS_A_STEP else None


def _by_user(rows: Iterable[Any]) -> dict[str, History]:
    found: dict[str, History] = {}
    for user, version, item, value, attributes in rows:
        history = found.get(user) or found.setdefault(user, History())
        if item is None:
            history.version, history.attributes = version, attributes
        elif attributes is None:
            history.items[item] = value
        else:
            history.items[item] = history.items.get(item, 0) + max(value, 0)
            history.types.setdefault(item, {})[attributes] = value
            history.types.move_to_end(item)
    return found
