"""The bytes of a file or an upload, unpacked within limits and decoded."""

import bz2
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from equirec.compute.columns import Census, read_bytes, take_census
from equirec.errors import InputError, Option, TooLargeError
from equirec.reading.table import POLARS_FAULTS, advice, first_line

MAX_COLUMNS = 20_000
_BLOCK = 2**24
_PART_PATH = r"[^/]+=[^/]*|[^/]+$"
_DAMAGE = (OSError, EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError)
_UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ": lzma.open,
}
_SAMPLE_BYTES = 2**17
_UTF8_ACCENT = re.compile(rb"\xc3(?<=[a-z]\xc3)[\x80-\xbf]")
# chardetng uses the web's names, which stand for the larger code pages of Windows.
_ACCENTED = r"\w{0,20}[^\0-\x7f]\w{0,20}"
_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}
_note_file: ContextVar[Callable[["Upload"], None] | None] = ContextVar("note_file", default=None)


class Limits(NamedTuple):
    """The most bytes once unpacked, and the most cells (rows × columns)."""

    size: int
    cells: int
    sheet_cells: int


FILE_LIMITS = Limits(size=8 * 2**30, cells=2_000_000_000, sheet_cells=100_000_000)
UPLOAD_LIMITS = Limits(size=512 * 2**20, cells=100_000_000, sheet_cells=20_000_000)


@dataclass(frozen=True)
class Upload:
    """A file that is already in memory. Its name is for messages, and is never opened."""

    name: str
    content: bytes = field(repr=False)
    limits: Limits = UPLOAD_LIMITS
    parts: Sequence[tuple[int, str]] = ()
    """If it was joined from several files, the first line and the name of each."""

    @cached_property
    def census(self) -> Census:
        return take_census(self.content)

    def holding(self, content: bytes) -> "Upload":
        """The same file with this content. If that is unchanged, so is its census."""
        return self if content is self.content else replace(self, content=content)

    def line(self, number: int) -> str:
        return place_in_parts("line", number, self.parts)

    def require_size(self, size: int) -> None:
        if size > self.limits.size:
            raise TooLargeError(
                f"{self.name} holds more than the limit of {self.limits.size / 2**20:,.0f} MiB, "
                "unpacked. Leave out the columns that are not needed, or split it."
            )

    def require_shape(self, rows: int, columns: int, cells: int | None = None) -> None:
        cells = cells or self.limits.cells
        if columns > MAX_COLUMNS or rows * columns > cells:
            raise TooLargeError(
                f"{self.name} spans {rows:,} rows and {columns:,} columns. The limits are "
                f"{MAX_COLUMNS:,} columns and {cells:,} cells: save only the columns that are "
                "needed, as CSV with one rating a row."
            )


def place_in_parts(unit: str, number: int, parts: Sequence[tuple[int, str]]) -> str:
    """Such as "line 3", or "line 3 of part-00001.csv" if there are several parts."""
    if len(parts) < 2:
        return f"{unit} {number}"
    start, name = [part for part in parts if part[0] <= number][-1]
    return f"{unit} {number - start + 1} of {'/'.join(re.findall(_PART_PATH, name))}"


def read_file(path: str | os.PathLike[str]) -> Upload:
    name = os.fspath(path)
    try:
        Upload(name, b"", FILE_LIMITS).require_size(Path(path).stat().st_size)
        file = Upload(name, read_bytes(Path(path)), FILE_LIMITS)
    except FileNotFoundError:
        raise InputError(f"{name} does not exist. Check the name and the folder.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from None
    if note := _note_file.get():
        note(file)
    return file


@contextmanager
def fingerprints(sources: Iterable[object]) -> Iterator[dict[str, Future[str]]]:
    """The SHA-256 of each upload among `sources`, and of each file that is read meanwhile."""
    digests: dict[str, Future[str]] = {}
    with ThreadPoolExecutor(1) as beside:

        def note(file: Upload) -> None:
            digests[file.name] = beside.submit(lambda: hashlib.sha256(file.content).hexdigest())

        for upload in (each for each in sources if isinstance(each, Upload)):
            note(upload)
        token = _note_file.set(note)
        try:
            yield digests
        finally:
            _note_file.reset(token)


def decompress(file: Upload) -> Upload:
    """Undo gzip, bzip2 or xz. Anything else comes back as it is."""
    file.require_size(len(file.content))
    for signature, unpack in _UNPACKERS.items():
        if file.content.startswith(signature):
            with damage(file), unpack(io.BytesIO(file.content)) as stream:
                unpacked = io.BytesIO()
                while unpacked.write(stream.read(_BLOCK)):
                    file.require_size(unpacked.tell())
                return Upload(file.name, unpacked.getvalue(), file.limits)
    return file


class Archive:
    """A zip file. Its members are read into memory, and never written to disk."""

    SIGNATURE = b"PK\x03\x04"

    def __init__(self, file: Upload) -> None:
        self.file = file
        with damage(file):
            self._zip = zipfile.ZipFile(io.BytesIO(file.content))
        file.require_size(sum(member.file_size for member in self._zip.infolist()))
        self.parts = [name for name in self._zip.namelist() if not name.endswith("/")]
        self.names = [name for name in self.parts if not PurePosixPath(name).name.startswith(".")]

    def read(self, name: str) -> Upload:
        with damage(self.file), self._zip.open(name) as member:
            content = member.read(self._zip.getinfo(name).file_size + 1)
        return Upload(f"{self.file.name}/{name}", content, self.file.limits)


@contextmanager
def damage(file: Upload, action: str = "unpacked", *faults: type[Exception]) -> Iterator[None]:
    """Word a library's failure on a damaged file. `faults` are that library's own errors."""
    caught: tuple[Any, ...] = (*_DAMAGE, *POLARS_FAULTS, zipfile.BadZipFile, *faults)
    try:
        yield
    except InputError:
        raise
    except caught as error:
        raise InputError(
            f"{file.name} cannot be {action} ({first_line(error)}). Fetch or save it again, with "
            "no password."
        ) from None


def as_utf8(file: Upload, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The content as UTF-8 with no byte-order mark, and a note if a code page was guessed."""
    content = file.content
    # One option serves all files, so a Windows code page is meant for those that are not UTF-8.
    if re.fullmatch(r"(?i)(cp|windows-)125\d", encoding or ""):
        with suppress(UnicodeError):
            return content.decode("utf-8-sig").encode(), ()
    codec = encoding or json.detect_encoding(content)
    if codec == "utf-8" and file.census.is_ascii:
        return content, ()
    try:
        text = content.decode(codec)
        return content if codec == "utf-8" else text.removeprefix("\ufeff").encode(), ()
    except LookupError:
        raise InputError(f"There is no encoding {codec!r}. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeError as error:
        start = content.rfind(b"\n", 0, getattr(error, "start", 0)) + 1
    if not encoding and re.search(rb"[\x01-\x08]", content[:1000]):
        raise InputError(f"{file.name} is not a table. Save it as CSV, xlsx, Parquet or JSON.")
    # Accents in UTF-8 on the lines above show a damaged or mixed file, which no code page fits.
    is_mixed = _UTF8_ACCENT.search(content, 0, start)
    # chardetng is installed only where it has wheels.
    if encoding or codec != "utf-8" or is_mixed or not find_spec("chardetng_py"):
        line = content.count(b"\n", 0, start) + 1
        problem = (
            f"{file.name}, {file.line(line)}: this is not {codec} text. Save it as UTF-8, or set "
        )
        raise InputError(
            problem, Option("encoding"), " to the encoding that it has, such as cp1252."
        )
    import chardetng_py

    sample = content[start : content.find(b"\n", start + _SAMPLE_BYTES) + 1 or None]
    # Told of a Western domain, the detector never names another Latin code page. Told of none, it
    # may take Inês for Inęs. So where the two differ, the reader asks.
    pages = [chardetng_py.detect(sample, tld=domain) for domain in (None, b"pt")]
    pages = [_CODECS.get(page, page) for page in pages]
    words = (re.findall(_ACCENTED, sample.decode(page, "replace")) or [""] for page in pages)
    guess, (own, western) = pages[1], words
    for pair in (pair for pair in zip(own, western, strict=False) if pair[0] != pair[1]):
        remedies = (
            (f"it says {word!r}", Option("encoding", page))
            for word, page in zip(pair, pages, strict=True)
        )
        raise InputError(f"{file.name} could be in several encodings.", *advice(*remedies))
    note = (
        f"{file.name} was read as {guess}, giving {own[0]!r}. If that is wrong, set the encoding."
    )
    return as_utf8(file, guess)[0], (note,)
