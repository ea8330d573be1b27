"""What live fairness needs of a project's events, which are too many to read at each request."""

import polars as pl
import sqlalchemy as sa

from equirec.service.fairness.memory import Memory
from equirec.service.store.bulk import read_frame
from equirec.service.store.projects import Project
from equirec.service.store.reading import matching
from equirec.service.store.runs import Run
from equirec.service.store.tables import events, live_lists

_audiences = Memory[pl.DataFrame](size=len, most=5_000_000)


def events_beside_lists(connection: sa.Connection, project: Project) -> pl.DataFrame:
    """Those that came while a model was live; `is_first` if none of their pair came earlier."""
    earlier = events.alias()
    same_pair = (earlier.c[name] == events.c[name] for name in ("project", "user", "item"))
    is_first = ~sa.exists().where(*same_pair, earlier.c.version < events.c.version)
    same_write = (live_lists.c[name] == events.c[name] for name in ("project", "user", "version"))
    with_lists = sa.select(live_lists.c.user).where(matching(live_lists, project))
    columns = events.c["user", "item", "timestamp", "count", "version"]
    query = sa.select(*columns, is_first.label("is_first")).where(
        matching(events, project), events.c.user.in_(with_lists), sa.exists().where(*same_write)
    )
    return read_frame(connection, query).sort("user", "item", "timestamp")


def run_audiences(connection: sa.Connection, project: Project, run: Run) -> pl.DataFrame:
    """Each `item`'s number of `users`, in what remains of the events that the run saw."""
    seen = matching(events, project), events.c.version <= (run.data_version or 0)
    key = run.id, project.last_deletion  # Those events can only be deleted.
    pairs = sa.select(*events.c["user", "item"]).where(*seen).distinct().subquery()
    query = sa.select(pairs.c.item, sa.func.count().label("users")).group_by(pairs.c.item)
    return _audiences.recall(key, lambda: read_frame(connection, query))
