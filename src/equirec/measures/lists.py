"""The quality of top-N lists. A list is a row of item positions, padded with -1.

`found` is the users × n array of booleans that `hits` gives, and `relevant_counts` is each user's
number of relevant items.

To add a measure of hits, write it and list it in LIST_MEASURES.
"""

from collections.abc import Callable

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.ranking.leaders import first_allowed
from equirec.compute.ranking.shortlist import Barred
from equirec.data.ranked import RankedLists
from equirec.data.ratings import Ratings
from equirec.measures.exposure import list_popularity, position_discounts


def hits(users: Ints, lists: Ints, relevant: Ratings) -> Mask:
    """Which places of each user's list hold one of their relevant items."""
    found = np.empty(lists.shape, np.bool_)
    users, lists = (np.require(each, np.int32, ["C", "W"]) for each in (users, lists))
    holders = np.full(relevant.n_items + 1, -1, np.int32)
    _mark_hits(users, lists, relevant.by_user.starts, relevant.items, holders, found)
    return found


def popular_lists(history: Ratings, n: int, repeats: bool = False) -> Ints:
    """For each user, the `n` items that most users had; without `repeats`, only new ones."""
    counts = history.item_counts
    ranking = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    users = np.arange(history.n_users)
    barred = Barred.nothing(len(users)) if repeats else Barred.of(users, history.by_user)
    found = first_allowed(ranking.astype(np.int32), min(n, len(ranking)), barred, counts > 0)
    return RankedLists(*found).top(n)


def ndcg(found: Mask, relevant_counts: Ints) -> Floats:
    """Σ hit / log2(rank + 1), over the same sum for a perfect list."""
    gains = position_discounts(found.shape[1])
    ideal = np.concatenate(([0], np.cumsum(gains)))[np.minimum(relevant_counts, len(gains))]
    return _share(_sum_hits(found, gains), ideal)


def precision(found: Mask, relevant_counts: Ints) -> Floats:
    """The share of the list's N places that hold a relevant item."""
    return _share(_count_hits(found), found.shape[1] * (relevant_counts > 0))


def recall(found: Mask, relevant_counts: Ints) -> Floats:
    """The share of the user's relevant items that the list holds."""
    return _share(_count_hits(found), relevant_counts)


def hit_rate(found: Mask, relevant_counts: Ints) -> Floats:
    """1 if the list holds any relevant item, and else 0."""
    return _share(np.minimum(_count_hits(found), 1), np.minimum(relevant_counts, 1))


def average_precision(found: Mask, relevant_counts: Ints) -> Floats:
    """Σ hit · precision at its rank, over the number of relevant items. Its mean is MAP."""
    users, places = np.divmod(np.flatnonzero(found), found.shape[1])
    so_far = np.arange(1, len(users) + 1) - users.searchsorted(users)
    return _share(np.bincount(users, so_far / (places + 1), len(found)), relevant_counts)


def reciprocal_rank(found: Mask, relevant_counts: Ints) -> Floats:
    """1 / the rank of the first hit, and 0 without one. Its mean is MRR."""
    return hit_rate(found, relevant_counts) / (found.argmax(axis=1) + 1)


LIST_MEASURES: dict[str, Callable[[Mask, Ints], Floats]] = {
    "ndcg": ndcg,
    "precision": precision,
    "recall": recall,
    "hit_rate": hit_rate,
    "map": average_precision,
    "mrr": reciprocal_rank,
}
"""Each gives one value a user, and NaN for a user with no relevant item."""


def user_auc(users: Ints, is_relevant: Mask, scores: Floats, n_users: int) -> Floats:
    """Each user's chance that a relevant item outscores another one; a tie counts half."""

    def by_user(chosen: Mask) -> tuple[Ints, Floats]:
        rows = np.flatnonzero(chosen)
        rows = rows[np.argsort(users[rows], kind="stable")]
        return np.searchsorted(users[rows], np.arange(n_users + 1)), scores[rows].astype(np.float64)

    result = np.empty(n_users)
    _count_wins(*by_user(is_relevant), *by_user(~is_relevant), result)
    return result


def coverage(lists: Ints, n_items: int) -> float:
    """The share of all items that appear in some list."""
    return len(np.unique(lists[lists >= 0])) / n_items


def novelty(lists: Ints, history: Ratings) -> Floats:
    """Each list's mean of −log2(the share of users who had the item). A new item has one."""
    shares = history.item_counts.clip(1) / np.count_nonzero(history.user_counts)
    return list_popularity(lists, -np.log2(shares))


def changed_share(before: Ints, after: Ints) -> Floats:
    """The share of each new list that the old one did not hold; NaN for an empty list."""
    listed = after >= 0
    kept = (after[:, :, None] == before[:, None, :]).any(axis=2)
    return _share((listed & ~kept).sum(axis=1), listed.sum(axis=1))


def _share(part: Floats | Ints, whole: Floats | Ints) -> Floats:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


@kernel
def _count_hits(found: Mask) -> Ints:
    counts = np.zeros(len(found), np.int64)
    for user in range(len(found)):
        count = 0
        for rank in range(found.shape[1]):
            count += found[user, rank]
        counts[user] = count
    return counts


@kernel
def _sum_hits(found: Mask, gains: Floats) -> Floats:
    """Σ found[u, r] · gains[r], for each user u."""
    sums = np.empty(len(found))
    for user in range(len(found)):
        total = 0.0
        for rank in range(len(gains)):
            total += found[user, rank] * gains[rank]
        sums[user] = total
    return sums


@kernel
def _mark_hits(
    users: Ints, lists: Ints, starts: Ints, items: Ints, holders: Ints, found: Mask
) -> None:
    """`holders` has the last row that held each item, and one more entry for the padding."""
    for row in range(len(users)):
        for entry in range(starts[max(users[row], 0)], starts[users[row] + 1]):
            holders[items[entry]] = row
        for rank in range(lists.shape[1]):
            found[row, rank] = holders[lists[row, rank]] == row


@kernel
def _count_wins(
    starts: Ints, relevant: Floats, other_starts: Ints, others: Floats, result: Floats
) -> None:
    """The mean of [r > o] + [r = o] / 2 over each user's pairs; NaN where there is none."""
    for user in range(len(result)):
        rivals = others[other_starts[user] : other_starts[user + 1]]
        halves = 0
        for score in relevant[starts[user] : starts[user + 1]]:
            for rival in range(len(rivals)):
                halves += int(score > rivals[rival]) + int(score >= rivals[rival])
        result[user] = halves / (2 * len(rivals) * (starts[user + 1] - starts[user]))
