"""`equirec adjust`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.shared.options import SeveralGroups, group_option, repair_options
from equirec.cli.shared.output import json_option, progress_bar
from equirec.cli.shared.reading import reading_options
from equirec.cli.shared.results import show_result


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
