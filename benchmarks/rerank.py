"""Fair lists: python -m benchmarks.rerank [results|prices|scale|latency]..."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import equirec
from benchmarks import clicks
from benchmarks.peers.environment import ROOT, peers_python
from benchmarks.peers.provider_shares import LENGTH, figures
from benchmarks.support import data_folder, duration, print_table, time_command
from equirec.data.ranked import RankedLists
from equirec.data.sample import synthetic
from equirec.fairness.lists.allocation import Allocation, ItemSets
from equirec.groups.providers import ExposureTargets, Providers

SHARES = (0.1, 0.25)


def _peer(module: str, *arguments: Any) -> bytes:
    command = [peers_python(), "-m", f"benchmarks.peers.{module}", *map(str, arguments)]
    return subprocess.check_output(command, cwd=ROOT)


def _als(past: pl.DataFrame) -> tuple[pl.Series, pl.Series, dict[str, np.ndarray]]:
    """The users, the items, and implicit's default ALS by their positions."""
    pairs = past.select("user", "item").unique()
    (users, rows), (items, columns) = (np.unique(c.to_numpy(), return_inverse=True) for c in pairs)
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(file := Path(scratch, "als.npz"), users=rows, items=columns)
        _peer("als_of_implicit", file)
        with np.load(file) as found:
            return pl.Series(users), pl.Series(items), dict(found)


def als_candidates(past: pl.DataFrame) -> pl.DataFrame:
    users, items, found = _als(past)
    top = {"item": items.gather(found["top"].ravel()), "score": found["scores"].ravel()}
    return pl.DataFrame({"user": users.to_numpy().repeat(100), **top})


@cache
def _reranking_tables(read: clicks.Reader, seed: int) -> dict[str, pl.DataFrame]:
    past, later = read(seed)
    later = later.join(past, ["user", "item"], "anti")
    return {"candidates": als_candidates(past), "history": past, "feedback": later}


def _members(read: clicks.Reader) -> dict[str, Any]:
    if read is clicks.movielens:
        return {"users": data_folder("ml-1m")}
    if read is clicks.complete_journey:
        products = pl.read_parquet(data_folder("complete-journey") / "products.parquet")
        return {"items": products.select(item="product_id", manufacturer="manufacturer_id")}
    return {}


def _rerank(read: clicks.Reader, seed: int, **options: Any) -> Any:
    return equirec.rerank(**_reranking_tables(read, seed), **_members(read), seed=seed, **options)


def _run(read: clicks.Reader, seed: int, **options: Any) -> Any:
    past, later = read(seed)
    later = later.join(past, ["user", "item"], "anti")
    data = equirec.load(past, feedback=later, **_members(read))
    return equirec.FairRecommender(seed=seed, **options).fit(data)


class Case(NamedTuple):
    title: str
    job: Callable[..., Any]
    read: clicks.Reader
    seeds: int
    options: dict[str, Any]


_GENDER, _MAKERS = {"group": "gender"}, {"providers": "manufacturer"}
CASES = [
    Case("MovieLens 1M, gender", _rerank, clicks.movielens, 3, _GENDER),
    Case("Last.fm, each artist", _rerank, clicks.lastfm, 3, {"providers": "item"}),
    Case("MovieLens 1M, gender", _run, clicks.movielens, 3, _GENDER),
    Case("Complete Journey, manufacturers", _rerank, clicks.complete_journey, 1, _MAKERS),
    Case(
        "MovieLens 1M, gender and age", _rerank, clicks.movielens, 1, {"group": ["gender", "age"]}
    ),
    Case("MovieLens 1M, gender, harm 3%", _run, clicks.movielens, 1, _GENDER | {"max_harm": 3}),
]


def _row(case: Case) -> list[str]:
    # Seed 0 drew the splits on which the defaults were chosen.
    seeds = range(1, case.seeds + 1)
    runs = [case.job(case.read, seed, **case.options).report["held_out"] for seed in seeds]

    def mean(variant: str, *path: str) -> float:
        values = [blocks[variant] for blocks in runs]
        for key in path:
            values = [value[key] for value in values]
        return statistics.mean(values)

    def moved(style: str, *path: str) -> str:
        return " → ".join(style.format(mean(variant, *path)) for variant in ("base", "fair"))

    groupings = runs[0]["fair"]["groupings"]
    changes = [
        mean("fair", "groupings", spec, "baseline", "groups", name, "change")
        for spec, grouping in groupings.items()
        for name in grouping["groups"]
    ]
    return [
        case.title,
        f"`{case.job.__name__[1:]}`",
        str(case.seeds),
        f"{moved('{:.3f}', 'all', 'ndcg')} ({mean('best', 'all', 'ndcg'):.3f})",
        "; ".join(moved("{:.1f}%", "groupings", spec, "gap", "percent") for spec in groupings),
        f"{min(changes):+.1f}%, {max(changes):+.1f}%" if changes else "",
        moved("{:.3f}", "providers", "shortfall"),
    ]


def results() -> None:
    header = ["Data", "Job", "Splits", "NDCG@10: base → fair (best)", "Gap", "Least, most gain"]
    print_table([*header, "Shortfall"], map(_row, CASES))


def _grocery_scores() -> tuple[np.ndarray, np.ndarray]:
    """Of the 50 largest manufacturers' products that have 40 buyers or more."""
    past = clicks.complete_journey()[0].select("user", "item").unique()
    past = past.join(_members(clicks.complete_journey)["items"], "item")
    past = past.filter(pl.len().over("item") >= 40)
    sizes = past.group_by("manufacturer").len().sort("len", "manufacturer", descending=True)
    past = past.join(sizes.head(50).with_row_index("owner"), "manufacturer")
    found = _als(past)[2]
    owners = past.unique("item").sort("item")["owner"].to_numpy().astype(np.int32)
    return found["users"] @ found["items"].T, owners


def _priced(scores: np.ndarray, owners: np.ndarray, strength: float) -> np.ndarray:
    """From the whole matrix to the lists. Candidates: the top 20, and each provider's best two."""
    count, rows = owners.max() + 1, np.arange(len(scores))
    items, left = [*np.argpartition(scores, -2 * LENGTH, axis=1)[:, -2 * LENGTH :].T], scores.copy()
    left[rows, items] = -np.inf
    for owner in range(count):
        own = np.flatnonzero(owners == owner)
        part = left.take(own, axis=1)
        for _ in range(2):
            items.append(own[best := part.argmax(axis=1)])
            part[rows, best] = -np.inf
    table = np.array(items).T
    ordered = np.sort(table, axis=1)
    is_new = np.diff(ordered, axis=1, prepend=-1) > 0
    starts, listed = np.append(0, is_new.sum(axis=1).cumsum()), ordered[is_new]
    values = np.take_along_axis(scores, ordered, axis=1)[is_new]
    providers = Providers(
        "owner", "equal", pl.Series(range(count)), owners, np.full(count, 1 / count)
    )
    sets, base = ItemSets.of(ExposureTargets((providers,))), table[:, :LENGTH].astype(np.int32)
    allocation = Allocation.of(RankedLists(starts, listed.astype(np.int32), values), base, sets)
    allocation = replace(allocation, discounts=np.ones(LENGTH))
    return allocation.lists(allocation.solve(strength).entries)


def prices() -> None:
    if not Path(os.environ.get("EQUIREC_TEST_DATA", ""), "complete-journey").is_dir():
        print("There is no complete-journey/, so the re-rankers are left out.", file=sys.stderr)
        return
    scores, owners = _grocery_scores()
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(file := Path(scratch, "scores.npz"), scores=scores, owners=owners)
        trials = json.loads(_peer("with_fairdiverse", file, *SHARES).splitlines()[-1])
    _priced(scores, owners, 0.1)  # loads the kernel
    for strength in np.geomspace(0.03, 4, 24):
        start = time.process_time()
        lists = _priced(scores, owners, strength)
        seconds = time.process_time() - start
        trials.append(["equirec", *figures(lists, scores, owners), seconds])
    curves = {
        name: np.array(sorted(trial[1:] for trial in trials if trial[0] == name))
        for name in dict.fromkeys(trial[0] for trial in reversed(trials))
    }
    rows, ours = [], curves["equirec"][:, :2].T
    for name, points in curves.items():
        shares, lost, seconds = points.T
        at = (np.interp(share, shares, lost, np.nan, np.nan) for share in SHARES)
        ratio = (np.interp(shares, *ours) / lost).max()
        cells = ("" if np.isnan(each) else f"{each:.1%}" for each in at)
        reach = f"{lost[-1]:.1%} at {shares[-1]:.1%}"
        rows.append([name, *cells, reach, f"{ratio:.2f}", duration(np.median(seconds))])
    header = ["Re-ranker", *(f"Lost at {share:.0%}" for share in SHARES), "At the most tried"]
    print_table([*header, "equirec's loss ÷ its, at most", "Processor time"], rows)
    print(f"\n{scores.shape[0]:,} users × {scores.shape[1]:,} items.")


def scale() -> None:
    rows, first = [], None
    for millions in (0.05, 1, 10):
        # As in MovieLens: about 140 interactions a user, and items that grow more slowly.
        shape = int(millions * 10**6), int(millions * 7_000), int(4_000 * millions**0.5)
        with tempfile.TemporaryDirectory() as scratch:
            synthetic(*shape)["ratings"].drop("rating").write_parquet(Path(scratch, "in.parquet"))
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = ["run", "in.parquet", "--providers", "item", "--out", "result"]
            seconds, megabytes = time_command(command, scratch)
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        if millions >= 1:  # The smallest only compiles the kernels.
            first = first or used
            cells = (
                duration(seconds),
                duration(used),
                f"{used / first:.1f}×",
                f"{megabytes:,.0f} MB",
            )
            rows.append([*(f"{count:,}" for count in shape), *cells])
    header = ["Interactions", "Users", "Items", "Time", "Processor time", "÷ first", "Peak memory"]
    print_table(header, rows)


def latency() -> None:
    tables, rows = _reranking_tables(clicks.movielens, 1), []
    had, offered = (
        dict(tables[name].group_by("user").agg("item").rows()) for name in ("history", "candidates")
    )
    users = sorted(had)[::6]
    requests: dict[str, Callable[[Any, int], Any]] = {
        "A known user": lambda model, user: model.for_user(user).recommend(),
        "With one newer event": lambda model, user: model.for_user(
            user, interactions=offered[user][:1]
        ).recommend(),
        "With 100 given candidates": lambda model, user: model.for_user(user).recommend(
            candidates=offered[user]
        ),
        "A newcomer with 20 events, and given candidates": lambda model, user: model.for_user(
            "new", interactions=had[user][:20], attributes={"gender": "M"}
        ).recommend(candidates=offered[user]),
    }
    models = [job(clicks.movielens, 1, **_GENDER) for job in (_rerank, _run)]
    for title, request in requests.items():
        rows.append([title])
        for model in models:
            seconds = []
            for user in users:
                start = time.perf_counter()
                request(model, user)
                seconds.append(time.perf_counter() - start)
            cuts = statistics.quantiles(seconds, n=20)
            rows[-1].append(f"{cuts[9] * 1000:.2f} ({cuts[18] * 1000:.2f})")
    print_table(["Milliseconds: median (95th percentile)", "After `rerank`", "After `run`"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (results, prices, scale, latency)}
    if set(sys.argv[1:]) - parts.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
