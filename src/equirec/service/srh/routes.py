"""Every route of the protocol, who may call it, and the operations that most of them share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from starlette.responses import Response

from equirec import __version__
from equirec.service.errors import Conflict, NotFound, Refusal
from equirec.service.srh import fairness, runs, tables
from equirec.service.srh.access import Call, Operation, authenticate, log_in
from equirec.service.srh.grid import items_of
from equirec.service.srh.messages import Record, bare, hal, one, page, parse
from equirec.service.srh.resources import accounts, catalogue, ratings
from equirec.service.srh.resources.accounts import ADMINS, EVALUATORS, PROJECTS
from equirec.service.srh.resources.base import Condition, Link, Pair, Resource
from equirec.service.srh.resources.catalogue import ITEM_TYPES, ITEMS, TAGS
from equirec.service.srh.resources.ratings import ITEM_RATINGS, RECOMMENDATIONS, in_matrices
from equirec.service.srh.tables import item_tags, items, matrices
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
            return page(records, total, paging)
        return hal(resource.embedded, records, total, paging, call.url())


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
    return one(body.model_dump(by_alias=True), urls, created=True)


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
    return one(record, urls, created=created)


def _sorting(resource: Resource, requests: list[str]) -> list[sa.ColumnElement[Any]]:
    """From values such as `name,desc`. What is not a field is ignored."""
    order: dict[str, sa.ColumnElement[Any]] = {}
    for names in (request.split(",") for request in requests):
        direction = sa.desc if names[-1].lower() == "desc" else sa.asc
        for name in names:
            if name in resource.view.c:
                order.setdefault(name, direction(resource.view.c[name]).nulls_last())
    return list(order.values())


class Route(NamedTuple):
    method: Literal["GET", "POST", "PUT", "DELETE"]
    path: str
    operation: Operation
    is_long: bool = False

    @property
    def name(self) -> str:
        return f"{self.method} {self.path}"


OPEN = {"POST /auth", "POST /admins/login", "POST /evaluators/login", "POST /users/evaluators"}
"""They need no token."""

RATE_LIMITED = OPEN | {"PUT /users/evaluators/{id}"}

FOR_RATING_CLIENTS = OPEN | {
    "POST /projects/{id}/evaluators",
    "GET /users/evaluators/{id}",
    "PUT /users/evaluators/{id}",
    "GET /projects/{id}/itens",
    "POST /itemratings",
    "GET /itemratings/evaluators/{id}",
    "GET /itens/{id}",
}
"""All that an API user who is no admin may call."""


def _health(call: Call) -> Response:
    """Checking the caller's token has just shown that the database answers."""
    return bare({"status": "UP", "components": {"db": {"status": "UP"}, "ping": {"status": "UP"}}})


def _info(call: Call) -> Response:
    about = {"name": "equirec", "description": "SRH's protocol on equirec", "version": __version__}
    return bare({"app": about})


def _collection(resource: Resource) -> Iterator[Route]:
    one = f"{resource.path}/{resource.member}"
    yield Route("GET", resource.path, Listing(resource))
    yield Route("GET", one, partial(read, resource))
    yield Route("DELETE", one, partial(delete, resource))
    if resource is not RECOMMENDATIONS:
        yield Route("POST", resource.path, partial(create, resource))
        yield Route("PUT", one, partial(replace, resource))


def _links(link: Link) -> Iterator[Route]:
    yield Route("GET", link.path, Listing(link.target, link.owner, link.of))
    yield Route("POST", link.path, partial(add_link, link))
    yield Route("GET", f"{link.path}/{{linkedId}}", partial(read_linked, link))
    yield Route("DELETE", f"{link.path}/{{linkedId}}", partial(remove_link, link))


def _by(resource: Resource, owner: Resource, field: str, **options: Any) -> Listing:
    """Those whose `field` is the owner's id."""
    return Listing(resource, owner, lambda key: resource.view.c[field] == key, **options)


def _among(
    resource: Resource, owner: Resource, field: str, ids: Callable[[int], sa.Select], **options: Any
) -> Listing:
    """Those whose `field` is one of the owner's `ids`."""
    return Listing(resource, owner, lambda key: resource.view.c[field].in_(ids(key)), **options)


def _for_each_item(resource: Resource, owned: Condition) -> Listing:
    """A project's tags or types, repeated for each item that has them."""
    return Listing(
        resource, PROJECTS, lambda key: owned & (items.c.project_id == key), (items.c.id,)
    )


def _tagged(tag_id: int) -> sa.Select:
    return sa.select(item_tags.c.item_id).filter_by(tag_id=tag_id)


def _tags_in(project_id: int) -> sa.Select:
    return sa.select(item_tags.c.tag_id).where(item_tags.c.item_id.in_(items_of(project_id)))


def _types_in(project_id: int) -> sa.Select:
    return sa.select(items.c.type_item_id).filter_by(project_id=project_id)


_LISTS = {
    "/users/admins/{id}/projects": _by(PROJECTS, ADMINS, "adminId"),
    "/users/evaluators/{id}/recommendations": _by(RECOMMENDATIONS, EVALUATORS, "evaluatorId"),
    "/projects/{id}/itens": _by(ITEMS, PROJECTS, "projectId"),
    "/projects/{id}/recommendations": _among(
        RECOMMENDATIONS, PROJECTS, "itemId", items_of, first_by=(RECOMMENDATIONS.view.c.itemId,)
    ),
    "/projects/{id}/itemratings": _among(ITEM_RATINGS, PROJECTS, "itemId", items_of),
    "/projects/{id}/tags": _for_each_item(
        TAGS, (item_tags.c.tag_id == TAGS.view.c.id) & (item_tags.c.item_id == items.c.id)
    ),
    "/projects/{id}/typeitens": _for_each_item(
        ITEM_TYPES, items.c.type_item_id == ITEM_TYPES.view.c.id
    ),
    "/itens/{id}/recommendations": _by(RECOMMENDATIONS, ITEMS, "itemId"),
    "/tags/projects/{id}": _among(TAGS, PROJECTS, "id", _tags_in),
    "/typeitens/projects/{id}": _among(ITEM_TYPES, PROJECTS, "id", _types_in),
    "/typeitens/{id}/itens": _by(ITEMS, ITEM_TYPES, "typeItemId"),
    "/itemratings/itens/{id}": _by(ITEM_RATINGS, ITEMS, "itemId", plain=True),
    "/itemratings/tags/{id}": _among(ITEM_RATINGS, TAGS, "itemId", _tagged, plain=True),
    "/itemratings/evaluators/{id}": _by(ITEM_RATINGS, EVALUATORS, "evaluatorId", plain=True),
    "/itemratings/projects/{id}": _among(ITEM_RATINGS, PROJECTS, "itemId", items_of, plain=True),
    "/recommendations/performances/{id}": Listing(
        RECOMMENDATIONS,
        ratings.ALGORITHMS,
        lambda key: in_matrices(matrices.c.algorithm_id == key),
        plain=True,
    ),
    "/recommendations/matrices/{id}": Listing(
        RECOMMENDATIONS, where=lambda key: in_matrices(matrices.c.id == key), plain=True
    ),
    "/recommendations/tags/{id}": _among(RECOMMENDATIONS, TAGS, "itemId", _tagged, plain=True),
}
_RESOURCES = *accounts.RESOURCES, *catalogue.RESOURCES, *ratings.RESOURCES
_LINKS = accounts.MEMBERS, *catalogue.LINKS

ROUTES = [
    Route("POST", "/auth", authenticate),
    Route("POST", "/admins/login", partial(log_in, tables.admins)),
    Route("POST", "/evaluators/login", partial(log_in, tables.evaluators)),
    Route("POST", "/recommendations", partial(runs.run_algorithm, 6), is_long=True),
    Route("POST", "/recommendations/async", partial(runs.run_algorithm, 4), is_long=True),
    Route("POST", "/recommendations/offline", runs.read_newest),
    Route("GET", "/rpols/{projectId}/{algorithmId}", fairness.polarisation, is_long=True),
    Route("GET", "/rindvs/{projectId}/{algorithmId}", fairness.individual_unfairness, is_long=True),
    Route("POST", "/rgrps/test", fairness.group_unfairness, is_long=True),
    Route("POST", "/rgrps/getx1", fairness.adjusted_matrix, is_long=True),
    *(Route("GET", path, listing) for path, listing in _LISTS.items()),
    *(route for resource in _RESOURCES for route in _collection(resource)),
    *(route for link in _LINKS for route in _links(link)),
]
MONITORING = [
    Route("GET", "/actuator/health", _health),
    Route("GET", "/actuator/info", _info),
]
