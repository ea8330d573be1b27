"""The assignment as an integer programme, in a form that any general solver can take."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from equirec.arrays import Floats, Ints
from equirec.errors import EquirecError, InputError, MissingExtraError, TooLargeError
from equirec.fairness.ratings.assignment.search import Solution, within_tolerance
from equirec.fairness.ratings.assignment.table import LossTable
from equirec.options import Objective, Solver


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
        cells = np.arange(n_rows * k)
        each, ones = sparse.eye_array(n_groups), np.ones((n_groups, 1))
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


_OPTIMAL, _INFEASIBLE = 0, 2


def run_highs(programme: Programme, seconds: float) -> Answer:
    from scipy.optimize import milp

    result = milp(
        programme.linear_costs,
        integrality=programme.binary,
        bounds=programme.bounds,
        constraints=(programme.matrix, programme.lower, programme.upper),
        options={"time_limit": seconds, "mip_rel_gap": 0, "presolve": False},
    )
    return Answer(result.x, result.status in (_OPTIMAL, _INFEASIBLE))


def run_gurobi(programme: Programme, seconds: float) -> Answer:
    try:
        import gurobipy
    except ImportError as error:
        raise MissingExtraError("The solver 'gurobi'", "gurobi") from error
    codes = gurobipy.GRB

    settings = {"OutputFlag": 0, "TimeLimit": seconds, "MIPGap": 0, "IntFeasTol": 1e-9}
    try:
        with gurobipy.Env(params=settings) as env, gurobipy.Model(env=env) as model:
            low, high = programme.bounds
            kinds = np.where(programme.binary, codes.BINARY, codes.CONTINUOUS)
            values = model.addMVar(len(low), lb=low, ub=high, vtype=kinds)
            senses = np.where(programme.lower == programme.upper, codes.EQUAL, codes.GREATER_EQUAL)
            model.addMConstr(programme.matrix, values, senses, programme.lower)
            model.setObjective(programme.linear_costs @ values)
            if programme.quadratic and programme.most_gap != np.inf:
                deviations = values[programme.deviations]
                squares = deviations @ deviations
                if programme.most_gap is None:
                    model.setObjective(squares)
                else:
                    model.addConstr(squares <= deviations.size * programme.most_gap**2)
            model.optimize()
            finished = model.Status in (codes.OPTIMAL, codes.INFEASIBLE, codes.INF_OR_UNBD)
            return Answer(np.asarray(values.X) if model.SolCount else None, finished)
    except gurobipy.GurobiError as error:
        if error.errno != codes.Error.SIZE_LIMIT_EXCEEDED:
            raise EquirecError(
                f"Gurobi failed: {error}. The solver 'auto' needs no licence."
            ) from error
        n_rows, k = programme.shape
        raise TooLargeError(
            f"{n_rows:,} rows × {k:,} candidates make {len(programme.mean_loss):,} variables. The "
            "Gurobi licence that comes with pip stops at 2,000, or at 200 with the quadratic term "
            "of three or more groups. Use the solver 'auto' or 'highs', or a full licence."
        ) from error


MAX_VARIABLES = 2_000_000
_ROUNDING = 1e-5
"""In a Programme's units: about how far a solver may overstep a constraint."""


def solve_generally(
    table: LossTable,
    bound: float,
    objective: Objective,
    tolerance: float | None,
    solver: Solver,
    time_limit: float,
) -> Solution:
    """The best that `solver` finds in `time_limit` seconds, over all its stages."""
    if table.losses.size > MAX_VARIABLES:
        raise TooLargeError(
            f"The losses have {table.losses.size:,} cells, and the solver {solver!r} takes at most "
            f"{MAX_VARIABLES:,}. Use the solver 'auto'."
        )
    run = run_gurobi if solver == "gurobi" else run_highs
    programme = Programme.of(table, quadratic=solver == "gurobi" and len(table.names) > 2)
    deadline, proofs = time.monotonic() + time_limit, []

    def solve(gap: float | None, share_of_time: float = 1.0) -> Solution | None:
        seconds = (deadline - time.monotonic()) * share_of_time
        stage = programme if gap is None else programme.within(gap)
        values, finished = run(stage, seconds) if seconds > 0 else (None, False)
        proofs.append(finished)
        if values is None:
            return None
        choice = programme.choice(values)
        choice[table.weights == 0] = table.lowest[table.weights == 0]
        return Solution(choice, table.group_losses(choice), bound, all(proofs))

    def found(solution: Solution | None) -> Solution:
        if solution is None:
            raise InputError(
                f"The solver {solver!r} found no choice in {time_limit:g} s. Raise the time "
                "limit, or use the solver 'auto'."
            )
        return solution

    if objective == "accuracy":
        return found(solve(math.inf))
    slack = _ROUNDING * programme.unit
    if tolerance is not None:
        for gap in (math.sqrt(tolerance), max(math.sqrt(tolerance) - 100 * slack, 0)):
            cheapest = solve(gap, 0.5)
            if cheapest is None:
                break
            if within_tolerance(cheapest.losses, tolerance):
                return cheapest

    fairest = found(solve(None, 0.75))
    least_gap = programme.gap(fairest.losses)
    cheapest = solve(least_gap + slack)
    if cheapest is not None and programme.gap(cheapest.losses) <= least_gap + 2 * slack:
        fairest = min(fairest, cheapest, key=lambda solution: table.mean_loss(solution.losses))
    return fairest._replace(optimal=all(proofs))
