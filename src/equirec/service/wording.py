"""The library's remedies name the commands' options. A caller of the service has other means."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from equirec.errors import InputError

_REWORDED = {
    r"widen the scale": "use a project with a wider scale (a scale cannot be changed)",
    r"declare the scale with --scale LOW:HIGH": "use a project that has a scale",
    r"give a file of them with --(users|items)": r"upload a file of them as the project's \1",
    r"Give --items a file": "Upload, as the project's items, a file",
    r"declare it with --missing": "upload the file again with --missing",
    r"(?<= )--(missing|layout|group|split|method|recommender) (?!names )": r"\1=",
    r"(?<!\S)--(missing|encoding|sheet|delimiter)\b": r"the option \1",
    r"(?<!\S)--(\w+)-(column|format)\b": r"\1_\2",
}


@contextmanager
def in_service_words() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        for pattern, words in _REWORDED.items():
            error.args = (re.sub(pattern, words, str(error)),)
        raise
