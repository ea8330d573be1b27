"""An experiment's effects, with intervals that hold however often they are looked at.

They are the asymptotic confidence sequences of Waudby-Smith et al. (2023), as GrowthBook has them.
A sample has one value for each user, which is never below 0.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

import numpy as np

from equirec.arrays import Floats
from equirec.evaluation.figures import Interval

ALPHA = 0.05
LEAST_EFFECT = 2.0
"""In percent. The users needed to decide a smaller effect would be without bound."""
_TIGHTEST_AT = 5_000
_LEAST_CLICKERS = 20
_LOPSIDED_ODDS, _PRIOR_USERS = 1_000, 100

Decision = Literal["better", "worse", "undecided"]


class Effect(TypedDict):
    """The percent by which an arm's mean exceeds the control's."""

    percent: float | None
    interval: Interval
    verdict: Decision
    users_needed: int | None
    """About how many more, in these two arms, would decide an effect of the measured size."""


class GapEffect(TypedDict):
    """The percent by which `best`'s mean exceeds `worst`'s under the `control` and in the `arm`.

    `percent` and `interval` are the change in the ratio of those two means.
    """

    best: str
    worst: str
    control: float
    arm: float
    percent: float
    interval: Interval
    verdict: Literal["narrowed", "widened", "undecided"]


def half_width(variance: float, users: Floats | int, alpha: float) -> Floats:
    """Of the sequence around an estimate that has this variance, from so many users."""
    rho = (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / _TIGHTEST_AT
    spread = users * rho + 1
    return np.sqrt(variance * 2 * spread * np.log(np.sqrt(spread) / alpha) / (users * rho))


def effect(control: Floats, arm: Floats, alpha: float = ALPHA) -> Effect:
    ratio = arm.mean() / control.mean() if len(arm) and control.any() else None
    percent = None if ratio is None else 100 * (ratio - 1)
    if not _has_enough(control, arm):
        return Effect(percent=percent, interval=None, verdict="undecided", users_needed=None)
    if ratio is None or percent is None:
        return Effect(percent=None, interval=None, verdict="better", users_needed=0)
    users = len(control) + len(arm)
    variance = 100**2 * (_variance(arm) + ratio**2 * _variance(control)) / control.mean() ** 2
    totals = users * 1.02 ** np.arange(1_000)
    widths = half_width(1.0, totals, alpha) * np.sqrt(variance * users / totals)
    low, high = percent - widths[0], percent + widths[0]
    verdict: Decision = "better" if low > 0 else "worse" if high < 0 else "undecided"
    enough = totals[np.argmax(widths < max(abs(percent), LEAST_EFFECT))]
    needed = math.ceil(enough - users) * (verdict == "undecided")
    return Effect(percent=percent, interval=[low, high], verdict=verdict, users_needed=needed)


def gap_effect(groups: Mapping[str, tuple[Floats, Floats]], alpha: float) -> GapEffect | None:
    """Each group has its control's sample and its arm's. The pair is the control's widest.

    That pair is chosen on the same data, so all pairs share `alpha`.
    """
    known = {n: s for n, s in groups.items() if _has_enough(*s) and all(map(np.any, s))}
    if len(known) < 2:
        return None
    worst, *_, best = sorted(known, key=lambda name: known[name][0].mean())
    before, after = (b.mean() / w.mean() for b, w in zip(known[best], known[worst], strict=True))
    samples = (*known[best], *known[worst])
    variance = sum(_variance(each) / each.mean() ** 2 for each in samples)
    width = half_width(variance, sum(map(len, samples)), alpha / math.comb(len(known), 2))
    percent, low, high = 100 * (after / before * np.exp(width * np.array([0, -1, 1])) - 1)
    # A gap that is turned around may be wider than it was.
    is_narrower = high < 0 and after > 1 / before
    return GapEffect(
        best=best,
        worst=worst,
        control=100 * (before - 1),
        arm=100 * (after - 1),
        percent=percent,
        interval=[low, high],
        verdict="narrowed" if is_narrower else "widened" if low > 0 else "undecided",
    )


def is_lopsided(users: Sequence[int], shares: Sequence[float]) -> bool:
    """Whether the arms' users belie their shares, by a Bayes factor that any number of looks
    makes wrong at most once in a thousand experiments.
    """
    evidence = math.lgamma(_PRIOR_USERS) - math.lgamma(_PRIOR_USERS + sum(users))
    for count, share in zip(users, np.divide(shares, sum(shares)), strict=True):
        prior = _PRIOR_USERS * share
        evidence += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return evidence > math.log(_LOPSIDED_ODDS)


def _variance(sample: Floats) -> float:
    return float(sample.var(ddof=1)) / len(sample)


def _has_enough(control: Floats, arm: Floats) -> bool:
    """The sequences hold for large samples, which takes some clicks to expect in each arm."""
    clickers, sizes = np.count_nonzero(control) + np.count_nonzero(arm), (len(control), len(arm))
    return bool(clickers and clickers * min(sizes) >= _LEAST_CLICKERS * sum(sizes))
