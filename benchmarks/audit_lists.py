"""The audit of lists: its speed, how often it errs, and what it finds on MovieLens 1M.

python -m benchmarks.audit_lists speed [A PYTHON THAT HAS RECTOOLS]
python -m benchmarks.audit_lists scale
python -m benchmarks.audit_lists movielens
python -m benchmarks.audit_lists errors [DRAWS]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import equirec
from benchmarks.support import data_folder, duration, peak_megabytes, print_table, timed
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.controls import activity_controls
from equirec.evaluation.gap import QUALITY
from equirec.evaluation.lists.judge import quality_columns
from equirec.groups.forming import Groups
from equirec.measures.lists import LIST_MEASURES

N_ITEMS = 20_000
GROUPINGS = ["gender", "age:25,40", "region"]
# Each group's size, and how strongly the first one leans towards users with little feedback.
SHAPES = {
    "2 halves": ([3000] * 2, 0),
    "2 halves, unequal in activity": ([3000] * 2, 1),
    "5,800 and 200, unequal in activity": ([200, 5800], 1),
    "7 of 10 to 3,000, unequal in activity": ([1000, 10, 30, 100, 300, 1560, 3000], 1),
    "50 of 120": ([120] * 50, 0),
    "2 of 100, unequal in activity": ([100] * 2, 1),
    "2 of 30, unequal in activity": ([30] * 2, 1),
}


def synthetic(n_users: int) -> dict[str, pl.DataFrame]:
    """Ten items in each list, and ten interactions a user on average, a fifth of them hits."""
    random = np.random.default_rng(0)

    def popular(count: int, among: int) -> np.ndarray:
        return (among * random.random(count) ** 3).astype(np.int64)

    # Each rank draws from items of its own, so that no list holds one twice.
    listed = popular(10 * n_users, N_ITEMS // 10).reshape(-1, 10) * 10 + np.arange(10)
    activity = random.lognormal(0, 0.8, n_users)
    counts = 1 + random.multinomial(10 * n_users, activity / activity.sum())
    users = np.repeat(np.arange(n_users), counts)
    hit = listed[users, random.integers(10, size=len(users))]
    items = np.where(random.random(len(users)) < 0.2, hit, popular(len(users), N_ITEMS))
    pairs = random.permutation(np.unique(users * N_ITEMS + items))[: 10 * n_users]
    ids = np.arange(n_users)
    tables = {
        "lists": {
            "user": np.repeat(ids, 10),
            "item": listed.ravel(),
            "rank": np.tile(np.arange(1, 11), n_users),
        },
        "feedback": {"user": pairs // N_ITEMS, "item": pairs % N_ITEMS},
        "users": {
            "user": ids,
            "gender": random.choice(["F", "M"], n_users),
            "age": random.integers(16, 75, n_users),
            "region": random.choice(["North", "South", "East", "West"], n_users),
        },
        "items": {"item": np.arange(N_ITEMS), "seller": popular(N_ITEMS, 1_000)},
    }
    return {name: pl.DataFrame(columns) for name, columns in tables.items()}


def time_audit(tables: dict, repeats: int = 5):
    return timed(
        lambda: equirec.audit_lists(**tables, group=GROUPINGS, providers="seller"), repeats
    )


def speed(peer: str | None = None) -> None:
    tables = synthetic(100_000)
    seconds, report = time_audit(tables)
    frames = {name: table.to_pandas() for name, table in tables.items()}
    rows = [
        ["equirec, Polars", duration(seconds)],
        ["equirec, pandas", duration(time_audit(frames)[0])],
    ]
    if peer:
        with tempfile.TemporaryDirectory() as folder:
            for name in ("lists", "feedback"):
                tables[name].write_csv(Path(folder, f"{name}.csv"))
            command = [peer, "-m", "benchmarks.peers.with_rectools", folder]
            rows.append(["RecTools", duration(float(subprocess.check_output(command)))])
            theirs = pl.read_csv(Path(folder, "rectools.csv")).sort("user")
        ours = report.by_user().drop_nulls("ndcg").select(theirs.columns)
        print("Largest difference for one user:", np.abs((ours - theirs).to_numpy()).max())
    print_table(["100,000 users", "Time"], rows)


def scale() -> None:
    rows = [
        [f"{users:,}", duration(time_audit(synthetic(users), 3)[0]), f"{peak_megabytes():,.0f} MB"]
        for users in (100_000, 1_000_000)
    ]
    print_table(["Users", "Time", "Peak memory, with the input"], rows)


def movielens_audit(seed: int):
    """Every rating is a click, and a fifth is held out. `implicit`'s default ALS ranks."""
    from implicit.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    data = equirec.load(data_folder("ml-1m"))
    users, items = data.ratings.users, data.ratings.items
    is_later = np.random.default_rng(seed).random(len(users)) < 0.2
    shape = data.ratings.n_users, data.ratings.n_items
    past, later = (
        csr_matrix((np.ones(rows.sum()), (users[rows], items[rows])), shape)
        for rows in (~is_later, is_later)
    )
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(random_state=seed)
        model.fit(past, show_progress=False)
        lists = model.recommend(np.arange(shape[0]), past)
    people = data.user_attributes.with_row_index("user")
    return equirec.audit_lists(lists, feedback=later, history=past, users=people, group="gender")


def movielens() -> None:
    rows = []
    for seed in range(3):
        report = movielens_audit(seed)
        gender = report["groupings"]["gender"]
        gap, (low, high) = gender["gap"], gender["gap"]["interval"]
        rows.append(
            [
                seed,
                f"{report['all']['ndcg']:.3f}",
                gap["worst"],
                f"{gap['percent']:.1f}% ({low:.1f}% to {high:.1f}%)",
                f"{gender['raw']['gap']['percent']:.1f}%",
                f"{report['providers']['shortfall']:.1%}",
            ]
        )
    print_table(["Split", "NDCG@10", "Worst", "Like for like", "Raw", "Shortfall"], rows)


def error_rates(by_user: pl.DataFrame, sizes: list[int], lean: float, draws: int) -> list[float]:
    """Groups are drawn from the real users, by their activity alone, so no gap is real.

    Then the first group loses a constant, and the intervals must hold the values that follow.
    """
    ndcg, counts = by_user["ndcg"].to_numpy(), by_user["feedback"].to_numpy()
    codes = np.repeat(np.arange(len(sizes)), sizes)
    groups = Groups("drawn", tuple(map(str, range(len(sizes)))), codes)
    chances = counts ** (-0.5 * lean) / np.sum(counts ** (-0.5 * lean))
    expected = (np.bincount(counts, ndcg) / np.maximum(np.bincount(counts), 1))[counts]
    loss, everyone, outcomes = 0.05 * (codes == 0), np.ones(len(codes)), []
    for seed in range(draws):
        random = np.random.default_rng(seed)
        first = random.choice(len(ndcg), sizes[0], p=chances)
        users = np.append(first, random.choice(len(ndcg), len(codes) - sizes[0]))
        controls = activity_controls(counts[users], everyone > 0)
        raw, fair = (Comparison(groups, everyone, seed, controls=c) for c in (None, controls))
        values, level = ndcg[users], expected[users].mean()
        gap = fair.test(values - loss, QUALITY)["gap"]
        low, high = gap["interval"] if gap else (0, np.inf)
        bounds = quality_columns(fair, {"ndcg": values}, "ndcg")["like_for_like_interval"]
        outcomes.append(
            (
                raw.test(values, QUALITY)["verdict"] == "gap",
                fair.test(values, QUALITY)["verdict"] == "gap",
                low <= 100 * (level / (level - 0.05) - 1) <= high,
                np.mean([not ends or ends[0] <= level <= ends[1] for ends in bounds]),
            )
        )
    return np.mean(outcomes, axis=0).tolist()


def errors(draws: str = "1000") -> None:
    by_user = movielens_audit(0).by_user().drop_nulls(list(LIST_MEASURES))
    header = ["Groups", "False alarms, raw", "Like for like", "Gap covered", "Groups covered"]
    rows = (
        [name, *(f"{rate:.1%}" for rate in error_rates(by_user, *shape, int(draws)))]
        for name, shape in SHAPES.items()
    )
    print_table(header, rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, scale, movielens, errors)}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
