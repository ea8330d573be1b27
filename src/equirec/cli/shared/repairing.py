"""The options that several commands share, and the ending of `run`, `adjust` and `demo`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from equirec.cli.shared.gates import exit_on, fail_above_option
from equirec.cli.shared.output import notice
from equirec.options import GroupLoss, Objective, RunOptions, Split

if TYPE_CHECKING:
    from equirec.report.result import Report


class SeveralGroups(click.Command):
    """Reads `--group gender age` as `--group gender --group age`, once the table is given."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for argument in args:
            more = spelled[-2:-1] == ["--group"] and not argument.startswith("-")
            spelled += ["--group", argument] if more and not args[0].startswith("-") else [argument]
        return super().parse_args(ctx, spelled)


def choice_of(literal: Any) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


scheduler_option = click.option(
    "--scheduler", metavar="URL", help="Do the work on the Dask cluster with this scheduler."
)
group_loss_option = click.option(
    "--group-loss",
    type=choice_of(GroupLoss),
    default=RunOptions.group_loss,
    help="Count each user once in a group's loss, or each rating.",
)
title_option = click.option(
    "--title", help="What the report is about. By default, the files' names."
)
seed_option = click.option(
    "--seed", default=RunOptions.seed, help="The same seed gives the same result."
)


def group_option(required: bool) -> Any:
    return click.option(
        "--group",
        required=required,
        multiple=True,
        metavar="SPEC...",
        help="Who to compare: gender, gender+age, age:18,35,50, 95-5, clusters:4, ... Several "
        "are levelled at once." + " Ratings need it." * (not required),
    )


_OPTIONS = (
    click.option(
        "--out", required=True, type=Path, metavar="DIR", help="Where to write the result."
    ),
    click.option("--users", metavar="FILE", help="A table of user and any attributes."),
    click.option("--items", metavar="FILE", help="A table of item, name and tags (a|b|c)."),
    click.option(
        "--objective",
        type=choice_of(Objective),
        default=RunOptions.objective,
        help="Level the groups' losses, or give everyone the least loss.",
    ),
    click.option(
        "--tolerance",
        metavar="GAP%|R_GRP",
        help="Accept a gap such as 5%, or this much R_grp, and spend the slack on accuracy.",
    ),
    click.option(
        "--max-harm",
        type=float,
        metavar="PERCENT",
        default=RunOptions.max_harm,
        help="Let a better-served group be served this much worse, to close the gap further.",
    ),
    group_loss_option,
    click.option(
        "--split",
        type=choice_of(Split),
        default=RunOptions.split,
        help="Hold out ratings at random, or each user's latest.",
    ),
    click.option("--folds", default=RunOptions.folds, help="Folds for out-of-fold predictions."),
    seed_option,
    fail_above_option,
    title_option,
)


def repair_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def show_result(
    report: "Report",
    folder: Path,
    as_json: bool,
    fail_above: float | None = None,
    fail_shortfall: float | None = None,
) -> None:
    click.echo(report.to_json() if as_json else f"{report}\n", nl=False)
    notice(f"\nSaved in {folder}. The full report: {folder / 'report.html'}")
    exit_on(report.failures(above=fail_above, shortfall=fail_shortfall))
