"""The built-in recommenders, and their names."""

from typing import TYPE_CHECKING

import equirec
from equirec.errors import InputError

if TYPE_CHECKING:
    from equirec.models.ratings.recommender import Recommender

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
"""Each recommender's name, and that of its class among the exports of `equirec`."""


def create(name: str, *, as_published: bool = False) -> "Recommender":
    """The built-in recommender of this name, with its default settings."""
    if name not in RECOMMENDERS:
        raise InputError(
            f"There is no recommender {name!r}. Choose from {', '.join(RECOMMENDERS)}."
        )
    recommender = getattr(equirec, RECOMMENDERS[name])()
    return recommender.published() if as_published else recommender
