"""Bytes to UTF-8. Unicode identifies itself; chardetng guesses a code page."""

import json
import re
from importlib.util import find_spec

from equirec.errors import InputError, Option
from equirec.reading.formats.files import Upload

_SAMPLE_BYTES = 2**17
_UTF8_ACCENT = re.compile(rb"\xc3(?<=[a-z]\xc3)[\x80-\xbf]")
# chardetng uses the web's names, which stand for the larger code pages of Windows.
_CODECS = {"Shift_JIS": "cp932", "EUC-KR": "cp949", "Big5": "cp950"}


def as_utf8(file: Upload, encoding: str | None) -> tuple[bytes, tuple[str, ...]]:
    """The content as UTF-8 with no byte-order mark, and a note if a code page was guessed."""
    content = file.content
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
    # A Western domain settles close calls, such as Inês or Inęs, for Windows-1252.
    guess = chardetng_py.detect(sample, tld=b"pt")
    guess = _CODECS.get(guess, guess)
    word = re.findall(r"\w{0,20}[^\0-\x7f]\w{0,20}|$", sample.decode(guess, "replace"))[0]
    note = f"{file.name} was read as {guess}, giving {word!r}. If that is wrong, set the encoding."
    return as_utf8(file, guess)[0], (note,)
