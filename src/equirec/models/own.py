"""Finding, checking and training a user's own class."""

import copy
import inspect
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import polars as pl

from equirec.errors import InputError

ONE_AT_A_TIME = threading.RLock()
"""Nothing says that the class is safe to call from several threads."""


def import_own(reference: str) -> Any:
    """An instance of `module:Class`, where the module may lie in the current folder."""
    module, _, name = reference.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(import_module(module), name)
        inspect.signature(found).bind()
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise InputError(
            f"The recommender {reference!r} cannot be imported: {error}. For a class Model in "
            "mine.py, write mine:Model. It must need no arguments."
        ) from error
    return found()


def instance_of(recommender: Any) -> Any:
    """An object for a class or a `module:Class`. Anything else stays as it is."""
    if isinstance(recommender, str) and ":" in recommender:
        return import_own(recommender)
    return recommender() if isinstance(recommender, type) else recommender


def checked_reference(own: Any, methods: Mapping[str, tuple[str, ...]], advice: str) -> str:
    """`module:Class` of an object, which is refused unless its methods take these arguments."""
    reference = f"{type(own).__module__}:{type(own).__qualname__}"
    for name, arguments in methods.items():
        if not callable(method := getattr(own, name, None)):
            raise InputError(f"{reference} has no method {name}. {advice}")
        try:
            with suppress(ValueError):  # A compiled method may have no signature.
                (signature := inspect.signature(method)).bind(*arguments)
        except TypeError:
            found = f"{reference}.{name}({', '.join(signature.parameters)})"
            given = "one frame" if len(arguments) == 1 else " and ".join(arguments)
            raise InputError(f"{found} cannot be called with {given}. {advice}") from None
    return reference


def trained_copy(prototype: Any, table: pl.DataFrame) -> Any:
    own = copy.deepcopy(prototype)
    own.fit(table)
    return own
