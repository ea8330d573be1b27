"""The lists that users have at the moment when their events come, which those are judged by."""

from collections.abc import Iterable

import polars as pl

from equirec.model.top_n.reranker import Reranker
from equirec.service.core import Service
from equirec.service.live.membership import groups_of
from equirec.service.serving.answers import NO_NEWS, news_of, view_of
from equirec.service.store.database import to_json

_VARIANTS = {"fair": True, "base": False}
_FEW_USERS = 50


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
    n = live.model.options.n
    lists: dict[str, dict[str, list[str]]] = {variant: {} for variant in _VARIANTS}

    # Those whom the model knows as they are can be served together, which is far quicker.
    together = [u for u in users if not news.get(u, NO_NEWS).items and live.model.knows(u)]
    together = together if len(together) > _FEW_USERS else []
    for variant, fair in _VARIANTS.items() if together else ():
        table = live.model.recommend(together, n, fair=fair)
        lists[variant] = dict(table.group_by("user").agg("item").iter_rows())
    for user in set(users).difference(together):
        view = view_of(live, user, news.get(user, NO_NEWS))
        for variant, fair in _VARIANTS.items():
            lists[variant][user] = [each.item for each in view.recommend(n, fair=fair)]
    texts = {v: [to_json(lists[v].get(user, [])) for user in users] for v in _VARIANTS}
    return pl.DataFrame({"user": users, "run": live.run.id, "groups": groups, **texts})
