"""The sample as a project's data, with some ratings kept back to be sent as feedback."""

from functools import cache

import polars as pl

from equirec.data.sample import sample_tables
from equirec.errors import InputError
from equirec.service import uploads
from equirec.service.core import Service
from equirec.service.errors import Conflict
from equirec.service.store.projects import get_project
from equirec.service.store.reading import Kind, count_rows

_FEEDBACK_SHARE = 0.1
# Ratings first: they are what a project's scale can refuse.
_LOADED: tuple[Kind, ...] = ("ratings", "users", "items")


def load_sample(service: Service, project_id: str) -> None:
    if any(_counts(service, project_id).values()):
        raise Conflict("The sample goes only into an empty project, so that it spoils no data.")
    try:
        for kind in _LOADED:
            uploads.upload(service, project_id, kind, _tables()[kind])
    except InputError:
        raise Conflict("The sample needs a project whose scale runs from 1 to 5.") from None


def awaits_feedback(service: Service, project_id: str) -> bool:
    """Whether the project holds the sample, and nothing else."""
    loaded = {kind: len(_tables()[kind]) for kind in _LOADED}
    return _counts(service, project_id) == loaded | {"feedback": 0}


def send_feedback(service: Service, project_id: str) -> None:
    if not awaits_feedback(service, project_id):
        raise Conflict("The sample's feedback goes only into a project that holds just the sample.")
    uploads.upload(service, project_id, "feedback", _tables()["feedback"])


def _counts(service: Service, project_id: str) -> dict[str, int]:
    with service.database.read() as connection:
        return count_rows(connection, get_project(connection, project_id))


@cache
def _tables() -> dict[str, pl.DataFrame]:
    tables = sample_tables()
    is_late = pl.col("timestamp") > pl.col("timestamp").quantile(1 - _FEEDBACK_SHARE)
    ratings = tables["ratings"]
    return tables | {"ratings": ratings.remove(is_late), "feedback": ratings.filter(is_late)}
