"""`equirec run`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.shared.gates import fail_shortfall_option
from equirec.cli.shared.list_options import require_limits, reranking_options
from equirec.cli.shared.options import (
    SeveralGroups,
    choice_of,
    group_option,
    repair_options,
    scheduler_option,
)
from equirec.cli.shared.output import json_option, progress_bar
from equirec.cli.shared.reading import reading_options
from equirec.cli.shared.results import save_with_lists, show_result
from equirec.errors import InputError, Option
from equirec.models.ratings import RECOMMENDERS
from equirec.options import Method, RunOptions, Solver


@click.command(
    cls=SeveralGroups, short_help="Train a recommender, close the gap between groups, and prove it."
)
@click.argument("ratings", metavar="DATA")
@group_option(required=False)
@repair_options
@click.option(
    "--feedback",
    metavar="FILE",
    help="Later ratings or interactions, in place of held-out DATA: to choose and to judge by.",
)
@click.option(
    "--recommender",
    metavar="NAME",
    help=f"For ratings: {', '.join(RECOMMENDERS)} (default als). For interactions: implicit-als "
    "(default), item-knn, popular, blend. Or your own module:Class.",
)
@click.option("--implicit", is_flag=True, help="Take each rating as one interaction.")
@reranking_options
@fail_shortfall_option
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
    implicit: bool,
    fail_above: float | None,
    fail_shortfall: float | None,
    **options: Any,
) -> None:
    """Train a recommender on DATA, measure how unequally it serves the groups, close the gap,
    and judge that on data it never saw. Writes a model, a report and everyone's top 10.

    DATA is a table of user, item, rating and optionally timestamp, or a MovieLens folder. Without
    a rating it is interactions, such as clicks or plays. Then the lists are made fairer, for
    providers too, and -n, --providers, --target, --floor, --visits, --spend, --repeats and
    --fail-shortfall apply.
    """
    from equirec.storage.folder import require_writable

    require_limits(fail_above, options, "group")
    require_writable(out)
    with progress_bar() as progress:
        progress("Reading", 0.0)
        from equirec.api.fair import FairRecommender
        from equirec.reading.loading import load

        model = FairRecommender(**options)
        tables: dict[str, Any] = {"users": users, "items": items, "feedback": feedback}
        data = load(ratings, implicit=implicit or None, **tables, **reading)
        if fail_shortfall is not None and data.history is None:
            raise InputError(Option("fail_shortfall"), " belongs to interactions, not to ratings.")
        model.fit(data, progress=progress, scheduler=scheduler)
        save_with_lists(model, out, progress, scheduler)
    show_result(model.report, out, as_json, fail_above, fail_shortfall)
