"""The commands that fit a model and save it with its report: `run`, `adjust` and `rerank`."""

from pathlib import Path
from typing import Any

import click

from equirec.cli.options import (
    SeveralGroups,
    choice_of,
    fail_above_option,
    fail_shortfall_option,
    goal_options,
    group_option,
    json_option,
    out_option,
    reading_options,
    repair_options,
    require_limits,
    reranking_options,
    scheduler_option,
    seed_option,
    title_option,
    users_option,
)
from equirec.cli.output import progress_bar, save_with_lists, show_result
from equirec.compute.ahead import expect
from equirec.errors import InputError, Option
from equirec.models.ratings import RECOMMENDERS
from equirec.options import Method, Objective, RunOptions, Solver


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
@goal_options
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
        expect("run ratings" if data.history is None else "run interactions")
        model.fit(data, progress=progress, scheduler=scheduler)
        save_with_lists(model, out, progress, scheduler)
    show_result(model.report, out, as_json, fail_above, fail_shortfall)


@click.command(
    cls=SeveralGroups, short_help="Repair the predictions of a model that you already have."
)
@click.argument("predictions")
@group_option(required=True)
@repair_options
@click.option(
    "--ratings",
    metavar="FILE",
    help="The model's training ratings; they close far more of the gap.",
)
@reading_options
@json_option
def adjust(
    predictions: str,
    out: Path,
    reading: dict[str, Any],
    as_json: bool,
    fail_above: float | None,
    **options: Any,
) -> None:
    """Learn to close the gap in an outside model's predictions. Afterwards, `predict` and
    `recommend --candidates` repair that model's future predictions.

    PREDICTIONS is a table of user, item, rating and prediction, for ratings that the model was
    not trained on. Half of them choose the adjustment, and half judge it.
    """
    import equirec
    from equirec.storage.folder import require_writable

    require_writable(out)
    options["split"] = options["split"] or "random"
    with progress_bar() as progress:
        adjuster = equirec.adjust(predictions, progress=progress, **options, **reading)
        progress("Writing", 0.9)
        adjuster.save(out)
    show_result(adjuster.report, out, as_json, fail_above)


_INPUTS = ("history", "feedback", "users", "items")


@click.command(cls=SeveralGroups, short_help="Make any ranker's lists fairer, and prove it.")
@click.argument("candidates")
@click.option("--history", required=True, metavar="FILE", help="What users had before: user, item.")
@out_option
@click.option(
    "--feedback", metavar="FILE", help="What they chose next. Without it, only exposure is mended."
)
@users_option
@click.option("--items", metavar="FILE", help="An item column, and the column of providers.")
@click.option(
    "--group",
    metavar="SPEC...",
    multiple=True,
    help="Whose lists to level: gender, gender+age, age:18,35, ... Several are levelled at once.",
)
@reranking_options
@click.option(
    "--keep-order", is_flag=True, help="Keep the candidates' ranking, so that only prices move it."
)
@click.option(
    "--max-harm",
    type=float,
    metavar="PERCENT",
    help="Let a group's lists fall this far below the base's (default 0). With --keep-order, or "
    "without --feedback: the share of summed score that may be lost (default 2).",
)
@click.option(
    "--objective",
    type=choice_of(Objective),
    default="fairness",
    help="Level the groups, or treat everyone alike.",
)
@fail_above_option
@fail_shortfall_option
@title_option
@seed_option
@goal_options
@reading_options
@json_option
def rerank(
    candidates: str,
    out: Path,
    fail_above: float | None,
    fail_shortfall: float | None,
    reading: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Put CANDIDATES in a better order. The better a group is served, the more of its gain buys
    exposure for providers. Writes everyone's list, a report and a model.

    CANDIDATES has the columns user, item, and rank or score: about 100 rows for each user.
    """
    from equirec.storage.folder import require_writable

    if "scale" in reading:
        raise InputError("Lists have no ", Option("scale"), ". For predicted ratings, use adjust.")
    require_limits(fail_above, options, "group", "feedback")
    require_writable(out)
    for file in (candidates, *(options[name] for name in _INPUTS)):
        if file and Path(file).resolve() == (out / "recommendations.csv").resolve():
            raise InputError(f"{file} would be overwritten. Choose another ", Option("out"), ".")
    with progress_bar() as progress:
        progress("Reading", 0.0)
        from equirec.api.rerank import rerank as rerank_candidates

        model = rerank_candidates(candidates, progress=progress, **options, **reading)
        save_with_lists(model, out, progress)
    show_result(model.report, out, as_json, fail_above, fail_shortfall)
