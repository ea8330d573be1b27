"""What `goal` gains on a synthetic shop: python -m benchmarks.goal [SEEDS]

Every way of reading the first 90 days is judged by the purchases of the next 30.
"""

import sys

import numpy as np
import polars as pl

import equirec
from benchmarks.support import print_table

_DAY, _CUT, _END = 86_400, 90, 120


def shop(seed: int, n_users: int = 3_000, n_items: int = 1_500, views: int = 40) -> pl.DataFrame:
    """Users look at what they want and at what is eye-catching, and buy only the former.

    A view leads to a cart within days, and half of the carts to a purchase.
    """
    random = np.random.default_rng(seed)

    def appeal() -> np.ndarray:
        tastes = random.normal(size=(n_users, 8)) @ random.normal(size=(8, n_items))
        return 0.6 * tastes + random.normal(size=n_items)

    want, looks = appeal(), appeal()
    drawn = 0.7 * (want + looks) + random.gumbel(size=want.shape)
    users = np.arange(n_users).repeat(views)
    items = np.argpartition(-drawn, views)[:, :views].ravel()
    days = random.uniform(0, _END, len(users))
    viewed = pl.DataFrame({"user": users, "item": items, "day": days, "type": "view"})
    is_carted = random.random(len(users)) < 1 / (1 + np.exp(5 - want[users, items]))

    def then(earlier: pl.DataFrame, name: str) -> pl.DataFrame:
        wait = random.exponential(2, len(earlier))
        return earlier.with_columns(pl.col("day") + wait, type=pl.lit(name))

    carted = then(viewed.filter(is_carted), "cart")
    bought = then(carted.filter(random.random(len(carted)) < 0.5), "purchase")
    log = pl.concat((viewed, carted, bought)).filter(pl.col("day") < _END)
    return log.select(pl.exclude("day"), timestamp=pl.col("day") * _DAY)


def measure(seed: int) -> dict[str, list[float]]:
    log, is_past = shop(seed), pl.col("timestamp") < _CUT * _DAY
    past, later = log.filter(is_past), log.filter(~is_past, type="purchase").drop("type")
    unseen = later.join(past, ["user", "item"], "anti")
    ways = {
        "Purchases alone": (equirec.load(past.filter(type="purchase")), False),
        "All types alike": (equirec.load(past.drop("type")), False),
        "All types alike, with repeats": (equirec.load(past.drop("type")), True),
        "`--goal purchase`": (equirec.load(past, goal="purchase"), False),
    }
    found = {}
    for name, (data, repeats) in ways.items():
        models = equirec.Blend(repeats=repeats), equirec.FairRecommender(repeats=repeats)
        blend, fair = (model.fit(data).recommend(log["user"].unique(), n=10) for model in models)
        judged = (fair, later), (blend, later), (blend, unseen)
        found[name] = [equirec.audit_lists(a, feedback=b)["all"]["ndcg"] for a, b in judged]
    return found


def main(seeds: int = 3) -> None:
    runs = [measure(seed) for seed in range(seeds)]
    means = {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}
    header = ["NDCG@10, synthetic", "`run`", "Blend", "Blend, items not viewed before"]
    print_table(header, [[name, *(f"{x:.3f}" for x in row)] for name, row in means.items()])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
