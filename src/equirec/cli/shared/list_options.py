"""The options of the commands that work on top-N lists."""

from collections.abc import Mapping
from typing import Any

import click

from equirec.cli.shared.options import choice_of, together
from equirec.errors import InputError, Option
from equirec.fairness.lists.options import parse_floors
from equirec.options import Target, as_providers

providers_option = click.option(
    "--providers",
    metavar="SPEC...",
    multiple=True,
    callback=lambda context, option, specs: as_providers(specs),
    help="Who gets the exposure: columns of --items such as seller brand, item (each item alone; "
    "the default), or 80-20 (the most popular fifth against the rest).",
)
target_option = click.option(
    "--target",
    type=choice_of(Target),
    default="demand",
    help="A provider is due its share of the history, its share of the items, or an equal share.",
)
visits_option = click.option(
    "--visits",
    metavar="auto|none|COLUMN",
    default="auto",
    help="How often each user is shown a list: by their recent active days, once, or by a column "
    "of --users.",
)

# What `rerank` shares with a run on interactions.
reranking_options = together(
    click.option("-n", default=10, help="The length of a list, up to 200."),
    providers_option,
    target_option,
    click.option(
        "--floor",
        "floors",
        metavar="COLUMN=VALUE:PERCENT",
        multiple=True,
        callback=lambda context, option, texts: parse_floors(texts) or None,
        help="The least share of exposure for some items: size=small:25%, or new:5% for those "
        "with under five users. Can be repeated.",
    ),
    visits_option,
    click.option(
        "--spend",
        type=float,
        metavar="PERCENT",
        help="The percent of the gain in list quality that is traded for providers' exposure. The "
        "default is 50 with --providers, and else what keeps their shortfall from rising.",
    ),
    click.option("--repeats", is_flag=True, help="Let a list hold what its user has had before."),
)


def require_limits(fail_above: float | None, options: Mapping[str, Any], *needed: str) -> None:
    """Refuse, before any work, a limit on a gap that will not be measured."""
    for name in needed if fail_above is not None else ():
        if not options[name]:
            raise InputError(Option("fail_above"), " needs ", Option(name), ".")
