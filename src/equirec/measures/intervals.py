"""95% intervals that resample users within their groups.

A user's ratings err together, so resampling rows would give about half the true width. Losses
are skewed, which the plain percentile interval handles badly; these are studentised (bootstrap-t).
"""

from dataclasses import dataclass

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compiled import fast_kernel
from equirec.parallel import map_threads

RESAMPLES = 1_000
MIN_MEMBERS = 5
"""A smaller group has too little data for an interval."""
MAX_UNITS = 5_000
"""A larger group is dealt at random into this many bundles of users, which are then resampled."""


@dataclass(frozen=True, eq=False)
class Resampled:
    """The means of several quantities, for the groups that have enough members.

    Arrays run quantity × group, where `groups` holds the groups' codes.
    """

    groups: Ints
    means: Floats
    errors: Floats
    pivots: Floats
    """(resampled mean − mean) / resampled standard error, along a last axis of resamples."""

    def intervals(self, n_groups: int) -> Floats:
        """Quantity × group code × (low, high); NaN for a group that is too small."""
        bounds = np.full((len(self.means), n_groups, 2), np.nan)
        if len(self.groups):
            tails = np.moveaxis(np.quantile(self.pivots, (0.975, 0.025), axis=2), 0, 2)
            bounds[:, self.groups] = self.means[..., None] - tails * self.errors[..., None]
        return bounds

    def ratio_interval(self, quantity: int) -> tuple[float, float]:
        """The interval for the largest group mean over the smallest, of a positive quantity.

        Resampling that ratio itself could never give 1, even with no true gap. So this bounds
        all pairs at once (Tukey-Kramer, on logs), with the critical value from the resamples.
        """
        means = self.means[quantity]
        if len(means) < 2 or means.min() <= 0:
            return np.nan, np.nan
        critical = np.quantile(np.ptp(self.pivots[quantity], axis=0), 0.95) / np.sqrt(2)
        logs, errors = np.log(means), self.errors[quantity] / means
        low = high = 0.0
        for group in range(len(logs) - 1):
            distances = np.abs(logs[group + 1 :] - logs[group])
            margins = critical * np.hypot(errors[group + 1 :], errors[group])
            low = max(low, np.max(distances - margins))
            high = max(high, np.max(distances + margins))
        return float(np.exp(low)), float(np.exp(high))


def resample_means(
    values: Floats,
    weights: Floats,
    codes: Ints,
    n_groups: int,
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Resampled:
    """Resample each group's weighted mean of each row of `values`, which is quantity × user.

    All quantities share their draws. Each group has its own stream, whatever the threads do.
    """
    counted = np.flatnonzero((codes >= 0) & (weights > 0))
    counted = counted[np.argsort(codes[counted], kind="stable")]
    starts = np.searchsorted(codes[counted], np.arange(n_groups + 1))
    groups = np.flatnonzero(np.diff(starts) >= MIN_MEMBERS)
    means, errors = np.empty((2, len(values), len(groups)))
    pivots = np.empty((len(values), len(groups), resamples), np.float32)

    def resample_group(place: int) -> None:
        members = counted[starts[groups[place]] : starts[groups[place] + 1]]
        random = np.random.default_rng((seed, groups[place]))
        means[:, place], errors[:, place], pivots[:, place] = _studentise(
            values[:, members], weights[members], resamples, random
        )

    map_threads(resample_group, range(len(groups)))
    return Resampled(groups, means, errors, pivots)


def _studentise(
    values: Floats, weights: Floats, resamples: int, random: np.random.Generator
) -> tuple[Floats, Floats, Floats]:
    """One group's means, their sandwich standard errors, and the pivots of each resample."""
    means = np.average(values, axis=1, weights=weights)
    residuals = (values - means[:, None]) * weights
    errors = np.sqrt(np.sum(residuals**2, axis=1)) / weights.sum()
    if len(weights) > MAX_UNITS:
        bundles = random.permutation(len(weights)) % MAX_UNITS
        residuals = np.array([np.bincount(bundles, row) for row in residuals])
        weights = np.bincount(bundles, weights).astype(np.float64)

    terms = np.vstack((weights, weights**2, residuals, residuals * weights, residuals**2))
    terms = np.ascontiguousarray(terms)
    sums = np.empty((len(terms), resamples))
    streams = random.integers(2**64, size=resamples, dtype=np.uint64)
    _sum_resamples(terms, streams, np.empty(len(weights)), sums)

    totals, crosses, squares = np.split(sums[2:], 3)
    shifts = totals / sums[0]
    variances = (squares - 2 * shifts * crosses + shifts**2 * sums[1]) / sums[0] ** 2
    # A resample of few users can repeat just one; a trace of the full variance keeps it finite.
    scales = np.sqrt(np.maximum(variances, errors[:, None] ** 2 / 25))
    return means, errors, np.divide(shifts, scales, out=np.zeros_like(shifts), where=scales > 0)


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
