"""Two systems on the same members: each group's change, the gap's change, and the verdict."""

from collections.abc import Iterable
from typing import Literal, TypeVar

import numpy as np

from equirec.arrays import Floats
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.evidence import mean_variances
from equirec.evaluation.figures import (
    GapChange,
    SideBySide,
    Tested,
    Verdict,
    by_group,
    interval,
    with_interval,
)
from equirec.evaluation.gap import Sense
from equirec.evaluation.intervals import MIN_MEMBERS, NORMAL_END

AnyVerdict = TypeVar("AnyVerdict", bound=str)
BY_CONCERN = ("gap", "not_reduced", "reduced", "too_little_data", "no_detectable_gap")


def side_by_side(comparison: Comparison, before: Floats, after: Floats, sense: Sense) -> SideBySide:
    """`before` and `after` hold each member's value under the old system and the new."""
    old, new = comparison.test(before, sense), comparison.test(after, sense)
    first, second = (each["gap"]["percent"] if each["gap"] else None for each in (old, new))
    gap_change = None
    if first is not None and second is not None and np.isfinite(second - first):
        bounds = _gap_change_bounds(comparison, (before, after), (first, second), sense)
        gap_change = GapChange(points=second - first, interval=interval(bounds))

    # A tiny group has no interval, so its change counts only where it stands out from the others'.
    harm = before - after if sense.higher_is_better else after - before
    uneven = comparison.test(harm, Sense(higher_is_better=False, unit=1.0))["gap"]
    outlying, enough = set(uneven["small"] if uneven else ()), comparison.sizes >= MIN_MEMBERS
    names = comparison.groups.names
    columns = {
        "members": comparison.sizes.tolist(),
        "before": (comparison.means(before) ** sense.power).tolist(),
        "after": (comparison.means(after) ** sense.power).tolist(),
        **with_interval("change", *comparison.change(before, after, sense)),
        "gated": (enough | np.isin(names, [*outlying]) | (enough.sum() < 2)).tolist(),
    }
    return SideBySide(
        higher_is_better=sense.higher_is_better,
        before=old,
        after=new,
        gap_change=gap_change,
        groups=by_group(names, columns),
    )


def gap_trend(change: GapChange | None) -> Literal["widened", "narrowed"] | None:
    """Which way the gap changed, if its interval rules out that it stayed."""
    low, high = (change and change["interval"]) or (0, 0)
    return "widened" if low > 0 else "narrowed" if high < 0 else None


def _gap_change_bounds(
    comparison: Comparison, values: tuple[Floats, Floats], gaps: tuple[float, float], sense: Sense
) -> tuple[float, float]:
    """Each group's two means are drawn together, from their covariance, and both gaps remade."""

    def gap_of(means: Floats) -> Floats:
        return sense.percent(means.min(axis=-1), means.max(axis=-1))

    enough = comparison.sizes >= MIN_MEMBERS
    adjusted = [comparison.like_for_like(each)[0] for each in values]
    means, weights = np.array([comparison.means(each) for each in adjusted]), comparison.weights
    if enough.sum() < 2 or not np.allclose(gaps, gap_of(means[:, enough])):
        return np.nan, np.nan  # A tiny group sets one of the gaps.

    def mean_of(terms: Floats) -> Floats:
        return comparison.means(terms)[enough]

    # Σ w²·a·b / (Σ w)², written with weighted means.
    deviations = adjusted - means[:, comparison.groups.codes]
    products = [[mean_of(weights * a * b) for a in deviations] for b in deviations]
    covariances = np.array(products) / comparison.total_weights[enough]
    # Widened for small groups, nearly as Student's t would.
    variances, axes = np.linalg.eigh((covariances * (1 + 4 / comparison.sizes[enough])).T)
    random = np.random.default_rng(comparison.seed)
    draws = random.normal(
        0, np.sqrt(np.maximum(variances, 0)), (comparison.resamples, *variances.shape)
    )
    drawn = means[:, enough] + np.einsum("gvk,rgk->rvg", axes, draws)
    # The controls' slopes err too: in what the two systems share, and in their difference.
    for signs in np.array([[1, 1], [-1, 1]]):
        slack = comparison.like_for_like(signs @ values / 2)[1][enough]
        errors = random.normal(size=(len(drawn), slack.shape[1])) @ slack.T
        drawn += signs[:, None] * errors[:, None]
    with np.errstate(invalid="ignore"):
        changes = np.diff(gap_of(drawn))
    # Near a tie, noise widens a gap whichever way it falls. So the tails are cut further
    # out than 95% would have them, and the longer arm serves for both.
    change = gaps[1] - gaps[0]
    arm = np.abs(np.quantile(changes, (0.015, 0.985), method="nearest") - change).max()
    return change - arm, change + arm


def give_verdict(
    held_out: Comparison,
    tested: tuple[Tested, Tested],
    values: tuple[Floats, Floats],
    expected: Floats,
) -> Verdict:
    """Whether there was a gap on held-out data, and whether it shrank by more than chance.

    A gap that only `fair` shows is `not_reduced`, since that is the one that users get.

    `tested` and the members' `values` are held out, under `base` and under `fair`. `expected` holds
    the groups' means under `base` on the data that chose the adjustment, and fixes the direction
    to test: groups that were worse served there must have gained more. The statistic is
    Σ c·Δ / √(Σ c²·v), with c the centred expected means and Δ each group's change.
    """
    if (found := tested[0]["verdict"]) != "gap":
        return "not_reduced" if tested[1]["verdict"] == "gap" else found
    base, fair = (held_out.like_for_like(each)[0] for each in values)
    changes = held_out.means(fair - base)
    known = ~np.isnan(expected + changes)
    before, after = (_size(each) for each in tested)
    is_narrower = held_out.groups.individual or after < before
    if known.sum() < 2 or not (is_narrower and held_out.r_grp(fair) < held_out.r_grp(base)):
        return "not_reduced"
    direction = expected[known] - expected[known].mean()
    variances = mean_variances(fair - base, held_out.weights, held_out.groups.codes, len(known))
    error = np.sqrt(np.sum(direction**2 * variances[known]))
    return "reduced" if np.sum(direction * changes[known]) < -NORMAL_END * error else "not_reduced"


def overall_verdict(verdicts: Iterable[AnyVerdict]) -> AnyVerdict:
    """Of several groupings' verdicts, the one that most needs attention."""
    return min(verdicts, key=BY_CONCERN.index)


def _size(tested: Tested) -> float:
    percent = tested["gap"] and tested["gap"]["percent"]
    return np.inf if percent is None else percent
