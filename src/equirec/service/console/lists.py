"""One user's list, before and after the adjustment."""

from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel

from equirec.service import answers
from equirec.service.console.visit import Reader, Visit
from equirec.service.errors import NotFound
from equirec.service.rows import Label, ListQuery
from equirec.service.store.histories import histories
from equirec.service.store.ids import stored_id
from equirec.service.store.reading import get_row, list_rows

_SUGGESTED = 8

router = APIRouter(prefix="/console/projects/{project}")


class _Asked(BaseModel):
    user: Label


@router.get("/lists")
def show_lists(visit: Reader) -> Response:
    """A `read` key gets the fair list alone: anything else could give away the user's group."""
    context: dict[str, Any] = dict.fromkeys(("after", "before", "profile", "suggested"))
    is_live = visit.project.live_run is not None
    if is_live and visit.holds("write"):
        context["suggested"] = _some_users(visit)
    if is_live and "user" in visit.fields:
        with visit.keeping_refusal():
            user, query = visit.parse(_Asked).user, visit.parse(ListQuery)
            live = visit.service.live_model(visit.project_id)
            asked = live, user, answers.read_recent(visit.service, live, user), query
            context["after"] = answers.recommend(*asked, fair=True)
            if visit.holds("write"):
                context["before"] = answers.recommend(*asked, fair=False)
                context["profile"] = _profile(visit, user)
    return visit.show("lists", is_live=is_live, **context)


def _some_users(visit: Visit) -> list[str]:
    with visit.reading() as (connection, project):
        return [row["user"] for row in list_rows(connection, project, "users", _SUGGESTED).data]


def _profile(visit: Visit, user: str) -> dict[str, Any] | None:
    with visit.reading() as (connection, project), suppress(NotFound):
        row = get_row(connection, project, "users", user=user)
        (history,) = histories(connection, project, [stored_id(user)]).values()
        return row | {"ratings": len(history.items)}
    return None
