"""Two systems on the same members: each group's change, and the change in the gap."""

import numpy as np

from equirec.arrays import Floats
from equirec.evaluation.comparison import Comparison
from equirec.evaluation.figures import GapChange, SideBySide, by_group, interval, with_interval
from equirec.evaluation.intervals import MIN_MEMBERS
from equirec.measures.sense import Sense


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
