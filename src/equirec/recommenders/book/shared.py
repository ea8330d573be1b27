"""What the five recommenders of Massolari & Santos (2024) have in common."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints
from equirec.data.dataset import Scale
from equirec.errors import InputError, Option
from equirec.predictors.predictor import Training
from equirec.recommenders.base import Recommender


@dataclass
class BookRecommender(Recommender):
    """With `as_published`, it computes what the authors' service does, flaws included."""

    as_published: bool = field(default=False, kw_only=True)

    def _require_tags(self, training: Training) -> None:
        if not len(training.tags.codes):
            raise InputError(
                f"The {self.name} recommender needs the items' tags, and no item has any. As ",
                Option("items"),
                ", give a table with the columns item and tags (separated by |), or choose a "
                "recommender that needs no tags, such as als.",
            )


class PairsByUser(NamedTuple):
    """The pairs of `users[k]` are at the positions `order[starts[k]:starts[k + 1]]`."""

    users: Ints
    starts: Ints
    order: Ints


def pairs_by_user(users: Ints) -> PairsByUser:
    order = np.argsort(users, kind="stable")
    ascending = users[order]
    firsts = np.flatnonzero(np.diff(ascending, prepend=-1))
    return PairsByUser(ascending[firsts].astype(np.int32), np.append(firsts, len(users)), order)


def distance_unit(scale: Scale, as_published: bool) -> float:
    """What counts as a distance of 1: a star out of 1 to 5, so that ratings can be rescaled."""
    return 1.0 if as_published or not scale.span else scale.span / 4


def round_as_published(values: Floats) -> Floats:
    """To 9 places and then to 2, halves away from zero. NaN becomes 0."""
    billionths = np.rint(np.abs(values) * 1e9)
    return np.nan_to_num(np.copysign(np.floor((billionths + 5e6) / 1e7) / 100, values))
