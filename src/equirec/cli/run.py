"""`equirec run`"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from equirec.cli.output import json_option, progress_bar
from equirec.cli.reading import reading_options
from equirec.cli.repairing import (
    SeveralGroups,
    choice_of,
    repair_options,
    scheduler_option,
    show_result,
)
from equirec.options import Method, RunOptions, Solver
from equirec.recommenders import RECOMMENDERS

if TYPE_CHECKING:
    from equirec.data.dataset import Dataset
    from equirec.model.fair import FairRecommender
    from equirec.progress import Progress


@click.command(
    cls=SeveralGroups, short_help="Train a recommender, close the gap between groups, and prove it."
)
@click.argument("ratings")
@repair_options
@click.option(
    "--feedback",
    metavar="FILE",
    help="More ratings, in place of held-out RATINGS: half choose the adjustment, half judge it.",
)
@click.option(
    "--recommender",
    metavar="NAME",
    default=RunOptions.recommender,
    help=f"{', '.join(RECOMMENDERS)}, or your own module:Class.",
)
@click.option(
    "--method",
    type=choice_of(Method),
    default=RunOptions.method,
    help="calibrated holds on unseen ratings; perturb is the book's.",
)
@click.option("-k", default=RunOptions.k, help="Candidates for each user, under perturb.")
@click.option(
    "--solver",
    type=choice_of(Solver),
    default=RunOptions.solver,
    help="What assigns perturb's candidates; auto is the built-in solver.",
)
@click.option(
    "--time-limit",
    metavar="SECONDS",
    default=RunOptions.time_limit,
    help="How long HiGHS or Gurobi may search.",
)
@click.option("--as-published", is_flag=True, help="Keep the flaws of the book's own service.")
@scheduler_option
@reading_options
@json_option
def run(
    ratings: str,
    users: str | None,
    items: str | None,
    feedback: str | None,
    out: Path,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
    fail_above: float | None,
    **options: Any,
) -> None:
    """Train a recommender on RATINGS, measure how unequally it serves the groups, close the gap,
    and judge that on ratings it never saw. Writes a model, a report and everyone's top 10.

    RATINGS is a table of user, item, rating and optionally timestamp, or a MovieLens folder.
    """
    from equirec.storage.folder import require_writable

    require_writable(out)
    with progress_bar() as progress:
        progress("Reading", 0.0)
        from equirec.model.fair import FairRecommender
        from equirec.reading.loading import load

        model = FairRecommender(**options)
        data = load(ratings, users=users, items=items, feedback=feedback, **reading)
        fit_and_save(model, data, out, progress, scheduler)
    show_result(model.report, out, as_json, fail_above)


def fit_and_save(
    model: "FairRecommender",
    data: "Dataset",
    out: Path,
    progress: "Progress",
    scheduler: str | None = None,
    also: Mapping[str, bytes] | None = None,
) -> None:
    from equirec.data.writing import csv_bytes

    model.fit(data, progress=progress, scheduler=scheduler)
    progress("Listing everyone's top 10", 0.92)
    lists = csv_bytes(model.recommend(scheduler=scheduler))
    progress("Writing", 0.95)
    model.save(out, {"recommendations.csv": lists, **(also or {})})
