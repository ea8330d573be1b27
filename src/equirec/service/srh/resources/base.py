"""A kind of record, and a link between two. Others override how these plain tables are written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from pydantic import create_model
from pydantic.alias_generators import to_camel

from equirec.service.errors import Conflict, NotFound
from equirec.service.srh import tables as t
from equirec.service.srh.access import Call
from equirec.service.srh.messages import Body, Id, Record
from equirec.service.srh.transaction import Transaction

Key = tuple[int, ...]
Pair = dict[str, int]
"""The ids of a link's owner and of its target, by the columns that hold them."""
Condition = sa.ColumnElement[bool]
Blockers = Callable[[int], Mapping[str, sa.Select]]
"""For a record's id: what stands in the way of deleting it, and the query that finds any."""


def view(source: Any, *columns: Any, **computed: Any) -> sa.Subquery:
    """Rows with the fields of a reply: these columns, or else all of the table's."""
    named = {column.name: column for column in columns or source.c} | computed
    labelled = (column.label(to_camel(name)) for name, column in named.items())
    return sa.select(*labelled).select_from(source).subquery()


@dataclass(frozen=True, eq=False, kw_only=True)
class Resource:
    noun: str
    path: str
    embedded: str
    """The key of a list of them."""
    table: sa.Table
    view: sa.Subquery
    body: type[Body] = Body
    relations: Mapping[str, str]
    """The path of each link, with fields in braces. A link is left out if its field is null."""
    key: tuple[str, ...] = ("id",)
    member: str = "{id}"
    """Where one is, below `path`."""
    blockers: Blockers = field(default=lambda _: {})
    hidden: Mapping[str, sa.Select] = field(default_factory=dict)
    """Lists leave out the records whose field has one of these values."""
    taken: str = ""
    """What to say of a duplicate, where the default would not do."""

    def find(self, connection: sa.Connection, *key: int) -> Record:
        wanted = (self.view.c[name] == value for name, value in zip(self.key, key, strict=True))
        row = connection.execute(self.view.select().where(*wanted)).mappings().first()
        if row is None:
            place = ", ".join(map("{} {}".format, self.key, key))
            raise NotFound(f"There is no {self.noun} with {place}.")
        return self.show(dict(row))

    def show(self, row: Record) -> Record:
        return row

    def links(self, connection: sa.Connection, record: Record) -> dict[str, list[str]]:
        paths = {"self": f"{self.path}/{self.member}", **self.relations}
        filled = {relation: path.format_map(record) for relation, path in paths.items()}
        return {relation: [path] for relation, path in filled.items() if "/None" not in path}

    def prepare(self, call: Call, values: Record, *key: int) -> Record:
        """Slow work on a body, done before the transaction. A new record has no `key`."""
        return values

    def lock(self, transaction: Transaction, *key: int) -> None:
        """Wait for whoever else may be changing this record, or the projects that it is in."""
        held = self.table.select().where(self.table.c.id == key[0]).with_for_update()
        transaction.connection.execute(held)

    def insert(self, transaction: Transaction, values: Record) -> Key:
        self._require_unique(transaction.connection, values)
        added = self.table.insert().values(values).returning(self.table.c.id)
        return (transaction.connection.execute(added).scalar_one(),)

    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        self._require_unique(transaction.connection, values, self.table.c.id != old["id"])
        transaction.connection.execute(self.table.update().filter_by(id=old["id"]).values(values))

    def delete(self, transaction: Transaction, old: Record) -> None:
        transaction.connection.execute(self.table.delete().filter_by(id=old["id"]))

    def require_unblocked(self, connection: sa.Connection, record_id: int) -> None:
        for obstacle, query in self.blockers(record_id).items():
            if connection.scalar(sa.select(query.exists())):
                raise Conflict(f"This {self.noun} still has {obstacle}. Remove those first.")

    def _require_unique(
        self, connection: sa.Connection, values: Record, *others: Condition
    ) -> None:
        for name, value in values.items():
            same = sa.exists().where(self.table.c[name] == value, *others)
            if self.table.c[name].unique and connection.scalar(same.select()):
                raise Conflict(self.taken or f"Another {self.noun} has this {to_camel(name)}.")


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


def of_projects(which: Condition) -> dict[str, sa.Select]:
    chosen = sa.select(t.projects.c.id).where(which)
    members = t.raters.select().where(t.raters.c.project_id.in_(chosen), t.raters.c.member)
    return {"members": members} | of_items(t.items.c.project_id.in_(chosen))


def of_items(which: Condition) -> dict[str, sa.Select]:
    feedback = t.feedback.join(t.recommendations)
    feedback = feedback.join(t.items, t.items.c.id == t.recommendations.c.item_id)
    return {
        "links to tags": t.item_tags.join(t.items).select().where(which),
        "links to attributes": t.item_attributes.join(t.items).select().where(which),
        "recommendation ratings": feedback.select().where(which),
    }
