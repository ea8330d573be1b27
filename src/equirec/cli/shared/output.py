"""What commands show: results on standard output, progress and notices on standard error."""

import json
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from typing import Any

import click

from equirec.progress import Progress

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document instead of tables."
)


def print_result(result: Any, as_json: bool) -> None:
    """A report, study or inspection: as its text, or as its `to_dict` in JSON."""
    click.echo(json.dumps(result.to_dict(), indent=2, allow_nan=False) if as_json else str(result))


def notice(message: str) -> None:
    click.echo(message, err=True)


def prints_aside() -> AbstractContextManager[Any]:
    """Whatever a user's own recommender prints must not end up among the results."""
    return redirect_stdout(sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal; in a log or a pipe, one line for each stage."""
    if not sys.stderr.isatty():
        announced: set[str] = set()

        def announce(stage: str, done: float) -> None:
            if stage not in announced:
                announced.add(stage)
                notice(f"{done:4.0%} {stage}")

        with prints_aside():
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
    ) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, done: bar.update(task, description=stage, completed=done)
