"""Models that predict a rating for any user and item, and the lists made from them."""

from importlib import import_module
from typing import TYPE_CHECKING

from equirec.errors import InputError

if TYPE_CHECKING:
    from equirec.recommenders.base import Recommender

RECOMMENDERS = {
    "als": "ALS",
    "bayes": "Bayes",
    "baseline": "Baseline",
    "collaborative": "Collaborative",
    "content": "Content",
    "weighted": "Weighted",
    "mixed": "Mixed",
    "cascade": "Cascade",
}
"""Each recommender's name, which is also its module's, and its class."""


def create(name: str, *, as_published: bool = False) -> "Recommender":
    """The built-in recommender of this name, with its default settings."""
    if name not in RECOMMENDERS:
        raise InputError(
            f"There is no recommender {name!r}. Choose from {', '.join(RECOMMENDERS)}."
        )
    recommender = getattr(import_module(f"{__name__}.{name}"), RECOMMENDERS[name])()
    return recommender.published() if as_published else recommender
