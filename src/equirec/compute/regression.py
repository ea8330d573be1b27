"""One Bayesian ridge regression for every row of a sparse table: half a sweep of any factor model.

Tables are as wide as the number of unknowns plus one, padded to whole vectors. The last column
carries the target, so one product gives both sides of the normal equations, and the Cholesky
factorisation does the forward substitution on its way.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Rows
from equirec.compute.cholesky import factorise, new_systems, put_system, substitute
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_rows, share_of
from equirec.compute.products import TILE_ROWS, add_products, widen
from equirec.compute.simd import (
    LANES,
    aligned_zeros,
    load,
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
# Solving a row's system takes about as long as adding this many entries to it.
_ROW_COST = 50
_NONE = np.zeros((0, 0), np.float32)
_Tables = tuple[Floats, Floats, Floats]


@dataclass(frozen=True)
class Evidence:
    """What an entry in column c says: design[c] · x = value · gain[c] − offset[c], plus noise."""

    design: Floats
    gain: Floats
    offset: Floats


@storable("Prior")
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


def with_room(table: Floats, unknowns: int) -> Floats:
    """A design or precision, padded as `regress_rows` needs it. One that is so is not copied."""
    width = padded(unknowns + 1)
    return table if table.shape[1] == width else widen(table, width)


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
    count, unknowns = len(rows.starts) - 1, len(prior.precision)
    design, precision = (with_room(table, unknowns) for table in (evidence.design, prior.precision))
    width = design.shape[1]
    per_entry = np.zeros(unknowns) if prior.per_entry is None else prior.per_entry
    weights = np.ones(count) if weights is None else weights
    pull, noise = (_NONE if table is None else table for table in (prior.pull, noise))
    gain, offset, per_entry, pull, weights, noise = (
        np.ascontiguousarray(table, np.float32)
        for table in (evidence.gain, evidence.offset, per_entry, pull, weights, noise)
    )
    terms, priors = (design, gain, offset), (precision, per_entry, pull)
    means = aligned_zeros(count, width)
    draws = aligned_zeros(count, width) if len(noise) else means
    errors = np.zeros(count)

    def solve(start: int, stop: int) -> None:
        system = aligned_zeros(padded(unknowns, TILE_ROWS), width)
        scratch = aligned_zeros(_BATCH, width), system, new_systems(width)
        _regress(rows, terms, priors, weights, noise, start, stop, scratch, (means, draws))
        if len(noise):
            _squared_errors(rows, terms, start, stop, draws, errors)

    map_rows(solve, rows.starts, share_of(len(rows.values) + _ROW_COST * count), _ROW_COST)
    return Solution(means[:, :unknowns], draws[:, :unknowns], errors)


@kernel
def _regress(
    rows: Rows,
    evidence: _Tables,
    priors: _Tables,
    weights: Floats,
    noise: Floats,
    start: int,
    stop: int,
    scratch: _Tables,
    out: tuple[Floats, Floats],
) -> None:
    """With A = w·XᵀX + precision = UᵀU: mean = A⁻¹(w·Xᵀy + pull), and draw = mean + U⁻¹·noise.

    Each system is divided by its row's weight w, so that entries need no scaling.
    """
    (starts, columns, values), (design, gain, offset) = rows, evidence
    (precision, per_entry, pull), (batch, system, systems), (means, draws) = priors, scratch, out
    width, unknowns = design.shape[1], len(per_entry)
    target = width - 1
    for lowest in range(start, stop, LANES):
        highest = min(lowest + LANES, stop)
        for row in range(lowest, highest):
            first, last = starts[row], starts[row + 1]
            looseness = np.float32(1.0) / weights[row]
            for unknown in range(unknowns):
                for lane in range(unknown - unknown % LANES, width, LANES):
                    prior = multiply(load(precision, unknown, lane), splat(looseness))
                    store(system, unknown, lane, prior)
                system[unknown, unknown] += (
                    per_entry[unknown] * np.float32(last - first) * looseness
                )
                if len(pull):
                    system[unknown, target] = pull[row, unknown] * looseness
            for head in range(first, last, _BATCH):
                depth = min(_BATCH, last - head)
                for slot in range(np.uint64(depth)):
                    entry = np.uint64(head) + slot
                    column = np.uint32(columns[entry])
                    for lane in range(0, width, LANES):
                        store(batch, slot, lane, load(design, column, lane))
                    batch[slot, target] = values[entry] * gain[column] - offset[column]
                add_products(batch, batch, depth, True, system)
            put_system(system, unknowns, systems, row - lowest)
        factorise(systems, unknowns, width)
        substitute(systems, unknowns, width, means[lowest:highest])
        if len(noise):
            for row in range(lowest, highest):
                spread = np.float32(1.0) / np.sqrt(weights[row])
                for unknown in range(unknowns):
                    cell = unknown * (width + 1) + target
                    systems[cell, row - lowest] += noise[row, unknown] * spread
            substitute(systems, unknowns, width, draws[lowest:highest])


@kernel
def _squared_errors(
    rows: Rows, evidence: _Tables, start: int, stop: int, vectors: Floats, errors: Floats
) -> None:
    (starts, columns, values), (design, gain, offset) = rows, evidence
    for row in range(start, stop):
        squares = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column, sums = np.uint32(columns[entry]), splat(0.0)
            for lane in range(0, design.shape[1], LANES):
                sums = multiply_add(load(design, column, lane), load(vectors, row, lane), sums)
            error = values[entry] * gain[column] - offset[column] - total(sums)
            squares += error * error
        errors[row] = squares
