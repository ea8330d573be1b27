"""The options of the commands that work on top-N lists."""

import click

from equirec.cli.repairing import choice_of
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
