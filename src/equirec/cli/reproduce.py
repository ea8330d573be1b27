"""`equirec reproduce`"""

from pathlib import Path
from typing import Any

import click

from equirec.cli.options import (
    choice_of,
    group_loss_option,
    json_option,
    reading_options,
    seed_option,
)
from equirec.cli.output import notice, print_result, progress_bar
from equirec.options import RunOptions, Solver, Split


@click.command(short_help="Reproduce the book's study, on its data or on yours.")
@click.option(
    "--data",
    "workbook",
    type=Path,
    metavar="WORKBOOK",
    help="The authors' workbook. By default it is downloaded, once.",
)
@click.option("--ratings", metavar="FILE", help="Run on these ratings, with held-out columns.")
@click.option("--users", metavar="FILE", help="With --ratings: a table of user and attributes.")
@click.option("--items", metavar="FILE", help="With --ratings: a table of item and tags (a|b|c).")
@click.option("--feedback", metavar="FILE", help="With --ratings: ratings to judge by.")
@click.option("--out", type=Path, metavar="DIR", help="Where to write the page, CSV and charts.")
@click.option(
    "--recommender",
    "recommenders",
    metavar="NAME",
    multiple=True,
    help="Can be repeated.  [default: collaborative, content, cascade]",
)
@click.option(
    "--group",
    "groups",
    metavar="SPEC",
    multiple=True,
    help="Can be repeated.  [default: 50-50, 95-5]",
)
@click.option(
    "-k",
    type=int,
    multiple=True,
    help="Candidates for each user. Can be repeated.  [default: 10, 25, 50, 75, 100]",
)
@click.option("--repetitions", type=int, help="Runs behind each mean.  [default: 10]")
@click.option(
    "--as-published/--corrected",
    default=None,
    help="Keep the flaws of the authors' recommenders, or not. By default, only on their data.",
)
@group_loss_option
@click.option(
    "--split",
    type=choice_of(Split),
    help="With --ratings: hold out at random (the default), or each user's latest.",
)
@click.option(
    "--solver", type=choice_of(Solver), default=RunOptions.solver, help="auto is the built-in one."
)
@click.option(
    "--time-limit",
    metavar="SECONDS",
    default=RunOptions.time_limit,
    help="How long HiGHS or Gurobi may search, in each run.",
)
@seed_option
@reading_options
@json_option
def reproduce(
    ratings: str | None, out: Path | None, reading: dict[str, Any], as_json: bool, **options: Any
) -> None:
    """Run the experiment of Massolari & Santos (2024): method perturb for each grouping,
    recommender and k. Shows the book's tables beside ours, and says where and why they differ.
    """
    from equirec.storage.folder import require_writable

    given = {name: value for name, value in options.items() if value not in (None, ())}
    reading |= {name: given.pop(name) for name in ("users", "items", "feedback") if name in given}
    if ratings is None and reading:
        raise click.UsageError("Files of your own, and options for reading them, need --ratings.")
    if ratings is not None and "workbook" in given:
        raise click.UsageError("Give --data or --ratings, not both.")
    if out is not None:
        require_writable(out)
    with progress_bar() as progress:
        progress("Reading", 0.0)
        from equirec.reading.loading import load
        from equirec.study import reproduction

        data = None if ratings is None else load(ratings, **reading)
        study = reproduction.reproduce(data, progress=progress, **given)
        if out is not None:
            progress("Writing", 0.95)
            study.save(out)
    print_result(study, as_json)
    if out is None:
        notice("\nFor the charts, a page and CSV files, add --out DIR.")
    else:
        notice(f"\nSaved in {out}. The full study: {out / 'study.html'}")
