"""Fairness in service: the predictions that were live, against the feedback that then came."""

from contextlib import suppress
from datetime import date
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from equirec.data.dataset import Dataset
from equirec.data.ids import positions
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.evaluation.errors import Errors, compare
from equirec.evaluation.figures import plain
from equirec.groups.forming import Groups, form_groups
from equirec.groups.specs import ColumnRule
from equirec.options import RunOptions
from equirec.service.core import Service
from equirec.service.errors import invalid_field
from equirec.service.settings import MAX_ID
from equirec.service.snapshot import read_snapshot
from equirec.service.store.projects import Project, get_project
from equirec.service.store.reading import all_rows
from equirec.service.store.runs import get_run

Period = Literal["day", "week", "month"]

MAX_SLICES = 60
_EVERY = {"day": "1d", "week": "1w", "month": "1mo"}


class Figures(BaseModel):
    """A block of `report.json`. A figure that the feedback cannot give is null."""

    model_config = ConfigDict(extra="allow")

    users: int = 0
    ratings: int = 0
    rmse: float | None = None
    r_grp: float | None = None
    r_indv: float | None = None
    gap: dict[str, Any] | None = None
    groups: dict[str, dict[str, Any]] = {}


class Compared(Figures):
    base: Figures = Field(Figures(), description="The same, before the fair step.")


class OfRun(Compared):
    run: str


class OfPeriod(Compared):
    start: date


class Fairness(Compared):
    group: str
    period: Period
    not_judged: int = Field(
        description="Feedback that came with no live model, or whose pair the model had seen."
    )
    runs: list[OfRun] = Field([], description=f"The last {MAX_SLICES}, oldest first.")
    periods: list[OfPeriod] = Field([], description=f"The last {MAX_SLICES}, oldest first.")


def measure(
    service: Service, project_id: str, group: str | None = None, period: Period = "day"
) -> Fairness:
    with service.database.read() as connection:
        project = get_project(connection, project_id)
        options = _options(connection, project, group)
        feedback = all_rows(connection, project, "feedback")
        judged = feedback.filter("unseen")
        facts = {
            "group": options.group,
            "period": period,
            "not_judged": len(feedback) - len(judged),
        }
        if judged.is_empty():
            return Fairness.model_validate(facts)
        data, groups = _groups(connection, project, judged, options)

    judged = judged.with_columns(
        user=positions(judged["user"], data.user_ids),
        item=positions(judged["item"], data.item_ids),
        start=pl.from_epoch("received").dt.truncate(_EVERY[period]).dt.date(),
    ).sort("user", "item")

    def figures(rows: pl.DataFrame) -> dict[str, Any]:
        users, items, values = (
            rows[name].to_numpy(writable=True) for name in ("user", "item", "rating")
        )
        ratings = Ratings(users, items, values, data.ratings.n_users, data.ratings.n_items)
        comparison = compare(ratings, groups, options.group_loss)
        fair, base = (Errors(ratings, rows[name].to_numpy()) for name in ("prediction", "base"))
        return plain({**fair.block(comparison), "base": base.block(comparison)})

    def sliced(column: str) -> list[dict[str, Any]]:
        slices = sorted(
            judged.partition_by(column), key=lambda rows: rows["received"].to_numpy().min()
        )
        return [figures(rows) | {column: rows[column][0]} for rows in slices[-MAX_SLICES:]]

    slices = {"runs": sliced("run"), "periods": sliced("start")}
    return Fairness.model_validate(facts | figures(judged) | slices)


def _options(connection: sa.Connection, project: Project, group: str | None) -> RunOptions:
    live = get_run(connection, project.live_run).options if project.live_run else {}
    if not (group or live):
        message = "name a grouping, since there is no live run to take one from"
        raise invalid_field("group", message)
    live["group"] = group or live["group"]
    if len(live["group"]) > MAX_ID:
        message = f"must have at most {MAX_ID} characters"
        raise invalid_field("group", message)
    return RunOptions(**live)


def _groups(
    connection: sa.Connection, project: Project, judged: pl.DataFrame, options: RunOptions
) -> tuple[Dataset, Groups]:
    """Groups by attribute need the feedback alone, which spares reading every rating."""
    with suppress(InputError):
        few = judged["user", "item", "rating", "timestamp"]
        data = read_snapshot(connection, project.id, ratings=few).dataset()
        groups = form_groups(options.group, data, data.ratings, options.seed)
        if all(isinstance(rule, ColumnRule) for rule in groups.rules):
            return data, groups
    data = read_snapshot(connection, project.id).dataset()
    return data, form_groups(options.group, data, data.ratings, options.seed)
