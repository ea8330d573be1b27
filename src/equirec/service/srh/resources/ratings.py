"""Ratings of items, the recommendations that runs store, and the feedback on those.

A score of 0 marks a skipped item, which the service never sees.
"""

import time
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from equirec.service.errors import NotFound, Refusal
from equirec.service.srh import messages, tables
from equirec.service.srh.messages import Record
from equirec.service.srh.resources.accounts import EVALUATORS, MEMBERS
from equirec.service.srh.resources.base import Key, Resource, view
from equirec.service.srh.resources.catalogue import ITEMS, WITHDRAWN, item_key
from equirec.service.srh.tables import feedback, items, matrices, raters, recommendations, skips
from equirec.service.srh.transaction import Transaction, require_open
from equirec.service.store import tables as core
from equirec.service.store.deleting import delete_rating
from equirec.service.store.projects import Kind
from equirec.service.store.reading import TABLES

SKIPS = sa.select(
    skips.c.evaluator_id.label("evaluatorId"),
    skips.c.item_id.label("itemId"),
    sa.cast(0, sa.Double).label("score"),
)
_FILLED = matrices.select().where(
    sa.exists().where(recommendations.c.id.between(matrices.c.first_id, matrices.c.last_id))
)
_SERVED = sa.select(
    matrices.c.run,
    recommendations.c.weight.label("prediction"),
    *recommendations.c["base", "groups"],
    sa.true().label("unseen"),
).where(matrices.c.id == recommendations.c.matrix_id, matrices.c.run.is_not(None))
"""Of a recommendation that a run under /v1 made: what its feedback is judged by."""
ALGORITHMS = Resource(
    noun="algorithm",
    path="/algorithms",
    embedded="algorithms",
    table=tables.algorithms,
    view=view(tables.algorithms),
    body=messages.Algorithm,
    relations={"algoritms": "/algorithms"},  # The protocol's spelling.
    blockers=lambda key: {"recommendations": _FILLED.filter_by(algorithm_id=key)},
)
RECOMMENDATIONS = Resource(
    noun="recommendation",
    path="/recommendations",
    embedded="recommendations",
    table=recommendations,
    view=view(
        recommendations.join(matrices, matrices.c.id == recommendations.c.matrix_id),
        *recommendations.c["id", "matrix_id", "evaluator_id", "item_id", "weight", "fallback"],
        *matrices.c["date", "algorithm_id"],
        runtime_in_mili_seconds=matrices.c.milliseconds,
    ),
    relations={"recommendations": "/recommendations"},
    blockers=lambda key: {"ratings": feedback.select().filter_by(recommendation_id=key)},
    hidden={"itemId": WITHDRAWN},
)


def scores(table: sa.Table) -> sa.Select:
    """The service's ratings or feedback, by the protocol's ids."""
    by_user = (raters.c.project == table.c.project) & (raters.c.user == table.c.user)
    by_item = (items.c.project == table.c.project) & (items.c.item == table.c.item)
    ids = raters.c.evaluator_id.label("evaluatorId"), items.c.id.label("itemId")
    rated = table.join(raters, by_user).join(items, by_item)
    return sa.select(*ids, table.c.rating.label("score")).select_from(rated)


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
    body=messages.ItemRating,
    key=("itemId", "evaluatorId"),
    member="itens/{itemId}/evaluators/{evaluatorId}",
    relations={
        "item ratings": "/itemratings",
        "item": "/itens/{itemId}",
        "evaluator": "/users/evaluators/{evaluatorId}",
    },
)


class Feedback(Resource):
    """The score is the service's feedback, so an evaluator has one for an item, whichever run."""

    def lock(self, transaction: Transaction, *key: int) -> None:
        ITEMS.lock(transaction, self.find(transaction.connection, *key)["itemId"])

    def insert(self, transaction: Transaction, values: Record) -> Key:
        return super().insert(transaction, self._record(transaction, values))

    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        if values["recommendation_id"] != old["recommendationId"]:
            raise Refusal("A rating's recommendation cannot change.")
        super().update(transaction, old, self._record(transaction, values))

    def delete(self, transaction: Transaction, old: Record) -> None:
        super().delete(transaction, old)
        project, pair = locate(transaction, old["itemId"], old["evaluatorId"], to_rate=False)
        others = feedback.select().filter_by(project=project.number, **pair)
        if not transaction.connection.scalar(others.exists().select()):
            delete_rating(transaction.connection, project.key, "feedback", **pair)

    def _record(self, transaction: Transaction, values: Record) -> Record:
        """Give the service the score, and return the row to keep here."""
        connection, rated = transaction.connection, values["recommendation_id"]
        found = RECOMMENDATIONS.find(connection, rated)
        if found["evaluatorId"] != values["evaluator_id"]:
            raise Refusal(f"Recommendation {rated} was made for another evaluator.")
        project, pair = locate(transaction, found["itemId"], values["evaluator_id"], to_rate=True)
        served = connection.execute(_SERVED.where(recommendations.c.id == rated)).mappings().first()
        put_score(transaction, project, "feedback", pair, values["score"], **served or {})
        return {"recommendation_id": rated, "project": project.number, "date": core.now(), **pair}


def in_matrices(which: sa.ColumnElement[bool]) -> sa.ColumnElement[bool]:
    """Picks the recommendations of some matrices from their view."""
    chosen = sa.select(matrices.c.id).where(which)
    first, last = (
        sa.select(end).where(which).scalar_subquery()
        for end in (sa.func.min(matrices.c.first_id), sa.func.max(matrices.c.last_id))
    )
    # The range lets the database use the primary key.
    in_range = RECOMMENDATIONS.view.c.id.between(first, last)
    return in_range & RECOMMENDATIONS.view.c.matrixId.in_(chosen)


FEEDBACK = Feedback(
    noun="recommendation rating",
    path="/recommendationratings",
    embedded="recommendationRatings",
    table=feedback,
    view=view(
        feedback.join(core.feedback).join(recommendations),
        *feedback.c["id", "date", "recommendation_id"],
        *recommendations.c["evaluator_id", "item_id"],
        score=core.feedback.c.rating,
    ),
    body=messages.RecommendationRating,
    relations={
        "recommendation ratings": "/recommendationratings",
        "recommendation": "/recommendations/{recommendationId}",
        "evaluator": "/users/evaluators/{evaluatorId}",
    },
)
RESOURCES = ALGORITHMS, ITEM_RATINGS, RECOMMENDATIONS, FEEDBACK
