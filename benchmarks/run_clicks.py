"""`equirec run` on clicks, beside the quickest assembly of peers: python -m benchmarks.run_clicks

Each is one process that goes from the CSV files to everyone's lists, start-up included. They take
turns, and a time is the least of five, after a run that compiles and fills caches.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from benchmarks import clicks
from benchmarks.peers.environment import REQUIREMENTS, ROOT, peers_python
from benchmarks.support import data_folder, duration, in_turns, print_table


def _genders(table: pl.DataFrame) -> pl.DataFrame:
    lines = (data_folder("ml-1m") / "users.dat").read_text().splitlines()
    return pl.DataFrame([line.split("::")[:2] for line in lines], ["user", "group"], orient="row")


def _by_plays(table: pl.DataFrame) -> pl.DataFrame:
    """Last.fm has no attributes, so its users are halved by their number of plays."""
    plays = table.group_by("user").agg(pl.col("count").sum()).sort("user")
    is_heavy = pl.col("count") > pl.col("count").median()
    return plays.select(
        "user", group=pl.when(is_heavy).then(pl.lit("heavy")).otherwise(pl.lit("light"))
    )


class Case(NamedTuple):
    """`als` is the quickest setting found that comes within 1% of the NDCG of equirec's base.

    CP-Fair's `strength` is set by hand, so the assembly spends no time on choosing it.
    """

    title: str
    read: clicks.Reader
    users: Callable[[pl.DataFrame], pl.DataFrame]
    als: dict[str, float]
    strength: float


CASES = [
    Case(
        "MovieLens 1M as clicks",
        clicks.movielens,
        _genders,
        {"factors": 48, "regularization": 30, "alpha": 2, "iterations": 7},
        0.15,
    ),
    Case(
        "Last.fm",
        clicks.lastfm,
        _by_plays,
        {"factors": 32, "regularization": 20, "alpha": 6, "iterations": 5},
        0.15,
    ),
]


def _equirec(folder: Path) -> dict[str, Any]:
    command = [sys.executable, "-m", "equirec", "run", "clicks.csv", "--users", "users.csv"]
    options = ["--group", "group", "--providers", "80-20", "--out", "result"]
    subprocess.run([*command, *options], cwd=folder, check=True, capture_output=True)
    blocks = json.loads((folder / "result" / "report.json").read_text())["held_out"]
    return {
        name: {"ndcg": blocks[name]["all"]["ndcg"], **blocks[name]["providers"]}
        for name in ("base", "fair")
    }


def _assembly(folder: Path, settings: dict[str, float]) -> dict[str, Any]:
    python = peers_python(REQUIREMENTS.with_stem("requirements-clicks"), "--no-deps")
    files = (folder / name for name in ("clicks.csv", "users.csv", "lists.csv"))
    command = [python, "-m", "benchmarks.peers.assembly_clicks", *files, json.dumps(settings)]
    return json.loads(subprocess.check_output(command, cwd=ROOT))


def _rows(case: Case, folder: Path) -> list[list[str]]:
    table = pl.concat(case.read(0)).sort("user", "item")
    table.write_csv(folder / "clicks.csv")
    case.users(table).write_csv(folder / "users.csv")
    jobs = {
        "`equirec run`": lambda: _equirec(folder),
        "implicit, RecTools and CP-Fair": lambda: _assembly(
            folder, case.als | {"strength": case.strength}
        ),
        "implicit and RecTools, with no repair": lambda: _assembly(folder, case.als),
    }
    times, figures = in_turns(jobs.values())
    return [
        [
            "" if place else case.title,
            name,
            duration(times[place]),
            f"{times[place] / times[0]:.2f}×" if place else "",
            *(
                " → ".join(f"{block[key]:.3f}" for block in figures[place].values())
                for key in ("ndcg", "shortfall")
            ),
        ]
        for place, name in enumerate(jobs)
    ]


def main() -> None:
    rows = []
    for case in CASES:
        if case.read is clicks.lastfm and not data_folder("ml-1m").with_name("lastfm").is_dir():
            print("There is no lastfm/ beside ml-1m/, so it is left out.", file=sys.stderr)
            continue
        with tempfile.TemporaryDirectory() as scratch:
            rows += _rows(case, Path(scratch))
    header = ["Data", "Job", "Time", "Time ÷ equirec's", "NDCG@10: base → fair", "Shortfall"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
