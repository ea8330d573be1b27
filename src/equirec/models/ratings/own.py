"""A user's own class as the base recommender: anything with `fit(ratings)` and `predict(pairs)`."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Protocol

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.dataset import Scale
from equirec.data.ids import as_ids
from equirec.data.ratings import Ratings
from equirec.errors import InputError
from equirec.evaluation.ratings.plausibility import require_predicted_ratings
from equirec.models.own import ONE_AT_A_TIME, checked_reference, trained_copy
from equirec.models.ratings.predictor import Predictor, Training
from equirec.models.ratings.recommender import Recommender
from equirec.storable import storable

_PAIRS_TO_CHECK = 2_000
_METHODS = {"fit": ("ratings",), "predict": ("pairs",)}
_ADVICE = """Wrap the model in a class with these two methods:

    def fit(self, ratings): ...    # gets a Polars frame of user, item and rating
    def predict(self, pairs): ...  # gets user and item; returns one number a row, in order"""


class OwnRecommender(Protocol):
    """Your own model. Both methods get a Polars frame, whose ids are text."""

    def fit(self, ratings: pl.DataFrame, /) -> object: ...

    def predict(self, pairs: pl.DataFrame, /) -> object: ...


def is_native(recommender: Any) -> bool:
    """Whether it is a Recommender that defines its behaviour by `learn` alone."""
    kind = type(recommender)
    inherits = getattr(kind, "fit", None) is Recommender.fit and kind.predict is Recommender.predict
    return isinstance(recommender, Recommender) and inherits


def reference_to(own: Any) -> str:
    """`module:Class` of an object, which is refused unless it is an OwnRecommender."""
    return checked_reference(own, _METHODS, _ADVICE)


@dataclass
class Own(Recommender):
    """Each training works on a deep copy of `prototype`, which sees the user's own ids."""

    name = "own"

    prototype: Any
    user_ids: pl.Series
    item_ids: pl.Series

    def learn(self, training: Training) -> "OwnPredictor":
        untrained = OwnPredictor(self.user_ids, self.item_ids, training.ratings, training.scale)
        return untrained.trained_by(self.prototype)


@storable("OwnPredictor")
class OwnPredictor(Predictor):
    """Calls the user's object. Files hold its ratings, since the object would need pickle."""

    user_ids: Annotated[pl.Series, "[users]"]
    item_ids: Annotated[pl.Series, "[items]"]
    ratings: Ratings
    scale: Scale

    def trained_by(self, prototype: Any) -> "OwnPredictor":
        table = self._pairs(self.ratings.users, self.ratings.items)
        table = table.with_columns(rating=self.ratings.values)
        if self.ratings.times is not None:
            table = table.with_columns(timestamp=self.ratings.times)
        trained = replace(self)
        trained.__dict__["own"] = trained_copy(prototype, table)
        return trained

    def predict(self, users: Ints, items: Ints) -> Floats:
        values = np.full(len(users), np.nan)
        seen = self._knows(users, items)
        if "own" not in self.__dict__ or not seen.any():
            return values
        pairs = self._pairs(users[seen], items[seen])
        values[seen] = self.scale.clip(_ask(self.__dict__["own"], pairs))
        return values

    def require_ratings(self, unseen: Ratings) -> None:
        """Refuse a class whose answers, before they are clipped, cannot be predicted ratings."""
        known = np.flatnonzero(self._knows(unseen.users, unseen.items))
        if len(rows := known[:: len(known) // _PAIRS_TO_CHECK + 1]):
            own = self.__dict__["own"]
            answers = _ask(own, self._pairs(unseen.users[rows], unseen.items[rows]))
            require_predicted_ratings(answers, self.scale, unseen.values[rows], reference_to(own))

    def fold_in(self, newcomers: Ratings) -> "OwnPredictor":
        """The class cannot fold in new users, so they get the fallback."""
        return replace(self, ratings=newcomers)

    def keep_users(self, kept: Mask) -> "OwnPredictor":
        raise InputError("Users cannot be erased from a recommender of your own. Train it again.")

    def _knows(self, users: Ints, items: Ints) -> Mask:
        """Most libraries raise on an id that they were not trained on."""
        return (self.ratings.user_counts[users] > 0) & (self.ratings.item_counts[items] > 0)

    def _pairs(self, users: Ints, items: Ints) -> pl.DataFrame:
        return pl.DataFrame({"user": self.user_ids[users], "item": self.item_ids[items]})


def _ask(own: Any, pairs: pl.DataFrame) -> Floats:
    def fault(problem: str) -> InputError:
        return InputError(
            f"{reference_to(own)} gave {problem}. Its predict must give one number a row, in "
            "order, or a frame with those in a column 'prediction'."
        )

    with ONE_AT_A_TIME:
        answer = own.predict(pairs.clone())
    columns = list(getattr(answer, "columns", ()))
    try:
        values = np.asarray(answer["prediction"] if "prediction" in columns else answer, float)
    except (TypeError, ValueError):
        raise fault(f"a {type(answer).__name__} that does not hold just numbers") from None
    if values.shape not in ((len(pairs),), (len(pairs), 1)):
        raise fault(f"{values.size:,} predictions for {len(pairs):,} pairs")
    # A join need not keep the order, and the predictions would then belong to other pairs.
    if any(ids.name in columns and not as_ids(answer[ids.name]).equals(ids) for ids in pairs):
        raise fault("its rows in another order than they were asked in")
    return values.ravel()
