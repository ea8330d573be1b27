"""Made-up ratings of any size, for trying speed and memory."""

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints
from equirec.compute.parallel import map_rows
from equirec.errors import InputError

_FACTORS = 8
_N_TAGS = 20


def synthetic(n_ratings: int, n_users: int, n_items: int, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Frames `ratings`, `users` and `items`, with exactly `n_ratings` distinct pairs.

    Activity and popularity have long tails. Users lean towards the items of one community, and
    rate by latent factors, which that community and the items' tags reflect. Users of `gender` F
    have stronger tastes. `equirec.load(**frames)` takes the result.

    Args:
        n_ratings, n_users, n_items: The sizes. A user rates from one item to half of them.
        seed: Each seed gives other ratings.
    """
    if not 0 < n_users <= n_ratings <= n_users * (n_items // 2):
        raise InputError("Every user must be able to rate from one item to half of the items.")
    random = np.random.default_rng(seed)
    starts = np.concatenate(([0], np.cumsum(_activity(n_ratings, n_users, n_items // 2, random))))
    minority = random.random(n_users) < 0.3
    centres = random.normal(size=(_N_TAGS, _FACTORS))
    homes, tags = random.integers(_N_TAGS, size=n_users), np.arange(n_items) % _N_TAGS
    tastes = _vectors(centres[homes], random) * np.where(minority, 1.25, 1)[:, None]
    traits = _vectors(centres[tags], random)
    user_biases, item_biases = random.normal(3.4, 0.4, n_users), random.normal(0, 0.4, n_items)
    item_ids = random.permutation(n_items).astype(np.int32) + 1

    def rate(first: int, last: int) -> pl.DataFrame:
        block = np.random.default_rng([seed, first])
        users, items = _pairs(np.diff(starts[first : last + 1]), homes[first:last], n_items, block)
        users += first
        opinion = np.einsum("ij,ij->i", tastes[users], traits[items])
        opinion += user_biases[users] + item_biases[items] + block.normal(0, 0.7, len(users))
        columns = {
            "user": users.astype(np.int32) + 1,
            "item": item_ids[items],
            "rating": np.rint(opinion).clip(1, 5).astype(np.int8),
            "timestamp": block.integers(1_400_000_000, 1_700_000_000, len(users), dtype=np.int32),
        }
        return pl.DataFrame(columns)

    users = {
        "user": np.arange(1, n_users + 1, dtype=np.int32),
        "gender": np.where(minority, "F", "M"),
        "age": random.integers(16, 75, n_users),
    }
    items = pl.DataFrame({"item": item_ids, "tags": tags}).select(
        "item", name=pl.format("Item {}", "item"), tags=pl.format("tag {}", "tags")
    )
    ratings = pl.concat(map_rows(rate, starts, size=200_000))
    return {"ratings": ratings, "users": pl.DataFrame(users), "items": items.sort("item")}


def _vectors(centres: Floats, random: np.random.Generator) -> Floats:
    return 0.28 * (centres + random.normal(size=centres.shape))


def _activity(n_ratings: int, n_users: int, most: int, random: np.random.Generator) -> Ints:
    """Log-normal counts from 1 to `most`, which add up to `n_ratings`."""
    weights = random.lognormal(0, 1.1, n_users)
    counts = np.ones(n_users, dtype=np.int64)
    while spare := n_ratings - counts.sum():
        room = weights * (counts < most)
        counts = np.minimum(counts + random.multinomial(spare, room / room.sum()), most)
    return counts


def _pairs(
    counts: Ints, homes: Ints, n_items: int, random: np.random.Generator
) -> tuple[Ints, Ints]:
    """Distinct items for each user. Item r is drawn in proportion to about 1 / (r + offset)."""
    keys = np.empty(0, dtype=np.int64)
    offset = 1 + n_items / 500
    while (lacking := counts - np.bincount(keys // n_items, minlength=len(counts))).any():
        users = np.repeat(np.arange(len(counts)), lacking)
        items = (offset * ((1 + n_items / offset) ** random.random(len(users)) - 1)).astype(int)
        at_home = items - items % _N_TAGS + homes[users]
        items = np.where(random.random(len(users)) < 0.3, at_home, items) % n_items
        keys = np.sort(np.concatenate((keys, users * n_items + items)))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        # Heavy users run out of popular items, so later rounds reach further into the tail.
        offset = min(offset * 3, n_items * 10)
    return keys // n_items, keys % n_items
