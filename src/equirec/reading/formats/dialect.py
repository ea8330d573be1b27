"""Delimited text of any dialect, brought to the one that Polars parses: RFC 4180.

CleverCSV finds the dialect. Every line keeps its number.
"""

import io
import re
from itertools import islice
from typing import NamedTuple

import numpy as np

from equirec.arrays import Ints
from equirec.errors import InputError
from equirec.reading.formats.files import Upload

_DELIMITERS = [",", ";", "\t", "|", ":", " "]
_SAMPLE_LINES, _SAMPLE_BYTES = 60, 8_000


class Delimited(NamedTuple):
    """UTF-8 with a delimiter of one byte. `quote` is empty if no cell is quoted."""

    content: bytes
    delimiter: str
    quote: str

    def head(self, lines: int = _SAMPLE_LINES) -> "Delimited":
        return self._replace(content=b"".join(islice(io.BytesIO(self.content), lines)))

    def rows(self) -> tuple[Ints, Ints]:
        """The line on which each row starts, and its number of cells."""
        others = bytes(set(range(256)) - set(f"\n{self.delimiter}{self.quote}".encode()))
        ending = b"" if self.content.endswith(b"\n") else b"\n"
        marks = np.frombuffer(self.content.translate(None, others) + ending, np.uint8)
        is_quote, is_break = marks == ord(self.quote or "\0"), marks == ord("\n")
        is_outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
        widths = np.diff(np.flatnonzero(is_break[is_outside]), prepend=-1)
        return np.r_[1, np.flatnonzero(is_outside[is_break]) + 2], widths


def standard_text(file: Upload, delimiter: str | None) -> Delimited:
    """`file` holds UTF-8."""
    # Fixed-width exports pad with these.
    content = file.content.replace(b"\0", b"") if file.census.has_nul else file.content
    if b"\n" not in content[: 2**20]:
        content = content.replace(b"\r", b"\n")
    elif re.search(rb"\r[^\n]", content[: 2**20]):
        content = re.sub(rb'("[^"]*")|\r+\n?', lambda found: found[1] or b"\n", content)
    if content.endswith((b"\n\n", b"\n\r\n")):
        content = content.rstrip(b"\r\n")  # Empty cells would call for a second pass.
    delimiter, quote = _dialect(content, delimiter)
    if len(delimiter.encode()) > 1:
        content, delimiter, quote = content.replace(delimiter.encode(), b"\x1f"), "\x1f", ""
    if delimiter == " " and (b"  " in content or b"\n " in content):
        content = re.sub(rb'("[^"\n]*")|(?m:^ +)|( ) +', rb"\1\2", content)
    text = Delimited(content, delimiter, quote if quote in file.census.quotes else "")
    if text.quote and delimiter == "\t" and not content.startswith(quote.encode()):
        # Amazon and IMDb quote nothing. A stray quote must not join lines that are each a row.
        widths = text._replace(quote="").rows()[1]
        if widths.min() == widths.max() > 1 and len(text.rows()[1]) < len(widths):
            return text._replace(quote="")
    return text._replace(content=_well_quoted(file, *text)) if text.quote else text


def _dialect(content: bytes, delimiter: str | None) -> tuple[str, str]:
    """The delimiter and the quote."""
    lines = io.BytesIO(content).readlines(_SAMPLE_BYTES)[:_SAMPLE_LINES]
    lines = [line for line in lines if not line.startswith(b"# ")] or lines
    size = 2 * _SAMPLE_BYTES if len(lines) > 1 else _SAMPLE_BYTES // 4
    sample = b"".join(lines).decode().replace("\r", "").rstrip("\n")
    delimiter = {"tab": "\t", "\\t": "\t"}.get(delimiter or "", delimiter)
    if not sample.startswith("'") and (sure := delimiter or _only_delimiter(sample)):
        return sure, '"'
    import clevercsv  # Its import takes as long as reading a million rows.

    sample = sample[:size].rstrip("\n")
    found = clevercsv.Detector().detect(sample, delimiters=_DELIMITERS)
    detected = (found and found.delimiter) or ","
    detected = "::" if detected == ":" and "::" in sample else detected
    # A header with another delimiter than most rows would pass for a title. The rows must yield.
    first, last = sample.partition("\n")[0], sample.rpartition("\n")[2]
    for other in ",;\t|" if detected in last and detected not in first else "":
        fits = other in first if detected == " " else first.count(other) == last.count(detected)
        if fits and f"{other} " not in first:
            detected = other
            break
    return delimiter or detected, "'" if found and found.quotechar == "'" == sample[0] else '"'


def _only_delimiter(sample: str) -> str | None:
    """The first line's one mark, if every line has it as often. Then there is nothing to find."""
    first, *lines = re.sub(r'"[^"]*(?:"|\Z)', "", sample).split("\n")
    marks = [mark for mark in _DELIMITERS if mark in first]
    if len(marks) != 1 or marks[0] in ": ":
        return None
    return marks[0] if {line.count(marks[0]) for line in lines} <= {first.count(marks[0])} else None


def _well_quoted(file: Upload, content: bytes, delimiter: str, quote: str) -> bytes:
    """Polars needs the quoting of RFC 4180. People type 12" mix, and Spark and R write \\"."""
    data = np.frombuffer(content, np.uint8)
    quotes = np.flatnonzero(data == ord(quote))
    quotes[::2] -= 1
    quotes[1::2] += 1
    outside = data.take(quotes, mode="clip").tobytes()  # What stands around each quoted stretch.
    if len(quotes) % 2 == 0 and not outside.translate(None, f"\r\n{delimiter}{quote}".encode()):
        return content
    d, q = f"\\x{ord(delimiter):02x}", quote
    # In text that breaks the rules, a quote after a backslash does not end its cell.
    regular = rf"(?:{q}[^{q}]*+(?:{q}{q}[^{q}]*+)*+(?<!\\){q}\r?|[^{q}{d}\n]*+)(?:[{d}\n]|$)"
    escaped = rf" *{q}((?:[^{q}\\]|\\.|{q}{q})*+){q} *?(?=[{d}\r\n]|$)"
    stray = rf"(?! *{q}[^{q}\n]*(?:\n|$))([^{d}\r\n]+)"

    def mend(match: re.Match[str]) -> str:
        before, quoted, plain, unpaired = match.groups("")
        if unpaired:
            line = match.string.count("\n", 0, match.end()) + 1
            raise InputError(
                f"{file.name}, {file.line(line)}: a quote is opened and not closed. Put the "
                f"whole cell in quotes, and write a quote inside it as {q}{q}."
            )
        cell = plain or re.sub(rf"\\([{q}\\])|{q}({q})", r"\1\2", quoted)
        return before + (cell and q + cell.replace(q, q + q) + q)

    cells = f"((?:{regular})*+)(?:{escaped}|{stray}|( *{q})|$)"
    return re.sub(cells, mend, content.decode()).encode()
