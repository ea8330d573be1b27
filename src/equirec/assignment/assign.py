"""The assignment: one candidate for each row, so that the groups' losses come out level."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike

from equirec.arrays import Floats, Ints
from equirec.assignment.search import Solution, least_loss_within, least_r_grp, within_tolerance
from equirec.assignment.table import LossTable
from equirec.assignment.targets import level_targets
from equirec.errors import InputError
from equirec.options import Objective, Solver, require_choice, require_number


@dataclass(frozen=True, eq=False)
class Assignment:
    """What `assign` chose, and how good that is."""

    choice: Ints
    """The column chosen for each row."""
    r_grp: float
    """The variance of the group losses."""
    bound: float
    """No choice has a lower R_grp than this."""
    mean_loss: float
    """The weighted mean of the chosen losses, over all rows."""
    groups: Any
    """An array of the groups' names: labels in sorted order, or lists of rows as given."""
    group_losses: Floats
    optimal: bool
    """Whether the solver proved that no choice is better, by its measure of the `gap`."""
    gap: Literal["r_grp", "range"]
    """`range` for HiGHS past two groups: it levels the highest and lowest group loss instead."""
    tolerance_met: bool
    """False only if a tolerance was given and R_grp is above it."""
    solver: Solver


def assign(
    losses: ArrayLike,
    groups: Any,
    *,
    objective: Objective = "fairness",
    tolerance: float | None = None,
    weights: ArrayLike | None = None,
    solver: Solver = "auto",
    time_limit: float = 60.0,
) -> Assignment:
    """Choose one of k candidates for each of n rows, from an n × k table of losses.

    `groups` is a label for each row, or a list or mapping of each group's row numbers. A group's
    loss is the mean of its rows' chosen losses, weighted by `weights`.

    Objective `fairness` seeks the least R_grp, then the least mean loss; with a `tolerance`, the
    least mean loss whose R_grp is within it. Objective `accuracy` seeks the least mean loss.
    The solvers `highs` and `gurobi` stop after `time_limit` seconds, with the best they have.

    >>> assign([[3, 1], [2, 1], [0, 1]], ["a", "a", "b"]).choice.tolist()
    [1, 1, 1]
    """
    require_choice("objective", objective, Objective)
    require_choice("solver", solver, Solver)
    require_number("time_limit", time_limit, 0.001, 86_400)
    if tolerance is not None:
        require_number("tolerance", tolerance, 0)
        if objective == "accuracy":
            raise InputError("A tolerance needs objective 'fairness'.")
    table = LossTable.checked(losses, groups, weights)
    relaxed = level_targets(table.low, table.high)

    if solver != "auto":
        from equirec.assignment.general import solve_generally

        bound = float(relaxed.var())
        solution = solve_generally(table, bound, objective, tolerance, solver, time_limit)
    elif (
        objective == "accuracy"
        or table.losses.shape[1] == 1
        or (tolerance is not None and within_tolerance(table.low, tolerance))
    ):
        solution = Solution(table.lowest, table.low, float(relaxed.var()), optimal=True)
    elif tolerance is None:
        solution = least_r_grp(table, relaxed)
    else:
        solution = least_loss_within(table, relaxed, tolerance)

    r_grp = float(solution.losses.var())
    return Assignment(
        choice=solution.choice,
        r_grp=r_grp,
        bound=min(solution.bound, r_grp),
        mean_loss=table.mean_loss(solution.losses),
        groups=table.names,
        group_losses=solution.losses,
        optimal=solution.optimal,
        gap="range" if solver == "highs" and len(table.names) > 2 else "r_grp",
        tolerance_met=tolerance is None or within_tolerance(solution.losses, tolerance),
        solver=solver,
    )
