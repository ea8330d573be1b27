"""`equirec rerank`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.shared.gates import fail_above_option, fail_shortfall_option
from equirec.cli.shared.list_options import require_limits, reranking_options
from equirec.cli.shared.options import (
    SeveralGroups,
    choice_of,
    out_option,
    seed_option,
    title_option,
    users_option,
)
from equirec.cli.shared.output import json_option, progress_bar
from equirec.cli.shared.reading import reading_options
from equirec.cli.shared.results import save_with_lists, show_result
from equirec.errors import InputError, Option
from equirec.options import Objective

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
