"""Ratings of items. A score of 0 marks a skipped item, which the service never sees."""

import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from equirec.service.errors import NotFound, Refusal
from equirec.service.srh import bodies
from equirec.service.srh.envelopes import Record
from equirec.service.srh.resources.accounts import EVALUATORS
from equirec.service.srh.resources.base import Key, Resource
from equirec.service.srh.resources.catalogue import ITEMS, item_key
from equirec.service.srh.resources.links import MEMBERS
from equirec.service.srh.tables import items, raters, skips
from equirec.service.srh.transaction import Transaction, require_open
from equirec.service.store import tables as core
from equirec.service.store.deleting import delete_rating
from equirec.service.store.projects import Kind
from equirec.service.store.reading import TABLES


def scores(table: sa.Table) -> sa.Select:
    """The service's ratings or feedback, by the protocol's ids."""
    rated = table.join(
        raters, (raters.c.project == table.c.project) & (raters.c.user == table.c.user)
    )
    return sa.select(
        raters.c.evaluator_id.label("evaluatorId"),
        items.c.id.label("itemId"),
        table.c.rating.label("score"),
    ).select_from(
        rated.join(items, (items.c.project == table.c.project) & (items.c.item == table.c.item))
    )


SKIPS = sa.select(
    skips.c.evaluator_id.label("evaluatorId"),
    skips.c.item_id.label("itemId"),
    sa.cast(0, sa.Double).label("score"),
)


def locate(
    transaction: Transaction, item_id: int, evaluator_id: int, *, to_rate: bool
) -> tuple[sa.Row, dict[str, str]]:
    """A pair's project, now locked, and its `user` and `item` under /v1.

    An evaluator who is about to rate becomes a member.
    """
    connection = transaction.connection
    ITEMS.lock(transaction, item_id)
    project = transaction.lock(ITEMS.find(connection, item_id)["projectId"])
    found = raters.select().filter_by(project_id=project.id, evaluator_id=evaluator_id)
    rater = connection.execute(found).first()
    if to_rate:
        require_open(project)
        if not (rater and rater.member):
            # The rating clients make a member only at sign-up, and hide a refusal.
            EVALUATORS.find(connection, evaluator_id)
            MEMBERS.add(transaction, {"project_id": project.id, "evaluator_id": evaluator_id})
    rater = connection.execute(found).one()
    return project, {"user": rater.user, "item": item_key(connection, item_id)}


def put_score(
    transaction: Transaction,
    project: sa.Row,
    kind: Kind,
    pair: dict[str, str],
    score: float,
    **served: Any,
) -> None:
    """Replace the stored rating or feedback, even if that is dated in the future."""
    stored = sa.select(TABLES[kind].c.timestamp).filter_by(project=project.number, **pair)
    timestamp = max(int(time.time()), transaction.connection.scalar(stored) or 0)
    transaction.put(project, kind, [{**pair, "rating": score, "timestamp": timestamp}], **served)


class ItemRatings(Resource):
    def lock(self, transaction: Transaction, *key: int) -> None:
        ITEMS.lock(transaction, key[0])

    def insert(self, transaction: Transaction, values: Record) -> Key:
        """Overwrites: the clients post the same pair again on every step."""
        connection, score = transaction.connection, values.pop("score")
        project, pair = locate(transaction, **values, to_rate=True)
        connection.execute(skips.delete().filter_by(**values))
        if score:
            put_score(transaction, project, "ratings", pair, score)
        else:
            connection.execute(skips.insert().values(values))
            with suppress(NotFound):
                delete_rating(connection, project.key, "ratings", **pair)
        return values["item_id"], values["evaluator_id"]

    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        key = values["item_id"], values["evaluator_id"]
        self.find(transaction.connection, *key)
        if key != (old["itemId"], old["evaluatorId"]):
            raise Refusal("The body names another item or evaluator than the path.")
        self.insert(transaction, values)

    def delete(self, transaction: Transaction, old: Record) -> None:
        ids = {"item_id": old["itemId"], "evaluator_id": old["evaluatorId"]}
        project, pair = locate(transaction, **ids, to_rate=False)
        if not transaction.connection.execute(skips.delete().filter_by(**ids)).rowcount:
            delete_rating(transaction.connection, project.key, "ratings", **pair)


ITEM_RATINGS = ItemRatings(
    noun="rating",
    path="/itemratings",
    embedded="itemRatings",
    table=skips,
    view=sa.union_all(scores(core.ratings), SKIPS).subquery(),
    body=bodies.ItemRating,
    key=("itemId", "evaluatorId"),
    member="itens/{itemId}/evaluators/{evaluatorId}",
    relations={
        "item ratings": "/itemratings",
        "item": "/itens/{itemId}",
        "evaluator": "/users/evaluators/{evaluatorId}",
    },
)
