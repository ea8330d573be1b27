"""Every command with its start-up, and recommenders on data of every shape.

python -m benchmarks.width [commands | python [RECOMMENDER...]]
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

import equirec
from benchmarks.support import data_folder, duration, in_turns, print_table, time_command, timed
from equirec.data.sample import synthetic
from equirec.models.ratings import RECOMMENDERS

SHAPES = {
    "tiny": (2_000, 100, 60),
    "usual": (300_000, 3_000, 2_000),
    "many users": (300_000, 30_000, 100),
    "many items": (300_000, 300, 40_000),
    "dense": (300_000, 1_000, 600),
    "long ids": (300_000, 3_000, 2_000),
}


def dataset(shape: str) -> equirec.Dataset:
    tables = synthetic(*SHAPES[shape])
    if shape == "long ids":
        long = pl.lit("urn:example:3f2504e0-4f89-11d3-9a0c-0305e82c3301:")
        tables = {
            name: table.with_columns(
                (long + pl.col(id_).cast(pl.String)).alias(id_)
                for id_ in ("user", "item")
                if id_ in table
            )
            for name, table in tables.items()
        }
    return equirec.load(**tables)


def calls(name: str, data: equirec.Dataset) -> list[str]:
    # Some shapes have kernels of their own, which the first fit may have to compile.
    (fitting,), (model,) = in_turns(
        [lambda: equirec.FairRecommender(name, group="gender").fit(data)], rounds=2
    )
    users = data.user_ids.sample(100_000, with_replacement=True, seed=0)
    items = data.item_ids.sample(100_000, with_replacement=True, seed=1)
    pairs = pl.DataFrame({"user": users, "item": items})
    seconds = [
        timed(work, 1, warm=False)[0]
        for work in (
            lambda: model.predict(pairs),
            model.recommend,
            lambda: model.recommend(rank_by="rating"),
        )
    ]
    one = timed(lambda: model.for_user(users[0]).recommend(), 21)[0]
    return [duration(each) for each in (fitting, *seconds, one)]


def python_calls(names: list[str]) -> None:
    for name in names:
        calls(name, dataset("tiny"))  # so that nothing timed compiles
    rows = []
    for shape in SHAPES:
        data = dataset(shape)
        rows += [[shape, name, *calls(name, data)] for name in names]
    header = ["Fair fit", "100,000 pairs", "All lists", "All, by rating", "One list"]
    print_table(["Shape", "Recommender", *header], rows)


def commands() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "pair.csv").write_text("user,item\n1,1\n")
        Path(scratch, "ml-1m").symlink_to(data_folder("ml-1m"))
        given = "demo/predictions.csv --users demo/users.csv --group gender"
        for line in (
            "--help",
            "demo --out demo",
            f"audit {given}",
            f"adjust {given} --ratings demo/ratings.csv --out repair",
            "run ml-1m --group gender --recommender collaborative --out result",
            "run ml-1m --group gender --method perturb --out result",
            "run ml-1m --group gender age occupation --out result",
            "run ml-1m --group gender --out result",
            "predict result pair.csv",
            "recommend result --user 1",
            "recommend result",
        ):
            seconds, megabytes = min(time_command(line.split(), scratch) for _ in range(3))
            rows.append([f"`{line}`", duration(seconds), f"{megabytes:,.0f} MB"])
        lists = "--users demo/users.csv --group gender --items demo/artists.csv --providers artist"
        given = "--history demo/history.csv --feedback demo/clicks.csv"
        for place, line in enumerate(
            (
                f"run demo/history.csv {lists} --out plays",
                f"rerank demo/top-60.csv {given} {lists} --out reranked",
                "recommend plays --user u1",
                "compile",
            )
        ):
            cold = time_command(line.split(), scratch, NUMBA_CACHE_DIR=f"{scratch}/cache-{place}")
            name = f"`{line.split()[0]}` with nothing compiled"
            rows.append([name, duration(cold[0]), f"{cold[1]:,.0f} MB"])
    print_table(["Command", "Time", "Peak memory"], rows)


if __name__ == "__main__":
    if sys.argv[1:2] != ["python"]:
        commands()
    if sys.argv[1:2] != ["commands"]:
        python_calls(sys.argv[2:] or list(RECOMMENDERS))
