"""equirec audit"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.shared.gates import exit_on, fail_above_option, fail_worse_option
from equirec.cli.shared.output import json_option, show_audit
from equirec.cli.shared.reading import reading_options
from equirec.cli.shared.repairing import SeveralGroups, group_loss_option, seed_option, title_option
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
@click.option("--users", metavar="FILE", help="A user column, and attributes to group by.")
@click.option("--items", metavar="FILE", help="An item column, and attributes for item:COLUMN.")
@click.option(
    "--ratings",
    metavar="FILE",
    help="The model's training ratings, for 95-5, clusters and R_pol; or a MovieLens folder.",
)
@click.option("--out", metavar="DIR", help="Write report.json and report.html here.")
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
@click.option("--resamples", default=1000, help="How many resamples the intervals rest on.")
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
    from equirec.model import audit as auditing

    if out:
        auditing.require_audit_folder(out)
    inputs = (
        predictions,
        options["users"],
        options["items"],
        options["ratings"],
        options["baseline"],
    )
    require_table_file(user_losses, inputs)
    report = auditing.audit(predictions, group=specs, **options, **reading)
    failures = report.failures(above=fail_above, worse=fail_worse)
    if user_losses:
        table = report.user_losses()
        write_table(table, user_losses)
    show_audit(report, out, as_json)
    exit_on(failures)
