"""95% intervals that resample users within their groups.

A user's ratings err together, so resampling rows would give about half the true width. Losses
are skewed, which the plain percentile interval handles badly; these are studentised (bootstrap-t).
"""

from functools import cache

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import fast_kernel
from equirec.compute.parallel import map_threads

RESAMPLES = 1_000
MIN_MEMBERS = 5
"""A smaller group has too little data for an interval."""
MAX_UNITS = 5_000
"""A larger group is dealt at random into this many bundles of users, which are then resampled."""


def ratio_interval(means: Floats, bounds: Floats) -> Floats:
    """The interval for the largest group mean over the smallest, of a positive quantity.

    Resampling that ratio itself could never give 1, even with no true gap. So this bounds all
    pairs at once: it joins the two groups' own intervals on the log scale, and widens the result
    by Tukey's factor for that many groups.
    """
    if len(means) < 2 or means.min() <= 0:
        return np.full(2, np.nan)
    # A handful of users can give a lower bound under 0, which has no logarithm.
    relative = np.maximum(bounds / means[:, None], 0.01)
    down, up = np.abs(np.log(relative)).T * normal_range(len(means)) / normal_range(2)
    logs = np.log(means)
    low = high = 0.0
    for group in range(len(logs)):
        others = np.arange(len(logs)) != group
        distances = logs[group] - logs[others]
        low = max(low, np.max(distances - np.hypot(down[group], up[others])))
        high = max(high, np.max(distances + np.hypot(up[group], down[others])))
    return np.exp([low, high])


def resample_means(
    values: Floats,
    weights: Floats,
    codes: Ints,
    n_groups: int,
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Floats:
    """The interval of each group's weighted mean of each row of `values`, which is measure × user.

    The result is measure × group × (low, high), and NaN for a group that is too small. All
    measures share their draws. Each group has its own stream, whatever the threads do.
    """
    counted = np.flatnonzero((codes >= 0) & (weights > 0))
    counted = counted[np.argsort(codes[counted], kind="stable")]
    starts = np.searchsorted(codes[counted], np.arange(n_groups + 1))
    bounds = np.full((len(values), n_groups, 2), np.nan)

    def resample_group(group: int) -> None:
        members = counted[starts[group] : starts[group + 1]]
        random = np.random.default_rng((seed, group))
        bounds[:, group] = _studentise(values[:, members], weights[members], resamples, random)

    map_threads(resample_group, np.flatnonzero(np.diff(starts) >= MIN_MEMBERS).tolist())
    return bounds


@cache
def normal_range(count: int) -> float:
    """The 95th percentile of the range of `count` standard normal draws.

    P(range ≤ w) = count · ∫ φ(z) (Φ(z + w) − Φ(z))^(count − 1) dz, here on a grid.
    """
    from scipy.special import ndtr  # slow to import, and predicting never needs it

    lowest, step = np.linspace(-8, 8, 161, retstep=True)
    widths = np.arange(2, 12, 0.05)
    density = np.exp(-(lowest**2) / 2) / np.sqrt(2 * np.pi)
    within = (ndtr(lowest + widths[:, None]) - ndtr(lowest)) ** (count - 1)
    return float(np.interp(0.95, count * step * np.sum(density * within, axis=1), widths))


def _studentise(
    values: Floats, weights: Floats, resamples: int, random: np.random.Generator
) -> Floats:
    """The bounds of one group's means: mean − t · error, for the tails of the resamples' t."""
    means = np.average(values, axis=1, weights=weights)
    residuals = (values - means[:, None]) * weights
    # The jackknife's standard error: a heavy user pulls the mean close, and hides their own error.
    errors = np.sqrt(np.sum((residuals / (weights.sum() - weights)) ** 2, axis=1))
    if len(weights) > MAX_UNITS:
        bundles = random.permutation(len(weights)) % MAX_UNITS
        residuals = np.array([np.bincount(bundles, row) for row in residuals])
        weights = np.bincount(bundles, weights).astype(np.float64)

    terms = np.vstack((weights, weights**2, residuals, residuals * weights, residuals**2))
    # Where every weight is 1, nearly half of the rows are repeats.
    keys = [row.tobytes() for row in terms]
    distinct, places = np.unique([keys.index(key) for key in keys], return_inverse=True)
    terms = np.ascontiguousarray(terms[distinct])
    sums = np.empty((len(terms), resamples))
    streams = random.integers(2**64, size=resamples, dtype=np.uint64)
    _sum_resamples(terms, streams, np.empty(len(weights)), sums)

    sums = sums[places]
    totals, crosses, squares = np.split(sums[2:], 3)
    shifts = totals / sums[0]
    variances = (squares - 2 * shifts * crosses + shifts**2 * sums[1]) / sums[0] ** 2
    # A resample of few users can repeat just one; a trace of the full variance keeps it finite.
    scales = np.sqrt(np.maximum(variances, errors[:, None] ** 2 / 25))
    pivots = np.divide(shifts, scales, out=np.zeros_like(shifts), where=scales > 0)
    # The k-th of r resamples stands for the quantile k / (r + 1).
    tail = (resamples + 1) // 40 - 1
    tails = np.sort(pivots)[:, [-1 - tail, tail]]
    return means[:, None] - tails * errors[:, None]


@fast_kernel
def _sum_resamples(terms: Floats, streams: Ints, times_drawn: Floats, sums: Floats) -> None:
    """sums[t, r] = Σ terms[t, i] over n draws of i, by SplitMix64 from the seed streams[r]."""
    size = terms.shape[1]
    half, low_half = np.uint64(32), np.uint64(0xFFFFFFFF)
    for resample in range(len(streams)):
        times_drawn[:] = 0
        state = streams[resample]
        for draw in range(0, size, 2):
            state += np.uint64(0x9E3779B97F4A7C15)
            bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            bits ^= bits >> np.uint64(31)
            times_drawn[(bits >> half) * np.uint64(size) >> half] += 1
            times_drawn[(bits & low_half) * np.uint64(size) >> half] += draw + 1 < size
        for term in range(len(terms)):
            total = 0.0
            for unit in range(size):
                total += times_drawn[unit] * terms[term, unit]
            sums[term, resample] = total
