"""A synthetic project of 100,000 items and a million ratings or clicks, after 1,000 runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

import equirec
from equirec.api.saving import Saveable
from equirec.service.data.uploads import upload
from equirec.service.store import projects, runs
from equirec.service.store.models import split_model, write_model
from equirec.service.store.reports import split_report, write_report
from tests.service.support import new_database, open_service

USERS, ITEMS, ROWS = 20_000, 100_000, 1_000_000
RUNS, MODELS = 1_000, 5
ACTIVITY = {"ratings": "ratings", "interactions": "events"}
OPTIONS = {
    "ratings": {"group": "gender", "folds": 2},
    "interactions": {"group": "gender", "providers": "80-20"},
}


@cache
def tables() -> dict[str, pl.DataFrame]:
    random = np.random.default_rng(0)
    items = np.append(np.arange(ITEMS), ITEMS * random.random(ROWS - ITEMS) ** 2).astype(int)
    users = random.integers(USERS, size=ROWS)
    values = 3 + random.normal(size=USERS)[users] / 2 + random.normal(size=ITEMS)[items] / 2
    values = (values + random.normal(size=ROWS)).round().clip(1, 5).astype(int)
    ratings = pl.DataFrame({"user": users + 1, "item": items + 1, "rating": values})
    ratings = ratings.unique(("user", "item"), maintain_order=True)
    # A group of three, which the first erasure must take out of every report.
    genders = ["X"] * 3 + random.choice(["F", "M"], USERS - 3).tolist()
    described = pl.DataFrame({"user": np.arange(USERS) + 1, "gender": genders})
    return {"ratings": ratings, "events": ratings.drop("rating"), "users": described}


def trained(kind: str, folder: Path) -> Saveable:
    """It is trained once, and then found in `folder`."""
    if not (folder / kind).exists():
        rows, is_rated = tables()[ACTIVITY[kind]], kind == "ratings"
        as_text = pl.col("^(user|item)$").cast(pl.String)
        users = tables()["users"].with_columns(as_text)
        data = equirec.load(rows.with_columns(as_text), users=users, implicit=not is_rated)
        equirec.FairRecommender(**OPTIONS[kind]).fit(data).save(folder / kind)
    return Saveable.load(folder / kind)


@contextmanager
def large_database(
    server_url: str | None, kind: str, model: Saveable, folder: Path
) -> Iterator[str]:
    """Its URL. Every run has this model's report, and the last five have the model."""
    with new_database(server_url, folder) as url:
        with open_service(url) as service:
            service.migrate()
            with service.database.write() as connection:
                projects.create_project(
                    connection, "music", [1, 5] * (kind == "ratings"), kind=kind
                )
            for name in ("users", ACTIVITY[kind]):
                upload(service, "music", name, tables()[name])
            report, parts = split_report(model.report), split_model(model)
            with service.database.write() as connection:
                project = projects.lock_project(connection, "music")
                for number in range(RUNS):
                    run_id = runs.create_run(connection, project, model.options, True).id
                    runs.end_run(connection, run_id, "succeeded", data_version=project.version)
                    write_report(connection, run_id, report)
                    if number >= RUNS - MODELS:
                        write_model(connection, run_id, parts)
                projects.make_live(connection, project, run_id)
            if server_url:
                with service.database.write() as connection:
                    connection.exec_driver_sql("ANALYZE")
        yield url
