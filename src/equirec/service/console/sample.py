"""The sample as a project's data, with some ratings kept back to be sent as feedback."""

from functools import cache

import polars as pl

from equirec.data.sample import sample_tables
from equirec.service import frames, uploads
from equirec.service.core import Service
from equirec.service.errors import Conflict
from equirec.service.store.projects import lock_project
from equirec.service.store.reading import Kind, count_rows
from equirec.service.store.writing import put_rows

_FEEDBACK_SHARE = 0.1
_LOADED: tuple[Kind, ...] = ("ratings", "users", "items")


def load_sample(service: Service, project_id: str) -> None:
    rows = {kind: frames.from_file(kind, _tables()[kind]) for kind in _LOADED}
    with service.database.write() as connection:
        project = lock_project(connection, project_id, synthetic=True)
        if any(count_rows(connection, project).values()):
            raise Conflict("The sample goes only into an empty project, so that it spoils no data.")
        if project.scale and not rows["ratings"]["rating"].is_between(*project.scale).all():
            raise Conflict("The sample needs a project whose scale runs from 1 to 5.")
        for kind, frame in rows.items():
            put_rows(connection, project_id, kind, frame)


def awaits_feedback(service: Service, project_id: str) -> bool:
    """Whether the project holds the sample, and nothing else."""
    loaded = {kind: len(_tables()[kind]) for kind in _LOADED} | {"feedback": 0}
    with service.reading(project_id) as (connection, project):
        return bool(project.synthetic) and count_rows(connection, project) == loaded


def send_feedback(service: Service, project_id: str) -> None:
    if not awaits_feedback(service, project_id):
        raise Conflict("The sample's feedback goes only into a project that holds just the sample.")
    uploads.upload(service, project_id, "feedback", _tables()["feedback"])


@cache
def _tables() -> dict[str, pl.DataFrame]:
    tables = sample_tables()
    is_late = pl.col("timestamp") > pl.col("timestamp").quantile(1 - _FEEDBACK_SHARE)
    ratings = tables["ratings"]
    return tables | {"ratings": ratings.remove(is_late), "feedback": ratings.filter(is_late)}
