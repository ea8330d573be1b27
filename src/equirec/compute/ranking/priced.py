"""Lists by score + strength × the prices of the candidate's class: the price solver's kernels."""

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import inner_kernel, kernel
from equirec.compute.ranking.sparse import longest_row
from equirec.compute.simd import LANES, first_lane, lanes_above, load

_WORD = 64


@kernel
def update_lists(
    starts: Ints,
    scores: Floats,
    classes: Ints,
    prices: Floats,
    pulls: Floats,
    visits: Floats,
    entries: Ints,
    discounts: Floats,
) -> Floats:
    """Bring `entries` up to date, and return each class's exposure.

    `scores` is float32, of the shape (1, candidates). A class has two prices, and a user a pull
    for each. `entries` holds places within each row, and ties go to the earlier one. The last list
    is nearly in order, and its worst key is a bar that few other candidates pass.
    """
    n, shown, highest = len(discounts), np.zeros(len(prices)), (-np.inf, -np.inf)
    for each in range(len(prices)):
        highest = max(highest[0], prices[each, 0]), max(highest[1], prices[each, 1])
    keys, places = np.empty(n + 1), np.empty(n + 1, np.uint32)
    longest = longest_row(starts)
    passing, listed = np.empty(longest + 1, np.uint32), np.zeros(longest // _WORD + 1, np.int64)
    for row in range(len(pulls)):
        first, size = np.uint64(starts[row]), starts[row + 1] - starts[row]
        length, bar, pull = min(n, size), np.inf, (pulls[row, 0], pulls[row, 1])
        for rank in range(np.uint64(length)):
            passing[rank] = place = np.uint32(entries[row, rank])
            own = np.uint32(classes[first + place])
            bar = min(bar, _key(scores[0, first + place], pull, prices[own, 0], prices[own, 1]))
            listed[place // np.uint32(_WORD)] |= 1 << np.int64(place % np.uint32(_WORD))
        # Most candidates fail even at the highest prices, which takes no look-up to see.
        count, least = np.uint64(length), bar - _key(0.0, pull, *highest)
        least -= 1e-6 * (abs(bar) + abs(least)) + 1e-37
        for head in range(0, size, _WORD):
            near = _above(scores, starts[row] + head, min(size - head, _WORD), least)
            near &= ~listed[np.uint64(head // _WORD)]
            listed[np.uint64(head // _WORD)] = 0
            while near:
                passing[count] = place = np.uint32(head + first_lane(near))
                own = np.uint32(classes[first + place])
                key = _key(scores[0, first + place], pull, prices[own, 0], prices[own, 1])
                count += np.uint64(key >= bar)
                near &= near - 1
        for turn in range(count):
            place, slot = passing[turn], np.uint64(min(np.int64(turn), length))
            own = np.uint32(classes[first + place])
            key = _key(scores[0, first + place], pull, prices[own, 0], prices[own, 1])
            while slot:
                above = slot - np.uint64(1)
                if keys[above] > key or (keys[above] == key and places[above] < place):
                    break
                keys[slot], places[slot], slot = keys[above], places[above], above
            keys[slot], places[slot] = key, place
        for rank in range(np.uint64(length)):
            entries[row, rank] = place = places[rank]
            shown[np.uint32(classes[first + place])] += visits[row] * discounts[rank]
    return shown


@inner_kernel
def _key(score: float, pull: tuple[float, float], price: float, floor_price: float) -> float:
    return score + pull[0] * price + pull[1] * floor_price


@inner_kernel
def _above(scores: Floats, first: int, count: int, bar: float) -> int:
    """A number whose bit j is set where scores[0, first + j] is above the bar, for j < count."""
    bits = 0
    if first + _WORD <= scores.shape[1]:
        for lane in range(0, _WORD, LANES):
            bits |= lanes_above(load(scores, 0, first + lane), bar) << lane
        return bits if count == _WORD else bits & ((1 << count) - 1)
    for step in range(count):
        bits |= int(scores[0, first + step] > bar) << step
    return bits


@kernel
def mark_contenders(
    starts: Ints, scores: Floats, owners: Ints, places: Ints, n: int, is_kept: Mask
) -> None:
    """Mark each row's `n` best of every owner, and their ties. No prices could list any other.

    With `places` in the base's order, where -1 comes last, the same holds at any step: an entry is
    left out only if `n` of its owner's beat it in both orders. At the step 0 all entries without a
    place tie, so each owner's first are marked too.
    """
    n_owners, may_step = owners.max() + 1 if len(owners) else 0, len(places) > 0
    best, unplaced = np.empty((n_owners, n), scores.dtype), np.empty(n_owners, np.int64)
    by_place = np.full(places.max() + 1 if may_step else 0, -1)
    for row in range(len(starts) - 1):
        best[:], unplaced[:], depth = -np.inf, 0, 0
        for entry in range(starts[row], starts[row + 1] * may_step):
            if places[entry] >= 0:
                by_place[places[entry]], depth = entry, max(depth, places[entry] + 1)
        for entry in by_place[:depth]:
            if entry >= starts[row]:  # What an earlier row has left is no entry of this one.
                is_kept[entry] |= _joins(best, owners[entry], scores[entry])
        for entry in range(starts[row], starts[row + 1]):
            if not may_step or places[entry] < 0:
                owner = owners[entry]
                _joins(best, owner, scores[entry])
                is_kept[entry] |= may_step & (unplaced[owner] < n)
                unplaced[owner] += 1
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            is_kept[entry] |= scores[entry] >= best[np.uint32(owners[entry]), n - 1]


@inner_kernel
def _joins(best: Floats, owner: int, score: float) -> bool:
    """Put the score in its place among its owner's best, and say whether it has one."""
    row = np.uint32(owner)
    if score < best[row, best.shape[1] - 1]:
        return False
    for rank in range(np.uint64(best.shape[1])):
        held = best[row, rank]
        best[row, rank], score = max(held, score), min(held, score)
    return True


@kernel
def listed_items(starts: Ints, items: Ints, entries: Ints, otherwise: Ints) -> Ints:
    """The items at each row's `entries`, padded with -1. An empty row is taken from `otherwise`."""
    lists = otherwise.copy()
    for row in range(len(entries)):
        for rank in range(entries.shape[1] if entries[row, 0] >= 0 else 0):
            place = entries[row, rank]
            lists[row, rank] = items[starts[row] + place] if place >= 0 else -1
    return lists
