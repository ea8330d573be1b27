"""The assignment by a general solver: first the least gap, then the least mean loss within it."""

import math
import time

from equirec.assignment.backends import run_gurobi, run_highs
from equirec.assignment.formulation import Programme
from equirec.assignment.search import Solution, within_tolerance
from equirec.assignment.table import LossTable
from equirec.errors import InputError, TooLargeError
from equirec.options import Objective, Solver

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
