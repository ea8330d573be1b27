"""`equirec audit`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.shared.gates import exit_on, fail_above_option, fail_worse_option
from equirec.cli.shared.options import (
    SeveralGroups,
    group_loss_option,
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
