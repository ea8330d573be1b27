"""A kind of record. As it stands it is a plain table; others override how they are written."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa
from pydantic.alias_generators import to_camel

from equirec.service.errors import Conflict, NotFound
from equirec.service.srh import tables as t
from equirec.service.srh.access import Call
from equirec.service.srh.messages import Body, Record
from equirec.service.srh.transaction import Transaction

Key = tuple[int, ...]
Condition = sa.ColumnElement[bool]
Blockers = Callable[[int], Mapping[str, sa.Select]]
"""For a record's id: what stands in the way of deleting it, and the query that finds any."""


def view(source: Any, *columns: Any, **computed: Any) -> sa.Subquery:
    """Rows with the fields of a reply."""
    named = {column.name: column for column in columns} | computed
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
            column = self.table.c[name]
            if column.unique and connection.scalar(
                sa.exists().where(column == value, *others).select()
            ):
                raise Conflict(self.taken or f"Another {self.noun} has this {to_camel(name)}.")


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
