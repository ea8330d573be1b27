"""One user's lists, without frames: the path that a server takes."""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from equirec.arrays import Floats, Ints, Mask
from equirec.compute.ranking.shortlist import Barred
from equirec.data.interactions import Interactions
from equirec.data.ranked import RankedLists
from equirec.errors import InputError, Option
from equirec.options import RankBy, require_number
from equirec.pipeline.catalogue import Catalogue, Id, Ids, each_id
from equirec.pipeline.filters import Where
from equirec.pipeline.reasons import reasons
from equirec.pipeline.request import Query
from equirec.pipeline.stages import Pipeline, SuitingUser


class ScoredItem(NamedTuple):
    """One item of a `ListView`'s answer.

    Attributes:
        item: Its id, in the type that it was given in.
        score: The ranker's score. It compares items for one user.
        source: `model`, or `fallback` where the model has no evidence.

    Example:
        >>> import equirec
        >>> item, score, source = equirec.ScoredItem("s1", 0.04, "model")
    """

    item: Any
    score: float
    source: str


class Suggestion(NamedTuple):
    """One item of a `UserView`'s answer.

    Attributes:
        item: Its id, in the type that it was given in.
        prediction: The fair prediction of its rating.
        base: The base recommender's prediction.
        source: `model`, or `fallback` where the model has no evidence.

    Example:
        >>> import equirec
        >>> item, prediction, base, source = equirec.Suggestion("s1", 4.2, 4.1, "model")
    """

    item: Any
    prediction: float
    base: float
    source: str


_EXPLAINED: dict[type, Any] = {
    row: namedtuple(f"Explained{row.__name__}", (*row._fields, "because"))
    for row in (ScoredItem, Suggestion)
}


@dataclass(frozen=True)
class ListView:
    """One user's lists, without frames. A model's `for_user` makes one.

    Use it where a request serves one user. It is safe to share between threads.

    Example:
        >>> import equirec
        >>> clicks = [("ana", "soup"), ("ana", "pie"), ("rui", "pie"), ("eva", "tea")]
        >>> view = equirec.ItemKNN().fit(clicks).for_user("rui")
        >>> [(each.item, each.source) for each in view.recommend(2)]
        [('soup', 'model'), ('tea', 'fallback')]
    """

    trained: Any
    users: Ints
    """The user's position in `trained`, which may hold them alone."""
    barred: Barred
    groups: Ints
    unavailable: Ints
    history: Interactions | None = None
    """What the user was folded in from, if they were."""

    def recommend(
        self,
        n: int = 10,
        *,
        like: Ids | None = None,
        exclude: Ids = (),
        tag: str | Sequence[str] | None = None,
        where: Where | None = None,
        cap: Mapping[str, int] | None = None,
        pin: Mapping[Any, Id] | None = None,
        boost: Sequence[Mapping[str, Any]] | None = None,
        explain: bool = False,
        candidates: Sequence[Id] | Mapping[Any, float] | None = None,
        keep_order: bool = False,
        rank_by: RankBy | None = None,
        min_rating: float | None = None,
        fair: bool = True,
    ) -> list[Any]:
        """This user's top-N list.

        Args:
            n: The most items in the list.
            like: A product page's item, or a basket's. The list goes with these, and leans
                towards what the user wants.
            candidates: Only these items: their ids, best first, or each one's score. They may be
                new. After `rerank`, the default is the candidates that the user had then.
            exclude, tag, where, cap, pin, boost, explain, keep_order, rank_by, min_rating, fair: As
                for the model's `recommend`. Here a tag or value that no item has is no error.

        Returns:
            The items, best first: each a ScoredItem or, on ratings, a Suggestion. With `explain`,
            each has the further field `because`.

        Example:
            >>> first, second = view.recommend(2)
            >>> view.recommend(1, exclude=[first.item]) == [second]
            True
        """
        rules = where, cap, pin, boost, explain
        query = Query(n, tag, fair, keep_order, rank_by, min_rating, *rules)
        catalogue, excluded, ids, given = self.trained.catalogue, [*each_id(exclude)], None, None
        if candidates is not None:
            ids, given = _read(candidates, excluded, catalogue)
        view, pipeline = self, self.trained.pipeline(query)
        if like is not None:
            view, pipeline = self._of_basket(like, query, pipeline)
        limits = view.barred, self.unavailable, excluded
        request = view.trained.request(query, view.users, *limits, given, self.groups)
        lists, details = found = pipeline.run(request)
        ids, places = (catalogue.item_list, lists.items) if ids is None else (ids, details["entry"])
        figures = [details.get(name, lists.scores) for name in self.trained.row._fields[1:-1]]
        rows = self._rows([ids[at] for at in places.tolist()], figures, details["is_fallback"])
        if not explain:
            return rows
        history = view.history or view.trained.history_of(view.users[0])
        each = zip(rows, reasons(view.trained, history, request, found), strict=True)
        return [_EXPLAINED[self.trained.row](*row, because) for row, because in each]

    def _of_basket(self, like: Ids, query: Query, own: Pipeline) -> tuple["ListView", Pipeline]:
        """The basket is folded in as a user's whole history."""
        known = {self.trained.catalogue.item_positions[item] for item in each_id(like)} - {-1}
        if not known:
            raise InputError("The model knows no item of ", Option("like"), ". Check their ids.")
        if query.keep_order:
            raise InputError(
                Option("like"), " gives a new order, so leave out ", Option("keep_order")
            )
        items = np.array(sorted(known), np.int32)
        basket = self.trained.baskets(np.zeros_like(items), items)
        folded = self.trained.fold_in(basket, self.users, self.groups)
        pipeline, barred = folded.pipeline(query), self.barred.with_more([items])
        if self.trained.knows(self.users[0]):
            pipeline = replace(
                pipeline, scorer=SuitingUser(pipeline.scorer, own.scorer, self.users)
            )
        users = np.zeros(1, np.int32)
        return replace(self, trained=folded, users=users, barred=barred, history=basket), pipeline

    def _rows(self, items: Sequence[Id], figures: Sequence[Floats], is_fallback: Mask) -> list[Any]:
        sources = ["fallback" if each else "model" for each in is_fallback.tolist()]
        return list(map(self.trained.row, items, *(each.tolist() for each in figures), sources))


class UserView(ListView):
    """One user's predictions and lists, without frames. `for_user` makes one, on ratings.

    Example:
        >>> import equirec
        >>> model = equirec.FairRecommender(group="gender", folds=2).fit(equirec.sample())
        >>> view = model.for_user("u1")
        >>> len(view.recommend(5))
        5
    """

    def predict(self, items: Sequence[Id]) -> list[Suggestion]:
        """Predict this user's rating of some items.

        Args:
            items: Their ids, which may be unknown.

        Returns:
            A Suggestion for each, in order.

        Example:
            >>> [each.source for each in view.predict(["s1", "unknown"])]
            ['model', 'fallback']
        """
        known, items = self.trained.catalogue.item_positions, [*each_id(items)]
        located = np.array([known[item] for item in items], np.int32)
        base, fair, is_fallback = self.trained.scorer().predict(
            self.users.repeat(len(items)), located
        )
        return self._rows(items, (fair, base), is_fallback)


def _read(
    candidates: Any, excluded: list[Id], catalogue: Catalogue
) -> tuple[list[Id], RankedLists]:
    """Each item once, in order. An excluded new item has no position to close, so it goes here."""
    known, scores = catalogue.item_positions, None
    if isinstance(candidates, Mapping):
        if not all(type(score) is float and abs(score) < np.inf for score in candidates.values()):
            for item, score in candidates.items():
                require_number(f"The score of {item!r}", score, -np.inf)
        ids = sorted(candidates, key=candidates.__getitem__, reverse=True)
    else:
        ids = [*each_id(candidates)]
    first: dict[Any, Any] = {}
    for item in ids:
        position = known[item]
        first.setdefault(position if position >= 0 else str(item), item)
    for item in excluded:
        first.pop(str(item), None)
    ids = [*first.values()]
    if isinstance(candidates, Mapping):
        scores = np.array([candidates[item] for item in ids], np.float64)
    items = np.array([-1 if isinstance(key, str) else key for key in first], np.int32)
    return ids, RankedLists(np.array([0, len(ids)]), items, scores)
