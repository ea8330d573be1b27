"""Writing a result so that an earlier one is replaced only by a complete new one."""

import errno
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO

from equirec.errors import InputError

Content = bytes | str | Generator[bytes, None, None] | Callable[[BinaryIO], None]
"""A file's bytes or text, its pieces as they are made, or a function that writes it."""


def require_writable(folder: str | os.PathLike[str]) -> None:
    """Refuse, before any long work, a folder that could not take the result."""
    existing = next(path for path in (Path(folder), *Path(folder).parents) if path.exists())
    if not existing.is_dir():
        raise InputError(f"{existing} is a file, so {folder} cannot hold the result.")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{existing} is not writable. Choose another folder for the result.")


def write_files(folder: str | os.PathLike[str], files: Mapping[str, Content]) -> None:
    """Write every file in full, and only then move them into place. Other files stay."""
    target = Path(folder)
    target.mkdir(parents=True, exist_ok=True)
    with (
        _ending_later() as signals,
        tempfile.TemporaryDirectory(prefix=".equirec-", dir=target) as staging,
    ):
        for name, content in files.items():
            if (target / name).is_dir():
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), str(target / name))
            with Path(staging, name).open("wb") as file:
                if isinstance(content, str | bytes):
                    file.write(content.encode() if isinstance(content, str) else content)
                elif callable(content):
                    content(file)
                elif not _write_pieces(file, content, signals):
                    return
                file.flush()
                os.fsync(file.fileno())
        # Windows cannot replace a file that is open, in Excel say. Find that out before any moves.
        for earlier in filter(Path.exists, (target / name for name in files)):
            earlier.replace(earlier)
        for name in files:
            Path(staging, name).replace(target / name)


def _write_pieces(file: BinaryIO, pieces: Generator[bytes, None, None], signals: list[int]) -> bool:
    """Whether all were written. They may take minutes to make, so a signal ends that early."""
    with closing(pieces):
        for piece in pieces:
            if signals:
                return False
            file.write(piece)
    return True


@contextmanager
def _ending_later() -> Iterator[list[int]]:
    """Hold back SIGTERM, which would leave half a result and a hidden copy of the model."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield []
        return
    received: list[int] = []
    signal.signal(signal.SIGTERM, lambda number, frame: received.append(number))
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)
