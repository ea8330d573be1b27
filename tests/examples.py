"""Small seeded data sets, and a recommender such as a user might write."""

import numpy as np
import polars as pl

import equirec
from equirec.data.ratings import Ratings


def tables(seed=0, n_users=120, n_items=50, density=0.35):
    """Two teams, of which `b` is noisier, rate items that have tags."""
    random = np.random.default_rng(seed)
    users, items = np.nonzero(random.random((n_users, n_items)) < density)
    tastes, traits = random.normal(size=(n_users, 2)), random.normal(size=(n_items, 2))
    noise = random.normal(size=len(users)) * np.where(users % 3 == 0, 0.9, 0.3)
    values = 3.2 + 0.7 * np.sum(tastes[users] * traits[items], axis=1) + noise
    moods = [["calm", "loud"][int(x > 0)] + "|" + ["old", "new"][int(y > 0)] for x, y in traits]
    return {
        "ratings": pl.DataFrame(
            {
                "user": [f"u{user:03}" for user in users],
                "item": [f"i{item:03}" for item in items],
                "rating": np.clip(np.rint(values), 1, 5),
                "timestamp": random.permutation(len(users)),
            }
        ),
        "users": pl.DataFrame(
            {
                "user": [f"u{user:03}" for user in range(n_users)],
                "team": ["b" if user % 3 == 0 else "a" for user in range(n_users)],
            }
        ),
        "items": pl.DataFrame(
            {
                "item": [f"i{item:03}" for item in range(n_items)],
                "name": [f"Song {item}" for item in range(n_items)],
                "tags": moods,
            }
        ),
    }


def dataset(**options):
    return equirec.load(**tables(**options))


def all_pairs(data):
    users, items = data.user_ids.alias("user"), data.item_ids.alias("item")
    return users.to_frame().join(items.to_frame(), how="cross", maintain_order="left_right")


def random_ratings(seed, n_users=30, n_items=20, density=0.4):
    random = np.random.default_rng(seed)
    rated = random.random((n_users, n_items)) < density
    rated[0, 0] = True
    users, items = (positions.astype(np.int32) for positions in np.nonzero(rated))
    return Ratings(users, items, random.integers(1, 6, len(users)).astype(float), n_users, n_items)


class ItemMeans:
    def fit(self, ratings):
        self.means = dict(ratings.group_by("item").agg(pl.col("rating").mean()).iter_rows())

    def predict(self, pairs):
        return [self.means[item] for item in pairs["item"]]
