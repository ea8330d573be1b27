"""A user's profile: for each tag, the mean of their ratings of items with that tag."""

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import kernel
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings

TagRows = tuple[Ints, Ints]
"""The `starts` and `codes` of Tags."""
Scratch = tuple[Floats, Ints, Ints]
"""`profile`, `counts` and `seen`, with an entry for each tag. `counts` is zero before and after
use, so that the tags which a user lacks cost nothing."""


def new_scratch(n_tags: int) -> Scratch:
    return np.zeros(n_tags), np.zeros(n_tags, np.int32), np.zeros(n_tags, np.int32)


@kernel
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
