"""95% intervals of groups' means, from the spread of their members.

A user's ratings err together, so resampling rows would give about half the true width. Losses
are skewed, which the plain percentile interval handles badly; these are studentised (bootstrap-t).
"""

from collections.abc import Sequence

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import fast_kernel
from equirec.compute.parallel import map_threads
from equirec.compute.splitmix import random_bits
from equirec.evaluation.sums import Spreads, group_spreads, group_sums

MIN_RESAMPLES, RESAMPLES, MAX_RESAMPLES = 100, 1_000, 20_000
MIN_MEMBERS = 5
"""A smaller group has too little data for an interval."""
MAX_RESAMPLED = 1_000
"""In a larger group, the limit that resampling tends to is used in its place."""
NORMAL_END = 1.96
"""How many standard errors each arm of a 95% interval spans."""


def mean_intervals(
    values: Sequence[Floats] | Floats,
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
    sums = [group_sums(row, weights, codes, n_groups) for row in values]
    bounds, sizes = np.full((len(values), n_groups, 2), np.nan), sums[0].members
    if (is_large := sizes > MAX_RESAMPLED).any():
        for row, totals, ends in zip(values, sums, bounds, strict=True):
            spreads = group_spreads(row, weights, codes, totals)
            ends[is_large] = _expand(totals.means, spreads)[is_large]
    if not (is_resampled := ~is_large & (sizes >= MIN_MEMBERS)).any():
        return bounds

    counted = np.flatnonzero(np.append(is_resampled, False)[codes] & (weights > 0))
    counted = counted[np.argsort(codes[counted], kind="stable")]
    starts = np.searchsorted(codes[counted], np.arange(n_groups + 1))

    def resample_group(group: int) -> None:
        members = counted[starts[group] : starts[group + 1]]
        random = np.random.default_rng((seed, group))
        rows = np.array([row[members] for row in values])
        bounds[:, group] = _studentise(rows, weights[members], resamples, random)

    map_threads(resample_group, np.flatnonzero(is_resampled).tolist())
    return bounds


def _expand(means: Floats, spreads: Spreads) -> Floats:
    """Each group's bounds by Hall's one-term Edgeworth expansion of the tails of t."""
    skews = spreads.cubes / np.maximum(spreads.squares, 1e-100) ** 1.5
    shifts = np.clip(skews * (2 * NORMAL_END**2 + 1) / 6, -1, 1)[:, None]
    ends = shifts + np.array([-NORMAL_END, NORMAL_END])
    return means[:, None] + ends * np.sqrt(spreads.jackknife)[:, None]


def _studentise(
    values: Floats, weights: Floats, resamples: int, random: np.random.Generator
) -> Floats:
    """The bounds of one group's means: mean − t · error, for the tails of the resamples' t."""
    means = np.average(values, axis=1, weights=weights)
    residuals = (values - means[:, None]) * weights
    # The jackknife's standard error: a heavy user pulls the mean close, and hides their own error.
    errors = np.sqrt(np.sum((residuals / (weights.sum() - weights)) ** 2, axis=1))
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
    """sums[t, r] = Σ terms[t, i] over n draws of i, with the random bits of streams[r]."""
    size = terms.shape[1]
    half, low_half = np.uint64(32), np.uint64(0xFFFFFFFF)
    for resample in range(len(streams)):
        times_drawn[:] = 0
        stream = streams[resample]
        for draw in range(0, size, 2):
            bits = random_bits(stream, draw >> 1)
            times_drawn[(bits >> half) * np.uint64(size) >> half] += 1
            times_drawn[(bits & low_half) * np.uint64(size) >> half] += draw + 1 < size
        for term in range(len(terms)):
            total = 0.0
            for unit in range(size):
                total += times_drawn[unit] * terms[term, unit]
            sums[term, resample] = total
