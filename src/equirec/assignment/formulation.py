"""The assignment as an integer programme, in a form that any general solver can take."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from equirec.arrays import Floats, Ints
from equirec.assignment.table import LossTable


class Answer(NamedTuple):
    """The best values found, if any, and whether the search ended within its time."""

    values: Floats | None
    finished: bool


@dataclass(frozen=True, eq=False)
class Programme:
    """Variables: the binary W, row by row; each group's deviation d; a level λ; a radius r.

    Each row takes one candidate, and L_g = λ + d_g. The gap between groups is √mean(d²) if
    `quadratic`, which is √R_grp at the best λ. Otherwise it is r ≥ |d_g|: half the range of
    group losses, which is √R_grp for two groups and never below it for more.
    """

    shape: tuple[int, int]
    matrix: Any
    lower: Floats
    upper: Floats
    mean_loss: Floats
    """The mean loss as a linear function of the variables, up to a constant and a factor."""
    unit: float
    quadratic: bool
    most_gap: float | None = None
    """If set, minimise the mean loss with the gap at most this many units. Else, the gap."""

    @classmethod
    def of(cls, table: LossTable, *, quadratic: bool) -> "Programme":
        (n_rows, k), n_groups = table.losses.shape, len(table.names)
        # Solvers' tolerances are absolute, so every table is brought to the same size.
        unit = float(table.high.max() - table.low.min()) / 100 or 1.0
        rises = (table.losses - table.row_low[:, None]) * (table.shares[:, None] / unit)
        cells, each, ones = (
            np.arange(n_rows * k),
            sparse.eye_array(n_groups),
            np.ones((n_groups, 1)),
        )
        by_row = sparse.coo_array((np.ones(len(cells)), (cells // k, cells)))
        by_group = sparse.coo_array((rises.ravel(), (np.repeat(table.codes, k), cells)))
        floors = (table.low.min() - table.low) / unit
        blocks = [[by_row, None, None, np.zeros((n_rows, 1))], [by_group, -each, -ones, None]]
        lower, upper = [np.ones(n_rows), floors], [np.ones(n_rows), floors]
        if not quadratic:
            blocks += [[None, each, None, ones], [None, -each, None, ones]]
            lower.append(np.zeros(2 * n_groups))
            upper.append(np.full(2 * n_groups, np.inf))
        mean_loss = (rises * (table.sizes / table.sizes.sum())[table.codes, None]).ravel()
        return cls(
            (n_rows, k),
            sparse.block_array(blocks, format="csr"),
            np.concatenate(lower),
            np.concatenate(upper),
            np.concatenate((mean_loss, np.zeros(n_groups + 2))),
            unit,
            quadratic,
        )

    @property
    def binary(self) -> Any:
        return np.arange(len(self.mean_loss)) < self.shape[0] * self.shape[1]

    @property
    def deviations(self) -> slice:
        return slice(self.shape[0] * self.shape[1], -2)

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        low, high = np.where(self.binary, 0, -np.inf), np.where(self.binary, 1, np.inf)
        low[-1], high[-1] = 0, np.inf if self.most_gap is None else self.most_gap
        return low, high

    @property
    def linear_costs(self) -> Floats:
        """The objective, unless it is the quadratic gap."""
        if self.most_gap is not None:
            return self.mean_loss
        return np.append(np.zeros(len(self.mean_loss) - 1), 1.0)

    def within(self, gap: float) -> "Programme":
        """The programme for the least mean loss, given a gap in the losses' own units."""
        return replace(self, most_gap=gap / self.unit)

    def gap(self, group_losses: Floats) -> float:
        return float(group_losses.std() if self.quadratic else np.ptp(group_losses) / 2)

    def choice(self, values: Floats) -> Ints:
        return values[self.binary].reshape(self.shape).argmax(axis=1)
