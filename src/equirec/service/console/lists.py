"""Any list, before and after the adjustment."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Response

from equirec.data.attributes import fold
from equirec.pipeline.typed_rules import FORMS, parse_rule
from equirec.service import answers
from equirec.service.console.visit import Reader, Visit
from equirec.service.errors import NotFound
from equirec.service.live_models import LiveModel
from equirec.service.rows import ListRequest
from equirec.service.store.histories import histories
from equirec.service.store.ids import stored_id
from equirec.service.store.reading import get_row, list_rows

_SUGGESTED = 8

router = APIRouter(prefix="/console/projects/{project}")


@router.get("/lists")
def show_lists(visit: Reader) -> Response:
    """A `read` key gets the served list alone: anything else could give away the user's group."""
    context: dict[str, Any] = dict.fromkeys(("after", "before", "profile", "suggested"))
    is_live = visit.project.live_run is not None
    if is_live and visit.holds("write"):
        context["suggested"] = _some_users(visit)
    if is_live and visit.sent:
        with visit.keeping_refusal():
            rules = {name: parse_rule(name, visit.several(name)) for name in FORMS}
            several = {name: visit.several(name) for name in ("session", "like", "tag")}
            asked = visit.parse(ListRequest, **rules, **several, explain=True)
            live = visit.service.live_model(visit.project_id).arm_for(asked.user)
            recent = answers.read_recent(visit.service, live, asked.user)
            fair = visit.holds("write") or None
            context["after"] = answers.recommend(live, recent, asked, fair)
            context["providers"] = _providers(live)
            if visit.holds("write"):
                context["before"] = answers.recommend(live, recent, asked, fair=False)
                context["profile"] = asked.user and _profile(visit, asked.user)
    return visit.show("lists", is_live=is_live, **context)


def _providers(live: LiveModel) -> Callable[[str], list[str]]:
    """Each item's value in the run's columns of providers."""
    catalogue, given = live.model.trained.catalogue, getattr(live.model.options, "providers", None)
    names = {*map(fold, [given] if isinstance(given, str) else given or ())}
    columns = [column for name, column in catalogue.attributes.items() if fold(name) in names]
    return lambda item: [
        value for column in columns if (value := column[catalogue.item_positions[stored_id(item)]])
    ]


def _some_users(visit: Visit) -> list[str]:
    with visit.reading() as (connection, project):
        return [row["user"] for row in list_rows(connection, project, "users", _SUGGESTED).data]


def _profile(visit: Visit, user: str) -> dict[str, Any] | None:
    with visit.reading() as (connection, project), suppress(NotFound):
        row = get_row(connection, project, "users", user=user)
        (history,) = histories(connection, project, [stored_id(user)]).values()
        return row | {"ratings": len(history.items)}
    return None
