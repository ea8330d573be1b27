"""What commands show: results on standard output, progress and notices on standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from equirec.progress import Progress

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document instead of tables."
)


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2, allow_nan=False))


def notice(message: str) -> None:
    click.echo(message, err=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; in a log or a pipe, one line for each stage."""
    if not sys.stderr.isatty():
        announced: set[str] = set()

        def announce(stage: str, done: float) -> None:
            if stage not in announced:
                announced.add(stage)
                notice(f"{done:4.0%} {stage}")

        yield announce
        return

    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description:<34}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
