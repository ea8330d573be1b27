"""The built-in solver: find the losses that groups should have, then let each meet its own.

If a group misses widely, the search starts again without the losses that it cannot reach. A proof
is R_grp within 1e-12 of the bound or, under a tolerance, the mean loss within 1e-6; both relative.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import fast_kernel
from equirec.fairness.ratings.assignment.level import MOST_LISTED, best_level
from equirec.fairness.ratings.assignment.meeting import (
    combination_counts,
    meet_targets,
    reachable_losses,
)
from equirec.fairness.ratings.assignment.table import LossTable

_ROUNDS = 8
_STEPS = 12
_MARGIN = 1e-7
"""Targets keep this share of a tolerance in hand, since groups meet them only nearly."""


class Solution(NamedTuple):
    """A choice, its group losses, a lower bound on R_grp, and whether no choice is better."""

    choice: Ints
    losses: Floats
    bound: float
    optimal: bool


def _slack(losses: Floats) -> float:
    """Two values of R_grp that differ by less than this count as equal."""
    return 1e-12 * float(np.mean(losses**2))


def within_tolerance(losses: Floats, tolerance: float) -> bool:
    """R_grp ≤ tolerance, but for the rounding of the losses themselves."""
    return bool(losses.std() <= np.sqrt(tolerance) + 1e-15 * np.abs(losses).max())


def least_r_grp(table: LossTable, relaxed: Floats) -> Solution:
    """The least R_grp, then the least mean loss."""
    level, bound = best_level(table, float(relaxed.mean()))
    bound = max(bound, float(relaxed.var()))
    best = _aim(table, np.full(len(relaxed), level), bound)

    # A wide miss means that the level fell into a hole between some group's reachable losses.
    if best.losses.var() - bound > max(1e3 * _slack(best.losses), 1e-3 * bound):
        other, tighter = best_level(table, level, with_holes=True)
        bound = max(bound, tighter)
        best = _judged(best.choice, best.losses, bound)
        if (other - level) ** 2 > _slack(best.losses):
            trial = _aim(table, np.full(len(relaxed), other), bound)
            if trial.losses.var() < best.losses.var():
                best, level = trial, other

    # The mean of what the groups reached is a better level still, by the square of the shift.
    for _ in range(_ROUNDS):
        gap, shift = best.losses.var() - bound, best.losses.mean() - level
        if best.optimal or gap < 1e-3 * bound or shift**2 < 1e-3 * gap:
            break
        level += shift
        trial = _aim(table, np.full(len(relaxed), level), bound)
        if trial.losses.var() >= best.losses.var():
            break
        best = trial
    return best


def least_loss_within(table: LossTable, relaxed: Floats, tolerance: float) -> Solution:
    """The least mean loss with R_grp within the tolerance; failing that, the least R_grp."""
    fairest = least_r_grp(table, relaxed)
    if not within_tolerance(fairest.losses, tolerance):
        return fairest
    if np.log2(combination_counts(table)).sum() <= np.log2(MOST_LISTED):
        targets = _cheapest_of_all(table, tolerance)
        exact = _aim(table, targets, fairest.bound)
        if within_tolerance(exact.losses, tolerance):
            return exact._replace(optimal=True)
    return _spend_tolerance(table, fairest, tolerance)


def _spend_tolerance(table: LossTable, fairest: Solution, tolerance: float) -> Solution:
    """Walk from the fairest losses (0) past the relaxed optimum (1) towards the lowest (2).

    The deviation of the losses grows about evenly on the way, so each step is interpolated.
    """
    ideal = level_targets(table.low, table.high, table.sizes, tolerance * (1 - _MARGIN))
    enough = table.mean_loss(ideal) + 1e-6 * table.mean_loss(np.abs(ideal))
    level = np.clip(fairest.losses.mean(), table.low, table.high)
    best, step = fairest, 1.0
    within, beyond = (0.0, fairest.losses.std()), (2.0, table.low.std())
    for attempt in range(_STEPS):
        targets = ideal + abs(step - 1) * ((level if step < 1 else table.low) - ideal)
        trial = _aim(table, targets, fairest.bound)
        if within_tolerance(trial.losses, tolerance):
            within = (step, trial.losses.std())
            best = min(best, trial, key=lambda solution: table.mean_loss(solution.losses))
        else:
            beyond = (step, trial.losses.std())
        if table.mean_loss(best.losses) <= enough or within[1] ** 2 >= 0.999 * tolerance:
            break
        steps, deviations = zip(within, beyond, strict=True)
        guess = np.interp(np.sqrt(0.9999 * tolerance), deviations, steps)
        step = float(np.mean(steps) if attempt % 3 == 2 else guess)
    return best._replace(optimal=table.mean_loss(best.losses) <= enough)


def _aim(table: LossTable, targets: Floats, bound: float) -> Solution:
    choice = meet_targets(table, targets)
    return _judged(choice, table.group_losses(choice), bound)


def _judged(choice: Ints, losses: Floats, bound: float) -> Solution:
    return Solution(choice, losses, bound, bool(losses.var() - bound <= _slack(losses)))


def _cheapest_of_all(table: LossTable, tolerance: float) -> Floats:
    """The group losses of the best choice, out of every combination of reachable losses."""
    menus = [reachable_losses(table, np.array([group]))[0] for group in range(len(table.names))]

    def total(parts: list[Floats]) -> Floats:
        return reduce(lambda sums, part: np.add.outer(sums, part).ravel(), parts)

    centred = [menu - table.low.max() for menu in menus]
    squares = total([menu**2 for menu in centred]) / len(menus)
    r_grp = squares - (total(centred) / len(menus)) ** 2
    costs = total([menu * size for menu, size in zip(menus, table.sizes, strict=True)])
    costs[r_grp > tolerance + 2e-15 * (squares + table.low.max() ** 2)] = np.inf
    picks = np.unravel_index(costs.argmin(), [len(menu) for menu in menus])
    return np.array([menu[pick] for menu, pick in zip(menus, picks, strict=True)])


_HALVINGS = 60


def level_targets(
    low: Floats, high: Floats, sizes: Floats | None = None, tolerance: float | None = None
) -> Floats:
    """One loss for each group, from `low` to `high`: the least variance, then the least mean.

    With a tolerance: the least mean, weighted by `sizes`, whose variance is within it. A
    tolerance that cannot be reached gives the least variance.
    """
    low, high = np.array(low, np.float64), np.array(high, np.float64)
    if tolerance is not None and low.var() <= tolerance:
        return low
    if low.max() <= high.min():
        targets: Floats = np.full_like(low, low.max())
    else:
        targets = _balanced(low, high, np.zeros_like(low))
    if tolerance is None or targets.var() >= tolerance:
        return targets

    # At the optimum, groups lie below the mean in proportion to their size, as far as they can.
    shares = np.ones_like(low) if sizes is None else np.asarray(sizes, np.float64) / np.max(sizes)
    within, beyond = 0.0, np.ptp(low) / shares[shares > 0].min()
    for _ in range(_HALVINGS):
        pull = (within + beyond) / 2
        trial = _balanced(low, high, pull * shares)
        if trial.var() <= tolerance:
            within, targets = pull, trial
        else:
            beyond = pull
        if beyond - within <= 1e-12 * beyond:
            break
    return targets


def _balanced(low: Floats, high: Floats, offsets: Floats) -> Floats:
    return np.clip(_own_mean(low, high, offsets) - offsets, low, high)


@fast_kernel
def _own_mean(low: Floats, high: Floats, offsets: Floats) -> float:
    """The λ that is the mean of clip(λ − offset, low, high), by bisection."""
    below, above = low[0], low[0]
    for group in range(len(low)):
        below, above = min(below, low[group]), max(above, low[group])
    for _ in range(_HALVINGS):
        level = (below + above) / 2
        excess = 0.0
        for group in range(len(low)):
            excess += min(max(level - offsets[group], low[group]), high[group]) - level
        if excess > 0:
            below = level
        else:
            above = level
    return above
