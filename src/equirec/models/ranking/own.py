"""A user's own class as a ranker: anything with `fit(interactions)` and `recommend(users, n)`."""

from dataclasses import replace
from typing import Annotated, Any, Protocol

import numpy as np
import polars as pl

from equirec.arrays import Floats, Ints, Mask
from equirec.data.ids import as_ids, positions
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.errors import InputError
from equirec.models.own import ONE_AT_A_TIME, checked_reference, trained_copy
from equirec.models.ranking.ranker import Ranker
from equirec.pipeline.ordering import filtered, no_lists, permitted, rows_of
from equirec.pipeline.request import Allowed
from equirec.storable import storable

_METHODS = {"fit": ("interactions",), "recommend": ("users", "n")}
_ADVICE = """Wrap the model in a class with these two methods:

    def fit(self, interactions): ...    # gets a Polars frame of user, item and count
    def recommend(self, users, n): ...  # gets user ids; returns a frame of user, item, score"""


class OwnListRecommender(Protocol):
    """Your own model for interactions. Ids are text."""

    def fit(self, interactions: pl.DataFrame, /) -> object: ...

    def recommend(self, users: list[str], n: int, /) -> object: ...


def ranker_reference(own: Any) -> str:
    """`module:Class` of an object, which is refused unless it is an OwnListRecommender."""
    return checked_reference(own, _METHODS, _ADVICE)


@storable("OwnRanker")
class OwnRanker(Ranker):
    """Calls the user's object. Files hold its history, since the object would need pickle.

    It has no lists until `trained_by` gives it an object.
    """

    can_fold_in = False

    user_ids: Annotated[pl.Series, "[users]"]
    item_ids: Annotated[pl.Series, "[items]"]
    history: Interactions

    def trained_by(self, prototype: Any) -> "OwnRanker":
        """A ranker that asks a deep copy of `prototype`, trained on the history."""
        ranker_reference(prototype)
        history = self.history
        ids = {"user": self.user_ids[history.users], "item": self.item_ids[history.items]}
        table = pl.DataFrame(ids | {"count": history.counts})
        if history.times is not None:
            table = table.with_columns(timestamp=history.times)
        trained = replace(self)
        trained.__dict__["own"] = trained_copy(prototype, table)
        return trained

    def candidates(self, users: Ints, n: int, allowed: Allowed) -> RankedLists:
        # The class need know nothing of the filters: it is asked for more until enough pass.
        size = n + int((allowed.barred.last - allowed.barred.first).max(initial=0))
        while True:
            offered = self._lists(users, size)
            lists = filtered(offered, permitted(offered, *allowed))
            if not self._has_more(offered, size, lists.lengths < n):
                return lists
            size *= 4

    def score(self, users: Ints, lists: RankedLists) -> Floats:
        rows, size = rows_of(lists), 4 * int(lists.lengths.max(initial=1))
        wanted = pl.DataFrame({"row": rows, "item": lists.items})
        while True:
            offered = self._lists(users, size)
            table = pl.DataFrame(
                {"row": rows_of(offered), "item": offered.items, "score": offered.scores}
            )
            found = wanted.join(table, ["row", "item"], "left", maintain_order="left")
            scores = found["score"].to_numpy()
            is_short = np.bincount(rows[np.isnan(scores)], minlength=len(users)) > 0
            if not self._has_more(offered, size, is_short):
                return scores
            size *= 4

    def fold_in(self, newcomers: Interactions) -> "OwnRanker":
        """The class cannot fold in new users, so they get the fallback."""
        return replace(self, history=newcomers)

    def keep_users(self, kept: Mask) -> "OwnRanker":
        raise InputError("Users cannot be erased from a recommender of your own. Train it again.")

    def _has_more(self, offered: RankedLists, size: int, is_short: Mask) -> bool:
        """A class that leaves out what a user has had may give that many fewer than asked for."""
        return size < len(self.item_ids) and bool((is_short & (offered.lengths > 0)).any())

    def _lists(self, users: Ints, size: int) -> RankedLists:
        # Most libraries raise on an id that they were not trained on.
        rows = np.flatnonzero(np.append(self.history.pairs.user_counts, 0)[users] > 0)
        if "own" not in self.__dict__ or not len(rows):
            return no_lists(len(users))
        asked = self.user_ids[users[rows]]
        table = _ask(self.__dict__["own"], asked, min(size, len(self.item_ids)), self.item_ids)
        starts = rows[table["row"].to_numpy()].searchsorted(np.arange(len(users) + 1))
        return RankedLists(
            starts, *(table[name].to_numpy(writable=True) for name in ("item", "score"))
        )


def _ask(own: Any, users: pl.Series, n: int, item_ids: pl.Series) -> pl.DataFrame:
    """row, item and score, by position and sorted by row. Without scores, they are 1 / rank."""

    def fault(problem: str) -> InputError:
        return InputError(
            f"{ranker_reference(own)} gave {problem}. Its recommend must give a frame of user and "
            "item, with a column 'rank' or 'score', or with each user's best item first."
        )

    with ONE_AT_A_TIME:
        answer = own.recommend(users.to_list(), n)
    columns = list(answer if isinstance(answer, dict) else getattr(answer, "columns", ()))
    if not {"user", "item"} <= set(columns):
        raise fault(f"a {type(answer).__name__} without the columns 'user' and 'item'")
    order = next((name for name in ("rank", "score") if name in columns), None)
    rows, items = (
        positions(as_ids(answer["user"]), users),
        positions(as_ids(answer["item"]), item_ids),
    )
    try:
        values = np.arange(len(rows)) if order is None else np.asarray(answer[order], float)
        table = pl.DataFrame({"row": rows, "item": items, "score": values})
    except (TypeError, ValueError, pl.exceptions.PolarsError):
        raise fault(f"columns of unequal length, or a {order} that is not a number") from None
    if (rows < 0).any() or (items < 0).any():
        raise fault("a user that it was not asked about, or an item that it was not trained on")
    if not np.isfinite(values).all():
        raise fault(f"a {order} that is missing or infinite")
    table = table.sort("row", "score", "item", descending=[False, order == "score", False])
    table = table.unique(["row", "item"], keep="first", maintain_order=True)
    if order == "score":
        return table
    return table.with_columns(score=1 / pl.int_range(1, pl.len() + 1).over("row"))
