"""What `predict` and `recommend` share: opening a result, and handing over a table."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from equirec.cli.shared.options import together
from equirec.cli.shared.output import json_option, notice, prints_aside
from equirec.cli.shared.reading import reading_options
from equirec.cli.shared.table_file import require_table_file, write_table

if TYPE_CHECKING:
    import polars as pl

_ROWS_ON_A_TERMINAL = 200


answering_options = together(
    click.option(
        "--out", type=Path, metavar="FILE", help="Write CSV here, or Parquet if the name ends so."
    ),
    click.option(
        "--recommender", metavar="MODULE:CLASS", help="Your own class, if the model is built on it."
    ),
    reading_options,
    json_option,
)


def open_result(
    folder: Path, recommender: str | None, out: Path | None, *sources: str | None
) -> Any:
    """The model in `folder`, unless `out` would overwrite it or one of the `sources`."""
    from equirec.api.saving import MODEL_FILE, Saveable

    require_table_file(out, (folder / MODEL_FILE, folder, *sources))
    return Saveable.load(folder, recommender=recommender)


def read_pairs_for(
    model: Any, source: str, reading: dict[str, Any], block_rows: int | None = None
) -> Iterator["pl.DataFrame"]:
    from equirec.reading.single import read_pairs_in_blocks
    from equirec.reading.state import Reading

    state, is_outside = Reading(**reading), model.kind == "Adjuster"
    blocks = read_pairs_in_blocks(source, state, block_rows, with_prediction=is_outside)
    for note in state.notes:
        notice(note)
    return blocks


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
