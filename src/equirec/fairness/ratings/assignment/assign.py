"""The assignment: one candidate for each row, so that the groups' losses come out level."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import ArrayLike, NDArray

from equirec.arrays import Floats, Ints
from equirec.errors import InputError
from equirec.fairness.ratings.assignment.search import (
    Solution,
    least_loss_within,
    least_r_grp,
    level_targets,
    within_tolerance,
)
from equirec.fairness.ratings.assignment.table import LossTable
from equirec.options import Objective, Solver, require_choice, require_number


@dataclass(frozen=True, eq=False)
class Assignment:
    """The result of `assign`: a candidate for each row, and how level that leaves the groups.

    Example:
        >>> import equirec
        >>> result = equirec.assign([[3, 1], [2, 1], [0, 1]], ["a", "a", "b"])
        >>> result.groups.tolist(), result.group_losses.tolist(), result.r_grp, result.optimal
        (['a', 'b'], [1.0, 1.0], 0.0, True)
    """

    choice: Ints
    """The column chosen for each row."""
    r_grp: float
    """The variance of the group losses."""
    bound: float
    """No choice has a lower R_grp than this."""
    mean_loss: float
    """The weighted mean of the chosen losses, over all rows."""
    groups: NDArray[Any]
    """An array of the groups' names: labels in sorted order, or lists of rows as given."""
    group_losses: Floats
    optimal: bool
    """Whether the solver proved that no choice is better, by its measure of the `gap`."""
    gap: Literal["r_grp", "range"]
    """`range` for HiGHS past two groups: it levels the highest and lowest group loss instead."""
    tolerance_met: bool
    """False only if a tolerance was given and R_grp is above it."""
    solver: Solver
    """The solver that was asked for."""


def assign(
    losses: ArrayLike,
    groups: ArrayLike | Collection[Any],
    *,
    objective: Objective = "fairness",
    tolerance: float | None = None,
    weights: ArrayLike | None = None,
    solver: Solver = "auto",
    time_limit: float = 60.0,
) -> Assignment:
    """Choose one of k candidates for each of n rows, so that the groups' losses come out level.

    This is the optimisation of Massolari & Santos (2024). Use it on any table of losses, such as
    each user's error under each of several models.

    The built-in solver is linear in n × k. It is exact for small groups (a million choices in all),
    usually proves the optimum for groups of dozens of rows, and else comes near the `bound`. HiGHS
    and Gurobi take 2,000,000 cells, but pip's licence for Gurobi only 2,000 variables, or 200 past
    two groups. Past two groups, HiGHS takes a tolerance ε as the stricter range 2√ε.

    Args:
        losses: An n × k array, frame or nested list of finite numbers.
        groups: A label for each row, or a list or mapping of each group's row numbers.
        objective: `fairness` seeks the least R_grp (the variance of the group losses), and then the
            least mean loss. `accuracy` seeks the least mean loss. In small groups a last digit of
            R_grp can cost much mean loss, which a small `tolerance` prevents.
        tolerance: Seek the least mean loss whose R_grp is at most this.
        weights: Each row's weight in its group's loss and in the mean loss.
        solver: `auto` is built in; `highs` and `gurobi` are general solvers.
        time_limit: The seconds after which a general solver stops, with the best that it has.
            Without any it raises InputError. HiGHS can overrun, and a cut search is not repeatable.

    Returns:
        An Assignment: each row's `choice`, the losses that follow, and whether they are optimal.

    Example:
        >>> import equirec
        >>> equirec.assign([[3, 1], [2, 1], [0, 1]], ["a", "a", "b"]).choice.tolist()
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
        from equirec.fairness.ratings.assignment.solvers import solve_generally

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
