"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with a stage's name and the share of the job done. Raising in it cancels the job."""


def silent(stage: str, done: float) -> None:
    """The default: report nothing."""
