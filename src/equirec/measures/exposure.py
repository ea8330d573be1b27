"""How lists share out attention. A list is a row of item positions, padded with -1.

A slot is one place of one list. `providers` holds each item's provider, `shown` each provider's
exposure, and `targets` the shares of it that they are due. A list counts `visits` times, or once.
"""

from functools import lru_cache

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.data.ratings import Ratings

_RANDOM_PROVIDERS = 10_000


def position_discounts(n: int) -> Floats:
    """What a slot is worth: 1 / log2(rank + 1), for the ranks from 1 to `n`."""
    return 1 / np.log2(np.arange(n) + 2)


def exposure(
    lists: Ints, providers: Ints, n_providers: int, visits: Floats | None = None
) -> Floats:
    """The summed worth of each provider's slots. `providers` has each item's, or -1."""
    return slot_counts(lists, providers, n_providers, position_discounts(lists.shape[1]), visits)[0]


def share_of(lists: Ints, members: Mask, visits: Floats | None = None) -> float:
    """The part of all exposure that goes to the items which `members` marks."""
    return float(shares(exposure(lists, members.astype(np.int32), 2, visits))[1])


def slot_counts(
    lists: Ints, providers: Ints, n_providers: int, discounts: Floats, visits: Floats | None = None
) -> tuple[Floats, Ints]:
    """Each provider's summed `discounts`; and for each rank, how many of its slots have a provider.

    Under uneven visits that is the effective number: as many equal slots would vary as much.
    """
    sums, filled = np.zeros(n_providers), np.zeros((2, lists.shape[1]))
    lists, providers = (np.require(each, np.int32, ["C", "W"]) for each in (lists, providers))
    visits = np.ones(len(lists)) if visits is None else visits
    _add_slots(lists, providers, discounts, visits, sums, filled)
    return sums, np.rint(filled[0] ** 2 / filled[1].clip(1e-300)).astype(np.int64)


def shares(amounts: Floats | Ints) -> Floats:
    """Each amount over their sum, or all 0 if that is."""
    return amounts / (amounts.sum() or 1)


def shortfall(shown: Floats, targets: Floats) -> float:
    """Σ max(0, target − share): the part of all exposure that would have to move."""
    return float(np.maximum(targets - shares(shown), 0).sum())


def random_shortfall(filled: Ints, targets: Floats, seed: int = 0) -> float:
    """The expected shortfall if each slot's provider were drawn from the targets.

    `filled` is the number of slots at each rank. The shortfall is the mean of
    max(0, 1 − share / target) over providers weighted by target, so a sample of them is enough.
    """
    if not filled.any():
        return 1.0
    ordered = np.sort(targets).astype(np.float64)
    places = (np.arange(_RANDOM_PROVIDERS) + 0.5) / _RANDOM_PROVIDERS
    sampled = np.minimum(ordered[np.searchsorted(np.cumsum(ordered), places)], 1)
    return _drawn_shortfall(tuple(filled.tolist()), sampled.tobytes(), seed)


def gini(amounts: Floats) -> float:
    """0 if all have the same, and near 1 if one has everything. NaN if nobody has anything."""
    if not amounts.any():
        return np.nan
    return max(0.0, float(1 + (1 - 2 * _running_shares(amounts).sum()) / len(amounts)))


def lorenz(amounts: Floats, places: Floats) -> Floats:
    """The share that goes to each given fraction of the holders, counted from the poorest."""
    return np.interp(places * len(amounts), np.arange(len(amounts) + 1), _running_shares(amounts))


def list_popularity(lists: Ints, popularity: Floats) -> Floats:
    """The mean popularity of the items in each list; NaN for an empty one."""
    starts = np.arange(len(lists) + 1) * lists.shape[1]
    return _mean_of_rows(starts, np.require(lists, np.int32, ["C", "W"]).ravel(), popularity)


def history_popularity(history: Ratings, popularity: Floats) -> Floats:
    """The mean popularity of each user's own items; NaN for a user with none."""
    return _mean_of_rows(history.by_user.starts, history.items, popularity)


@lru_cache(maxsize=2)
def _drawn_shortfall(filled: tuple[int, ...], targets: bytes, seed: int) -> float:
    """Cached, since a report asks once for each of its variants, and they fill the same slots."""
    random, sampled = np.random.default_rng(seed), np.frombuffer(targets)
    discounts = position_discounts(len(filled))
    drawn = sum(
        w * random.binomial(size, sampled) for w, size in zip(discounts, filled, strict=True)
    )
    return float(np.maximum(1 - drawn / (discounts @ filled) / sampled, 0).mean())


def _running_shares(amounts: Floats) -> Floats:
    return np.append(0, np.cumsum(shares(np.sort(amounts))))


@kernel
def _add_slots(
    lists: Ints, providers: Ints, discounts: Floats, visits: Floats, sums: Floats, filled: Floats
) -> None:
    for user in range(len(lists)):
        for rank in range(len(discounts)):
            item = lists[user, rank]
            if item >= 0 and providers[item] >= 0:
                sums[providers[item]] += visits[user] * discounts[rank]
                filled[0, rank] += visits[user]
                filled[1, rank] += visits[user] ** 2


@kernel
def _mean_of_rows(starts: Ints, items: Ints, values: Floats) -> Floats:
    """For each compressed row, the mean of values[item] over its items but -1."""
    means = np.empty(len(starts) - 1)
    for row in range(len(means)):
        total = count = 0.0
        for entry in range(starts[row], starts[row + 1]):
            if items[entry] >= 0:
                total, count = total + values[items[entry]], count + 1
        means[row] = total / count
    return means
