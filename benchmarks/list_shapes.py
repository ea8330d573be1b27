"""Every call for clicks, on shapes that nothing was tuned to: python -m benchmarks.list_shapes

Name shapes to time only those. The data is synthetic, and read from CSV files. A command takes the
time of its call, and that of starting up.
"""

import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import equirec
from benchmarks.support import duration, print_table, timed
from equirec.models.ranking.recommenders import RANKERS

CANDIDATES = 50


class Shape(NamedTuple):
    clicks: int = 300_000
    users: int = 5_000
    items: int = 3_000
    providers: int = 50
    crawlers: int = 0
    """Users who have had most of the items, beside the other clicks."""
    id_length: int = 0


SHAPES = {
    "tiny": Shape(600, 40, 60, 5),
    "usual": Shape(),
    "many-items": Shape(items=200_000),
    "many-users": Shape(users=60_000),
    "heavy-users": Shape(clicks=150_000, items=20_000, crawlers=10),
    "long-ids": Shape(id_length=200),
    "many-providers": Shape(items=20_000, providers=8_000),
}


def write_tables(shape: Shape, folder: Path) -> dict[str, Path]:
    """Users favour one of 20 genres, and a few items get most of the clicks."""
    random = np.random.default_rng(0)

    def favourites(users: np.ndarray) -> pl.DataFrame:
        genres = np.where(
            random.random(len(users)) < 0.7, users, random.integers(20, size=len(users))
        )
        ranks = (shape.items // 20 * random.random(len(users)) ** 3).astype(int)
        return pl.DataFrame({"user": users, "item": 20 * ranks + genres % 20})

    activity = random.lognormal(0, 1, shape.users)
    clicks = favourites(random.choice(shape.users, shape.clicks, p=activity / activity.sum()))
    crawled = np.nonzero(random.random((shape.crawlers, shape.items)) < 0.75)
    clicks = pl.concat([clicks, pl.DataFrame(dict(zip(clicks.columns, crawled, strict=True)))])
    is_later = random.random(len(clicks)) < 0.2
    users, items = np.arange(shape.users), np.arange(shape.items)
    candidates = favourites(users.repeat(CANDIDATES)).unique(maintain_order=True)
    tables = {
        "clicks": clicks,
        "history": clicks.filter(~is_later),
        "feedback": clicks.filter(is_later),
        "candidates": candidates.with_columns(score=random.random(len(candidates))),
        "users": pl.DataFrame({"user": users, "age": random.choice(["old", "young"], len(users))}),
        "items": pl.DataFrame(
            {"item": items, "seller": random.integers(shape.providers, size=len(items))}
        ),
    }
    ids = pl.col("^(user|item)$").cast(pl.String).str.pad_start(shape.id_length, "x")
    for name, table in tables.items():
        table.with_columns(ids).write_csv(folder / f"{name}.csv")
    return {name: folder / f"{name}.csv" for name in tables}


def times_of(shape: Shape) -> dict[str, float]:
    times = {}

    def step(name: str, work: Callable[[], Any]) -> Any:
        times[name], result = timed(work, repeats=1, warm=False)
        return result

    with tempfile.TemporaryDirectory() as scratch:
        files = write_tables(shape, Path(scratch))
        clicks, candidates = files.pop("clicks"), files.pop("candidates")
        options: dict[str, Any] = {"group": "age", "providers": "seller"}
        data = step(
            "`load`", lambda: equirec.load(clicks, users=files["users"], items=files["items"])
        )
        for name, kind in reversed(RANKERS.items()):
            step(f"`{name}`: fit, and all lists", lambda kind=kind: kind().fit(data).recommend())
        step("`audit_lists`", lambda: equirec.audit_lists(candidates, **files, **options))
        blind = files | {"feedback": None}
        step("`rerank`, no feedback", lambda: equirec.rerank(candidates, **blind, **options))
        repair = step("`rerank`", lambda: equirec.rerank(candidates, **files, **options))
        step("Then all lists, from a file", lambda: repair.recommend(candidates=candidates))
        model = step("`Reranker.fit`", lambda: equirec.Reranker(**options).fit(data))
        step("Then `save`", lambda: model.save(Path(scratch, "model")))
        model = step("Then `load`", lambda: equirec.Reranker.load(Path(scratch, "model")))
    step("Then all lists", model.recommend)
    times["Then one list, by `for_user`"] = statistics.median(
        timed(lambda user=user: model.for_user(user).recommend(), 1, warm=False)[0]
        for user in data.user_ids.sample(200, with_replacement=True, seed=0)
    )
    return times


def main(names: list[str]) -> None:
    if set(names) - SHAPES.keys():
        sys.exit(f"{__doc__}\nThe shapes: {', '.join(SHAPES)}")
    times_of(SHAPES["tiny"])  # loads the kernels
    columns = {name: times_of(SHAPES[name]) for name in names or SHAPES}
    steps = next(iter(columns.values()))
    rows = ([step, *(duration(times[step]) for times in columns.values())] for step in steps)
    print_table(["Call", *columns], rows)


if __name__ == "__main__":
    main(sys.argv[1:])
