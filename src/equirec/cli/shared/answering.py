"""What `predict` and `recommend` share: opening a result, and handing over a table."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from equirec.cli.shared.output import json_option, notice
from equirec.cli.shared.reading import reading_options
from equirec.cli.shared.table_file import require_table_file, write_table

if TYPE_CHECKING:
    import polars as pl

_ROWS_ON_A_TERMINAL = 200


def answering_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --out, --recommender, the reading options and --json."""
    out = click.option(
        "--out", type=Path, metavar="FILE", help="Write CSV here, or Parquet if the name ends so."
    )
    own_class = click.option(
        "--recommender", metavar="MODULE:CLASS", help="Your own class, if the model is built on it."
    )
    return out(own_class(reading_options(json_option(command))))


def open_result(
    folder: Path, recommender: str | None, out: Path | None, *sources: str | None
) -> Any:
    """The model in `folder`, unless `out` would overwrite it or one of the `sources`."""
    from equirec.model.saving import MODEL_FILE, Saveable

    require_table_file(out, (folder / MODEL_FILE, folder, *sources))
    return Saveable.load(folder, recommender=recommender)


def read_pairs_for(model: Any, source: str, reading: dict[str, Any]) -> "pl.DataFrame":
    from equirec.reading.single import read_pairs
    from equirec.reading.state import Reading

    state = Reading(**reading)
    pairs = read_pairs(source, state, with_prediction=model.kind == "Adjuster")
    for note in state.notes:
        notice(note)
    return pairs


def hand_over(table: "pl.DataFrame", out: Path | None, as_json: bool) -> None:
    """Write the file, if any. Else a terminal gets a table, and a pipe gets CSV."""
    from equirec.data.writing import csv_bytes

    if out is not None:
        write_table(table, out)
        notice(f"Wrote {len(table):,} rows to {out}")
    if as_json:
        click.echo(table.write_json().encode())
    elif out is None and sys.stdout.isatty():
        _show(table)
    elif out is None:
        click.echo(csv_bytes(table), nl=False)


def _show(table: "pl.DataFrame") -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: Any) -> Text:
        text = f"{value:.2f}" if isinstance(value, float) else "" if value is None else str(value)
        return Text("".join(letter if letter.isprintable() else " " for letter in text))

    shown = Table(box=None, header_style="bold")
    for column in table:
        shown.add_column(column.name, justify="right" if column.dtype.is_numeric() else "left")
    for row in table.head(_ROWS_ON_A_TERMINAL).iter_rows():
        shown.add_row(*map(cell, row))
    Console().print(shown)
    if (more := len(table) - _ROWS_ON_A_TERMINAL) > 0:
        notice(f"... and {more:,} more rows. Use --out FILE, or a pipe, to get them all.")
