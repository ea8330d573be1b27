"""The policy for lists: python -m benchmarks.fair_lists [delivered|steady|floor|uneven|null]...

The lists that are delivered are judged here, without equirec's own measures, on a third part of
the data that neither the ranker nor the repair saw.
"""

import io
import sys
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import equirec
from benchmarks import clicks
from benchmarks.rerank import als_candidates
from benchmarks.support import data_folder, print_table
from equirec.cli.examples import example_files
from tests.model.rerank_cases import tables, uneven_tastes

WEEKS = range(45, 53)
_WEEKS_OF_FEEDBACK = 4
_DISCOUNT = 1 / (pl.col("rank") + 1).log(2)


class Parts(NamedTuple):
    """The arguments of `rerank`, and the third part."""

    given: dict[str, pl.DataFrame]
    unseen: pl.DataFrame


def _parts(
    past: pl.DataFrame, feedback: pl.DataFrame, unseen: pl.DataFrame, **members: Any
) -> Parts:
    feedback, unseen = (each.join(past, ["user", "item"], "anti") for each in (feedback, unseen))
    given = {"candidates": als_candidates(past), "history": past, "feedback": feedback}
    return Parts(given | members, unseen)


def _thirds(read: clicks.Reader, seed: int, **members: Any) -> Parts:
    """64%, 16% and 20% of the pairs."""
    known, unseen = read(seed)
    return _parts(*clicks.at_random(known, seed + 100), unseen, **members)


@cache
def demo(seed: int = 0) -> Parts:
    """Synthetic, and judged on its feedback. The seed changes only the halves."""
    files = {name: pl.read_csv(io.BytesIO(text)) for name, text in example_files().items()}
    names = {"candidates": "top-60", "history": "history", "feedback": "clicks", "users": "users"}
    given = {role: files[f"{name}.csv"] for role, name in (names | {"items": "artists"}).items()}
    return Parts(given, given["feedback"])


@cache
def movielens(seed: int) -> Parts:
    file = data_folder("ml-1m") / "users.dat"
    table = pl.read_csv(file, separator=":", has_header=False, infer_schema=False)
    users = table.select(user=pl.nth(0).cast(int), gender=pl.nth(2), age=pl.nth(4))
    return _thirds(clicks.movielens, seed, users=users)


@cache
def lastfm(seed: int) -> Parts:
    return _thirds(clicks.lastfm, seed)


@cache
def gowalla(seed: int) -> Parts:
    return _thirds(clicks.gowalla, seed)


@cache
def movielens_small(seed: int) -> Parts:
    return _thirds(clicks.movielens_small, seed)


@cache
def _purchases() -> pl.DataFrame:
    table = pl.read_parquet(data_folder("complete-journey") / "transactions.parquet")
    names = {"household_id": "user", "product_id": "item", "transaction_timestamp": "timestamp"}
    return table.rename(names).filter(pl.col("quantity") > 0)


@cache
def groceries(seed: int = 0, week: int = WEEKS[0]) -> Parts:
    """Complete Journey before `week`. A manufacturer is small unless among the 50 largest."""
    folder, weeks = data_folder("complete-journey"), pl.col("week")
    users = pl.read_csv(folder / "demographics.csv").select("income", user="household_id")
    items = pl.read_parquet(folder / "products.parquet")
    items = items.select(item="product_id", manufacturer="manufacturer_id")
    sales = _purchases().join(items, "item")["manufacturer"].value_counts(sort=True)
    is_large = pl.col("manufacturer").is_in(sales["manufacturer"][:50].implode())
    items = items.with_columns(
        size=pl.when(is_large).then(pl.lit("large")).otherwise(pl.lit("small"))
    )
    first = week - _WEEKS_OF_FEEDBACK
    spans = weeks < first, weeks.is_between(first, week - 1), weeks >= week
    return _parts(*(_purchases().filter(s).drop("week") for s in spans), users=users, items=items)


def shortfall(lists: pl.DataFrame, parts: Parts, providers: str) -> float:
    """With each list counted once."""
    due = parts.given["history"].select("user", "item").unique()
    if providers != "item":
        lists, due = (each.join(parts.given["items"], "item") for each in (lists, due))
    both = (
        due.group_by(providers)
        .len()
        .join(lists.group_by(providers).agg(w=_DISCOUNT.sum()), providers, "full")
    )
    targets, shown = both.select("len", "w").fill_null(0).to_numpy().T
    return float(np.maximum(targets / targets.sum() - shown / shown.sum(), 0).sum())


def ndcgs(lists: pl.DataFrame, later: pl.DataFrame) -> pl.DataFrame:
    """Each user's NDCG@10, and their number of later items."""
    found = later.select("user", "item").unique().join(lists, ["user", "item"], "left")
    users = found.group_by("user").agg(size=pl.len(), dcg=_DISCOUNT.sum()).sort("user")
    ideal = (1 / np.log2(np.arange(2, 12))).cumsum()[users["size"].clip(1, 10) - 1]
    return users.with_columns(ndcg=pl.col("dcg") / ideal)


def like_for_like(users: pl.DataFrame, group: str) -> np.ndarray:
    """The groups' means at equal numbers of later items, by least squares."""
    sizes = np.log(users["size"].to_numpy())
    controls = np.column_stack([sizes**power for power in (1, 2, 3)])
    design = np.hstack((users[group].to_dummies().to_numpy(), controls - controls.mean(axis=0)))
    return np.linalg.lstsq(design, users["ndcg"].to_numpy())[0][:-3]


class Case(NamedTuple):
    title: str
    read: Callable[[int], Parts]
    seeds: int
    options: dict[str, Any]


_GENDER, _EACH_ITEM = {"group": "gender"}, {"providers": "item"}
_ARTISTS, _MAKERS = _GENDER | {"providers": "artist"}, {"providers": "manufacturer"}
CASES = [
    Case("The demo (synthetic)", demo, 1, _ARTISTS),
    Case("MovieLens 1M, gender", movielens, 3, _GENDER),
    Case("The same, `--providers item`", movielens, 3, _GENDER | _EACH_ITEM),
    Case("MovieLens 1M, gender and age", movielens, 3, {"group": ["gender", "age"]}),
    Case("MovieLens, small", movielens_small, 1, _EACH_ITEM),
    Case("Last.fm", lastfm, 3, _EACH_ITEM),
    Case("Gowalla", gowalla, 1, _EACH_ITEM),
    Case("Complete Journey, manufacturers", groceries, 1, _MAKERS),
]


def judged(case: Case, seed: int) -> np.ndarray:
    """NDCG and the gap, under base and fair; the least gain; shortfalls: base, held out, saved."""
    parts = case.read(seed)
    once = {"visits": "none"} if "timestamp" in parts.given["history"] else {}
    model = equirec.rerank(**parts.given, seed=seed, **case.options, **once)
    lists = [model.recommend(fair=fair) for fair in (False, True)]
    users = [ndcgs(each, parts.unseen) for each in lists]
    gaps, least = [np.nan] * 2, np.nan
    if groups := model.options.group:
        users = [each.join(parts.given["users"], "user") for each in users]
        levels = [like_for_like(each, groups[0]) for each in users]
        gaps = [each[-1] / each[0] - 1 for each in levels]
        means = [
            [u.group_by(g).agg(pl.mean("ndcg")).sort(g)["ndcg"] for u in users] for g in groups
        ]
        least = min((after / before).min() for before, after in means) - 1
    before, after = (shortfall(each, parts, model.options.providers or "item") for each in lists)
    held_out = model.report["held_out"]["fair"]["providers"]["shortfall"]
    return np.array([*(u["ndcg"].mean() for u in users), *gaps, least, before, held_out, after])


def delivered(cases: list[Case] = CASES) -> None:
    """Seed 0 drew the splits on which the constants were chosen. A gap keeps its sign."""
    rows = []
    for case in cases:
        runs = np.array([judged(case, seed) for seed in range(1, case.seeds + 1)])
        found, apart = runs.mean(axis=0), abs(runs[:, -1] - runs[:, -2]).max()
        cells = "{:.3f} → {:.3f}|{:.1%} → {:.1%}|{:+.1%}|{:.3f} → {:.3f}".format(
            *found[:6], found[7]
        )
        cells = ["" if "nan" in cell else cell for cell in cells.split("|")]
        rows.append([case.title, case.seeds, *cells, f"{apart:.3f}"])
    header = ["Data", "Splits", "NDCG@10", "Gap", "Least gain", "Shortfall", "Held out differs by"]
    print_table(header, rows)


def steady() -> None:
    """The same options again: with other halves, and on the weeks that follow."""
    runs = {
        "The demo, ten seeds": [(demo(), _ARTISTS | {"seed": seed}) for seed in range(10)],
        "Complete Journey by income, eight weeks": [
            (groceries(week=week), _MAKERS | {"group": "income"}) for week in WEEKS
        ],
    }
    rows = []
    for title, jobs in runs.items():
        reports = [equirec.rerank(**parts.given, **options).report for parts, options in jobs]
        saved = np.array([each["reranking"]["delivered"]["shortfall"] for each in reports])
        held_out = [each["held_out"]["fair"]["providers"]["shortfall"] for each in reports]
        used = sum(bool(each["reranking"]["levelled"]) for each in reports)
        apart = abs(saved - held_out).max()
        rows.append([title, f"{saved.min():.3f} to {saved.max():.3f}", f"{apart:.3f}", used])
    print_table(["Refits", "Shortfall", "Held out differs by", "Use the attribute"], rows)


def floor(percent: float = 30) -> None:
    """Small manufacturers' share of the lists at the next week's real shopping trips."""
    rows = []
    for visits in ("auto", "none"):
        shares = []
        for week in WEEKS:
            given = groceries(week=week).given
            model = equirec.rerank(**given, floors={"size=small": percent}, visits=visits)
            trips = _purchases().filter(week=week).unique(["user", "timestamp"]).select("user")
            is_small = pl.col("size") == "small"
            shares.append(
                [
                    trips.join(model.recommend(fair=fair), "user")
                    .join(given["items"], "item")
                    .select((_DISCOUNT * is_small).sum() / _DISCOUNT.sum())
                    .item()
                    for fair in (False, True)
                ]
            )
        before, after = np.array(shares).T
        rows.append(
            [f"`{visits}`", f"{before.mean():.1%}", f"{after.min():.1%} to {after.max():.1%}"]
        )
    print_table(["`--visits`", "Base", f"With a floor of {percent}%, in eight weeks"], rows)


def uneven() -> None:
    """Synthetic users, of whom two thirds have clearer tastes, which the blend finds."""
    rows = []
    for base, users in product(("popular", "item-knn", "implicit-als"), (300, 3_000)):
        found = []
        for seed, clarity in product(range(10, 20), (0.4, 0.8)):
            model = equirec.FairRecommender(base, group="team", providers="seller")
            blocks = model.fit(uneven_tastes(users, seed, clarity)).report["held_out"].values()
            found.append(
                [(b["groupings"]["team"]["gap"]["percent"], b["all"]["ndcg"]) for b in blocks]
            )
        gaps, ndcgs = np.mean(found, axis=0).T
        wider = sum(fair[0] > before[0] + 5 for before, fair, _ in found)
        figures = "{:.0f}% → {:.0f}% ({:.0f}%)".format(*gaps), "{:.3f} → {:.3f}".format(*ndcgs)
        rows.append([f"`{base}`", f"{users:,}", *figures, f"{wider} of {len(found)}"])
    print_table(
        ["Base", "Users", "Gap: base → fair (best)", "NDCG@10", "Over 5 points wider"], rows
    )


def null(draws: int = 200) -> None:
    """Synthetic users, dealt at random into two to five groups."""
    used = unsaid = 0
    for draw in range(draws):
        given, random = tables(draw % 10), np.random.default_rng(draw)
        labels = random.integers(2 + draw % 4, size=len(given["users"])).astype(str)
        users = given["users"].with_columns(drawn=labels)
        report = equirec.rerank(
            **given | {"users": users}, group="drawn", providers="seller"
        ).report
        used += (is_used := bool(report["reranking"]["levelled"]))
        unsaid += is_used and report.verdict == "no_detectable_gap"
    print_table(
        ["Draws", "Use the attribute", "Beside `no_detectable_gap`"], [[draws, used, unsaid]]
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (delivered, steady, floor, uneven, null)}
    if set(sys.argv[1:]) - parts.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
