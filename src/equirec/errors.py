"""Errors that are the caller's to fix. Commands exit with 2 on them, and the service gives 4xx."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """An option that a message names or advises, by its Python keyword and Python value.

    `Option("missing", {"rating": 0})` reads `missing={'rating': 0}` in Python, and
    `--missing rating=0` in the command. Without a value, only the option is named.
    """

    name: str
    value: object = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"{self.name}={self.value!r}"


class EquirecError(Exception):
    """The base of every error that equirec raises on purpose. Catch it to handle them all.

    Its message names the cause and the remedy. Its `args` are that message's parts: pieces of text,
    and an `Option` wherever each interface has words of its own.

    Example:
        >>> import equirec
        >>> issubclass(equirec.InputError, equirec.EquirecError)
        True
    """

    def worded(self, word: Callable[[Option], str]) -> str:
        """The message, with each option as `word` puts it."""
        return "".join(word(part) if isinstance(part, Option) else str(part) for part in self.args)

    def __str__(self) -> str:
        return self.worded(str)


class InputError(EquirecError, ValueError):
    """A file, table or option cannot be used. It is also a ValueError.

    Example:
        >>> import equirec
        >>> try:
        ...     equirec.ALS(factors=0)
        ... except equirec.InputError as error:
        ...     print(error)
        `factors` must be a number from 1 to 510, not 0.
    """


class TooLargeError(InputError):
    """A job is past a stated limit."""


class MissingExtraError(EquirecError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str | Option, extra: str) -> None:
        remedy = f"In a clone of equirec, run: pip install '.[{extra}]'"
        super().__init__(feature, f" needs the '{extra}' extra. {remedy}")
