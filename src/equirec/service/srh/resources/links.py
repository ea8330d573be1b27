"""Links between two records: memberships, and the tags and attributes of items and types."""

from dataclasses import dataclass
from functools import cached_property

import sqlalchemy as sa
from pydantic import create_model

from equirec.service.srh import tables
from equirec.service.srh.messages import Body, Id
from equirec.service.srh.resources.accounts import EVALUATORS, PROJECTS
from equirec.service.srh.resources.base import Condition, Resource
from equirec.service.srh.resources.catalogue import (
    ATTRIBUTES,
    ITEM_TYPES,
    ITEMS,
    TAGS,
    publish_tags,
)
from equirec.service.srh.transaction import Transaction, free_key, require_open, require_writable
from equirec.service.store import tables as core

Pair = dict[str, int]
"""The ids of a link's owner and of its target, by the columns that hold them."""


@dataclass(frozen=True, eq=False)
class Link:
    owner: Resource
    target: Resource
    table: sa.Table
    relations: tuple[str, str, str]
    """The names of the links to the owner's list, to the owner and to the target."""

    @property
    def columns(self) -> list[str]:
        return self.table.primary_key.columns.keys()

    @property
    def path(self) -> str:
        return f"{self.owner.path}/{{id}}/{self.target.embedded}"

    @cached_property
    def body(self) -> type[Body]:
        return create_model("Link", __base__=Body, **dict.fromkeys(self.columns, Id))  # type: ignore[call-overload]

    def targets(self, owner_id: int) -> sa.Select:
        owner, target = self.table.primary_key
        return sa.select(target).where(owner == owner_id)

    def of(self, owner_id: int) -> Condition:
        """Picks the owner's targets from their view."""
        return self.target.view.c.id.in_(self.targets(owner_id))

    def holds(self, connection: sa.Connection, pair: Pair) -> bool:
        linked = self.targets(pair[self.columns[0]]).filter_by(**pair)
        return connection.scalar(linked) is not None

    def add(self, transaction: Transaction, pair: Pair) -> None:
        transaction.connection.execute(self.table.insert().values(pair))

    def remove(self, transaction: Transaction, pair: Pair) -> None:
        transaction.connection.execute(self.table.delete().filter_by(**pair))


class ItemLink(Link):
    def add(self, transaction: Transaction, pair: Pair) -> None:
        self._require_writable(transaction, pair)
        super().add(transaction, pair)

    def remove(self, transaction: Transaction, pair: Pair) -> None:
        self._require_writable(transaction, pair)
        super().remove(transaction, pair)

    def _require_writable(self, transaction: Transaction, pair: Pair) -> None:
        item = ITEMS.find(transaction.connection, pair["item_id"])
        require_writable(transaction.lock(item["projectId"]))


class ItemTag(ItemLink):
    def add(self, transaction: Transaction, pair: Pair) -> None:
        super().add(transaction, pair)
        publish_tags(transaction, self.table.c.item_id == pair["item_id"])

    def remove(self, transaction: Transaction, pair: Pair) -> None:
        publish_tags(transaction, self.table.c.item_id == pair["item_id"], without=pair["tag_id"])
        super().remove(transaction, pair)


class Membership(Link):
    def targets(self, owner_id: int) -> sa.Select:
        return super().targets(owner_id).where(self.table.c.member)

    def add(self, transaction: Transaction, pair: Pair) -> None:
        connection, project = transaction.connection, transaction.lock(pair["project_id"])
        require_open(project)
        if connection.execute(self.table.update().filter_by(**pair).values(member=True)).rowcount:
            return
        user = str(pair["evaluator_id"])
        if not _claim(connection, project, user):
            user = free_key(
                connection, core.users.c.user, user, core.users.c.project == project.number
            )
        transaction.put(project, "users", [{"user": user}])
        rater = {"project": project.number, "user": user, "member": True}
        connection.execute(self.table.insert().values(pair | rater))

    def remove(self, transaction: Transaction, pair: Pair) -> None:
        transaction.connection.execute(self.table.update().filter_by(**pair).values(member=False))


def _claim(connection: sa.Connection, project: sa.Row, user: str) -> bool:
    """Take over a /v1 user who has attributes alone: they were uploaded for this evaluator.

    One who has rated anything is a person in their own right, such as from an earlier system.
    """
    own = {"project": project.number, "user": user}
    scored = (table.select().filter_by(**own).exists() for table in (core.ratings, core.feedback))
    stand_in = tables.evaluators.delete().filter_by(**own).where(~sa.or_(*scored))
    return bool(connection.execute(stand_in).rowcount)


MEMBERS = Membership(
    PROJECTS, EVALUATORS, tables.raters, ("recommenders in project", "project", "recommender")
)
ITEM_TAGS = ItemTag(ITEMS, TAGS, tables.item_tags, ("tags in item", "item", "tag"))
ITEM_ATTRIBUTES = ItemLink(
    ITEMS, ATTRIBUTES, tables.item_attributes, ("item attributes", "item", "attribute")
)
TYPE_ATTRIBUTES = Link(
    ITEM_TYPES,
    ATTRIBUTES,
    tables.type_attributes,
    ("attributes in typeItem", "typeItem", "attribute"),
)
