"""The relaxed problem: each group's loss may be any number between its lowest and its highest."""

import numpy as np

from equirec.arrays import Floats
from equirec.compute.compiled import fast_kernel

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
