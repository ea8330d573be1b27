"""A user's profile: for each tag, the mean of their ratings of items with that tag."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel
from equirec.data.dataset import Tags
from equirec.data.ratings import Ratings


@kernel
def fill_profile(
    items: Ints,
    values: Floats,
    tag_starts: Ints,
    tag_codes: Ints,
    ignore_zeros: bool,
    profile: Floats,
    counts: Ints,
    seen: Ints,
) -> int:
    """Fill `profile` for one user, list the tags that it has in `seen`, and return their number.

    `counts` is scratch, zero before and after, so the cost does not grow with the tags unseen.
    """
    found = 0
    for entry in range(len(items)):
        if ignore_zeros and values[entry] == 0:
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
    scratch = np.zeros(n_tags), np.zeros(n_tags, np.int32), np.zeros(n_tags, np.int32)
    size = _list_profiles(
        *ratings.by_user, tags.starts, tags.codes, ignore_zeros, *scratch, users, codes, means
    )
    order = np.argsort(users[:size].astype(np.int64) * n_tags + codes[:size])
    return Ratings(users[:size], codes[order], means[order], ratings.n_users, n_tags)


@kernel
def _list_profiles(
    starts: Ints,
    items: Ints,
    values: Floats,
    tag_starts: Ints,
    tag_codes: Ints,
    ignore_zeros: bool,
    profile: Floats,
    counts: Ints,
    seen: Ints,
    users: Ints,
    codes: Ints,
    means: Floats,
) -> int:
    size = 0
    for user in range(len(starts) - 1):
        own = slice(starts[user], starts[user + 1])
        found = fill_profile(
            items[own], values[own], tag_starts, tag_codes, ignore_zeros, profile, counts, seen
        )
        for tag in seen[:found]:
            if not (ignore_zeros and profile[tag] == 0):
                users[size], codes[size], means[size] = user, tag, profile[tag]
                size += 1
    return size
