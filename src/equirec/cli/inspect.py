"""`equirec inspect`"""

from typing import Any

import click

from equirec.cli.options import goal_options, json_option, reading_options
from equirec.cli.output import print_result


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1)
@click.option("--ratings", metavar="FILE", help="Ratings, or interactions to learn from.")
@click.option("--feedback", metavar="FILE", help="Later ratings or interactions.")
@click.option("--predictions", metavar="FILE", help="Ratings with a model's predictions.")
@click.option("--history", metavar="FILE", help="Interactions, even if they have a rating column.")
@click.option("--lists", metavar="FILE", help="A ranker's lists.")
@click.option("--baseline", metavar="FILE", help="A second ranker's lists.")
@click.option("--candidates", metavar="FILE", help="A ranker's candidates.")
@click.option("--users", metavar="FILE", help="A user column, and attributes.")
@click.option("--items", metavar="FILE", help="An item column, and any name, tags and attributes.")
@click.option("--implicit", is_flag=True, help="Take each rating as one interaction.")
@goal_options
@reading_options
@json_option
def inspect(
    files: tuple[str, ...], implicit: bool, as_json: bool, reading: dict[str, Any], **tables: Any
) -> None:
    """Show how files will be read, before anything is trained.

    It gives each column's role, the first rows, the counts, the scale, how well ids match across
    the files, and the groupings on offer. What a FILE is for is told from its columns and its
    name; an option such as --users says so outright.
    """
    from equirec.api.inspect import inspect as inspect_tables

    found = inspect_tables(*files, implicit=implicit or None, **tables, **reading)
    print_result(found, as_json)
