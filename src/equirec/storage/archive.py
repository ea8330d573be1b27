"""The model file: a zip of one JSON manifest and plain NumPy arrays. Opening it runs no code."""

import io
import json
import threading
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from pkgutil import walk_packages
from typing import IO, Any

import numpy as np
import polars as pl

from equirec import __version__
from equirec.errors import InputError
from equirec.storable import STORABLE, STORED_NAMES

FORMAT = 1
MODEL_FILE = "model.zip"

_MANIFEST = "manifest.json"
# The packages that define stored classes, or import those that do.
_HOMES = ("equirec.models", "equirec.groups", "equirec.pipeline", "equirec.fairness")
# NumPy parses an array's header with `ast`, which Python 3.11 can break if two threads are in it.
_ONE_AT_A_TIME = threading.Lock()


def pack(content: dict[str, Any]) -> bytes:
    """What `write_archive` writes."""
    write_archive(content, buffer := io.BytesIO())
    return buffer.getvalue()


def write_archive(content: dict[str, Any], file: IO[bytes]) -> None:
    """Equal content gives equal bytes. An array that several parts share is stored once."""
    arrays: dict[int, tuple[str, Any]] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"array": arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))[0]}
        if isinstance(value, pl.Series):
            return {"texts": value.to_list(), "name": value.name}
        if isinstance(value, tuple | list):
            return {type(value).__name__: [encode(each) for each in value]}
        if isinstance(value, dict):
            return {"dict": {key: encode(each) for key, each in value.items()}}
        if type(value) in STORED_NAMES:
            parts = {field.name: encode(getattr(value, field.name)) for field in fields(value)}
            return {"class": STORED_NAMES[type(value)], "fields": parts}
        if value is None or isinstance(value, str | int | float | np.generic):
            return value.item() if isinstance(value, np.generic) else value
        raise InputError(f"A {type(value).__name__} cannot be saved: mark that class @storable.")

    manifest = {"format": FORMAT, "equirec": __version__, "content": encode(content)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def unpack(file: IO[bytes], label: str) -> dict[str, Any]:
    """The content of a model file, still to be checked against the schema."""
    with refusing_damage(label), zipfile.ZipFile(file) as archive:
        # Nothing is compressed, so no file can unpack to more than its size.
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
            raise ValueError("it has been repacked")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] > FORMAT:
            raise InputError(
                f"{label} has format {manifest['format']}, from a later equirec than this "
                f"one ({__version__}). Upgrade equirec to open it."
            )
        names = [name for name in archive.namelist() if name != _MANIFEST]
        arrays = {name: _read_array(archive.open(name)) for name in names}
        return _decode(manifest["content"], arrays)


@contextmanager
def refusing_damage(label: str) -> Iterator[None]:
    """Turn any failure into an InputError: on bad bytes, zipfile and NumPy raise a dozen kinds."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{label} is not an equirec model, or is damaged ({error}).") from error


def _read_array(member: IO[bytes]) -> Any:
    with _ONE_AT_A_TIME:
        return np.asarray(np.lib.format.read_array(member, allow_pickle=False), order="C")


def _decode(value: Any, arrays: dict[str, Any]) -> Any:
    match value:
        case {"array": name}:
            return arrays[name]
        case {"texts": texts, "name": name}:
            return pl.Series(name, texts, pl.String)
        case {"tuple": parts}:
            return tuple(_decode(part, arrays) for part in parts)
        case {"list": parts}:
            return [_decode(part, arrays) for part in parts]
        case {"dict": dict(parts)}:
            return {key: _decode(part, arrays) for key, part in parts.items()}
        case {"class": name, "fields": parts}:
            return _storable(name)(**_decode({"dict": parts}, arrays))
    return value


def _storable(name: str) -> type:
    """The class of this stored name. The packages of `_HOMES` are imported until one defines it."""
    for home in _HOMES:
        if name not in STORABLE:
            for module in walk_packages(import_module(home).__path__, f"{home}."):
                import_module(module.name)
    return STORABLE[name]
