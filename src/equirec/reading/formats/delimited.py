"""Delimited text. CleverCSV finds the dialect, and Polars parses."""

import io
import re
from collections.abc import Mapping
from itertools import islice

import clevercsv
import numpy as np
import polars as pl

from equirec.arrays import Ints
from equirec.compute.parallel import map_blocks
from equirec.errors import InputError
from equirec.reading.formats.cells import PREVIEW_ROWS, Cells
from equirec.reading.formats.files import Upload

_DELIMITERS = [",", ";", "\t", "|", ":", " "]
_PADDING = list(b"+ \t")
_SAMPLE_LINES, _SAMPLE_BYTES = 60, 8_000


def delimited_cells(file: Upload, delimiter: str | None, notes: tuple[str, ...]) -> Cells:
    """Every cell as text. `file` holds UTF-8."""
    content = file.content.replace(b"\0", b"")  # Fixed-width exports pad with these.
    if b"\n" not in content[: 2**20]:
        content = content.replace(b"\r", b"\n")
    if content.endswith((b"\n\n", b"\n\r\n")):
        content = content.rstrip(b"\r\n")  # Empty cells would call for a second pass.
    delimiter, quote = _dialect(content, delimiter)
    if len(delimiter.encode()) > 1:
        content, delimiter, quote = content.replace(delimiter.encode(), b"\x1f"), "\x1f", ""
    if delimiter == " " and (b"  " in content or b"\n " in content):
        content = re.sub(rb'("[^"\n]*")|(?m:^ +)|( ) +', rb"\1\2", content)
    quote = quote if quote.encode() in content else ""
    if quote:
        content = _well_quoted(file.name, content, delimiter, quote)

    head = b"".join(islice(io.BytesIO(content), 10 * PREVIEW_ROWS))
    widths = _rows(head, delimiter, quote)[1][:PREVIEW_ROWS]
    width = int(widths.max(initial=0))
    if len(content) * width > file.limits.cells or width > 1000:
        file.require_shape(content.count(b"\n"), width)
    # A spare column catches the rows that are longer than the header.
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)

    def parse(types: Mapping[str, type[pl.DataType]]) -> pl.LazyFrame:
        if pl.UInt32 in types.values() and (quote or _has_padded_numbers(content, delimiter)):
            types = {column: dtype for column, dtype in types.items() if dtype != pl.UInt32}
        return pl.scan_csv(
            content,
            has_header=False,
            schema={**schema, **types},
            separator=delimiter,
            quote_char=quote or None,
            null_values="" if quote else None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            ignore_errors=bool(types),
        )

    def place(row: int) -> str:
        return f"line {_rows(content, delimiter, quote)[0][row]}"

    rows = zip(parse({}).head(len(widths)).collect().rows(), widths, strict=False)
    preview = [[(cell or "").strip() for cell in row[:length]] for row, length in rows]
    return Cells(file.name, parse({}), preview, place, is_text=True, notes=notes, parse=parse)


def _dialect(content: bytes, delimiter: str | None) -> tuple[str, str]:
    """The delimiter and the quote."""
    lines = io.BytesIO(content).readlines(_SAMPLE_BYTES)[:_SAMPLE_LINES]
    sample = b"".join(lines).decode().replace("\r", "")[: 2 * _SAMPLE_BYTES].rstrip("\n")
    found = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter)
    detected = (found and found.delimiter) or ","
    detected = "::" if detected == ":" and "::" in sample else detected
    return delimiter or detected, "'" if found and found.quotechar == "'" == sample[0] else '"'


def _well_quoted(name: str, content: bytes, delimiter: str, quote: str) -> bytes:
    """Polars needs the quoting of RFC 4180. People type 12" mix, and Spark and R write \\"."""
    data = np.frombuffer(b"\n" + content + b"\n", np.uint8)
    quotes = np.flatnonzero(data == ord(quote))
    outside = np.r_[data[quotes[::2] - 1], data[quotes[1::2] + 1]].tobytes()
    if len(quotes) % 2 == 0 and not outside.translate(None, f"\r\n{delimiter}{quote}".encode()):
        return content
    d, q = f"\\x{ord(delimiter):02x}", quote
    regular = rf"(?:{q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+{q}\r?|[^{q}{d}\n]*+)(?:[{d}\n]|$)"
    escaped = rf" *{q}((?:[^{q}\\]|\\.|{q}{q})*+){q} *?(?=[{d}\r\n]|$)"
    stray = rf"(?! *{q}[^{q}\n]*(?:\n|$))([^{d}\r\n]+)"

    def mend(match: re.Match[str]) -> str:
        before, quoted, plain, unpaired = match.groups("")
        if unpaired:
            line = match.string.count("\n", 0, match.end()) + 1
            raise InputError(
                f"{name}, line {line}: a quote is opened and not closed. Put the whole cell in "
                f"quotes, and write a quote inside it as {q}{q}."
            )
        cell = plain or re.sub(rf"\\([{q}\\])|{q}({q})", r"\1\2", quoted)
        return before + (cell and q + cell.replace(q, q + q) + q)

    cells = f"((?:{regular})*+)(?:{escaped}|{stray}|( *{q})|$)"
    return re.sub(cells, mend, content.decode()).encode()


def _rows(content: bytes, delimiter: str, quote: str) -> tuple[Ints, Ints]:
    """The line on which each row starts, and its number of cells."""
    others = bytes(set(range(256)) - set(f"\n{delimiter}{quote}".encode()))
    marks = np.frombuffer(content.translate(None, others) + b"\n"[content.endswith(b"\n") :], "u1")
    is_quote = marks == ord(quote or "\0")
    counts = ~(np.logical_xor.accumulate(is_quote) | is_quote)
    ends = np.flatnonzero(marks[counts] == ord("\n"))
    return np.r_[1, np.flatnonzero(counts[marks == ord("\n")]) + 2], np.diff(ends, prepend=-1)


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
