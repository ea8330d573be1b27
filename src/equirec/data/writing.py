"""Tables as bytes. CSV stays text in a spreadsheet, and reading undoes what that takes."""

import re
import tempfile
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from io import BytesIO
from pathlib import Path

import polars as pl

# Text that a spreadsheet would run, perhaps behind apostrophes of its own.
_FORMULA_START = r"'*\s*[=+\-@\t\r＝＋－＠]"
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_SLICE_ROWS = 100_000

Pieces = Generator[bytes, None, None]
"""A file's bytes, made from a table's blocks as they come. There must be at least one block."""


def csv_pieces(blocks: Iterable[pl.DataFrame]) -> Pieces:
    for number, rows in enumerate(slices(blocks)):
        yield csv_bytes(rows, header=not number)


def parquet_pieces(blocks: Iterable[pl.DataFrame]) -> Pieces:
    """Polars cannot add to a Parquet file, so the blocks wait on disk until it can join them."""
    with tempfile.TemporaryDirectory(prefix="equirec-") as folder:
        parts = []
        for number, block in enumerate(blocks):
            block.write_parquet(packed := BytesIO(), compression="lz4", statistics=False)
            parts.append(Path(folder, str(number)))
            parts[-1].write_bytes(packed.getbuffer())
            yield b""  # The caller may want to stop.
        pl.scan_parquet(parts, glob=False).sink_parquet(whole := Path(folder, "whole"))
        with whole.open("rb") as file:
            yield from iter(partial(file.read, 2**20), b"")


def slices(blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Parts small enough to hold as text. An empty block stays, since it has the columns."""
    for block in blocks:
        yield from block.iter_slices(_SLICE_ROWS) if len(block) else [block]


def csv_bytes(frame: pl.DataFrame, *, header: bool = True) -> bytes:
    """UTF-8 CSV, with lists joined by `|`.

    An apostrophe goes before any text or header that could start a formula, unless it is a plain
    number. Reading takes it off again.
    """
    # Polars would take a header such as `^a$` for a pattern.
    rows = pl.DataFrame({str(number): _written(column) for number, column in enumerate(frame)})
    rows.columns = _written(pl.Series(frame.columns, dtype=pl.String)).to_list()
    return rows.write_csv(include_header=header).encode()


def has_guards(content: bytes) -> bool:
    """A quick test that spares most files `unguarded`."""
    return bool(re.search(rb"'[\s=+\-@\xc2\xe1-\xe3\xef]", content))


def unguarded(text: pl.Expr) -> pl.Expr:
    return text.str.replace(f"^'({_FORMULA_START})", "$1")


def joined_tags(tags: pl.Expr) -> pl.Expr:
    """A list as `a|b`. A `|` or `\\` within a tag gets a backslash.

    A lone tag that could pass for a list, such as `Folk, Rock`, gets a `|` after it.
    """
    escaped = pl.element().cast(pl.String).str.replace_all(r"[\\|]", r"\$0")
    return tags.list.eval(escaped).list.join("|").str.replace(r"^([{(]|[^|]*[,;\[])[^|]*$", "$0|")


def split_tags(text: pl.Expr) -> pl.Expr:
    """Undo `joined_tags`. Any other backslash stays."""
    tags = text.str.extract_all(r"(?:\\[\\|]|[^|])+")
    return tags.list.eval(pl.element().str.replace_all(r"\\([\\|])", "$1"))


def _written(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List:
        column = pl.select(joined_tags(pl.lit(column))).to_series()
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return column
    text = column.cast(pl.String)
    is_formula = text.str.contains(f"^{_FORMULA_START}")
    if not is_formula.any():
        return text
    return ("'" + text).zip_with(is_formula & ~text.str.contains(_NUMBER), text)
