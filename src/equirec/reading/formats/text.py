"""Bytes to UTF-8."""

import codecs
import io
import re

import chardet

from equirec.errors import InputError
from equirec.reading.formats.files import Upload

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# With rarer code pages on offer, a file with one or two accents is often taken for one of them.
_ENCODINGS = (*_UNICODE, "cp1252", "cp1251", "cp932", "cp949", "gb18030", "big5")
_SAMPLE_BYTES = 2**22


def as_utf8(file: Upload, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The content as UTF-8 with no byte-order mark, and a note if a code page was guessed."""
    content = file.content
    found = encoding or _detect(content, 4096 if content.isascii() else len(content))
    if found and not encoding and codecs.lookup(found).name not in _UNICODE:
        # chardet knows prose. Among numbers and repeated ids, it takes João for Chinese.
        lines = io.BytesIO(content).readlines(_SAMPLE_BYTES)
        words = dict.fromkeys(re.findall(rb"[@-\xff]+", b"".join(lines)))
        sample = b" ".join(word for word in words if not word.isascii())
        found = (_detect(sample, len(sample)) or found) if sample else found
    if found is None:
        raise InputError(
            f"{file.name} is not a table. Save it as CSV, xlsx, Parquet or JSON Lines; if it is "
            "text, name its encoding with --encoding."
        )
    try:
        codec = codecs.lookup(found).name
        if codec != "ascii" or encoding:
            content = content.decode(codec).removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(f"There is no encoding {found!r}. Try utf-8, cp1252 or utf-16.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{file.name}, line {line}: {content[error.start : error.end]!r} is not {found} text. "
            "Name the encoding with --encoding, or save the file as UTF-8."
        ) from None
    except UnicodeError:
        raise InputError(f"{file.name} is not {found} text. Try another --encoding.") from None
    if encoding or codec in _UNICODE:
        return content, ()
    return content, (f"{file.name} was read as {found}. If accents look wrong, set --encoding.",)


def _detect(content: bytes, size: int) -> str | None:
    return chardet.detect(
        content, max_bytes=size, include_encodings=_ENCODINGS, prefer_superset=False
    )["encoding"]
