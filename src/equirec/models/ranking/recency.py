"""How much an interaction counts, given its age."""

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.compiled import kernel
from equirec.data.interactions import DAY, Interactions
from equirec.storable import storable

_HALF_LIVES_IN_THE_SPAN = 24
# A user's k-th latest item weighs 1 / (k + this).
_PLACES_AHEAD = 3
# Among a user's latest items, each place back weighs this share of the one after it.
_FADING, _REACH = 0.6, 10.5


@storable("Clock")
class Clock:
    """The end of the history, and a half-life. Both are in microseconds."""

    now: float
    half_life: float

    @classmethod
    def of(cls, history: Interactions, days: float | None = None) -> "Clock | None":
        """None if the times tell nothing. Quantiles keep a few wrong dates out of the span."""
        if history.times is None or not len(history):
            return None
        start, now = np.quantile(history.times, [0.01, 0.999], method="nearest").tolist()
        if start == now:
            return None
        return cls(
            float(now), (now - start) / _HALF_LIVES_IN_THE_SPAN if days is None else days * DAY
        )

    def fading(self, times: Ints, slowness: float = 1) -> Floats:
        """1 for now or later, halved for every `slowness` half-lives before."""
        return np.exp2(np.minimum(times - self.now, 0) / (slowness * self.half_life))


def emphasis(history: Interactions) -> Floats:
    """How much each pair says of what its user wants next: a float32 above 0.

    With times, the latest items say the most. Without, those with the largest counts do.
    """
    pairs = history.pairs
    if pairs.times is None:
        return np.maximum(np.log1p(pairs.values) ** 2, 1e-6).astype(np.float32)
    return _by_lateness(pairs.by_user.starts, pairs.times)


def latest_items(users: Ints, had: Rows) -> Rows:
    """A row for each user: the items of most `emphasis`, with a weight that falls from 1."""
    return Rows(*_latest(users, *had))


@kernel
def _latest(users: Ints, starts: Ints, items: Ints, emphases: Floats) -> tuple[Ints, Ints, Floats]:
    edges, most, count = np.zeros(len(users) + 1, np.int64), 0, 0
    for user in users:
        most += starts[user + 1] - starts[max(user, 0)]
    latest, weights = np.empty(most, np.int32), np.empty(most, np.float32)
    for row, user in enumerate(users):
        first, last, most_emphasis = starts[max(user, 0)], starts[user + 1], np.float32(0)
        for pair in range(first, last):
            most_emphasis = max(most_emphasis, emphases[pair])
        for pair in range(first, last):
            places_back = 1 / emphases[pair] - 1 / most_emphasis
            if places_back < _REACH:
                latest[count], weights[count] = items[pair], _FADING**places_back
                count += 1
        edges[row + 1] = count
    return edges, latest[:count], weights[:count]


@kernel
def _by_lateness(starts: Ints, times: Ints) -> Floats:
    """Items that share a time share the middle of their places."""
    weights = np.empty(len(times), np.float32)
    for row in range(len(starts) - 1):
        own = times[starts[row] : starts[row + 1]]
        order, first = np.argsort(own), 0
        for last in range(1, len(own) + 1):
            if last == len(own) or own[order[last]] != own[order[first]]:
                place = len(own) - (first + last - 1) / 2
                for entry in order[first:last]:
                    weights[starts[row] + entry] = 1 / (place + _PLACES_AHEAD)
                first = last
    return weights
