"""The commands that measure an outside model: `audit` and `audit-lists`."""

from pathlib import Path
from typing import Any

import click

from equirec.cli.options import (
    SeveralGroups,
    fail_above_option,
    fail_shortfall_option,
    fail_worse_option,
    goal_options,
    group_loss_option,
    json_option,
    providers_option,
    reading_options,
    report_option,
    resamples_option,
    seed_option,
    target_option,
    title_option,
    users_option,
    visits_option,
)
from equirec.cli.output import exit_on, require_table_file, show_audit, write_table
from equirec.errors import InputError, Option


@click.command(cls=SeveralGroups)
@click.argument("predictions")
@click.option(
    "--group",
    "specs",
    metavar="SPEC...",
    multiple=True,
    required=True,
    help="One or more groupings: gender, gender+age, age:18,35,50, 50-50, 95-5, clusters:4, "
    "item:COLUMN or user.",
)
@users_option
@click.option("--items", metavar="FILE", help="An item column, and attributes for item:COLUMN.")
@click.option(
    "--ratings",
    metavar="FILE",
    help="The model's training ratings, for 95-5, clusters and R_pol; or a MovieLens folder.",
)
@report_option
@click.option(
    "--user-losses",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each user's loss and groups to this CSV or Parquet file.",
)
@click.option("--baseline", metavar="OLD", help="An earlier model's predictions, to compare with.")
@fail_above_option
@fail_worse_option
@title_option
@group_loss_option
@resamples_option
@seed_option
@reading_options
@json_option
def audit(
    predictions: str,
    specs: tuple[str, ...],
    out: str | None,
    user_losses: Path | None,
    fail_above: float | None,
    fail_worse: float | None,
    as_json: bool,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Measure how unequally any model's predictions serve groups.

    PREDICTIONS has the columns user, item, rating and prediction, for ratings that the model
    never saw.
    """
    from equirec.api.audit import audit as run_audit
    from equirec.report.result import require_audit_folder

    if out:
        require_audit_folder(out, "audit")
    tables = (options[name] for name in ("users", "items", "ratings", "baseline"))
    require_table_file(user_losses, [predictions, *tables])
    report = run_audit(predictions, group=specs, **options, **reading)
    failures = report.failures(above=fail_above, worse=fail_worse)
    if user_losses:
        write_table([report.user_losses()], user_losses)
    show_audit(report, out, as_json)
    exit_on(failures)


_TABLE = click.Path(dir_okay=False, path_type=Path)
_INPUTS = ("feedback", "history", "users", "items", "baseline")


@click.command("audit-lists", cls=SeveralGroups)
@click.argument("lists")
@click.option("--feedback", metavar="FILE", help="What users chose next: user and item.")
@click.option("--history", metavar="FILE", help="What they chose before the lists were made.")
@users_option
@click.option("--items", metavar="FILE", help="An item column, and the column of providers.")
@click.option("-n", type=int, help="How many places of each list count: 10, or all in a log.")
@click.option(
    "--period",
    type=click.Choice(["day", "week", "month"]),
    help="For a log of many lists a user: the steps of the figures over time.",
)
@click.option(
    "--group",
    metavar="SPEC...",
    multiple=True,
    help="One or more groupings of users: gender, gender+age, age:18,35,50 or 95-5.",
)
@providers_option
@target_option
@visits_option
@click.option("--baseline", metavar="LISTS", help="Another ranker's lists, to compare with.")
@click.option(
    "--measure",
    metavar="NAME",
    help="What the gap is in: ndcg (the default), recall, precision, hit_rate, map or mrr.",
)
@click.option(
    "--click-rate/--no-click-rate",
    default=None,
    help="Whether the feedback is clicks on these lists. By default, if 90% lies inside them.",
)
@fail_above_option
@fail_shortfall_option
@fail_worse_option
@report_option
@click.option("--by-user", type=_TABLE, help="Write each user's figures as CSV or Parquet.")
@click.option("--by-provider", type=_TABLE, help="Write each provider's figures as CSV or Parquet.")
@title_option
@resamples_option
@seed_option
@goal_options
@reading_options
@json_option
def audit_lists(
    lists: str,
    out: str | None,
    by_user: Path | None,
    by_provider: Path | None,
    fail_above: float | None,
    fail_shortfall: float | None,
    fail_worse: float | None,
    as_json: bool,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Measure how unequally top-N lists serve users and providers.

    LISTS has the columns user, item, and rank or score; or user and a cell with the items in
    order. For predicted ratings, use audit.
    """
    from equirec.api.audit_lists import audit_lists as run_audit
    from equirec.report.result import require_audit_folder

    if "scale" in reading:
        raise InputError("Lists have no ", Option("scale"), ". For predicted ratings, use audit.")
    if out:
        require_audit_folder(out, "audit-lists")
    for file in (by_user, by_provider):
        require_table_file(file, [lists, *(options[name] for name in _INPUTS)])
    if by_user and by_provider and by_user.resolve() == by_provider.resolve():
        raise InputError(f"{by_user} cannot take both tables. Give each a file of its own.")
    report = run_audit(lists, **options, **reading)
    failures = report.failures(above=fail_above, worse=fail_worse, shortfall=fail_shortfall)
    if by_provider:
        write_table([report.by_provider()], by_provider)
    if by_user:
        write_table([report.by_user()], by_user)
    show_audit(report, out, as_json)
    exit_on(failures)
