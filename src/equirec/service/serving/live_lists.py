"""The lists that users have at the moment when their events come, which those are judged by."""

from collections.abc import Iterable

import polars as pl

from equirec.api.rerank import Reranker
from equirec.service.core import Service
from equirec.service.live.membership import groups_of
from equirec.service.serving.answers import NO_NEWS, news_of
from equirec.service.store.database import to_json


def live_lists(service: Service, project_id: str, of_users: Iterable[str]) -> pl.DataFrame | None:
    """Rows for the table `live_lists`, one for each user; None while no model is live."""
    users = sorted(set(of_users))
    with service.reading(project_id) as (connection, project):
        if project.live_run is None or not users:
            return None
        live = service.live.current(connection, project)
        news = news_of(connection, live, users)
        groups = groups_of(connection, project, live.model, pl.DataFrame({"user": users}))
    assert isinstance(live.model, Reranker)
    now = (news.get(user, NO_NEWS) for user in users)
    lists = live.model.compare_lists(
        [(user, each.items or (), each.attributes) for user, each in zip(users, now, strict=True)]
    )
    texts = {variant: list(map(to_json, rows)) for variant, rows in lists.items()}
    return pl.DataFrame({"user": users, "run": live.run.id, "groups": groups, **texts})
