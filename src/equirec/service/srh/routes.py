"""Every route of the protocol, and who may call it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from equirec.service.srh import logins, monitoring, operations, tables
from equirec.service.srh.call import Operation
from equirec.service.srh.operations import Listing
from equirec.service.srh.resources.accounts import ADMINS, API_USERS, EVALUATORS
from equirec.service.srh.resources.base import Condition, Resource
from equirec.service.srh.resources.catalogue import ATTRIBUTES, ITEM_TYPES, ITEMS, TAGS
from equirec.service.srh.resources.links import (
    ITEM_ATTRIBUTES,
    ITEM_TAGS,
    MEMBERS,
    TYPE_ATTRIBUTES,
    Link,
)
from equirec.service.srh.resources.projects import PROJECTS
from equirec.service.srh.resources.ratings import ITEM_RATINGS
from equirec.service.srh.resources.recommendations import (
    ALGORITHMS,
    FEEDBACK,
    RECOMMENDATIONS,
    in_matrices,
)
from equirec.service.srh.runs import fairness, recommending
from equirec.service.srh.runs.grid import items_of
from equirec.service.srh.tables import item_tags, items, matrices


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


def _collection(resource: Resource) -> Iterator[Route]:
    one = f"{resource.path}/{resource.member}"
    yield Route("GET", resource.path, Listing(resource))
    yield Route("GET", one, partial(operations.read, resource))
    yield Route("DELETE", one, partial(operations.delete, resource))
    if resource is not RECOMMENDATIONS:
        yield Route("POST", resource.path, partial(operations.create, resource))
        yield Route("PUT", one, partial(operations.replace, resource))


def _links(link: Link) -> Iterator[Route]:
    yield Route("GET", link.path, Listing(link.target, link.owner, link.of))
    yield Route("POST", link.path, partial(operations.add_link, link))
    yield Route("GET", f"{link.path}/{{linkedId}}", partial(operations.read_linked, link))
    yield Route("DELETE", f"{link.path}/{{linkedId}}", partial(operations.remove_link, link))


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
        ALGORITHMS,
        lambda key: in_matrices(matrices.c.algorithm_id == key),
        plain=True,
    ),
    "/recommendations/matrices/{id}": Listing(
        RECOMMENDATIONS, where=lambda key: in_matrices(matrices.c.id == key), plain=True
    ),
    "/recommendations/tags/{id}": _among(RECOMMENDATIONS, TAGS, "itemId", _tagged, plain=True),
}
_RESOURCES = (
    *(API_USERS, ADMINS, EVALUATORS, PROJECTS, ITEMS, TAGS, ITEM_TYPES, ATTRIBUTES, ALGORITHMS),
    *(ITEM_RATINGS, RECOMMENDATIONS, FEEDBACK),
)
_LINKS = MEMBERS, ITEM_TAGS, ITEM_ATTRIBUTES, TYPE_ATTRIBUTES

ROUTES = [
    Route("POST", "/auth", logins.authenticate),
    Route("POST", "/admins/login", partial(logins.log_in, tables.admins)),
    Route("POST", "/evaluators/login", partial(logins.log_in, tables.evaluators)),
    Route("POST", "/recommendations", partial(recommending.run_algorithm, 6), is_long=True),
    Route("POST", "/recommendations/async", partial(recommending.run_algorithm, 4), is_long=True),
    Route("POST", "/recommendations/offline", recommending.read_newest),
    Route("GET", "/rpols/{projectId}/{algorithmId}", fairness.polarisation, is_long=True),
    Route("GET", "/rindvs/{projectId}/{algorithmId}", fairness.individual_unfairness, is_long=True),
    Route("POST", "/rgrps/test", fairness.group_unfairness, is_long=True),
    Route("POST", "/rgrps/getx1", fairness.adjusted_matrix, is_long=True),
    *(Route("GET", path, listing) for path, listing in _LISTS.items()),
    *(route for resource in _RESOURCES for route in _collection(resource)),
    *(route for link in _LINKS for route in _links(link)),
]
MONITORING = [
    Route("GET", "/actuator/health", monitoring.health),
    Route("GET", "/actuator/info", monitoring.info),
]
