"""Starting and stopping experiments, and their effects on what users were shown."""

import secrets
from datetime import datetime
from typing import Any, Literal

import polars as pl
import sqlalchemy as sa
from pydantic import BaseModel, Field

from equirec.evaluation.experiment import ALPHA, Decision, effect, gap_effect, is_lopsided
from equirec.evaluation.figures import plain
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.evaluation.lists.log import COUNTS, by_user
from equirec.report.lists.experiment_page import summary
from equirec.service.core import Service
from equirec.service.errors import Conflict, invalid_field
from equirec.service.fairness.of_lists import LogJudge
from equirec.service.rows import NewExperiment
from equirec.service.runs import go_live, require_model
from equirec.service.store import experiments as stored
from equirec.service.store import impressions
from equirec.service.store.experiments import Experiment
from equirec.service.store.projects import Project
from equirec.service.store.runs import get_run
from equirec.service.store.tables import daily_sums, experiments, moved_prices, now
from equirec.service.store.writing import stamp


class Described(BaseModel):
    id: str
    status: Literal["running", "stopped"]
    arms: dict[str, dict[str, Any]] = Field(description="The first is the control.")
    kept: str | None
    created_at: datetime
    stopped_at: datetime | None


class Measured(Described):
    verdict: Decision = Field(description="`better` if any arm is, and `worse` if all are.")
    lopsided: bool = Field(description="The arms' users belie their shares, so trust no effect.")
    users_needed: int | None = Field(description="About how many more would decide it.")
    effects: dict[str, dict[str, Any]] = Field(description="On the click rate, by arm.")
    summary: list[str]


def start_experiment(service: Service, project_id: str, new: NewExperiment) -> Measured:
    with service.writing(project_id) as (connection, project):
        project.require("events")
        if project.live_run is None:
            raise Conflict(f"The project {project_id!r} has no live model yet. Start a run.")
        if running := stored.running_experiment(connection, project):
            raise Conflict(f"The experiment {running.id} is running. Stop it first.")
        arms, shares = [], new.shares or [1] * len(new.arms)
        for (name, arm), share in zip(new.arms.items(), shares, strict=True):
            run = require_model(get_run(connection, arm.run or project.live_run, project_id))
            share = 100 * share / sum(shares)
            arms.append({"name": name, "run": run.id, "variant": arm.variant, "share": share})
        row = {"id": secrets.token_hex(8), "project": project.number, "created_at": now()}
        connection.execute(experiments.insert().values(**row, arms=arms))
        stamp(connection, project, "items_version")
    return measure_experiment(service, project_id, str(row["id"]))


def stop_experiment(
    service: Service, project_id: str, experiment_id: str, keep: str | None = None
) -> Measured:
    """Its figures are kept as they stand, and the arm to `keep` goes live."""
    measured = measure_experiment(service, project_id, experiment_id)
    if keep is not None and keep not in measured.arms:
        raise invalid_field("keep", f"choose one of the arms: {', '.join(measured.arms)}")
    result = measured.model_dump(exclude={*Described.model_fields, "summary"} - {"arms"})
    with service.writing(project_id) as (connection, project):
        if stored.get_experiment(connection, project, experiment_id).stopped_at:
            raise Conflict("The experiment has stopped already.")
        ended = experiments.update().filter_by(id=experiment_id)
        connection.execute(ended.values(stopped_at=now(), kept=keep, result=result))
        of_its_arms = moved_prices.c.arm.startswith(experiment_id)
        connection.execute(moved_prices.delete().where(of_its_arms))
        if keep is not None:
            arm = measured.arms[keep]
            go_live(connection, project, arm["run"], arm["variant"])
        stamp(connection, project, "items_version")
    return measure_experiment(service, project_id, experiment_id)


def describe_experiments(service: Service, project_id: str) -> list[Described]:
    """The newest first, without their figures."""
    with service.reading(project_id) as (connection, project):
        found = stored.list_experiments(connection, project)
    return [Described(**_facts(each)) for each in found]


def measure_experiment(service: Service, project_id: str, experiment_id: str) -> Measured:
    service.recorder.catch_up(project_id)
    with service.reading(project_id) as (connection, project):
        experiment = stored.get_experiment(connection, project, experiment_id)
        result = experiment.result or _figures(connection, project, experiment)
    figures = _facts(experiment) | result
    return Measured(**figures, summary=summary(figures))


def _facts(experiment: Experiment) -> dict[str, Any]:
    arms = {arm["name"]: {k: v for k, v in arm.items() if k != "name"} for arm in experiment.arms}
    status = "stopped" if experiment.stopped_at else "running"
    return vars(experiment) | {"status": status, "arms": arms}


def _figures(connection: sa.Connection, project: Project, experiment: Experiment) -> dict[str, Any]:
    """On every user, each in the groups of their first list, which no arm can have changed."""
    arms = _facts(experiment)["arms"]
    runs = (get_run(connection, arm["run"]) for arm in arms.values())
    judge = LogJudge(connection, project, [spec for run in runs for spec in run.specs])
    sums = judge.read(daily_sums).filter(experiment=experiment.id)
    days = sums.select(pl.concat_list("day", pl.col("day") + 1).explode())["day"].implode()
    held = impressions.count_logged(connection, project).filter(pl.col("day").is_in(days))
    firsts = pl.first("groups", "run")
    users = pl.concat(
        tally.filter(experiment=experiment.id).group_by("user", "arm").agg(pl.sum(*COUNTS), firsts)
        for tally in judge.tallies(held)
    )
    users, columns = judge.with_groups(users), [f"group:{spec}" for spec in judge.specs]
    members = {name: by_user(users.filter(arm=name), *columns) for name in arms}
    for name, own in members.items():
        arms[name] |= {"users": len(own), "click_rate": own["rate"].mean()}
        arms[name] |= {count: own[count].sum() for count in ("lists", "clicks")}
        arms[name] |= judge.exposure(sums.filter(arm=name), own["lists"])
    (_, control), *others = members.items()
    alpha = ALPHA / len(others)
    effects = {name: _effects(control, own, judge.specs, alpha) for name, own in others}
    sizes, shares = zip(*((arm["users"], arm["share"]) for arm in arms.values()), strict=True)
    figures = {"lopsided": is_lopsided(sizes, shares), "arms": arms, "effects": effects}
    verdicts = {each["verdict"] for each in effects.values()}
    if "better" in verdicts or verdicts == {"worse"}:
        verdict = "better" if "better" in verdicts else "worse"
        return plain(figures | {"verdict": verdict, "users_needed": 0})
    needed = [
        round(each["users_needed"] * 100 / (shares[0] + arms[name]["share"]))
        for name, each in effects.items()
        if each["users_needed"]
    ]
    return plain(figures | {"verdict": "undecided", "users_needed": min(needed, default=None)})


def _effects(control: pl.DataFrame, arm: pl.DataFrame, specs: list[str], alpha: float) -> Any:
    """The effect on everyone, on each group and on each gap. A grouping's groups share `alpha`."""
    groups, gaps = {}, {}
    for spec in specs:
        column = f"group:{spec}"
        sizes = pl.concat((control, arm)).drop_nulls(column)[column].value_counts().sort(column)
        samples: Any = {
            name: [own["rate"].filter(own[column] == name).to_numpy() for own in (control, arm)]
            for name, size in sizes.rows()
            # The figures outlast erasures, so they name no group that could be one person.
            if size >= MIN_MEMBERS
        }
        groups[spec] = {
            name: {"users": sum(map(len, pair)), **effect(pair[0], pair[1], alpha / len(samples))}
            for name, pair in samples.items()
        }
        gaps[spec] = gap_effect(samples, alpha)
    overall = effect(control["rate"].to_numpy(), arm["rate"].to_numpy(), alpha)
    return {**overall, "groups": groups, "gaps": gaps}
