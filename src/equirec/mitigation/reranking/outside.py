"""Another ranker's ranks and scores, brought to one scale. Its lists are best first."""

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel
from equirec.data.ranked import RankedLists
from equirec.measures.exposure import slot_worths
from equirec.rankers.ordering import places_of

_NONE = np.empty(0)


def scaled_scores(lists: RankedLists, usual: Floats = _NONE) -> Floats:
    """Each score over its row's best, counted from 0 or from any lower score in the row.

    A row whose scores are missing, all equal or out of order gets `usual`, by rank. Past its end,
    that falls as the slots' worths do. Without it, such a row is NaN.
    """
    return _scaled(lists.starts, _scores_of(lists), usual)


def place_worths(lists: RankedLists) -> Floats:
    """The worth of each entry's place in its row."""
    return slot_worths(lists.lengths.max(initial=0))[places_of(lists)]


def outside_signals(lists: RankedLists) -> Floats:
    """2 / log₂(rank + 1), and the score on a scale from the row's lowest to its highest."""
    return _signals(lists.starts, _scores_of(lists))


def _scores_of(lists: RankedLists) -> Floats:
    if lists.scores is None:
        return np.full(len(lists), np.nan)
    # Halved, so that no difference of two can overflow.
    return np.multiply(lists.scores, 0.5, dtype=np.float64)


@kernel
def _scaled(starts: Ints, scores: Floats, usual: Floats) -> Floats:
    out = np.full(len(scores), np.nan)
    for row in range(len(starts) - 1):
        first, last = starts[row], starts[row + 1]
        if first == last:
            continue
        high, low = scores[first], min(scores[last - 1], 0.0)
        is_usable = high > scores[last - 1] and np.isfinite(high - low)
        for entry in range(first + 1, last):
            is_usable &= scores[entry] <= scores[entry - 1]
        for place in range(last - first):
            if is_usable:
                out[first + place] = (scores[first + place] - low) / (high - low)
            elif place < len(usual):
                out[first + place] = usual[place]
            elif len(usual):
                out[first + place] = usual[-1] * np.log2(len(usual) + 1) / np.log2(place + 2)
    return out


@kernel
def _signals(starts: Ints, scores: Floats) -> Floats:
    signals = np.zeros((len(scores), 2), np.float32)
    for row in range(len(starts) - 1):
        first, low, high = starts[row], np.inf, -np.inf
        own = scores[first : starts[row + 1]]
        for score in own:
            if np.isfinite(score):
                low, high = min(low, score), max(high, score)
        for place, score in enumerate(own):
            signals[first + place, 0] = 2 / np.log2(place + 2)
            if np.isfinite(score) and high > low:
                signals[first + place, 1] = (score - low) / (high - low)
    return signals
