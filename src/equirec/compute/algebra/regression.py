"""One Bayesian ridge regression for every row of a sparse table: half a sweep of any factor model.

Tables are as wide as the number of unknowns plus one, padded to whole vectors. The last column
carries the target, so one product gives both sides of the normal equations, and the Cholesky
factorisation does the forward substitution on its way.

A row with few entries, as most of a long tail are, instead updates its prior one entry at a time: a
Kalman filter. That takes entries² × unknowns steps, where the normal equations take unknowns³. A
draw is updated by Potter's square-root form of the filter.
"""

from typing import Annotated, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.algebra.cholesky import factorise, new_systems, put_system, substitute
from equirec.compute.algebra.products import TILE_ROWS, add_products, padded_table, widen
from equirec.compute.compiled import kernel
from equirec.compute.parallel import map_rows, serial_blas, share_of
from equirec.compute.simd import (
    LANES,
    LOOK_AHEAD,
    add,
    aligned_zeros,
    dot,
    load,
    multiply,
    multiply_add,
    padded,
    prefetch,
    splat,
    store,
)
from equirec.storable import storable

MAX_FACTORS = 510
_BATCH = 64
# Solving a row's system takes about as long as adding this many entries to it.
_ROW_COST = 50
# Preparing the Kalman filter takes about as long as it saves on this many rows.
_FILTER_COST = 500
_NONE = np.zeros((0, 0), np.float32)
_Tables = tuple[Floats, Floats, Floats]


class Start(NamedTuple):
    """What the prior, of covariance C, gives the rows. All tables are as wide as the design."""

    leads: Floats
    """design · C"""
    shrinks: Floats
    """Row n scales C for a row of n entries."""
    means: Floats
    deviations: Floats

    @classmethod
    def of(
        cls, design: Floats, prior: tuple[Floats, Floats, Floats], noise: Floats, most: int
    ) -> "Start":
        """`per_entry` must be 0 unless the precision is diagonal."""
        (precision, per_entry, pull), width = prior, design.shape[1]
        unknowns = len(precision)
        square = precision[:, :unknowns].astype(np.float64)
        root, diagonal = np.linalg.inv(np.linalg.cholesky(square)), np.diag(square)
        covariance = widen(root.T @ root, width)
        shrinks = diagonal / (diagonal + np.arange(most + 1)[:, None] * per_entry)
        with serial_blas():
            leads = design[:, :unknowns] @ covariance
            means = pull @ covariance if len(pull) else pull
            deviations = noise @ widen(root, width) if len(noise) else noise
        return cls(leads, widen(shrinks, width), means, deviations)


@kernel
def update_rows(
    rows: Rows,
    chosen: Ints,
    design: Floats,
    gain_at: int,
    start: Start,
    weights: Floats,
    out: tuple[Floats, Floats],
) -> None:
    """Entry a has the lead g_a = C·x_a − Σ_b g_b (x_a · g_b) / d_b over the entries before it, and
    the variance d_a = x_a · g_a + 1/w. It moves the mean by g_a (y_a − x_a · mean) / d_a."""
    (starts, columns, values), (means, draws) = rows, out
    width, one = design.shape[1], np.float32(1.0)
    leads = np.empty((len(start.shrinks), width), np.float32)
    roots = np.sqrt(start.shrinks)
    inverses, shares = np.empty((2, len(leads)), np.float32)
    for row in chosen:
        first, count, looseness = starts[row], starts[row + 1] - starts[row], one / weights[row]
        for lane in range(0, width if len(start.means) else 0, LANES):
            mean = multiply(load(start.means, row, lane), load(start.shrinks, count, lane))
            store(means, row, lane, mean)
        for lane in range(0, width if len(start.deviations) else 0, LANES):
            deviation = multiply(load(start.deviations, row, lane), load(roots, count, lane))
            store(draws, row, lane, deviation)
        for entry in range(count):
            column = np.uint32(columns[first + entry])
            for before in range(entry):
                shares[before] = -dot(design, column, leads, before) * inverses[before]
            for lane in range(0, width, LANES):
                lead = multiply(load(start.leads, column, lane), load(start.shrinks, count, lane))
                for before in range(entry):
                    lead = multiply_add(splat(shares[before]), load(leads, before, lane), lead)
                store(leads, entry, lane, lead)
            variance = max(dot(design, column, leads, entry), np.float32(0.0)) + looseness
            inverses[entry] = one / variance
            target = values[first + entry] * design[column, gain_at] - design[column, -1]
            surprise = target - dot(design, column, means, row)
            pull, push = splat(surprise * inverses[entry]), splat(0.0)
            if len(start.deviations):
                damping = variance + np.sqrt(variance * looseness)
                push = splat(-dot(design, column, draws, row) / damping)
            for lane in range(0, width, LANES):
                lead = load(leads, entry, lane)
                store(means, row, lane, multiply_add(pull, lead, load(means, row, lane)))
                store(draws, row, lane, multiply_add(push, lead, load(draws, row, lane)))
        # Until here, a draw was kept as its distance from the mean.
        for lane in range(0, width if len(start.deviations) else 0, LANES):
            store(draws, row, lane, add(load(means, row, lane), load(draws, row, lane)))


@storable("Prior")
class Prior:
    """Row r's precision is `precision` + its entry count × diag(`per_entry`).

    `pull[r]` is that precision times the row's prior mean, where the mean is not zero.
    """

    precision: Annotated[Floats, "f8[k+1,k+1]"]
    per_entry: Annotated[Floats | None, "f8[k+1]"] = None
    pull: Annotated[Floats | None, "f8[users,k+1]"] = None


class Solution(NamedTuple):
    means: Floats
    draws: Floats


def design_of(others: Floats, weights: Floats | None = None) -> Floats:
    """What entries say, given each column's factors and bias, and the precision of its noise.

    An entry in column c says that value − bias = (factors, 1) · x, plus noise. Row c of the design
    is (factors, 1, padding, bias) · √weight, so that one read from memory brings all of that.
    """
    factors = others.shape[1] - 1
    design = aligned_zeros(len(others), padded(factors + 2))
    gains = np.ones(len(others), np.float32) if weights is None else np.sqrt(weights, dtype="f4")
    _fill_design(np.require(others, np.float32), gains, design)
    return design


def regress_rows(
    rows: Rows,
    design: Floats,
    prior: Prior,
    weights: Floats | None = None,
    noise: Floats | None = None,
) -> Solution:
    """Each row's posterior mean under a `design_of`; `weights[r]` is the precision of its entries.

    Given standard normal `noise`, also a draw from each posterior.
    """
    counts, unknowns, width = np.diff(rows.starts), len(prior.precision), design.shape[1]
    per_entry = np.zeros(unknowns) if prior.per_entry is None else prior.per_entry
    weights = np.ones(len(counts)) if weights is None else weights
    pull, noise = (_NONE if table is None else table for table in (prior.pull, noise))
    per_entry, pull, weights, noise = (
        np.ascontiguousarray(table, np.float32) for table in (per_entry, pull, weights, noise)
    )
    priors = padded_table(prior.precision, width), per_entry, pull
    means = aligned_zeros(len(counts), width)
    out = means, aligned_zeros(len(counts), width) if len(noise) else means
    most = _most_for_filter(counts, prior, len(design))
    begin = Start.of(design, priors, noise, most) if most >= 0 else None

    def solve(start: int, stop: int) -> None:
        is_light = counts[start:stop] <= most
        if begin is not None:
            update_rows(
                rows, start + np.flatnonzero(is_light), design, unknowns - 1, begin, weights, out
            )
        system = aligned_zeros(padded(unknowns, TILE_ROWS), width)
        scratch = aligned_zeros(_BATCH, width), system, new_systems(width)
        heavy = start + np.flatnonzero(~is_light)
        _regress(rows, heavy, design, priors, weights, noise, scratch, out)

    row_cost = _ROW_COST if begin is None else _ROW_COST // 4
    map_rows(solve, rows.starts, share_of(len(rows.values) + row_cost * len(counts)), row_cost)
    return Solution(*(table[:, :unknowns] for table in out))


def squared_errors(rows: Rows, design: Floats, vectors: Floats) -> Floats:
    """Each row's weighted sum of squared errors under its own of the `vectors`."""
    errors, gain_at = np.empty(len(vectors)), vectors.shape[1] - 1
    vectors = widen(vectors, design.shape[1])
    vectors[:, -1] = 1
    map_rows(
        lambda start, stop: _squared_errors(rows, design, gain_at, start, stop, vectors, errors),
        rows.starts,
        share_of(len(rows.values)),
    )
    return errors


def _most_for_filter(counts: Ints, prior: Prior, n_columns: int) -> int:
    """Up to how many entries a row goes to the Kalman filter, or -1 if preparing it won't pay."""
    most = len(prior.precision) // 2
    if np.count_nonzero(counts <= most) < _FILTER_COST + (len(counts) + n_columns) // 8:
        return -1
    is_diagonal = np.count_nonzero(prior.precision) == len(prior.precision)
    return most if prior.per_entry is None or is_diagonal else -1


@kernel
def _regress(
    rows: Rows,
    chosen: Ints,
    design: Floats,
    priors: _Tables,
    weights: Floats,
    noise: Floats,
    scratch: _Tables,
    out: tuple[Floats, Floats],
) -> None:
    """With A = w·XᵀX + precision = UᵀU: mean = A⁻¹(w·Xᵀy + pull), and draw = mean + U⁻¹·noise.

    Each system is divided by its row's weight w, so that entries need no scaling.
    """
    starts, columns, values = rows
    (precision, per_entry, pull), (batch, system, systems), (means, draws) = priors, scratch, out
    width, unknowns = design.shape[1], len(per_entry)
    target, gain_at = np.uint64(width - 1), np.uint64(unknowns - 1)
    ahead, final = np.uint64(_BATCH), np.uint64(max(len(columns) - 1, 0))
    for lowest in range(0, len(chosen), LANES):
        together = chosen[lowest : lowest + LANES]
        for place, row in enumerate(together):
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
                    gain, bias = design[column, gain_at], design[column, target]
                    batch[slot, target] = values[entry] * gain - bias
                    prefetch(design, columns[min(entry + ahead, final)])
                add_products(batch, batch, depth, True, system)
            put_system(system, unknowns, systems, place)
        factorise(systems, unknowns, width)
        substitute(systems, unknowns, width, together, means)
        if len(noise):
            for place, row in enumerate(together):
                spread = np.float32(1.0) / np.sqrt(weights[row])
                for unknown in range(unknowns):
                    cell = unknown * (width + 1) + width - 1
                    systems[cell, place] += noise[row, unknown] * spread
            substitute(systems, unknowns, width, together, draws)


@kernel
def _squared_errors(
    rows: Rows, design: Floats, gain_at: int, start: int, stop: int, vectors: Floats, errors: Floats
) -> None:
    starts, columns, values = rows
    for row in range(start, stop):
        squares = 0.0
        for entry in range(starts[row], starts[row + 1]):
            prefetch(design, columns[np.uint64(min(entry + LOOK_AHEAD, len(columns) - 1))])
            column = np.uint32(columns[np.uint64(entry)])
            value = values[np.uint64(entry)] * design[column, np.uint64(gain_at)]
            error = value - dot(design, column, vectors, row)
            squares += error * error
        errors[row] = squares


@kernel
def _fill_design(others: Floats, gains: Floats, design: Floats) -> None:
    factors = others.shape[1] - 1
    for row, gain in enumerate(gains):
        for factor in range(factors):
            design[row, factor] = others[row, factor] * gain
        design[row, factors], design[row, -1] = gain, others[row, factors] * gain
