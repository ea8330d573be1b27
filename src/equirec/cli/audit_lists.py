"""`equirec audit-lists`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.shared.gates import (
    exit_on,
    fail_above_option,
    fail_shortfall_option,
    fail_worse_option,
)
from equirec.cli.shared.list_options import providers_option, target_option, visits_option
from equirec.cli.shared.options import (
    SeveralGroups,
    report_option,
    resamples_option,
    seed_option,
    title_option,
    users_option,
)
from equirec.cli.shared.output import json_option
from equirec.cli.shared.reading import reading_options
from equirec.cli.shared.results import show_audit
from equirec.cli.shared.table_file import require_table_file, write_table
from equirec.errors import InputError, Option

_TABLE = click.Path(dir_okay=False, path_type=Path)
_INPUTS = ("feedback", "history", "users", "items", "baseline")


@click.command("audit-lists", cls=SeveralGroups)
@click.argument("lists")
@click.option("--feedback", metavar="FILE", help="What users chose next: user and item.")
@click.option("--history", metavar="FILE", help="What they chose before the lists were made.")
@users_option
@click.option("--items", metavar="FILE", help="An item column, and the column of providers.")
@click.option("-n", default=10, help="How many places of each list count.")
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
    help="What the gap is in: ndcg (the default), recall, precision or hit_rate.",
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
