"""Items, and the tags, types and attributes that describe them, with the links to those."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa

from equirec.service.errors import Refusal
from equirec.service.srh import messages, tables
from equirec.service.srh.messages import Record
from equirec.service.srh.resources.base import Key, Link, Pair, Resource, of_items, view
from equirec.service.srh.tables import item_tags, items, tags, take_ids
from equirec.service.srh.transaction import Transaction, free_key, require_writable
from equirec.service.store import tables as core
from equirec.service.store.deleting import delete_item

WITHDRAWN = (
    sa.select(items.c.id).join(core.items).where(core.items.c.available.is_(False)).correlate(None)
)
"""The items that /v1 marks as unavailable. Their ratings still count."""
_SPELT = sa.func.coalesce(core.items.c.spelling, items.c.item)


class Items(Resource):
    def lock(self, transaction: Transaction, *key: int) -> None:
        transaction.lock(self.find(transaction.connection, *key)["projectId"])

    def insert(self, transaction: Transaction, values: Record) -> Key:
        connection, project = transaction.connection, self._project_for(transaction, values)
        item_id, in_project = take_ids(connection, items), core.items.c.project == project.number
        item = free_key(connection, core.items.c.item, str(item_id), in_project)
        transaction.put(project, "items", [{"item": item, "name": values.pop("name")}])
        ids = {"id": item_id, "project": project.number, "item": item}
        return super().insert(transaction, values | ids)

    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        if values["project_id"] != old["projectId"]:
            raise Refusal("An item's project cannot change.")
        if old["typeItemId"] not in (None, values["type_item_id"]):
            raise Refusal(f"An item's type cannot change. Send typeItemId {old['typeItemId']}.")
        project = self._project_for(transaction, values)
        item = item_key(transaction.connection, old["id"], _SPELT)
        transaction.put(project, "items", [{"item": item, "name": values.pop("name")}])
        super().update(transaction, old, values)

    def delete(self, transaction: Transaction, old: Record) -> None:
        connection, project = transaction.connection, transaction.lock(old["projectId"])
        delete_item(connection, project.key, item_key(connection, old["id"]))

    def _project_for(self, transaction: Transaction, values: Record) -> sa.Row:
        require_writable(project := transaction.lock(values["project_id"]))
        if values["type_item_id"] is not None:
            ITEM_TYPES.find(transaction.connection, values["type_item_id"])
        return project


class Tags(Resource):
    def lock(self, transaction: Transaction, *key: int) -> None:
        transaction.lock_all()

    def update(self, transaction: Transaction, old: Record, values: Record) -> None:
        super().update(transaction, old, values)
        publish_tags(transaction, item_tags.c.tag_id == old["id"])

    def delete(self, transaction: Transaction, old: Record) -> None:
        publish_tags(transaction, item_tags.c.tag_id == old["id"], without=old["id"])
        super().delete(transaction, old)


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


def item_key(connection: sa.Connection, item_id: int, form: Any = items.c.item) -> str:
    """The item's id under /v1, as it is stored or in another `form`."""
    query = sa.select(form).select_from(items.join(core.items)).where(items.c.id == item_id)
    return connection.execute(query).scalar_one()


def publish_tags(
    transaction: Transaction, links: sa.ColumnElement[bool], without: int | None = None
) -> None:
    """Give the service the tags of each item with one of these links, less the tag `without`."""
    query = sa.select(items.c.project_id, _SPELT, *tags.c["id", "name"])
    query = query.select_from(items.join(core.items).join(item_tags).join(tags)).order_by(tags.c.id)
    chosen = sa.select(item_tags.c.item_id).where(links).correlate(None)
    names: dict[int, dict[str, list[str]]] = defaultdict(dict)
    found = transaction.connection.execute(query.where(items.c.id.in_(chosen)))
    for project_id, item, tag_id, name in found:
        names[project_id].setdefault(item, []).extend([] if tag_id == without else [name])
    for project_id, tagged in names.items():
        rows = [{"item": item, "tags": tag_names} for item, tag_names in tagged.items()]
        transaction.put(transaction.lock(project_id), "items", rows)


ITEMS = Items(
    noun="item",
    path="/itens",
    embedded="itens",
    table=items,
    view=view(
        items.join(core.items),
        *items.c["id", "description", "type_item_id", "project_id"],
        name=sa.func.coalesce(core.items.c.name, _SPELT),
    ),
    body=messages.Item,
    relations={
        "itens": "/itens",
        "project": "/projects/{projectId}",
        "attributes": "/itens/{id}/attributes",
        "tags": "/itens/{id}/tags",
        "recommendations": "/itens/{id}/recommendations",
        "typeitem": "/typeitens/{typeItemId}",
    },
    blockers=lambda item_id: of_items(items.c.id == item_id),
    hidden={"id": WITHDRAWN},
)
TAGS = Tags(
    noun="tag",
    path="/tags",
    embedded="tags",
    table=tags,
    view=view(tags),
    body=messages.Named,
    relations={"tags": "/tags"},
)
ITEM_TYPES = Resource(
    noun="item type",
    path="/typeitens",
    embedded="typeitems",
    table=tables.item_types,
    view=view(tables.item_types),
    body=messages.Named,
    relations={
        "typeitems": "/typeitens",
        "itens": "/typeitens/{id}/itens",
        "attributes": "/typeitens/{id}/attributes",
    },
    blockers=lambda type_id: {
        "items": items.select().filter_by(type_item_id=type_id),
        "links to attributes": tables.type_attributes.select().filter_by(type_item_id=type_id),
    },
)
ATTRIBUTES = Resource(
    noun="attribute",
    path="/attributes",
    embedded="attributes",
    table=tables.attributes,
    view=view(tables.attributes),
    body=messages.Attribute,
    relations={"attributes": "/attributes"},
    blockers=lambda key: {
        "links to item types": tables.type_attributes.select().filter_by(attribute_id=key)
    },
)
RESOURCES = ITEMS, TAGS, ITEM_TYPES, ATTRIBUTES
LINKS = (
    ItemTag(ITEMS, TAGS, item_tags, ("tags in item", "item", "tag")),
    ItemLink(ITEMS, ATTRIBUTES, tables.item_attributes, ("item attributes", "item", "attribute")),
    Link(
        ITEM_TYPES,
        ATTRIBUTES,
        tables.type_attributes,
        ("attributes in typeItem", "typeItem", "attribute"),
    ),
)
