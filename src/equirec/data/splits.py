"""Which ratings or interactions are held out, and the folds. No rating's value has a say."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from equirec.arrays import Ints, Mask
from equirec.compute.compiled import kernel
from equirec.data.dataset import Dataset
from equirec.data.interactions import DAY, Interactions
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.options import RunOptions, Split

MIN_RATINGS = 10
_AT_RANDOM = Option("split", "random")

# Separate streams, so that one seed gives unrelated held-out sets and folds.
_HELD_OUT, _FOLDS = 1, 2


class Parts(NamedTuple):
    """`seen` chooses an adjustment and `unseen` judges it. All but `unseen` is `visible`."""

    seen: Ratings
    unseen: Ratings
    visible: Ratings
    is_held_out: Mask


def split_for_judging(data: Dataset, options: RunOptions) -> Parts:
    """Hold out half of the feedback or, where there is none, a fifth of the ratings."""
    judged, share = (data.ratings, 0.2) if data.feedback is None else (data.feedback, 0.5)
    if len(judged) < (needed := max(MIN_RATINGS, 2 * options.folds)):
        raise InputError(
            f"{len(judged)} ratings are too few to set some aside and judge by them. "
            f"At least {needed} are needed."
        )
    is_held_out = held_out_mask(judged, share, options.split, options.seed)
    seen = judged.take(~is_held_out)
    visible = seen if data.feedback is None else data.ratings.merge(seen)
    return Parts(seen, judged.take(is_held_out), visible, is_held_out)


def held_out_mask(ratings: Ratings, share: float, split: Split, seed: int) -> Mask:
    """Mark `share` of the ratings: drawn at random from all, or the latest of each user."""
    random = np.random.default_rng([seed, _HELD_OUT])
    if split == "time":
        return _latest(ratings, share, random)
    held_out = np.zeros(len(ratings), dtype=bool)
    held_out[: round(share * len(ratings))] = True
    random.shuffle(held_out)
    return held_out


def split_interactions(
    history: Interactions, share: float, split: Split, seed: int, users: Ints | None = None
) -> tuple[Interactions, Interactions]:
    """The past and what came later: `share` of the interactions of `users`, or of everyone.

    A random split keeps all of a pair's events on one side. A time split takes each user's
    latest events, which may repeat a pair of the past.
    """
    at_stake = _of_users(history, users)
    part, is_later = history.take(at_stake), np.zeros(len(history), np.bool_)
    if split == "time":
        sizes = part.n_users, part.n_items
        events = Ratings(part.users, part.items, part.counts, *sizes, part.times)
        random = np.random.default_rng([seed, _HELD_OUT])
        is_later[at_stake] = _latest(events, share, random, "interaction")
        if history.goal:
            is_later = _with_their_visits(history, is_later)
    else:
        lengths = np.diff(part.pair_starts, append=len(part))
        is_later[at_stake] = held_out_mask(part.pairs, share, split, seed).repeat(lengths)
    return history.take(~is_later), history.take(is_later)


def _with_their_visits(history: Interactions, is_later: Mask) -> Mask:
    """A cart from minutes before would give a held-out purchase away, so the hour before goes too.

    A user who would be left with nothing keeps their past.
    """
    assert history.times is not None
    users, cuts = history.users, np.full(history.n_users, np.iinfo(np.int64).max)
    np.minimum.at(cuts, users[is_later], history.times[is_later])
    is_near = history.times > cuts[users] - DAY // 24
    return is_later | (is_near & (np.bincount(users, ~is_near) > 0)[users])


def has_an_order(history: Interactions, share: float) -> bool:
    """Whether timestamps tell the latest `share` of most interactions' users from the rest."""
    if history.times is None:
        return False
    follows = (history.users[1:] == history.users[:-1]) & (history.times[1:] != history.times[:-1])
    starts = history.users.searchsorted(np.arange(history.n_users + 1, dtype=np.int32))
    counts, is_ordered = np.diff(starts), np.diff(follows.nonzero()[0].searchsorted(starts)) > 0
    return bool(2 * counts[is_ordered & (np.rint(share * counts) > 0)].sum() > len(history))


def split_counts(
    history: Interactions, share: float, seed: int, users: Ints | None = None
) -> tuple[Interactions, Interactions]:
    """As a random split, but of single plays, so that a pair can come again. Times are dropped.

    It is for lists with repeats, where the order of events is not known.
    """
    history = history.without_times()
    plays = np.rint(history.counts).clip(1, 1e9)
    chances = share * _of_users(history, users)
    drawn = np.random.default_rng([seed, _HELD_OUT]).binomial(plays.astype(np.int64), chances)
    past, later = (history.counts * (taken / plays) for taken in (plays - drawn, drawn))
    return replace(history, counts=past).take(past > 0), replace(history, counts=later).take(
        later > 0
    )


def _of_users(history: Interactions, users: Ints | None) -> Mask:
    is_chosen = np.zeros(history.n_users, np.bool_)
    is_chosen[slice(None) if users is None else users] = True
    return is_chosen[history.users]


def fold_numbers(ratings: Ratings, folds: int, seed: int) -> Ints:
    """A random fold for each rating. The sizes of the folds differ by one at most."""
    rounds = -(-len(ratings) // folds)
    numbers = np.tile(np.arange(folds, dtype=np.min_scalar_type(-folds)), rounds)[: len(ratings)]
    np.random.default_rng([seed, _FOLDS]).shuffle(numbers)
    return numbers


def _latest(
    ratings: Ratings, share: float, random: np.random.Generator, noun: str = "rating"
) -> Mask:
    times = ratings.times
    if times is None:
        raise InputError(
            f"A time split needs a timestamp for every {noun}. Add such a column, name it with ",
            Option("columns", {"timestamp": "HEADER"}),
            ", or use ",
            _AT_RANDOM,
            ".",
        )
    same_user = ratings.users[1:] == ratings.users[:-1]
    if not np.any(same_user & (times[1:] != times[:-1])):
        raise InputError(
            f"A time split is impossible: all of each user's {noun}s have the same timestamp. Use ",
            _AT_RANDOM,
            ".",
        )
    counts = ratings.user_counts
    kept = np.maximum(counts - np.rint(share * counts).astype(np.int64), 1)
    if np.all(kept >= counts):
        raise InputError(
            f"A time split is impossible: no user has enough {noun}s to hold out {share:.0%} of "
            "them. Use ",
            _AT_RANDOM,
            ".",
        )
    cuts = _times_at(ratings.by_user.starts, times, kept).repeat(counts)
    held_out, tied = times > cuts, np.flatnonzero(times == cuts)
    # Ties break at random: in item order, the same items would always be the ones held out.
    draws, users = random.random(len(ratings), dtype=np.float32)[tied], ratings.users[tied]
    lacking = counts - kept - np.bincount(ratings.users[held_out], minlength=len(counts))
    places_back = users.searchsorted(users, "right") - np.arange(len(tied))
    held_out[tied[np.lexsort((draws, users))]] = places_back <= lacking[users]
    return held_out


@kernel
def _times_at(starts: Ints, times: Ints, ranks: Ints) -> Ints:
    """Each row's time of that rank, from 0, or else its last. Bisection beats a sort tenfold."""
    found = np.zeros(len(ranks), np.int64)
    for row in range(len(ranks)):
        own = times[starts[row] : starts[row + 1]]
        low = high = own[0] if len(own) else 0
        for time in own:
            low, high = min(low, time), max(high, time)
        while low < high:
            middle, count = low + (high - low) // 2, 0
            for place in range(np.uint64(len(own))):
                count += own[place] <= middle
            low, high = (low, middle) if count > ranks[row] else (middle + 1, high)
        found[row] = low
    return found
