"""Delimited text of any dialect, with the conventions of R, NumPy and RecBole.

CleverCSV finds the dialect, and the text is brought to the one that Polars parses: RFC 4180. Every
line keeps its number.
"""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import polars as pl

from equirec.arrays import Ints
from equirec.compute.columns import has_padded_numbers
from equirec.data.writing import has_guards, unguarded
from equirec.errors import InputError
from equirec.reading.formats.files import Upload
from equirec.reading.table import POLARS_FAULTS, Table, first_line, preview_rows, trimmed

_HEAD_LINES = 2_000
_TYPED_HEADER = re.compile(
    rb"(?:[^\t,;\r\n:]+:(?:token|float)(?:_seq)?(?:([\t,;])|(?=\r?\n)))+\r?\n"
)
_NUMBERS = re.compile(rb"(?:[-+\d.,;e\s]|nan|inf)*+")
_FLOAT = re.compile(rb"-?\d+\.\d\d+|-?\d\.\d{15,}e[+-]\d+|nan")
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


def delimited_cells(file: Upload, delimiter: str | None) -> Table:
    """Every cell as text. `file` holds UTF-8."""
    if typed := _TYPED_HEADER.match(file.content):
        return _atomic_cells(_cells(file, standard_text(file, (typed[1] or b"\t").decode())))
    text = _without_comments(standard_text(file, delimiter))
    if is_from_r := _quotes_all_text(text):
        text = _as_r_means(text)
    return _cells(file, _with_corner(text, is_from_r), ["NA"] if is_from_r else [])


def _cells(file: Upload, text: Delimited, nulls: list[str] | None = None) -> Table:
    content, delimiter, quote = text
    starts, widths = text.head(_HEAD_LINES).rows()
    width = int(widths[: preview_rows(1)].max(initial=0))
    line_feeds = file.holding(content).census.line_feeds
    file.require_shape(line_feeds, width)
    # A spare column catches the rows that are longer than the header.
    schema = dict.fromkeys(map(str, range(width + 1)), pl.String)
    is_guarded = "'" in file.census.quotes and has_guards(content)
    is_floats = _is_all_floats(text)

    def parse(types: Mapping[str, type[pl.DataType]]) -> pl.LazyFrame:
        if pl.UInt32 in types.values() and (
            is_floats or quote or has_padded_numbers(content, delimiter)
        ):
            types = {column: dtype for column, dtype in types.items() if dtype != pl.UInt32}
        frame = pl.scan_csv(
            content,
            has_header=False,
            schema={**schema, **types},
            separator=delimiter,
            quote_char=quote or None,
            null_values=["", *(nulls or [])] if quote else None,
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
            ignore_errors=bool(types),
        )
        if is_floats:
            frame = frame.with_columns(_whole_as_integer(pl.col(pl.String)))
        return frame.with_columns(unguarded(pl.col(pl.String))) if is_guarded else frame

    def blank_copies(row: int) -> Table | None:
        *above, header = islice(io.BytesIO(content), starts[row])
        start = sum(map(len, above)) + len(header)
        header = header.rstrip(b"\r\n")
        # One byte is sought ten times as fast as a word, and the rows mostly lack one of these.
        parts = [*(bytes([byte]) for byte in set(header)), header]
        is_absent = any(content.find(part, start) < 0 for part in parts)
        if is_absent or header.count(b'"') % 2:
            return None
        copies = rb"(?m)^(?:\xef\xbb\xbf)?%b(?=\r?$)" % re.escape(header)
        rest, count = re.subn(copies, b"", content[start:])
        return _cells(file, text._replace(content=content[:start] + rest), nulls) if count else None

    frame = parse({})
    try:
        rows = zip(frame.head(preview_rows(width)).collect().rows(), widths, strict=False)
    except POLARS_FAULTS as error:
        raise InputError(
            f"{file.name} cannot be read ({first_line(error)}). Check that its quotes pair up."
        ) from None
    return Table(
        file.name,
        frame,
        [trimmed(row[:length]) for row, length in rows],
        lambda row: file.line(text.rows()[0][row]),
        is_text=True,
        parse=parse,
        most_rows=line_feeds + 1,
        widths=lambda: text.rows()[1],
        blank_copies=blank_copies,
    )


def _atomic_cells(cells: Table) -> Table:
    """RecBole's headers are `name:type`. It types a title as a sequence too, of words."""
    names, types = zip(*(cell.split(":") for cell in cells.preview[0] if cell), strict=True)
    lists = [
        pl.col(str(column)).str.extract_all(r"\S+")
        for column, (name, kind) in enumerate(zip(names, types, strict=True))
        if kind.endswith("_seq") and not re.search("title|name", name, re.IGNORECASE)
    ]
    cells = replace(cells.below(1), headers=names)
    return replace(cells, frame=cells.frame.with_columns(lists), parse=None) if lists else cells


def _without_comments(text: Delimited) -> Delimited:
    """`numpy.savetxt` starts comments with `# `. The last above the numbers may be their header."""
    head = text.head().content
    comment = re.compile(rb"(?m)^#(?: [^\r\n]*|(?=\r?$))")
    numbers = comment.sub(b"", head).strip()
    if not (numbers and _NUMBERS.fullmatch(numbers) and b"#" in text.content):
        return text
    content, delimiter = comment.sub(b"", text.content), text.delimiter.encode()
    if above := re.split(rb"(?m)^(?=[^#\r\n])", head, maxsplit=1)[0].rstrip().splitlines():
        width = numbers.splitlines()[0].strip().count(delimiter) + 1
        names = above[-1][2:].split(delimiter)
        names = names if len(names) == width else re.split(rb"[,;\s]+", above[-1][2:])
        if len(names) == width and b'"' not in above[-1]:
            below = content.split(b"\n", len(above))[-1]
            content = b"\n" * (len(above) - 1) + delimiter.join(names) + b"\n" + below
    return text._replace(content=content)


def _is_all_floats(text: Delimited) -> bool:
    """NumPy writes ids as it writes every number: 101 is `1.010000000000000000e+02`."""
    lines = text.head(10).content.strip().splitlines()
    cells = (line.split(text.delimiter.encode()) for line in lines[len(lines) > 1 :])
    return bool(lines) and all(_FLOAT.fullmatch(cell.strip()) for row in cells for cell in row)


def _whole_as_integer(text: pl.Expr) -> pl.Expr:
    number = text.str.strip_chars().cast(pl.Float64, strict=False)
    is_whole = (number == number.floor()) & (number.abs() < 2**53)
    return pl.when(is_whole).then(number.cast(pl.Int64, strict=False).cast(str)).otherwise(text)


def _quotes_all_text(text: Delimited) -> bool:
    """As R does by default, so that a bare NA is no text but a missing value."""
    if text.quote != '"':
        return False
    header, _, below = re.sub(rb'"[^"]*(?:"|\Z)', b"", text.head().content).partition(b"\n")
    words = set(re.findall(rb"[A-Za-z\x80-\xff]+", below))
    is_quoted = not header.strip(f"\r{text.delimiter}".encode())
    return is_quoted and words <= {b"NA", b"NaN", b"Inf", b"TRUE", b"FALSE", b"e"}


def _as_r_means(text: Delimited) -> Delimited:
    """A space, which is trimmed later, keeps a quoted "NA" from Polars' list of nulls. R writes
    100000 as 1e+05, but only where that loses no digit.
    """
    content = text.content
    if b"N" in content:
        content = re.sub(rb'"NA"(?<!""NA")(?!")', b'"NA "', content)
    if b"+" in content and b"e+" in content:
        ends = re.escape(text.delimiter.encode()) + rb"\r\n"
        number = rb"\d(?:%b\d+)?e\+(?:0\d|1[0-4])" % (rb"\." if text.delimiter == "," else b"[.,]")
        content = re.sub(
            rb'"[^"]*"|(?<=[%b])(%b)(?![^%b])' % (ends, number, ends),
            lambda found: b"%.15g" % float(found[1].replace(b",", b".")) if found[1] else found[0],
            content,
        )
    return text._replace(content=content)


def _with_corner(text: Delimited, is_from_r: bool) -> Delimited:
    """R's `write.table` has no header above the row names, where `write.csv` has an empty one."""
    head, delimiter = text.head(), text.delimiter.encode()
    widths = head.rows()[1]
    if len(widths) < 2 or set(widths[1:]) != {widths[0] + 1}:
        return text
    lines = head.content.splitlines()[1:]
    names = [line.partition(delimiter)[0] for line in lines]
    has_names = is_from_r and len(set(names)) == len(names) and all(n[:1] == b'"' for n in names)
    is_counted = delimiter in b"\t " and names == [b"%d" % (n + 1) for n in range(len(names))]
    if (has_names or is_counted) and not all(line.endswith(delimiter) for line in lines):
        return text._replace(content=delimiter + text.content)
    return text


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
