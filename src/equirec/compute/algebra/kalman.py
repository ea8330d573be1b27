"""The regression of a row with few entries, by updating its prior one entry at a time.

That takes entries² × unknowns steps, where the normal equations take unknowns³, and most rows of a
long tail have a handful of entries. A draw is updated by Potter's square-root form of the filter.
"""

from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Rows
from equirec.compute.algebra.products import widen
from equirec.compute.compiled import kernel
from equirec.compute.parallel import serial_blas
from equirec.compute.simd import LANES, add, dot, load, multiply, multiply_add, splat, store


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
