"""Handing a Programme to HiGHS or to Gurobi."""

import numpy as np

from equirec.assignment.formulation import Answer, Programme
from equirec.errors import EquirecError, MissingExtraError, TooLargeError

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
