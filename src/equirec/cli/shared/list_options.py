"""The options of the commands that work on top-N lists."""

from collections.abc import Mapping
from typing import Any

import click

from equirec.cli.shared.options import choice_of, together
from equirec.errors import InputError, Option
from equirec.options import Target

providers_option = click.option(
    "--providers",
    metavar="SPEC",
    help="Who gets the exposure: a column of --items such as seller, item (each item alone; the "
    "default), or 80-20 (the most popular fifth against the rest).",
)
target_option = click.option(
    "--target",
    type=choice_of(Target),
    default="demand",
    help="A provider is due its share of the history, its share of the items, or an equal share.",
)

# What `rerank` shares with a run on interactions.
reranking_options = together(
    click.option("-n", default=10, help="The length of a list, up to 200."),
    providers_option,
    target_option,
    click.option(
        "--spend",
        type=float,
        metavar="PERCENT",
        help="The percent of the gain in list quality that is traded for providers' exposure. The "
        "default depends on whether the groups differ.",
    ),
    click.option("--repeats", is_flag=True, help="Let a list hold what its user has had before."),
)


def require_limits(fail_above: float | None, options: Mapping[str, Any], *needed: str) -> None:
    """Refuse, before any work, a limit on a gap that will not be measured."""
    for name in needed if fail_above is not None else ():
        if not options[name]:
            raise InputError(Option("fail_above"), " needs ", Option(name), ".")
