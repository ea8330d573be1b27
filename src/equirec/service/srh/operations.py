"""The operations that most routes share, each written once for any resource or link."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from starlette.responses import Response

from equirec.service.errors import Conflict, NotFound, Refusal
from equirec.service.srh import envelopes
from equirec.service.srh.bodies import parse
from equirec.service.srh.call import Call
from equirec.service.srh.envelopes import Record
from equirec.service.srh.resources.base import Condition, Resource
from equirec.service.srh.resources.links import Link, Pair
from equirec.service.srh.transaction import Transaction, writing
from equirec.service.store.paging import count


@dataclass(frozen=True)
class Listing:
    """A page of the records that `where` picks for the id in the path, which names an `owner`."""

    resource: Resource
    owner: Resource | None = None
    where: Callable[[int], Condition] | None = None
    first_by: tuple[sa.ColumnElement[Any], ...] = ()
    """Orders the list ahead of the records' own key."""
    plain: bool = False
    """A Page, where the others are Hal."""

    def __call__(self, call: Call) -> Response:
        resource, paging = self.resource, call.paging
        shown = (resource.view.c[name].not_in(ids) for name, ids in resource.hidden.items())
        query = resource.view.select().where(*shown)
        order: list[sa.ColumnElement[Any]] = [resource.view.c[name] for name in resource.key]
        if self.where is None:
            order = [*_sorting(resource, paging.sort), *order]
        else:
            query = query.where(self.where(*call.ids))
        with call.service.database.read() as connection:
            if self.owner:
                self.owner.find(connection, *call.ids)
            total = count(connection, query)
            if self.where:
                paging.require_within(total)
            query = query.order_by(*self.first_by, *order)
            rows = connection.execute(query.limit(paging.size).offset(min(paging.offset, total)))
            records = [resource.show(dict(row)) for row in rows.mappings()]
        if self.plain:
            return envelopes.page(records, total, paging)
        return envelopes.hal(resource.embedded, records, total, paging, call.url())


def read(resource: Resource, call: Call) -> Response:
    with call.service.database.read() as connection:
        return _one(resource, call, connection, call.ids)


def create(resource: Resource, call: Call) -> Response:
    values = resource.prepare(call, parse(resource.body, call.content).model_dump())
    with writing(call.service) as transaction:
        key = resource.insert(transaction, values)
        return _one(resource, call, transaction.connection, key, created=True)


def replace(resource: Resource, call: Call) -> Response:
    key = call.ids
    values = resource.prepare(call, parse(resource.body, call.content).model_dump(), *key)
    with writing(call.service) as transaction:
        resource.update(transaction, _locked(resource, transaction, *key), values)
        return _one(resource, call, transaction.connection, key)


def delete(resource: Resource, call: Call) -> Response:
    key = call.ids
    with writing(call.service) as transaction:
        old = _locked(resource, transaction, *key)
        resource.require_unblocked(transaction.connection, key[0])
        resource.delete(transaction, old)
    return Response(status_code=204)


def read_linked(link: Link, call: Call) -> Response:
    with call.service.database.read() as connection:
        _require_linked(link, connection, call.ids)
        return _one(link.target, call, connection, call.ids[1:])


def add_link(link: Link, call: Call) -> Response:
    (path_id,), body = call.ids, parse(link.body, call.content)
    owner_id, target_id = (pair := body.model_dump()).values()
    with writing(call.service) as transaction:
        _locked(link.owner, transaction, path_id)
        if owner_id != path_id:
            raise Refusal(f"The body names another {link.owner.noun} than the path.")
        link.target.find(transaction.connection, target_id)
        if link.holds(transaction.connection, pair):
            raise Conflict(f"This {link.owner.noun} has that {link.target.noun} already.")
        link.add(transaction, pair)
    listed = link.path.format(id=owner_id)
    paths = listed, f"{link.owner.path}/{owner_id}", f"{link.target.path}/{target_id}"
    links = {"self": f"{listed}/{target_id}"} | dict(zip(link.relations, paths, strict=True))
    urls = {relation: [call.url(path)] for relation, path in links.items()}
    return envelopes.one(body.model_dump(by_alias=True), urls, created=True)


def remove_link(link: Link, call: Call) -> Response:
    ids = call.ids
    with writing(call.service) as transaction:
        link.owner.lock(transaction, ids[0])
        link.remove(transaction, _require_linked(link, transaction.connection, ids))
    return Response(status_code=204)


def _locked(resource: Resource, transaction: Transaction, *key: int) -> Record:
    resource.lock(transaction, *key)
    return resource.find(transaction.connection, *key)


def _require_linked(link: Link, connection: sa.Connection, ids: tuple[int, ...]) -> Pair:
    pair = dict(zip(link.columns, ids, strict=True))
    if not link.holds(connection, pair):
        raise NotFound(f"No {link.owner.noun} {ids[0]} has the {link.target.noun} {ids[1]}.")
    return pair


def _one(
    resource: Resource,
    call: Call,
    connection: sa.Connection,
    key: tuple[int, ...],
    *,
    created: bool = False,
) -> Response:
    record = resource.find(connection, *key)
    links = resource.links(connection, record)
    urls = {relation: [call.url(path) for path in paths] for relation, paths in links.items()}
    return envelopes.one(record, urls, created=created)


def _sorting(resource: Resource, requests: list[str]) -> list[sa.ColumnElement[Any]]:
    """From values such as `name,desc`. What is not a field is ignored."""
    order: dict[str, sa.ColumnElement[Any]] = {}
    for names in (request.split(",") for request in requests):
        direction = sa.desc if names[-1].lower() == "desc" else sa.asc
        for name in names:
            if name in resource.view.c:
                order.setdefault(name, direction(resource.view.c[name]).nulls_last())
    return list(order.values())
