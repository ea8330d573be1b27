"""The file that a command writes a table to."""

from collections.abc import Iterable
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


def write_table(blocks: Iterable["pl.DataFrame"], out: Path) -> None:
    from equirec.data.writing import csv_pieces, parquet_pieces
    from equirec.storage.folder import write_files

    pieces = (parquet_pieces if out.suffix.lower() == ".parquet" else csv_pieces)(blocks)
    if out.exists() and not out.is_file():
        with out.open("wb") as device:  # Or a pipe. Neither must be replaced.
            device.writelines(pieces)
    else:
        write_files(out.resolve().parent, {out.resolve().name: pieces})
