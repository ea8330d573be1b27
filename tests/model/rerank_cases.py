"""Small made-up plays for re-ranking, and plain answers to check it against."""

from functools import cache

import numpy as np
import polars as pl

import equirec

USERS, ITEMS = 500, 150


@cache
def tables(seed=0, noise=0.8):
    """Team `a` chooses more at random, and the base ranks by noisy popularity alone."""
    random = np.random.default_rng(seed)
    fame, genres = random.normal(size=ITEMS), np.arange(ITEMS) % 6
    is_a = np.arange(USERS) % 5 < 2
    appeal = 2.5 * random.normal(size=(USERS, 6))[:, genres] + 1.5 * fame
    appeal = appeal * np.where(is_a, noise, 1)[:, None] + random.gumbel(size=appeal.shape)
    chosen = random.permuted(np.argsort(-appeal, axis=1)[:, :20], axis=1)
    scores = np.exp(0.5 * fame + 0.2 * random.normal(size=appeal.shape))
    scores[:, fame < -1] *= 0.5
    np.put_along_axis(scores, chosen[:, :14], -1, axis=1)
    offered = np.argsort(-scores, axis=1)[:, :60]

    def frame(items, **more):
        users = np.repeat(np.arange(USERS), items.shape[1])
        return pl.DataFrame({"user": users, "item": items.ravel(), **more})

    return {
        "candidates": frame(offered, score=np.take_along_axis(scores, offered, axis=1).ravel()),
        "history": frame(chosen[:, :14]),
        "feedback": frame(chosen[:, 14:]),
        "users": pl.DataFrame(
            {
                "user": np.arange(USERS),
                "team": np.where(is_a, "a", "b"),
                "coin": random.choice(["x", "y"], USERS),
            }
        ),
        "items": pl.DataFrame(
            {
                "item": np.arange(ITEMS),
                "seller": [f"s{place // 10}" for place in fame.argsort().argsort()],
                "tags": [f"g{genre}" for genre in genres],
            }
        ),
    }


@cache
def reranked(*left_out, **options):
    given = {name: table for name, table in tables().items() if name not in left_out}
    return equirec.rerank(**given, **{"providers": "seller"} | options)


def dataset(**changes):
    given = tables()
    plays = pl.concat([given["history"], given["feedback"]])
    return equirec.load(
        changes.pop("plays", plays), users=given["users"], items=given["items"], **changes
    )


@cache
def trained(**options):
    return equirec.FairRecommender(**{"providers": "seller"} | options).fit(dataset())


def uneven_tables(users=600, seed=1, clarity=0.4):
    """Team `b` has clear tastes, which the blend finds. No seller is short enough to cost it."""
    random, is_b = np.random.default_rng(seed), np.arange(users) % 3 > 0
    tastes = random.normal(size=(users, 3)) * np.where(is_b, 1.2, clarity)[:, None]
    scores = tastes @ random.normal(size=(3, ITEMS)) - np.log(np.arange(ITEMS) + 8)
    chosen = np.argsort(-scores - random.gumbel(size=scores.shape))[:, :25]
    plays = {"user": np.arange(users).repeat(25), "item": random.permuted(chosen, axis=1).ravel()}
    return pl.DataFrame(plays), {
        "users": {"user": np.arange(users), "team": np.where(is_b, "b", "a")},
        "items": tables()["items"].with_columns(seller=np.digitize(np.arange(ITEMS), [30, 80])),
    }


def uneven_tastes(*settings):
    plays, members = uneven_tables(*settings)
    return equirec.load(plays, **members)


@cache
def stepped(job, **options):
    """The base lists what is popular."""
    options |= {"group": "team", "providers": "seller"}
    if job == "run":
        return equirec.FairRecommender("popular", **options).fit(uneven_tastes())
    plays, members = uneven_tables()
    is_later = pl.int_range(pl.len()) % 5 == 0
    past = {"history": plays.filter(~is_later), "feedback": plays.filter(is_later)}
    candidates = equirec.Popular().fit(past["history"]).recommend(n=100)["user", "item", "rank"]
    return equirec.rerank(candidates, **past, **members, **options)


def plain_shortfall(lists, history, items):
    shown = (
        lists.join(items, "item").group_by("seller").agg(w=(1 / (pl.col("rank") + 1).log(2)).sum())
    )
    due = history.join(items, "item").group_by("seller").len()
    both = due.join(shown, "seller", "left").fill_null(0)
    return (both["len"] / both["len"].sum() - both["w"] / both["w"].sum()).clip(0).sum()


def figures(model, variant):
    """NDCG and the shortfall."""
    block = model.report["held_out"][variant]
    return block["all"].get("ndcg"), block["providers"]["shortfall"]
