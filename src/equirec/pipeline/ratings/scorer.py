"""Predictions and relevance by position, with or without the adjustment that makes them fair."""

import math
from dataclasses import dataclass

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.compiled import kernel
from equirec.data.ratings import Ratings
from equirec.models.ranking.als import Affinities
from equirec.models.ratings.predictor import Rater, every_pair
from equirec.pipeline.adjustment import Adjustment

# An item is liked from 0.625 of the way up the scale, give or take 0.225 of it.
_LIKED, _DOUBT = 0.625, 0.225
# Above 0, so that predictions still order the items for which a user shows no affinity.
_LEAST_AFFINITY = 1e-9


@dataclass(frozen=True)
class Scorer:
    """A model, its adjustment and its ranker. The position -1 is an unknown user or item."""

    rater: Rater
    adjustment: Adjustment | None
    ranker: Affinities | None

    def predict(self, users: Ints, items: Ints) -> tuple[Floats, Floats, Mask]:
        """The base prediction, the adjusted one, and whether the base is a fallback."""
        base, is_fallback = self.rater.rate(users, items)
        adjusted = base if self.adjustment is None else self.adjustment.apply(users, items, base)
        return base, adjusted, is_fallback

    def predict_rows(self, users: Ints) -> Floats:
        rows = self.rater.predict_rows(users, self.n_items)
        if self.adjustment is None:
            return rows
        adjusted = self.adjustment.apply(*every_pair(users, self.n_items), rows.ravel())
        return adjusted.reshape(rows.shape)

    def relevance(self, users: Ints, items: Ints, predictions: Floats) -> Floats:
        """affinity · Φ((prediction − like) / s): wanted at all, and then liked."""
        assert self.ranker is not None
        scale = self.rater.baseline.scale
        scores = self.ranker.affinity(users, items)
        like, doubt = scale.low + _LIKED * scale.span, _DOUBT * (scale.span or 1)
        _weigh(scores, items, predictions, like, doubt)
        return scores

    def fold_in(self, newcomers: Ratings, codes: Ints) -> "Scorer":
        """A scorer whose users are those of `newcomers`, in the groups that `codes` gives."""
        adjustment = self.adjustment and self.adjustment.fold_in(newcomers, codes)
        ranker = self.ranker and self.ranker.fold_in(newcomers)
        return Scorer(self.rater.fold_in(newcomers), adjustment, ranker)

    @property
    def n_items(self) -> int:
        return len(self.rater.baseline.items)


@kernel
def _weigh(scores: Floats, items: Ints, predictions: Floats, like: float, doubt: float) -> None:
    for pair in range(len(scores)):
        affinity = max(scores[pair], _LEAST_AFFINITY) if items[pair] >= 0 else _LEAST_AFFINITY
        scores[pair] = affinity * math.erfc((like - predictions[pair]) / doubt * 0.5**0.5) / 2
