"""What better-served groups have left to give up, where prices could not level them."""

from collections.abc import Sequence

import numpy as np

from equirec.arrays import Floats
from equirec.evaluation.comparison import Comparison
from equirec.groups.combinations import Groupings
from equirec.measures.losses import group_losses
from equirec.mitigation.reranking.estimates import SLACK, shrunk_means, standard_errors

# In standard errors. Anchors cost exposure, so a gap that is closing anyway takes more evidence.
_IF_WIDER, _OTHERWISE = 0.5, 3.0
# Harm to the best-served group narrows the gap, and must count for more than that.
_WEIGHT_OF_HARM = 3


def excess_of(
    fair: Floats,
    base: Floats,
    floor: Floats,
    groupings: Groupings,
    comparisons: Sequence[Comparison],
) -> Floats | None:
    """How much of its value under `fair` each combination must lose, or None if that is little.

    Infinity asks for the base's order. A group gets that if it is below its `floor`, or would
    stand above the worst-served one even without its gain. The widest gap is levelled first.
    """
    codes, gains, kept = groupings.codes, fair - base, np.ones(groupings.count + 1)
    for each in comparisons:
        is_below = shrunk_means(each, fair - floor) < -SLACK * standard_errors(each, fair - floor)
        kept[:-1] *= np.append(~is_below, True)[groupings.groups_of(each.groups)]
    is_needed = not kept.all()
    for each in sorted(comparisons, key=lambda each: -_spread(each, fair)):
        now = base + kept[codes] * gains
        levels, room = _levels(each, now), np.nan_to_num(each.means(now - base)).clip(0)
        drops = np.minimum(levels - levels.min(), room)
        is_needed |= _is_clear(drops, base, now, each)
        shares = 1 - np.divide(drops, room, out=np.zeros(len(room)), where=room > 0)
        kept[:-1] *= np.append(shares, 1)[groupings.groups_of(each.groups)]
    own = np.nan_to_num(group_losses(gains, 1.0 * ~np.isnan(gains), codes, groupings.count))
    return np.where(kept[:-1] > 0, (1 - kept[:-1]) * own, np.inf) if is_needed else None


def is_fairer(
    anchored: Floats, fair: Floats, floor: Floats, comparisons: Sequence[Comparison]
) -> bool:
    """Whether anchors paid: the groups are closer together, or less far below their floors.

    They raise the prices for everyone, and with several groupings that can undo what they gain.
    """

    def unfairness(values: Floats) -> float:
        below = (-shrunk_means(each, values - floor).clip(max=0).sum() for each in comparisons)
        return _WEIGHT_OF_HARM * sum(below) + sum(_spread(each, values) for each in comparisons)

    return bool(unfairness(anchored) < unfairness(fair))


def _spread(comparison: Comparison, values: Floats) -> float:
    return float(np.ptp(_levels(comparison, values)))


def _levels(comparison: Comparison, values: Floats) -> Floats:
    return shrunk_means(comparison, comparison.like_for_like(values)[0])


def _is_clear(drops: Floats, base: Floats, fair: Floats, comparison: Comparison) -> bool:
    """The gap widens if the best-served group gains a larger share than the worst-served."""
    before, gain = np.nan_to_num([comparison.means(base), comparison.means(fair - base)])
    # Ranked by the sum, since a group that was unlucky under one of them would seem to gain.
    worst, best = _levels(comparison, base + fair).argsort()[[0, -1]]
    bars = np.full(len(drops), _OTHERWISE)
    if gain[best] * before[worst] > gain[worst] * before[best]:
        bars[best] = _IF_WIDER
    return bool((drops > bars * standard_errors(comparison, fair - base)).any())
