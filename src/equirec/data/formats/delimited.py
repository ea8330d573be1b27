"""Delimited text. CleverCSV finds the dialect."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

import clevercsv
import polars as pl

from equirec.data.formats.cells import PREVIEW_ROWS, Cells
from equirec.data.formats.files import Upload
from equirec.errors import InputError

_DELIMITERS = [",", ";", "\t", "|", ":", " "]
_UNIT_SEPARATOR = "\x1f"
_SAMPLE_LINES, _SAMPLE_BYTES = 60, 8_000
_LARGEST_HAND_MADE = 8 * 2**20


def delimited_cells(file: Upload, delimiter: str | None, notes: tuple[str, ...]) -> Cells:
    """Every cell as text. `file` holds UTF-8."""
    content = file.content.replace(b"\0", b"")  # Fixed-width exports pad with these.
    if b"\n" not in content[: 2**20]:
        content = content.replace(b"\r", b"\n")
    dialect = _dialect(content, delimiter)
    if len(dialect["delimiter"].encode()) > 1:
        content = content.replace(dialect["delimiter"].encode(), _UNIT_SEPARATOR.encode())
        dialect |= {"delimiter": _UNIT_SEPARATOR, "quotechar": None}

    def records() -> Iterator[tuple[int, list[str]]]:
        return _records(file.name, content, dialect)

    def place(row: int) -> str:
        if b'"' not in content:
            return f"line {row + 1}"
        return f"line {next(islice(records(), row, None))[0]}"

    preview = [[cell.strip() for cell in row] for _, row in islice(records(), PREVIEW_ROWS)]
    width = max(map(len, preview), default=0)
    if len(content) * width > file.limits.cells or width > 1000:
        file.require_shape(content.count(b"\n"), width)
    # A spare column catches the rows that are longer than the header.
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)
    if _is_regular(content, dialect):
        frame = pl.scan_csv(
            content,
            has_header=False,
            schema=schema,
            separator=dialect["delimiter"],
            quote_char=dialect["quotechar"],
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )
    else:
        rows = pl.Series([row for _, row in records()], dtype=pl.List(pl.String))
        cell = pl.first().list.get
        frame = (
            rows.to_frame()
            .lazy()
            .select(cell(int(n), null_on_oob=True).replace("", None).alias(n) for n in schema)
        )
    return Cells(file.name, frame, preview, place, is_text=True, notes=notes)


def _dialect(content: bytes, delimiter: str | None) -> dict[str, Any]:
    """Arguments for `csv.reader`."""
    lines = content[:_SAMPLE_BYTES].decode(errors="ignore").splitlines()
    if len(content) > _SAMPLE_BYTES and len(lines) > 1:
        lines.pop()
    sample = "\n".join(lines[:_SAMPLE_LINES])
    found = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    detected = (found and found.delimiter) or ","
    if detected == ":" and "::" in sample:
        detected = "::"
    return {
        "delimiter": {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter) or detected,
        "quotechar": "'" if found and found.quotechar == "'" == sample[0] else '"',
        "escapechar": "\\" if found and found.escapechar == "\\" and '\\"' in sample else None,
    }


def _is_regular(content: bytes, dialect: dict[str, Any]) -> bool:
    """Whether Polars can parse it. The slower `csv` also takes 12" unquoted, and padding."""
    if dialect["escapechar"] or (dialect["delimiter"] == " " and b"  " in content):
        return False
    return len(content) > _LARGEST_HAND_MADE or not (b'"' in content or dialect["delimiter"] == " ")


def _records(name: str, content: bytes, dialect: dict[str, Any]) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    pending: list[str] = []

    def lines() -> Iterator[str]:
        for text in io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""):
            pending.append(text)
            yield text

    line = 1
    try:
        for row in csv.reader(lines(), skipinitialspace=True, **dialect):
            if len(pending) > 1:
                # A stray quote within a line is harmless, but an open one swallows rows.
                next(csv.reader(pending, skipinitialspace=True, strict=True, **dialect))
            yield line, row
            line += len(pending)
            pending.clear()
    except csv.Error as error:
        raise InputError(
            f"{name}, line {line}: a cell is too long, or its quotes do not pair up ({error}). "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from None
