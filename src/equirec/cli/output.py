"""What commands hand over: results to files and standard output, notices to standard error."""

import json
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from equirec.errors import InputError
from equirec.progress import Progress

if TYPE_CHECKING:
    import polars as pl

    from equirec.api.fair import FairRecommender
    from equirec.api.rerank import Reranker
    from equirec.report.result import AuditReport, Report
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".tsv", ".gz", ".zip", ".html")
_ROWS_ON_A_TERMINAL = 200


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


def exit_on(failures: Iterable[str]) -> None:
    """Say what failed and exit with 1, if anything did."""
    if said := [f"Failed: {' '.join(failure.split())}." for failure in failures]:
        notice("\n".join(said))
        raise click.exceptions.Exit(1)


def save_with_lists(
    model: "FairRecommender | Reranker",
    out: Path,
    progress: Progress,
    scheduler: str | None = None,
    also: Mapping[str, bytes] | None = None,
) -> None:
    from equirec.api.blocks import lists_in_blocks
    from equirec.data.writing import csv_pieces

    progress("Making everyone's list", 0.92)
    lists = csv_pieces(lists_in_blocks(model, scheduler=scheduler))
    progress("Writing", 0.95)
    model.save(out, {"recommendations.csv": lists, **(also or {})})


def show_result(
    report: "Report",
    folder: Path,
    as_json: bool,
    fail_above: float | None = None,
    fail_shortfall: float | None = None,
) -> None:
    print_result(report, as_json)
    notice(f"\nSaved in {folder}. The full report: {folder / 'report.html'}")
    exit_on(report.failures(above=fail_above, shortfall=fail_shortfall))


def show_audit(report: "AuditReport", out: str | None, as_json: bool) -> None:
    """Save the report if a folder is named, and print it."""
    if out:
        report.save(out)
        notice(f"The report is in {Path(out, 'report.html')}")
    print_result(report, as_json)


def require_table_file(out: Path | None, inputs: Iterable[Path | str | None]) -> None:
    """Refuse, before any work, a file that is an input or whose name promises another format."""
    if out is None:
        return
    for kept in map(Path, filter(None, inputs)):
        if out.is_file() and kept.exists() and out.samefile(kept):
            raise InputError(f"{out} is an input, which this would overwrite. Choose another file.")
    if out.is_dir() or out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{out} cannot take the table. Name a file that ends in .csv or .parquet.")


def write_table(blocks: Iterable["pl.DataFrame"], out: Path) -> None:
    from equirec.data.writing import csv_pieces, parquet_pieces
    from equirec.storage.folder import write_files

    pieces = (parquet_pieces if out.suffix.lower() == ".parquet" else csv_pieces)(blocks)
    if out.exists() and not out.is_file():
        with out.open("wb") as device:  # Or a pipe. Neither must be replaced.
            device.writelines(pieces)
    else:
        write_files(out.resolve().parent, {out.resolve().name: pieces})


def hand_over(blocks: Iterable["pl.DataFrame"], out: Path | None, as_json: bool) -> int:
    """Write the file, if any. Else a terminal gets a table, and a pipe gets CSV.

    Each block goes out before the next is made. It returns the number of rows.
    """
    from equirec.data.writing import csv_pieces, slices

    stdout, count = sys.stdout, 0

    def passing() -> Iterator["pl.DataFrame"]:
        nonlocal count
        for rows in slices(blocks):
            if as_json and len(rows):
                objects = rows.write_json().encode()[1:-1]
                click.echo((b"," if count else b"[") + objects, stdout, nl=False)
            count += len(rows)
            yield rows

    with prints_aside():
        if out is not None:
            write_table(passing(), out)
            notice(f"Wrote {count:,} rows to {out}")
        elif as_json:
            deque(passing(), maxlen=0)
        elif stdout.isatty():
            _show(passing(), stdout)
        else:
            for piece in csv_pieces(passing()):
                click.echo(piece, stdout, nl=False)
    if as_json:
        click.echo(b"]" if count else b"[]")
    return count


def _show(blocks: Iterator["pl.DataFrame"], terminal: TextIO) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: Any) -> Text:
        text = f"{value:.2f}" if isinstance(value, float) else "" if value is None else str(value)
        return Text("".join(letter if letter.isprintable() else " " for letter in text))

    table = next(blocks)
    count, table = len(table), table.head(_ROWS_ON_A_TERMINAL)
    for block in blocks:
        count, table = count + len(block), table.vstack(block).head(_ROWS_ON_A_TERMINAL).rechunk()
    shown = Table(box=None, header_style="bold")
    for column in table:
        shown.add_column(column.name, justify="right" if column.dtype.is_numeric() else "left")
    for row in table.iter_rows():
        shown.add_row(*map(cell, row))
    Console(file=terminal).print(shown)
    if (more := count - _ROWS_ON_A_TERMINAL) > 0:
        notice(f"... and {more:,} more rows. Use --out FILE, or a pipe, to get them all.")
