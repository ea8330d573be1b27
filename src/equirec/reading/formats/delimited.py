"""Delimited text. CleverCSV finds the dialect."""

import csv
import io
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import clevercsv
import numpy as np
import polars as pl

from equirec.compute.parallel import map_blocks
from equirec.errors import InputError
from equirec.reading.formats.cells import PREVIEW_ROWS, Cells
from equirec.reading.formats.files import Upload

_DELIMITERS = [",", ";", "\t", "|", ":", " "]
_UNIT_SEPARATOR = "\x1f"
_PADDING = list(b"+ \t")
_SAMPLE_LINES, _SAMPLE_BYTES = 60, 8_000
_LARGEST_HAND_MADE = 8 * 2**20


def delimited_cells(file: Upload, delimiter: str | None, notes: tuple[str, ...]) -> Cells:
    """Every cell as text. `file` holds UTF-8."""
    content = file.content.replace(b"\0", b"")  # Fixed-width exports pad with these.
    if b"\n" not in content[: 2**20]:
        content = content.replace(b"\r", b"\n")
    if content.endswith((b"\n\n", b"\n\r\n")):
        content = content.rstrip(b"\r\n")  # Empty cells would call for a second pass.
    dialect = _dialect(content, delimiter)
    if len(dialect["delimiter"].encode()) > 1:
        content = content.replace(dialect["delimiter"].encode(), _UNIT_SEPARATOR.encode())
        dialect |= {"delimiter": _UNIT_SEPARATOR, "quotechar": None}

    has_quotes = bool(dialect["quotechar"]) and dialect["quotechar"].encode() in content

    def records() -> Iterator[tuple[int, list[str]]]:
        return _records(file.name, content, dialect)

    def place(row: int) -> str:
        return f"line {next(islice(records(), row, None))[0] if has_quotes else row + 1}"

    preview = [[cell.strip() for cell in row] for _, row in islice(records(), PREVIEW_ROWS)]
    width = max(map(len, preview), default=0)
    if len(content) * width > file.limits.cells or width > 1000:
        file.require_shape(content.count(b"\n"), width)
    # A spare column catches the rows that are longer than the header.
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)
    if not _is_regular(content, dialect, has_quotes):
        rows = pl.Series([row for _, row in records()], dtype=pl.List(pl.String)).to_frame()
        cells = (pl.first().list.get(int(n), null_on_oob=True).alias(n) for n in schema)
        frame = rows.select(cells).with_columns(pl.all().replace("", None)).lazy()
        return Cells(file.name, frame, preview, place, is_text=True, notes=notes)

    def parse(types: Mapping[str, type[pl.DataType]]) -> pl.LazyFrame:
        if pl.UInt32 in types.values() and _has_padded_numbers(content, dialect["delimiter"]):
            types = {column: dtype for column, dtype in types.items() if dtype != pl.UInt32}
        return pl.scan_csv(
            content,
            has_header=False,
            schema={**schema, **types},
            separator=dialect["delimiter"],
            quote_char=dialect["quotechar"] if has_quotes else None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            ignore_errors=bool(types),
        )

    # Ignoring errors would hide unpaired quotes too.
    quicker = None if has_quotes else parse
    return Cells(file.name, parse({}), preview, place, is_text=True, notes=notes, parse=quicker)


def _has_padded_numbers(content: bytes, delimiter: str) -> bool:
    """Whether any cell starts as `007`, `+7` or ` 7` do, which an integer would not remember."""
    data = np.frombuffer(content, np.uint8)

    def search(start: int, stop: int) -> bool:
        before, first, second = (data[start + shift : stop + shift] for shift in range(3))
        starts = ((before == ord(delimiter)) | (before == ord("\n"))) & (first <= ord("0"))
        if not starts.any():
            return False
        first, second = first[starts], second[starts]
        zero_padded = (first == ord("0")) & (second >= ord("0")) & (second <= ord("9"))
        return bool(np.any(zero_padded | np.isin(first, _PADDING) & (first != ord(delimiter))))

    return content[:1] in b"0+ \t" or any(map_blocks(search, len(data) - 2, 2**19))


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


def _is_regular(content: bytes, dialect: dict[str, Any], has_quotes: bool) -> bool:
    """Whether Polars can parse it. The slower `csv` also takes 12" unquoted, and padding."""
    if dialect["escapechar"] or (dialect["delimiter"] == " " and b"  " in content):
        return False
    return len(content) > _LARGEST_HAND_MADE or not (has_quotes or dialect["delimiter"] == " ")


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
