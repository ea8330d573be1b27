"""Groups' weighted means and their 95% intervals, from the spread of their members.

A member counts if their code is not -1, their weight is above 0 and their value is not NaN.

A user's ratings err together, so resampling rows would give about half the true width. Losses
are skewed, which the plain percentile interval handles badly; these are studentised (bootstrap-t).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import fast_kernel, kernel
from equirec.compute.parallel import map_blocks
from equirec.compute.splitmix import random_bits

MIN_RESAMPLES, RESAMPLES, MAX_RESAMPLES = 100, 1_000, 20_000
MIN_MEMBERS = 5
"""A smaller group has too little data for an interval."""
MAX_RESAMPLED = 1_000
"""In a larger group, the limit that resampling tends to is used in its place."""
NORMAL_END = 1.96
"""How many standard errors each arm of a 95% interval spans."""


class Sums(NamedTuple):
    members: Floats
    weights: Floats
    means: Floats
    """NaN for a group with no member."""


class Spreads(NamedTuple):
    """Sums of powers of each member's pull, which is weight · (value − the group's mean)."""

    squares: Floats
    cubes: Floats
    jackknife: Floats
    """Σ (pull / the weight of the group's other members)²: the variance of the group's mean."""


def group_sums(values: Floats, weights: Floats, codes: Ints, n_groups: int) -> Sums:
    sums = np.zeros((n_groups, 3))
    _add_values(*_typed(values, weights, codes), sums)
    members, total_weights, totals = sums.T
    means = np.divide(totals, total_weights, out=np.full(n_groups, np.nan), where=members > 0)
    return Sums(members, total_weights, means)


def group_spreads(values: Floats, weights: Floats, codes: Ints, sums: Sums) -> Spreads:
    spreads = np.zeros((len(sums.means), 3))
    _add_pulls(*_typed(values, weights, codes), sums.means, sums.weights.copy(), spreads)
    return Spreads(*spreads.T)


def _typed(values: Floats, weights: Floats, codes: Ints) -> tuple[Floats, Floats, Ints]:
    """One signature, so that each kernel is compiled once."""
    values, weights = (np.require(each, np.float64, ["C", "W"]) for each in (values, weights))
    if not len(values) == len(weights) == len(codes):
        raise ValueError("Each member needs one value, one weight and one code.")
    return values, weights, np.require(codes, np.int32, ["C", "W"])


@kernel
def _add_values(values: Floats, weights: Floats, codes: Ints, sums: Floats) -> None:
    for member in range(len(codes)):
        value, weight, code = values[member], weights[member], codes[member]
        if code >= 0 and weight > 0 and not np.isnan(value):
            sums[code, 0] += 1
            sums[code, 1] += weight
            sums[code, 2] += value * weight


@kernel
def _add_pulls(
    values: Floats, weights: Floats, codes: Ints, means: Floats, totals: Floats, sums: Floats
) -> None:
    for member in range(len(codes)):
        value, weight, code = values[member], weights[member], codes[member]
        if code >= 0 and weight > 0 and not np.isnan(value):
            pull = (value - means[code]) * weight
            sums[code, 0] += pull * pull
            sums[code, 1] += pull * pull * pull
            sums[code, 2] += (pull / (totals[code] - weight)) ** 2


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
    sizes, bounds = sums[0].members, np.full((len(values), n_groups, 2), np.nan)
    if not (has_interval := sizes >= MIN_MEMBERS).any():
        return bounds
    spreads = [group_spreads(row, weights, codes, s) for row, s in zip(values, sums, strict=True)]
    means = np.array([own.means for own in sums])
    errors = np.sqrt([own.jackknife for own in spreads])
    # Each bound is the mean plus so many standard errors.
    arms = np.array([_expanded_arms(own) for own in spreads])
    if len(resampled := np.flatnonzero(has_interval & (sizes <= MAX_RESAMPLED))):
        members = np.flatnonzero(np.isin(codes, resampled) & (weights > 0))
        members = members[np.argsort(codes[members], kind="stable")]
        starts = np.searchsorted(codes[members], np.arange(n_groups + 1))
        own_weights = np.asarray(weights[members], np.float64)
        deviations = np.array([row[members] for row in values]) - means[:, codes[members]]
        pulls = deviations * own_weights

        def resample(first: int, stop: int) -> None:
            for group in resampled[first:stop].tolist():
                own = slice(*starts[group : group + 2])
                random = np.random.default_rng((seed, group))
                streams = random.integers(2**64, size=resamples, dtype=np.uint64)
                sample = pulls[:, own], own_weights[own], errors[:, group]
                arms[:, group] = _resampled_arms(*sample, streams)

        map_blocks(resample, len(resampled), 1 + len(resampled) // 64)
    bounds[:, has_interval] = (means[..., None] + arms * errors[..., None])[:, has_interval]
    return bounds


def _expanded_arms(spreads: Spreads) -> Floats:
    """For each group, the tails of −t by Hall's one-term Edgeworth expansion."""
    skews = spreads.cubes / np.maximum(spreads.squares, 1e-100) ** 1.5
    shifts = np.clip(skews * (2 * NORMAL_END**2 + 1) / 6, -1, 1)[:, None]
    return shifts + np.array([-NORMAL_END, NORMAL_END])


def _resampled_arms(pulls: Floats, weights: Floats, errors: Floats, streams: Ints) -> Floats:
    """For each measure of one group, the tails of −t over the resamples."""
    pivots = np.empty((len(pulls), len(streams)))
    # A resample of few users can repeat just one; a trace of the full variance keeps t finite.
    _fill_pivots(pulls.copy(), weights, errors**2 / 25, streams, np.empty(len(weights)), pivots)
    pivots.sort()
    # The k-th of r resamples stands for the quantile k / (r + 1).
    tail = (len(streams) + 1) // 40 - 1
    return -pivots[:, [-1 - tail, tail]]


@fast_kernel
def _fill_pivots(
    pulls: Floats,
    weights: Floats,
    least_variances: Floats,
    streams: Ints,
    times_drawn: Floats,
    pivots: Floats,
) -> None:
    """pivots[m, r] = shift / its standard error, where shift = Σ pull / Σ weight in resample r."""
    size = len(weights)
    half, low_half = np.uint64(32), np.uint64(0xFFFFFFFF)
    for resample in range(len(streams)):
        times_drawn[:] = 0
        for draw in range(0, size, 2):
            bits = random_bits(streams[resample], draw >> 1)
            times_drawn[(bits >> half) * np.uint64(size) >> half] += 1
            times_drawn[(bits & low_half) * np.uint64(size) >> half] += draw + 1 < size
        weight = squared_weight = 0.0
        for member in range(size):
            weight += times_drawn[member] * weights[member]
            squared_weight += times_drawn[member] * weights[member] * weights[member]
        for measure in range(len(pulls)):
            total = crosses = squares = 0.0
            for member in range(size):
                drawn = times_drawn[member] * pulls[measure, member]
                total += drawn
                crosses += drawn * weights[member]
                squares += drawn * pulls[measure, member]
            shift = total / weight
            variance = (squares - 2 * shift * crosses + shift * shift * squared_weight) / weight**2
            error = np.sqrt(max(variance, least_variances[measure]))
            pivots[measure, resample] = shift / error if error > 0 else 0.0
