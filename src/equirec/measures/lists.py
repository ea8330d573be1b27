"""The quality of top-N lists. A list is a row of item positions, padded with -1.

To add a measure of hits, write it and list it in LIST_MEASURES.
"""

from collections.abc import Callable

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.data.ratings import Ratings


def hits(users: Ints, lists: Ints, relevant: Ratings) -> Mask:
    """Which places of each user's list hold one of their relevant items."""
    return relevant.holds(np.repeat(users, lists.shape[1]), lists.ravel()).reshape(lists.shape)


def ndcg(found: Mask, relevant_counts: Ints) -> Floats:
    """Σ hit / log2(rank + 1), over the same sum for a perfect list."""
    gains = 1 / np.log2(np.arange(found.shape[1]) + 2)
    ideal = np.concatenate(([0], np.cumsum(gains)))[np.minimum(relevant_counts, len(gains))]
    return _share((found * gains).sum(axis=1), ideal)


def precision(found: Mask, relevant_counts: Ints) -> Floats:
    """The share of the list's N places that hold a relevant item."""
    return _share(found.sum(axis=1), found.shape[1] * (relevant_counts > 0))


def recall(found: Mask, relevant_counts: Ints) -> Floats:
    """The share of the user's relevant items that the list holds."""
    return _share(found.sum(axis=1), relevant_counts)


LIST_MEASURES: dict[str, Callable[[Mask, Ints], Floats]] = {
    "ndcg": ndcg,
    "precision": precision,
    "recall": recall,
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


def changed_share(before: Ints, after: Ints) -> Floats:
    """The share of each new list that the old one did not hold; NaN for an empty list."""
    listed = after >= 0
    kept = (after[:, :, None] == before[:, None, :]).any(axis=2)
    return _share((listed & ~kept).sum(axis=1), listed.sum(axis=1))


def _share(part: Floats | Ints, whole: Floats | Ints) -> Floats:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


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
