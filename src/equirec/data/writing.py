"""Tables as CSV that a spreadsheet opens safely."""

from collections.abc import Sequence

import polars as pl

FORMULA_START = r"'*\s*[=+\-@\t\r]"
"""Text that a spreadsheet would run, perhaps behind apostrophes of its own."""


def csv_bytes(frame: pl.DataFrame, *, text_columns: Sequence[str] = ("name", "tags")) -> bytes:
    """UTF-8 CSV. Lists are joined by `|`, and other columns, such as ids, are left as they are.

    In `text_columns`, an apostrophe goes before whatever could start a formula. Reading takes it
    off again.
    """
    frame = frame.with_columns(
        pl.col(name).cast(pl.List(pl.String)).list.join("|")
        for name, dtype in frame.schema.items()
        if dtype == pl.List
    )
    frame = frame.with_columns(
        pl.col(name).cast(pl.String).str.replace(f"^({FORMULA_START})", "'$1")
        for name in text_columns
        if name in frame.columns
    )
    return frame.write_csv().encode()
