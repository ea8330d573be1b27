"""One procedure for the gap between groups, its interval and the verdict.

Each pair of groups has a margin: how far apart chance could put them. There is a gap if some pair
lies further apart than its margin, and the interval's lower end is what remains beyond it. So the
verdict is `gap` exactly when the interval starts above 0.

A margin is the larger of two. One comes from dealing the members to the groups at random
(Westfall and Young's maximum test), which holds for any skew and group size. The other comes from
the two groups' own standard errors, for groups whose members vary more than the others'.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_blocks
from equirec.compute.splitmix import random_bits
from equirec.evaluation.evidence import normal_tail
from equirec.evaluation.intervals import MIN_MEMBERS, NORMAL_END, group_spreads, group_sums

GAP_LEVEL = 0.025
"""The chance of finding a gap where there is none, over all the groupings of one report."""

_LEAST_SHUFFLES_BEYOND = 10
_MOST_GROUPS_A_SIDE = 300
# Like for like, a mean can be clearly below 0. JSON has no infinity, and this is a bound too.
_HIGHEST_LOWER_END = 1e6
_SHUFFLES_IN_A_BLOCK = 250


class Sense(NamedTuple):
    """How a measure's means are compared: which way is better, and what a percentage is of."""

    higher_is_better: bool
    power: float = 1.0
    """Means are compared at this power: a half turns a mean squared error into an RMSE."""
    unit: float | None = None
    """For a measure with a sign, whose means have no ratio: what a difference is a percent of."""

    def percent(self, before: Floats | float, after: Floats | float) -> Floats:
        """The percent by which the measure moves when its mean goes from `before` to `after`."""
        if self.unit is not None:
            return 100 * np.subtract(after, before) / (self.unit or 1)
        before, after = np.maximum(before, 0), np.maximum(after, 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            ratio = np.where(before == after, 1, np.divide(after, before))
        return 100 * (ratio**self.power - 1)


LOSS = Sense(higher_is_better=False, power=0.5)
QUALITY = Sense(higher_is_better=True)


class Finding(NamedTuple):
    """Groups are given by their codes. `bounds` are in percent, and NaN with too little data."""

    high: int
    low: int
    percent: float
    bounds: tuple[float, float]
    p_value: float
    clearest: tuple[int, int] | None
    """The pair, high and low, whose distance is surest. None if no gap was found."""
    outliers: Ints
    """The groups that are too small for an interval, yet lie beyond chance."""
    distance: float
    """The most margins that lie between a pair. It is above 1 exactly when there is a gap."""


@dataclass(eq=False)
class GapTest:
    """`values`, `weights` and `codes` are those of the measured members; no group is empty.

    Row g of `slack` holds the independent errors that controls add to group g's mean.
    """

    values: Floats
    weights: Floats
    codes: Ints
    sense: Sense
    level: float
    shuffles: int
    seed: int
    slack: Floats

    def __post_init__(self) -> None:
        sums = group_sums(self.values, self.weights, self.codes, len(self.slack))
        self._sizes, self._means = sums.members.astype(np.int64), sums.means
        self._enough = self._sizes >= MIN_MEMBERS
        self._centre = float(np.average(sums.means, weights=sums.weights))
        influences = self._influences()
        variance = np.mean(squares := influences**2)
        self._skew = float(np.mean(squares * influences) / variance**1.5) if variance else 0.0
        # The standard error of a random group of each size.
        self._pooled_errors: Floats = np.sqrt(variance / self._sizes)
        # Each group's from its own members: 0 where they are too few to tell, and widened for
        # small groups, nearly as Student's t would.
        spreads = group_spreads(self.values, self.weights, self.codes, sums)
        widening = 1 + 2.2 / np.maximum(self._sizes - 1, 1)
        self._own_errors: Floats = np.sqrt(spreads.squares) / sums.weights * widening * self._enough

    def finding(self) -> Finding:
        """Needs two groups or more."""
        means, enough = self._means, self._enough
        highs, lows = self._leading(*self._sides())
        beyond, p_value, distance = self._beyond_chance(highs, lows)
        clear = beyond > 0
        outlying = np.zeros_like(enough)
        outlying[highs[clear.any(axis=1)]] = outlying[lows[clear.any(axis=0)]] = True
        outlying &= ~enough

        is_settled = clear.any() or enough.sum() > 1
        shown = enough | outlying if is_settled else np.ones_like(enough)
        low, high = np.flatnonzero(shown)[np.argsort(means[shown], kind="stable")[[0, -1]]]
        percent = float(self.sense.percent(means[low], means[high]))
        bounds = (np.nan, np.nan)
        if is_settled:
            least = min(float(beyond.max()), _HIGHEST_LOWER_END)
            bounds = (least, max(percent, self._upper_end(shown)))
        row, column = np.unravel_index(beyond.argmax(), beyond.shape)
        clearest = (highs[row], lows[column]) if clear.any() else None
        outliers = np.flatnonzero(outlying)
        return Finding(high, low, percent, bounds, p_value, clearest, outliers, distance)

    def _beyond_chance(self, highs: Ints, lows: Ints) -> tuple[Floats, float, float]:
        """For each pair, the gap in percent that its margin leaves; the p-value; the distance."""
        if not self._pooled_errors.all():
            return np.zeros((len(highs), len(lows))), 1.0, 0.0
        may_be_high, may_be_low = self._sides()
        pairs = int(may_be_high.sum()) * int(may_be_low.sum()) - (may_be_high & may_be_low).sum()
        normal = -NormalDist().inv_cdf(self.level / pairs)
        # Skewed values reach further one way than the other, the more so in a small group.
        reach = 1 + np.minimum(abs(self._skew) * normal / 6 / np.sqrt(self._sizes), 2)
        up, down = self._pooled_errors * reach ** (np.sign(self._skew) * np.array([[1], [-1]]))

        high, low = self._means[highs, None], self._means[lows]
        pooled = np.hypot(up[highs, None], down[lows])
        # Were the two alike, the higher group would vary less: a variance grows with its mean.
        alike = 1.0 if self.sense.unit is not None else np.sqrt(_share(low, high))
        own = np.hypot(self._own_errors[highs, None] * alike, self._own_errors[lows])
        own = np.hypot(own, self._slack_between(highs, lows))
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = pairs * normal_tail(np.where(high > low, (high - low) / own, 0))
        if (by_chance := self._widest_by_chance(up, down)) is None:
            critical, p_pooled = normal, pairs * normal_tail((high - low) / pooled)
        else:
            count = len(by_chance) + 1
            critical = by_chance[-int(self.level * count)]
            p_pooled = (count - np.searchsorted(by_chance, (high - low) / pooled)) / count
        margins = np.maximum(critical * pooled, normal * own)
        beyond = np.where(high - low > margins, self.sense.percent(low + margins, high), 0)
        p_value = min(1.0, float(np.maximum(p_values, p_pooled).min()))
        return beyond, p_value, float(((high - low) / margins).max())

    def _widest_by_chance(self, up: Floats, down: Floats) -> Floats | None:
        """The widest distance in each shuffle, ascending. None if every mean is close to normal."""
        dealt = self._sizes < np.clip(100 * self._skew**2, 300, 3_000)
        if not dealt.any():
            return None
        random = np.random.default_rng(self.seed)
        count = max(self.shuffles, round(_LEAST_SHUFFLES_BEYOND / self.level))
        centred = random.normal(0, self._pooled_errors, (count, len(dealt)))
        means = shuffled_means(self.values, self.weights, self._sizes[dealt], count, random)
        centred[:, dealt] = means - self._centre
        widest = widest_distances(centred, self._sizes, up, down, *self._sides())
        # A shuffle that repeats the real groups must count, whatever the rounding.
        return np.sort(widest) * (1 + 1e-9) + 1e-9

    def _upper_end(self, shown: Mask) -> float:
        """One pair has the true gap, so bounding each pair alone is enough."""
        highs, lows = self._leading(shown, shown)
        means, is_signed = self._means, self.sense.unit is not None
        own = self._own_errors
        pooled, slack = self._pooled_errors, self._slack_between(highs, lows)
        if not is_signed:
            own, pooled = _share(own, means, np.inf), _share(pooled, self._centre, np.inf)
            slack = _share(slack, means[lows], np.inf)
        errors = np.maximum(own, pooled)
        margins = NORMAL_END * np.hypot(np.hypot(errors[highs, None], errors[lows]), slack)
        high = means[highs, None]
        with np.errstate(over="ignore", invalid="ignore"):
            ends = self.sense.percent(
                means[lows], high + margins if is_signed else high * np.exp(margins)
            )
        return float(np.nanmax(ends, initial=0, where=highs[:, None] != lows))

    def _leading(self, may_be_high: Mask, may_be_low: Mask) -> tuple[Ints, Ints]:
        """The groups to pair up. Among thousands, only the outermost can matter."""
        order = np.argsort((self._means - self._centre) * np.sqrt(self._sizes), kind="stable")
        highs, lows = order[may_be_high[order]], order[may_be_low[order]]
        return highs[-_MOST_GROUPS_A_SIDE:], lows[:_MOST_GROUPS_A_SIDE]

    def _slack_between(self, highs: Ints, lows: Ints) -> Floats:
        return np.linalg.norm(self.slack[highs, None] - self.slack[lows], axis=2)

    def _sides(self) -> tuple[Mask, Mask]:
        """Which groups may be a pair's high and low one. A tiny group's luck is no evidence."""
        everyone = np.ones_like(self._enough)
        if self.sense.unit is not None or not self._enough.any():
            return everyone, everyone
        return (self._enough, everyone) if self.sense.higher_is_better else (everyone, self._enough)

    def _influences(self) -> Floats:
        """How far each member pulls a mean. Differences that are only rounding count as none."""
        if np.ptp(self.values) <= 1e-12 * max(np.abs(self.values).max(), self.sense.unit or 0):
            return np.zeros(1)
        return (self.values - self._centre) * (self.weights / self.weights.mean())


def _share(part: Floats, whole: Floats | float, most: float = 1.0) -> Floats:
    """part / whole, from 0 to `most`; and 0 where the whole is not above 0."""
    return np.clip(part / np.where(np.greater(whole, 0), whole, np.inf), 0, most)


def shuffled_means(
    values: Floats, weights: Floats, sizes: Ints, shuffles: int, random: np.random.Generator
) -> Floats:
    """Shuffle × group: the weighted means of groups of these sizes, drawn without replacement."""
    means = np.empty((shuffles, len(sizes)))
    streams = random.integers(2**64, size=shuffles, dtype=np.uint64)
    # Sorted, so that the result does not depend on which member has which value.
    members = np.column_stack((values * weights, weights))[np.lexsort((weights, values))]

    def deal(start: int, stop: int) -> None:
        _deal(members.copy(), sizes, streams[start:stop], means[start:stop])

    map_blocks(deal, shuffles, _SHUFFLES_IN_A_BLOCK)
    return means


@kernel
def _deal(members: Floats, sizes: Ints, streams: Ints, means: Floats) -> None:
    """A partial Fisher-Yates shuffle for each stream of random bits."""
    for shuffle in range(len(streams)):
        stream, dealt = streams[shuffle], 0
        for group in range(len(sizes)):
            total = weight = 0.0
            for _ in range(sizes[group]):
                bits = random_bits(stream, dealt)
                left = np.uint64(len(members) - dealt)
                drawn = dealt + np.int64((bits >> np.uint64(32)) * left >> np.uint64(32))
                value, own_weight = members[drawn, 0], members[drawn, 1]
                members[drawn, 0], members[drawn, 1] = members[dealt, 0], members[dealt, 1]
                members[dealt, 0], members[dealt, 1] = value, own_weight
                total, weight, dealt = total + value, weight + own_weight, dealt + 1
            means[shuffle, group] = total / weight


def widest_distances(
    centred: Floats, sizes: Ints, up: Floats, down: Floats, may_be_high: Mask, may_be_low: Mask
) -> Floats:
    """For each row of centred means m: the largest (m_g − m_h) / hypot(up_g, down_h), or 0.

    The last four arguments must be equal for groups of one size. Then only the highest and lowest
    mean of each size can be in the widest pair, and thousands of groups have few sizes.
    """
    _, first, classes = np.unique(sizes, return_index=True, return_inverse=True)
    widest = np.empty(len(centred))
    sides = may_be_high[first], may_be_low[first]
    _pair_up(centred, classes, up[first], down[first], *sides, widest)
    return widest


@kernel
def _pair_up(
    centred: Floats,
    classes: Ints,
    up: Floats,
    down: Floats,
    may_be_high: Mask,
    may_be_low: Mask,
    out: Floats,
) -> None:
    highs, lows = np.empty(len(up)), np.empty(len(up))
    for row in range(len(centred)):
        highs[:], lows[:] = -np.inf, np.inf
        for group, own in enumerate(classes):
            if may_be_high[own]:
                highs[own] = max(highs[own], centred[row, group])
            if may_be_low[own]:
                lows[own] = min(lows[own], centred[row, group])
        widest = lowest = 0.0
        for low in range(len(lows)):
            lowest = min(lowest, lows[low] / down[low])
        for high in range(len(highs)):
            # By Cauchy and Schwarz, most sizes cannot be in the widest pair.
            if max(highs[high] / up[high], 0) ** 2 + lowest**2 > widest**2:
                for low in range(len(lows)):
                    if highs[high] > lows[low]:
                        scale = np.sqrt(up[high] ** 2 + down[low] ** 2)
                        widest = max(widest, (highs[high] - lows[low]) / scale)
        out[row] = widest
