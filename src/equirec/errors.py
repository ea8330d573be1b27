"""Errors that are the caller's to fix. Commands exit with 2 on them, and the service gives 4xx."""


class EquirecError(Exception):
    """Its message names the cause and the remedy, and can be shown as it is."""


class InputError(EquirecError, ValueError):
    """A file, table or option cannot be used."""


class TooLargeError(InputError):
    """A job is past a stated limit."""


class MissingExtraError(EquirecError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. In a clone of equirec, run: "
            f"pip install '.[{extra}]'"
        )
