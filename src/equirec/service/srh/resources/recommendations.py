"""Algorithms, the recommendations that runs store, and the feedback on those."""

import sqlalchemy as sa

from equirec.service.errors import Refusal
from equirec.service.srh import bodies
from equirec.service.srh.envelopes import Record
from equirec.service.srh.resources import blockers
from equirec.service.srh.resources.base import Key, Resource, view
from equirec.service.srh.resources.catalogue import ITEMS, WITHDRAWN
from equirec.service.srh.resources.ratings import locate, put_score
from equirec.service.srh.tables import algorithms, feedback, matrices, recommendations
from equirec.service.srh.transaction import Transaction
from equirec.service.store import tables as core
from equirec.service.store.deleting import delete_rating

_SERVED = sa.select(
    matrices.c.run,
    recommendations.c.weight.label("prediction"),
    *recommendations.c["base", "groups"],
    sa.true().label("unseen"),
).where(matrices.c.id == recommendations.c.matrix_id, matrices.c.run.is_not(None))
"""Of a recommendation that a run under /v1 made: what its feedback is judged by."""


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
        recommendation = RECOMMENDATIONS.find(connection, rated)
        if recommendation["evaluatorId"] != values["evaluator_id"]:
            raise Refusal(f"Recommendation {rated} was made for another evaluator.")
        project, pair = locate(
            transaction, recommendation["itemId"], values["evaluator_id"], to_rate=True
        )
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
    return RECOMMENDATIONS.view.c.id.between(first, last) & RECOMMENDATIONS.view.c.matrixId.in_(
        chosen
    )


ALGORITHMS = Resource(
    noun="algorithm",
    path="/algorithms",
    embedded="algorithms",
    table=algorithms,
    view=view(algorithms, *algorithms.c),
    body=bodies.Algorithm,
    relations={"algoritms": "/algorithms"},  # The protocol's spelling.
    blockers=blockers.of_algorithm,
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
    blockers=blockers.of_recommendation,
    hidden={"itemId": WITHDRAWN},
)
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
    body=bodies.RecommendationRating,
    relations={
        "recommendation ratings": "/recommendationratings",
        "recommendation": "/recommendations/{recommendationId}",
        "evaluator": "/users/evaluators/{evaluatorId}",
    },
)
