"""What stops a deletion in the protocol, also part of the way down a cascade."""

import sqlalchemy as sa

from equirec.service.srh import tables as t
from equirec.service.srh.resources.base import Condition

Found = dict[str, sa.Select]


def of_projects(which: Condition) -> Found:
    chosen = sa.select(t.projects.c.id).where(which)
    members = t.raters.select().where(t.raters.c.project_id.in_(chosen), t.raters.c.member)
    return {"members": members} | of_items(t.items.c.project_id.in_(chosen))


def of_items(which: Condition) -> Found:
    feedback = t.feedback.join(t.recommendations)
    feedback = feedback.join(t.items, t.items.c.id == t.recommendations.c.item_id)
    return {
        "links to tags": t.item_tags.join(t.items).select().where(which),
        "links to attributes": t.item_attributes.join(t.items).select().where(which),
        "recommendation ratings": feedback.select().where(which),
    }


def of_item_type(type_id: int) -> Found:
    return {
        "items": t.items.select().filter_by(type_item_id=type_id),
        "links to attributes": t.type_attributes.select().filter_by(type_item_id=type_id),
    }


def of_attribute(attribute_id: int) -> Found:
    return {"links to item types": t.type_attributes.select().filter_by(attribute_id=attribute_id)}


def of_algorithm(algorithm_id: int) -> Found:
    held = t.recommendations.c.id.between(t.matrices.c.first_id, t.matrices.c.last_id)
    query = t.matrices.select().filter_by(algorithm_id=algorithm_id).where(sa.exists().where(held))
    return {"recommendations": query}


def of_recommendation(recommendation_id: int) -> Found:
    return {"ratings": t.feedback.select().filter_by(recommendation_id=recommendation_id)}
