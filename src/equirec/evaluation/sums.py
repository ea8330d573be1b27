"""Weighted sums by group, each in one pass over the members.

A member counts if their code is not -1, their weight is above 0 and their value is not NaN.
"""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compute.compiled import kernel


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
