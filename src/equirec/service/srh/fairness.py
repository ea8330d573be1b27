"""The fairness routes, each over one project and an algorithm's newest run."""

from dataclasses import dataclass

import numpy as np
from starlette.responses import Response

from equirec.arrays import Floats, Ints
from equirec.data.ratings import Ratings
from equirec.errors import TooLargeError
from equirec.fairness.ratings.perturb import BOOK_SCALE, choose_perturbation
from equirec.groups.forming import Groups
from equirec.measures.losses import group_losses, member_weights, spread, user_losses
from equirec.measures.unfairness import r_pol
from equirec.options import RunOptions
from equirec.service.errors import NotFound, Refusal
from equirec.service.srh.access import Call
from equirec.service.srh.grid import Grid
from equirec.service.srh.messages import Adjustment, Grouping, bare, parse
from equirec.service.srh.runs import newest

MAX_CANDIDATE_ROWS = 50_000_000
"""Members × `ListNumber`."""
_SOLVER_SECONDS = 10


@dataclass(frozen=True, eq=False)
class _Result:
    """A run's weights, NaN where it has none, and the feedback on those that it has."""

    grid: Grid
    has_run: bool
    weights: Floats
    ratings: Ratings
    judged: Ratings

    @classmethod
    def read(cls, call: Call, project_id: int, algorithm_id: int) -> "_Result":
        with call.service.database.read() as connection:
            grid = Grid.read(connection, project_id)
            grid.require_fits()
            parts = newest(connection, project_id, algorithm_id)
            weights = np.full(grid.shape, np.nan)
            for matrix in parts:
                weights = np.fmin(weights, grid.weights(connection, matrix))
            ratings = grid.ratings(connection, with_skips=any(part.as_published for part in parts))
            feedback = grid.feedback(connection)
        judged = feedback.take(~np.isnan(weights[feedback.users, feedback.items]))
        return cls(grid, bool(parts), weights, ratings, judged)

    @property
    def base(self) -> Floats:
        return self.weights[self.judged.users, self.judged.items]

    @property
    def losses(self) -> Floats:
        return user_losses(self.judged.users, self.base - self.judged.values, self.judged.n_users)

    def with_ratings(self, weights: Floats) -> Floats:
        cells = weights.copy()
        cells[self.ratings.users, self.ratings.items] = self.ratings.values
        return cells


def polarisation(call: Call) -> Response:
    result = _Result.read(call, *call.ids)
    columns = (cells[~np.isnan(cells)] for cells in result.with_ratings(result.weights).T)
    variances = [r_pol([column[:, None]]) for column in columns if len(column)]
    return bare(float(np.mean(variances) if result.has_run and variances else np.nan))


def individual_unfairness(call: Call) -> Response:
    return bare(spread(_Result.read(call, *call.ids).losses))


def group_unfairness(call: Call) -> Response:
    body = parse(Grouping, call.content)
    result = _Result.read(call, body.project_id, body.algorithm_id)
    weights = member_weights(result.judged.user_counts, "users")
    losses = group_losses(result.losses, weights, _codes(body, result.grid), len(body.groups))
    # Leaving out a group that has no feedback would report a fairness that was not measured.
    return bare(np.nan if np.isnan(losses).any() else spread(losses))


def adjusted_matrix(call: Call) -> Response:
    body = parse(Adjustment, call.content)
    result = _Result.read(call, body.project_id, body.algorithm_id)
    codes = _codes(body, result.grid)
    if len(codes) * body.list_number > MAX_CANDIDATE_ROWS:
        raise TooLargeError(f"ListNumber can be {MAX_CANDIDATE_ROWS // len(codes):,} at most here.")
    if not (codes[result.judged.users] >= 0).any():
        raise Refusal(
            f"Nobody in these groups has rated a recommendation of algorithm {body.algorithm_id}. "
            "Run it, and post to /recommendationratings."
        )
    groups = Groups("Groups", tuple(map(str, range(len(body.groups)))), codes)
    options = RunOptions(
        group=groups.spec,
        method="perturb",
        objective="fairness",
        k=body.list_number,
        seed=body.seed,
        time_limit=_SOLVER_SECONDS,
    )
    perturbation, _ = choose_perturbation(result.judged, result.base, groups, BOOK_SCALE, options)
    users, items = np.nonzero(~np.isnan(result.weights))
    moved = np.zeros(result.grid.shape)
    perturbed = perturbation.apply(users, items, result.weights[users, items])
    moved[users, items] = BOOK_SCALE.clip(perturbed)
    cells = result.with_ratings(moved)
    cells[codes < 0] = 0
    return bare(cells.tolist())


def _codes(body: Grouping, grid: Grid) -> Ints:
    """Each member's group, or -1."""
    codes = dict.fromkeys(grid.members.tolist(), -1)
    for code, group in enumerate(body.groups):
        for member in group:
            if member not in codes:
                raise NotFound(f"Evaluator {member} is not a member of project {grid.project.id}.")
            if codes[member] not in (-1, code):
                raise Refusal(f"Evaluator {member} is in two groups.")
            codes[member] = code
    return np.fromiter(codes.values(), np.int32)
