"""Made-up lists, with what their users chose before and after."""

import numpy as np
import polars as pl


def pairs(rows, *more):
    return pl.DataFrame(rows, dict.fromkeys(("user", "item", *more), int), orient="row")


def case(seed, n_users, n_teams=2):
    """Ragged lists. Some users lack a list, feedback or a history, and some items a seller."""
    random = np.random.default_rng(seed)
    lists, later, past = [], [], []
    for user in range(n_users):
        items = random.permutation(30).tolist()
        had, length, chosen = random.integers(0, 7, 3) if user else (2, 3, 2)
        past += [(user, item) for item in items[:had]]
        lists += [(user, item, rank + 1) for rank, item in enumerate(items[6 : 6 + length])]
        later += [(user, item) for item in random.choice(items[6:16], chosen, replace=False)]
    sellers = [None if item == 3 else f"s{item // 4}" for item in range(36)]
    teams = [f"t{user % n_teams}" for user in range(n_users)]
    return {
        "lists": pairs(lists, "rank"),
        "feedback": pairs(later),
        "history": pairs(past),
        "users": pl.DataFrame({"user": range(n_users), "team": teams}),
        "items": pl.DataFrame({"item": range(36), "seller": sellers}),
    }


def planted(n_users, activity=(6, 6), chances=(0.25, 0.25), seed=0):
    """Even users are team a, and odd ones b. `activity` is each team's mean number of feedback
    items, and `chances` how often one of those is in the user's list.
    """
    random = np.random.default_rng(seed)
    lists, later, past = [], [], []
    for user in range(n_users):
        items = random.permutation(200).tolist()
        count = min(1 + random.poisson(activity[user % 2] * random.lognormal(0, 0.4)), 40)
        hits = min(10, random.binomial(count, chances[user % 2]))
        lists += [(user, item, rank + 1) for rank, item in enumerate(items[:10])]
        chosen = [*random.permutation(items[:10])[:hits], *items[10 : 10 + count - hits]]
        later += [(user, item) for item in chosen]
        past += [(user, item) for item in items[100 : 100 + random.integers(1, 20)]]
    teams = pl.DataFrame({"user": range(n_users), "team": ["a", "b"] * (n_users // 2)})
    return {
        "lists": pairs(lists, "rank"),
        "feedback": pairs(later),
        "history": pairs(past),
        "users": teams,
    }
