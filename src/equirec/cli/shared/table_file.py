"""The file that a command writes a table to."""

from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from equirec.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".tsv", ".gz", ".zip", ".html")


def require_table_file(out: Path | None, inputs: Iterable[Path | str | None]) -> None:
    """Refuse, before any work, a file that is an input or whose name promises another format."""
    if out is None:
        return
    for kept in map(Path, filter(None, inputs)):
        if out.is_file() and kept.exists() and out.samefile(kept):
            raise InputError(f"{out} is an input, which this would overwrite. Choose another file.")
    if out.is_dir() or out.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"{out} cannot take the table. Name a file that ends in .csv or .parquet.")


def write_table(table: "pl.DataFrame", out: Path) -> None:
    from equirec.data.writing import csv_bytes
    from equirec.storage.folder import write_files

    if out.suffix.lower() == ".parquet":
        table.write_parquet(buffer := BytesIO())
        content = buffer.getvalue()
    else:
        content = csv_bytes(table)
    if out.exists() and not out.is_file():
        out.write_bytes(content)  # A device or a pipe, which must not be replaced.
    else:
        write_files(out.resolve().parent, {out.resolve().name: content})
