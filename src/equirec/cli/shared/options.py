"""The options that several commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any, get_args

import click

from equirec.cli.shared.gates import fail_above_option
from equirec.options import GroupLoss, Objective, RunOptions, Split

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class SeveralGroups(click.Command):
    """Reads `--group gender age` as `--group gender --group age`, once the table is given.

    The same goes for `--providers`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled: list[str] = []
        for argument in args:
            flag = [each for each in spelled[-2:-1] if each in ("--group", "--providers")]
            is_more = not argument.startswith("-") and not args[0].startswith("-")
            spelled += [*flag * is_more, argument]
        return super().parse_args(ctx, spelled)


def together(*options: Decorator) -> Decorator:
    """One decorator that adds these options, in this order."""
    return lambda command: reduce(lambda result, add: add(result), reversed(options), command)


def choice_of(literal: Any) -> click.Choice[str]:
    return click.Choice(get_args(literal), case_sensitive=False)


out_option = click.option(
    "--out", required=True, type=Path, metavar="DIR", help="Where to write the result."
)
report_option = click.option("--out", metavar="DIR", help="Write report.json and report.html here.")
users_option = click.option(
    "--users", metavar="FILE", help="A user column, and attributes to group by."
)
resamples_option = click.option(
    "--resamples", default=1000, help="How many resamples the intervals rest on."
)
scheduler_option = click.option(
    "--scheduler", metavar="URL", help="Do the work on the Dask cluster with this scheduler."
)
group_loss_option = click.option(
    "--group-loss",
    type=choice_of(GroupLoss),
    default=RunOptions.group_loss,
    help="On ratings: count each user once in a group's loss, or each rating.",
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


repair_options = together(
    out_option,
    users_option,
    click.option(
        "--items", metavar="FILE", help="An item column, and any name, tags (a|b|c) and providers."
    ),
    click.option(
        "--objective",
        type=choice_of(Objective),
        default=RunOptions.objective,
        help="Level the groups' losses, or give everyone the least loss.",
    ),
    click.option(
        "--tolerance",
        metavar="GAP%|R_GRP",
        help="On ratings: accept a gap such as 5%, or this much R_grp, and gain accuracy.",
    ),
    click.option(
        "--max-harm",
        type=float,
        metavar="PERCENT",
        default=RunOptions.max_harm,
        help="Let a group be served this much worse than by the base, for more fairness.",
    ),
    group_loss_option,
    click.option(
        "--split",
        type=choice_of(Split),
        help="Hold out rows at random, or each user's latest. The default is time for "
        "interactions with timestamps, and else random.",
    ),
    click.option(
        "--folds", default=RunOptions.folds, help="On ratings: folds for out-of-fold predictions."
    ),
    seed_option,
    fail_above_option,
    title_option,
)
