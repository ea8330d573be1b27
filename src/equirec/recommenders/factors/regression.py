"""One Bayesian ridge regression for every row of a sparse table: half a sweep of any factor model.

Tables are as wide as the number of unknowns plus one, padded to whole vectors. The last column
carries the target, so one product gives both sides of the normal equations, and the Cholesky
factorisation does the forward substitution on its way.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.compiled import kernel
from equirec.data.ratings import Rows
from equirec.parallel import map_rows
from equirec.recommenders.factors.products import add_products, widen
from equirec.simd import (
    LANES,
    aligned_zeros,
    load,
    load_one,
    multiply,
    multiply_add,
    padded,
    splat,
    store,
    total,
)
from equirec.storable import storable

MAX_FACTORS = 510

_BATCH = 64
_LEAST_PIVOT = 1e-6
_NONE = np.zeros((0, 0), np.float32)


@dataclass(frozen=True)
class Evidence:
    """What an entry in column c says: design[c] · x = value · gain[c] − offset[c], plus noise."""

    design: Floats
    gain: Floats
    offset: Floats


@storable
class Prior:
    """Row r's precision is `precision` + its entry count × diag(`per_entry`).

    `pull[r]` is that precision times the row's prior mean, where the mean is not zero.
    """

    precision: Floats
    per_entry: Floats | None = None
    pull: Floats | None = None


class Solution(NamedTuple):
    means: Floats
    draws: Floats
    squared_errors: Floats


def regress_rows(
    rows: Rows,
    evidence: Evidence,
    prior: Prior,
    weights: Floats | None = None,
    noise: Floats | None = None,
) -> Solution:
    """Each row's posterior mean, where `weights[r]` is the precision of row r's entries.

    Given standard normal `noise`, also a draw from each posterior and that draw's squared error.
    """
    count, unknowns = len(rows.starts) - 1, evidence.design.shape[1]
    width = padded(unknowns + 1)
    design = widen(evidence.design, width)
    precision = widen(prior.precision, width)
    per_entry = np.zeros(unknowns) if prior.per_entry is None else prior.per_entry
    weights = np.ones(count) if weights is None else weights
    constants = [
        np.ascontiguousarray(table, np.float32)
        for table in (
            evidence.gain,
            evidence.offset,
            per_entry,
            _NONE if prior.pull is None else prior.pull,
            weights,
            _NONE if noise is None else noise,
        )
    ]
    means = aligned_zeros(count, width)
    draws = means if noise is None else aligned_zeros(count, width)
    errors = np.zeros(count)

    def solve(start: int, stop: int) -> None:
        scratch = aligned_zeros(_BATCH, width), aligned_zeros(width, width)
        _regress(*rows, design, precision, *constants, start, stop, *scratch, means, draws, errors)

    map_rows(solve, rows.starts, 100_000, row_cost=80)
    return Solution(means[:, :unknowns], draws[:, :unknowns], errors)


@kernel
def _regress(
    starts: Ints,
    columns: Ints,
    values: Floats,
    design: Floats,
    precision: Floats,
    gain: Floats,
    offset: Floats,
    per_entry: Floats,
    pull: Floats,
    weights: Floats,
    noise: Floats,
    start: int,
    stop: int,
    batch: Floats,
    system: Floats,
    means: Floats,
    draws: Floats,
    errors: Floats,
) -> None:
    """With A = w·XᵀX + precision = UᵀU: mean = A⁻¹(w·Xᵀy + pull), and draw = mean + U⁻¹·noise."""
    width, unknowns = design.shape[1], len(per_entry)
    target = width - 1
    for row in range(start, stop):
        first, last = starts[row], starts[row + 1]
        # The whole system is divided by the row's weight, so that entries need no scaling.
        looseness = np.float32(1.0) / weights[row]
        for unknown in range(unknowns):
            for lane in range(unknown - unknown % LANES, width, LANES):
                prior = multiply(load(precision, unknown, lane), splat(looseness))
                store(system, unknown, lane, prior)
            system[unknown, unknown] += per_entry[unknown] * np.float32(last - first) * looseness
            if len(pull):
                system[unknown, target] = pull[row, unknown] * looseness
        for head in range(first, last, _BATCH):
            depth = min(_BATCH, last - head)
            for slot in range(depth):
                column = columns[head + slot]
                for lane in range(0, width, LANES):
                    store(batch, slot, lane, load(design, column, lane))
                batch[slot, target] = values[head + slot] * gain[column] - offset[column]
            add_products(batch, batch, depth, True, system)
        _factorise(system, unknowns)
        _substitute(system, unknowns, means, row)
        if len(noise):
            for unknown in range(unknowns):
                system[unknown, target] += noise[row, unknown] * np.sqrt(looseness)
            _substitute(system, unknowns, draws, row)
            squares = 0.0
            for entry in range(first, last):
                column, sums = columns[entry], splat(0.0)
                for lane in range(0, width, LANES):
                    sums = multiply_add(load(design, column, lane), load(draws, row, lane), sums)
                error = values[entry] * gain[column] - offset[column] - total(sums)
                squares += error * error
            errors[row] = squares


@kernel
def _factorise(system: Floats, unknowns: int) -> None:
    """Replace the upper triangle of A by U, where A = UᵀU, with 1/U on the diagonal."""
    width = system.shape[1]
    for pivot in range(unknowns):
        inverse = np.float32(1.0) / np.sqrt(max(system[pivot, pivot], np.float32(_LEAST_PIVOT)))
        leftmost = pivot - pivot % LANES
        for lane in range(leftmost, width, LANES):
            store(system, pivot, lane, multiply(load(system, pivot, lane), splat(inverse)))
        for lane in range(leftmost, width, LANES):
            negated = multiply(load(system, pivot, lane), splat(-1.0))
            for row in range(pivot + 1, min(lane + LANES, unknowns)):
                share = load_one(system, pivot, row)
                store(system, row, lane, multiply_add(share, negated, load(system, row, lane)))
        system[pivot, pivot] = inverse


@kernel
def _substitute(system: Floats, unknowns: int, out: Floats, row: int) -> None:
    """Solve U·x = the last column, into out[row], which holds zeros."""
    width = system.shape[1]
    for unknown in range(unknowns - 1, -1, -1):
        sums = splat(0.0)
        for lane in range(unknown - unknown % LANES, width, LANES):
            sums = multiply_add(load(system, unknown, lane), load(out, row, lane), sums)
        out[row, unknown] = (system[unknown, width - 1] - total(sums)) * system[unknown, unknown]
