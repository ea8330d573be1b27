"""The three routes that answer with a run."""

from itertools import groupby

import sqlalchemy as sa
from starlette.responses import Response

from equirec.fairness.ratings.perturb import BOOK_SCALE
from equirec.models.ratings.predictor import Training
from equirec.service.errors import Refusal
from equirec.service.srh.bodies import Run, parse
from equirec.service.srh.call import Call
from equirec.service.srh.envelopes import Record, hal
from equirec.service.srh.resources.links import MEMBERS
from equirec.service.srh.runs import matrices
from equirec.service.srh.runs.algorithms import ALGORITHMS, LIVE, compute, serve_live
from equirec.service.srh.runs.grid import Grid
from equirec.service.srh.transaction import require_open


def run_algorithm(highest_id: int, call: Call) -> Response:
    run = parse(Run, call.content)
    with call.service.database.read() as connection:
        grid = Grid.read(connection, run.project_id)
        if not 1 <= run.algorithm_id <= highest_id:
            raise Refusal(f"This route runs the algorithms 1 to {highest_id}.")
        algorithm = ALGORITHMS[run.algorithm_id]
        require_open(grid.project)
        grid.require_fits(len(algorithm.stores))
        call.paging.require_within(len(grid.members) * len(algorithm.lists))
        ratings = grid.ratings(connection, with_skips=run.as_published)
        training = Training(ratings, grid.tags(connection), BOOK_SCALE)
    if run.algorithm_id == LIVE:
        computed = [serve_live(call.service, run, grid, ratings)]
    else:
        computed = [compute(part, run, grid, training) for part in algorithm.stores]
    stored = matrices.store(call.service, grid, computed, run.as_published)
    listed = [matrix for matrix in stored if matrix.algorithm_id in algorithm.lists]
    with call.service.database.read() as connection:
        entries, total = _entries(call, connection, run.project_id, listed, run.passing_score)
    return hal("recommendations", entries, total, call.paging, call.url())


def read_newest(call: Call) -> Response:
    run = parse(Run, call.content)
    with call.service.database.read() as connection:
        listed = matrices.newest(connection, run.project_id, run.algorithm_id)
        entries, total = _entries(call, connection, run.project_id, listed, 0)
    call.paging.require_within(total)
    entries = [entry | {"matrixId": None} for entry in entries]
    return hal("recommendations", entries, total, call.paging, call.url())


def _entries(
    call: Call, connection: sa.Connection, project_id: int, listed: list[sa.Row], least: float
) -> tuple[list[Record], int]:
    """The page's share of one entry for each matrix and member, and how many there are in all."""
    members = sorted(connection.scalars(MEMBERS.targets(project_id)))
    sources: list[sa.Row | None] = [*listed] or [None]
    places, paging = [(matrix, member) for matrix in sources for member in members], call.paging
    entries = []
    for matrix, group in groupby(places[paging.offset :][: paging.size], lambda place: place[0]):
        shown = [member for _, member in group]
        lists = matrices.lists(connection, matrix, shown, least) if matrix else {}
        entry = {"matrixId": matrix and matrix.id}
        entries += [{"evaluatorId": m, **entry, "recommendations": lists.get(m, [])} for m in shown]
    return entries, len(places)
