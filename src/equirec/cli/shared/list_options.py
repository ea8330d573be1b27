"""The options of the commands that work on top-N lists."""

from collections.abc import Callable, Mapping
from typing import Any

import click

from equirec.cli.shared.repairing import choice_of
from equirec.errors import InputError, Option
from equirec.options import Target

n_option = click.option("-n", default=10, help="How many places of each list count.")
providers_option = click.option(
    "--providers",
    metavar="SPEC",
    help="Who gets the exposure: a column of --items such as seller, item (each item alone), or "
    "80-20 (the most popular fifth against the rest).",
)
target_option = click.option(
    "--target",
    type=choice_of(Target),
    default="demand",
    help="A provider is due its share of the history, its share of the items, or an equal share.",
)


def reranking_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """What `rerank` shares with a run on interactions."""
    spend = click.option(
        "--spend",
        type=float,
        metavar="PERCENT",
        help="How much of the gain buys exposure. With a gap: 0, of the worst-served group's. "
        "Without: 50 if --providers is given, else what keeps the shortfall from rising.",
    )
    repeats = click.option(
        "--repeats", is_flag=True, help="Let a list hold what its user has had before."
    )
    return n_option(providers_option(target_option(spend(repeats(command)))))


def require_limits(fail_above: float | None, options: Mapping[str, Any], *needed: str) -> None:
    """Refuse, before any work, a limit on a gap that will not be measured."""
    for name in needed if fail_above is not None else ():
        if not options[name]:
            raise InputError(Option("fail_above"), " needs ", Option(name), ".")
