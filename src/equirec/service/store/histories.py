"""What is stored of some users: each list may need to know."""

from collections import OrderedDict, defaultdict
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
_USERS = sa.select(*users.c["user", "version"], sa.null(), sa.null(), users.c.attributes, sa.null())


@dataclass
class History:
    version: int = 0
    attributes: str | None = None
    items: dict[str, float] = field(default_factory=dict)
    """The latest rating or feedback for each item; or the summed counts of its standing events."""
    types: OrderedDict[str, dict[str, float]] = field(default_factory=OrderedDict)
    """Those counts by type, with the latest item last. A negative one blocks the item."""


def _theirs(table: sa.Table) -> sa.ColumnElement[bool]:
    return (table.c.project == sa.bindparam("number")) & is_asked(table.c.user)


def _rated(table: sa.Table) -> sa.Select[Any]:
    own = (table.c.project == users.c.project) & (table.c.user == users.c.user)
    columns = table.c["user", "version", "item", "rating"]
    return sa.select(*columns, sa.null(), sa.null()).where(
        _theirs(users), users.c.version > _SINCE, own, is_asked(table.c.user)
    )


_USERS = _USERS.where(_theirs(users))
_TIME = sa.cast(events.c.timestamp * 1e6, sa.BigInteger)
_EVENTS = sa.select(events.c.user, _TIME, *events.c["item", "count", "type", "effect"])
_EVENTS = _EVENTS.where(_theirs(events), events.c.version > _SINCE)
_QUERIES: dict[str, sa.CompoundSelect[Any]] = {
    "ratings": sa.union_all(_USERS, _rated(ratings), _rated(feedback)).order_by("version"),
    "interactions": sa.union_all(_USERS, _EVENTS).order_by(sa.text("2, 3, 6")),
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


def _standing(rows: Iterable[Any]) -> Iterable[Any]:
    """As in training, a negative event undoes its pair's latest choice, or else a glance."""
    kept: dict[int, Any] = {}
    stacks: dict[Any, list[int]] = defaultdict(list)
    for at, (user, version, item, value, label, effect) in enumerate(rows):
        if effect is None or effect <= Effect.CHOICE:
            kept[at] = user, version, item, value, label
            stacks[user, item, effect].append(at)
            continue
        if undone := stacks[user, item, Effect.CHOICE] or stacks[user, item, Effect.GLANCE]:
            del kept[undone.pop()]
        if effect == Effect.BLOCK:
            kept[at] = user, version, item, -1, label
    return kept.values()


def _by_user(rows: Iterable[Any]) -> dict[str, History]:
    found: dict[str, History] = {}
    for user, version, item, value, attributes in _standing(rows):
        history = found.get(user) or found.setdefault(user, History())
        if item is None:
            history.version, history.attributes = version, attributes
        elif attributes is None:
            history.items[item] = value
        else:
            history.items[item] = history.items.get(item, 0) + max(value, 0)
            counts = history.types.setdefault(item, {})
            counts[attributes] = value if value < 0 else counts.get(attributes, 0) + value
            history.types.move_to_end(item)
    return found
