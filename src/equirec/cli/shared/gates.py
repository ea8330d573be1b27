"""The options that make a command a gate in a pipeline."""

from collections.abc import Iterable

import click

from equirec.cli.shared.output import notice

fail_above_option = click.option(
    "--fail-above",
    metavar="PERCENT",
    type=click.FloatRange(0),
    help="Exit with 1 if a gap is larger or, for ratings, a clear difference in mean error.",
)
fail_worse_option = click.option(
    "--fail-worse",
    metavar="PERCENT",
    type=click.FloatRange(0),
    help="Exit with 1 if a group got worse than under --baseline by more than this.",
)
fail_shortfall_option = click.option(
    "--fail-shortfall",
    metavar="PERCENT",
    type=click.FloatRange(0),
    help="Exit with 1 if more of all exposure would have to move to meet providers' targets.",
)


def exit_on(failures: Iterable[str]) -> None:
    """Say what failed and exit with 1, if anything did."""
    if said := [f"Failed: {' '.join(failure.split())}." for failure in failures]:
        notice("\n".join(said))
        raise click.exceptions.Exit(1)
