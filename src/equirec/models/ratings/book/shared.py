"""What the five recommenders of Massolari & Santos (2024) have in common."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import inner_kernel, kernel
from equirec.data.dataset import Scale, Tags
from equirec.data.ratings import Ratings
from equirec.errors import InputError, Option
from equirec.models.ratings.predictor import Training
from equirec.models.ratings.recommender import Recommender


@dataclass
class BookRecommender(Recommender):
    """With `as_published`, it computes what the authors' service does, flaws included."""

    as_published: bool = field(default=False, kw_only=True)

    def _require_tags(self, training: Training) -> None:
        if not len(training.tags.codes):
            raise InputError(
                f"The {self.name} recommender needs the items' tags, and no item has any. As ",
                Option("items"),
                ", give a table with the columns item and tags (separated by |), or choose a "
                "recommender that needs no tags, such as als.",
            )


class PairsByUser(NamedTuple):
    """The pairs of `users[k]` are at the positions `order[starts[k]:starts[k + 1]]`."""

    users: Ints
    starts: Ints
    order: Ints


def pairs_by_user(users: Ints) -> PairsByUser:
    order = np.argsort(users, kind="stable")
    ascending = users[order]
    firsts = np.flatnonzero(np.diff(ascending, prepend=-1))
    return PairsByUser(ascending[firsts].astype(np.int32), np.append(firsts, len(users)), order)


def distance_unit(scale: Scale, as_published: bool) -> float:
    """What counts as a distance of 1: a star out of 1 to 5, so that ratings can be rescaled."""
    return 1.0 if as_published or not scale.span else scale.span / 4


def round_as_published(values: Floats) -> Floats:
    """To 9 places and then to 2, halves away from zero. NaN becomes 0."""
    billionths = np.rint(np.abs(values) * 1e9)
    return np.nan_to_num(np.copysign(np.floor((billionths + 5e6) / 1e7) / 100, values))


TagRows = tuple[Ints, Ints]
"""The `starts` and `codes` of Tags."""
Scratch = tuple[Floats, Ints, Ints]
"""`profile`, `counts` and `seen`, with an entry for each tag. `counts` is zero before and after
use, so that the tags which a user lacks cost nothing."""


def new_scratch(n_tags: int) -> Scratch:
    return np.zeros(n_tags), np.zeros(n_tags, np.int32), np.zeros(n_tags, np.int32)


@inner_kernel
def fill_profile(rated: Rows, user: int, tags: TagRows, skip_zeros: bool, scratch: Scratch) -> int:
    """Fill `profile` for one user, list the tags that it has in `seen`, and return their number."""
    (starts, items, values), (tag_starts, tag_codes), (profile, counts, seen) = rated, tags, scratch
    found = 0
    for entry in range(starts[user], starts[user + 1]):
        if skip_zeros and values[entry] == 0:
            continue
        for slot in range(tag_starts[items[entry]], tag_starts[items[entry] + 1]):
            tag = tag_codes[slot]
            if counts[tag] == 0:
                profile[tag] = 0
                seen[found] = tag
                found += 1
            counts[tag] += 1
            profile[tag] += values[entry]
    for tag in seen[:found]:
        profile[tag] /= counts[tag]
        counts[tag] = 0
    return found


def most_holders(ratings: Ratings, tags: Tags) -> Floats:
    """For each tag, an upper bound on the number of profiles that have it."""
    raters = np.repeat(ratings.item_counts, np.diff(tags.starts))
    return np.minimum(np.bincount(tags.codes, raters, len(tags.names)), ratings.n_users)


def profiles(ratings: Ratings, tags: Tags, ignore_zeros: bool) -> Ratings:
    """Everyone's profile, in the form of ratings whose items are tags."""
    n_tags = len(tags.names)
    room = int(most_holders(ratings, tags).sum())
    users, codes, means = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    tag_rows, out = (tags.starts, tags.codes), (users, codes, means)
    size = _list_profiles(ratings.by_user, tag_rows, ignore_zeros, new_scratch(n_tags), out)
    order = np.argsort(users[:size].astype(np.int64) * n_tags + codes[:size])
    return Ratings(users[:size], codes[order], means[order], ratings.n_users, n_tags)


@kernel
def _list_profiles(
    rated: Rows, tags: TagRows, ignore_zeros: bool, scratch: Scratch, out: tuple[Ints, Ints, Floats]
) -> int:
    (profile, _, seen), (users, codes, means), size = scratch, out, 0
    for user in range(len(rated.starts) - 1):
        for tag in seen[: fill_profile(rated, user, tags, ignore_zeros, scratch)]:
            if not (ignore_zeros and profile[tag] == 0):
                users[size], codes[size], means[size] = user, tag, profile[tag]
                size += 1
    return size
