"""Seeded interactions with tastes, habits and a drift in time."""

import numpy as np
import polars as pl

from equirec.data.interactions import Interactions


def random_history(seed=0, n_users=150, n_items=90, events=25, times=True):
    """User 0 and item 0 have no interaction."""
    random = np.random.default_rng(seed)
    tastes, traits = random.normal(size=(n_users, 3)), random.normal(size=(n_items, 3))
    appeal = np.exp(1.2 * tastes @ traits.T + random.normal(size=n_items))
    appeal[:, 0] = 0
    rows = [
        (user, item, random.integers(1, 4), random.integers(1_600_000_000, 1_630_000_000) * 10**6)
        for user in range(1, n_users)
        for item in random.choice(
            n_items, random.integers(1, 2 * events), p=appeal[user] / appeal[user].sum()
        )
    ]
    users, items, counts, moments = np.array(sorted(rows, key=lambda row: (*row[:2], row[3]))).T
    positions = users.astype(np.int32), items.astype(np.int32)
    history = Interactions(*positions, counts.astype(float), n_users, n_items, moments.copy())
    return history if times else history.without_times()


def dense(history):
    table = np.zeros((history.n_users, history.n_items))
    table[history.users, history.items] = 1
    return table


def everyone(history):
    return np.arange(history.n_users, dtype=np.int32)


def rows(lists, values=None):
    return np.split(lists.items if values is None else values, lists.starts[1:-1])


def click_table(history):
    table = pl.DataFrame(
        {
            "user": [f"u{user:03}" for user in history.users],
            "item": [f"i{item:03}" for item in history.items],
            "count": history.counts,
        }
    )
    return table if history.times is None else table.with_columns(timestamp=history.times // 10**6)


def item_table(n_items):
    names = [f"{item:03}" for item in range(n_items)]
    return pl.DataFrame(
        {
            "item": [f"i{name}" for name in names],
            "name": [f"Song {name}" for name in names],
            "tags": ["calm" if item % 9 == 0 else "loud" for item in range(n_items)],
        }
    )
