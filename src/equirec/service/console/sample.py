"""A sample as a project's data, with a later part kept back to judge the live model by."""

import time
from functools import cache
from itertools import compress

import numpy as np
import polars as pl

from equirec.data.events import EventTypes
from equirec.data.sample import play_tables, sample_tables
from equirec.measures.exposure import position_discounts
from equirec.service import answers
from equirec.service.core import Service
from equirec.service.data import frames, uploads
from equirec.service.errors import Conflict
from equirec.service.rows import ListQuery
from equirec.service.store.projects import Kind, ProjectKind
from equirec.service.store.reading import count_rows
from equirec.service.store.writing import put_rows

_FEEDBACK_SHARE = 0.1
_HISTORY_SECONDS = 8 * 7 * 86_400
_VISITS_A_DAY = 600
_LIKED, _OTHER = 0.8, 0.01
"""The chance of a click in a list's first place."""


def load_sample(service: Service, project_id: str) -> None:
    with service.writing(project_id, is_synthetic=True) as (connection, project):
        if any(count_rows(connection, project).values()):
            raise Conflict("The sample goes only into an empty project, so that it spoils no data.")
        loaded, _ = _tables(project.kind)
        if project.scale and not loaded["ratings"]["rating"].is_between(*project.scale).all():
            raise Conflict("The sample needs a project whose scale runs from 1 to 5.")
        for kind, table in loaded.items():
            rows = frames.from_file(kind, table)
            if kind == "events":
                rows = frames.with_effects(rows, EventTypes(), None)
            put_rows(connection, project, kind, frames.each_once(rows))


def awaits_feedback(service: Service, project_id: str) -> bool:
    """Whether the project holds the sample, and nothing else."""
    with service.reading(project_id) as (connection, project):
        if not project.is_synthetic:
            return False
        loaded, _ = _tables(project.kind)
        expected = {kind: len(loaded.get(kind, ())) for kind in project.tables}
        return count_rows(connection, project) == expected


def send_feedback(service: Service, project_id: str) -> None:
    if not awaits_feedback(service, project_id):
        raise Conflict("The sample's feedback goes only into a project that holds just the sample.")
    _, (kind, later) = _tables(service.project(project_id).kind)
    uploads.upload(service, project_id, kind, later)


def play_visits(service: Service, project_id: str) -> str | None:
    """A week of simulated visits, whose users mostly click on the plays that were kept back.

    Returns the id of any experiment that the visits fell under.
    """
    if not service.project(project_id).is_synthetic:
        raise Conflict("Simulated visits go only into a project that holds the sample.")
    loaded, (_, later) = _tables("interactions")
    liked, random = set(later["user", "item"].rows()), np.random.default_rng()
    query = ListQuery.model_validate({})
    for day in range(-7, 0):
        live, clicks = service.live_model(project_id), []
        moments = time.time() + 86_400 * (day + random.random(_VISITS_A_DAY))
        for user, at in zip(loaded["events"]["user"].sample(_VISITS_A_DAY), moments, strict=True):
            arm = live.arm_for(user)
            items = answers.recommend(arm, answers.NOTHING_RECENT, query.of(user)).items
            placement = random.choice(["home", "radio"]).item()
            service.recorder.record(arm, user, items, placement, at=at)
            chances = [_LIKED if (user, item) in liked else _OTHER for item in items]
            is_clicked = random.random(len(items)) < chances * position_discounts(len(items))
            for item in compress(items, is_clicked):
                clicks.append({"user": user, "item": item, "timestamp": float(at)})
        service.recorder.flush(project_id)
        uploads.upload(service, project_id, "events", clicks)
    return live.experiment.id if live.experiment else None


@cache
def _tables(kind: ProjectKind) -> tuple[dict[Kind, pl.DataFrame], tuple[Kind, pl.DataFrame]]:
    """What is loaded, and what is kept back."""
    tables = sample_tables() if kind == "ratings" else play_tables()
    members: dict[Kind, pl.DataFrame] = {"users": tables["users"], "items": tables["items"]}
    if kind == "interactions":
        history = tables["history"]
        ago = np.random.default_rng(0).integers(_HISTORY_SECONDS, size=len(history))
        history = history.with_columns(timestamp=int(time.time()) - ago)
        return {"events": history, **members}, ("events", tables["feedback"])
    is_late = pl.col("timestamp") > pl.col("timestamp").quantile(1 - _FEEDBACK_SHARE)
    ratings = tables["ratings"]
    return {"ratings": ratings.remove(is_late), **members}, ("feedback", ratings.filter(is_late))
