"""Reranker: fair top-N lists from interactions, on a base of its own or on given candidates."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from itertools import product
from typing import Any, Self

import numpy as np
import polars as pl

from equirec.api.grouped import GroupedModel, require_own_class
from equirec.api.top_n.base import ListRecommender
from equirec.api.top_n.cohorts import Visitor, cohorts
from equirec.api.top_n.fair_view import FairListView, of_base, open_items
from equirec.api.top_n.newer import folded_in, with_newer
from equirec.compute.ranking.sparse import row_entries
from equirec.compute.workers import connect
from equirec.data.dataset import Dataset
from equirec.data.ids import positions
from equirec.data.ranked import RankedLists
from equirec.errors import InputError, Option
from equirec.fairness.lists.given import order_given
from equirec.fairness.lists.options import RerankOptions
from equirec.fairness.lists.training import rerank_candidates, run_on_interactions
from equirec.models.ranking.own import OwnRanker, ranker_reference
from equirec.models.ranking.ranker import Allowed
from equirec.models.ranking.recommenders import RANKERS, create_ranker
from equirec.models.ranking.sources import Offers, Rescored, Widened
from equirec.models.ratings.own import instance_of
from equirec.options import Objective, Split, Target, require_whole
from equirec.pipeline.catalogue import Id, Ids, source_column
from equirec.pipeline.top_n.methods import ListServing
from equirec.pipeline.top_n.trained import TrainedRanker
from equirec.pipeline.top_n.view import Recent, barred_for
from equirec.progress import Progress, silent
from equirec.reading.formats.sources import Source
from equirec.reading.loading import load, load_lists
from equirec.report.lists.rerank_document import rerank_document
from equirec.report.result import Report
from equirec.storage.archive import refusing_damage

USUAL_BASE = "implicit-als"


class Reranker(GroupedModel[TrainedRanker], ListServing):
    """Top-N lists that are fairer to groups of users and to providers, with the evidence for it.

    `equirec.rerank` returns one, for the candidates of any ranker. On interactions alone it trains
    its own base, which is what `FairRecommender` does with them.

    Args:
        recommender: The base: `implicit-als` (the default), `item-knn`, `popular` or `blend`, by
            name or as an object; or your own object with `fit(interactions)` and
            `recommend(users, n)`, or its `"module:Class"`.
        group, n, providers, target, floors, visits, keep_order: As in `equirec.rerank`.
        spend, max_harm, objective, repeats, seed, title: The same.
        split: Without feedback, hold out a fifth of the interactions: by `time`, which is the
            default where they have timestamps, or at `random`.

    Attributes:
        report: The held-out evidence, once `fit` has run.

    Example:
        >>> import equirec
        >>> from equirec.data.sample import play_tables
        >>> plays = play_tables()
        >>> data = equirec.load(plays["history"], users=plays["users"], items=plays["items"])
        >>> model = equirec.Reranker("item-knn", group="gender", providers="artist").fit(data)
        >>> model.recommend("u1", n=3).columns
        ['user', 'rank', 'item', 'score', 'source', 'name']
    """

    kind = "Reranker"
    options: RerankOptions

    def __init__(
        self,
        recommender: Any = None,
        *,
        group: str | Sequence[str] | None = None,
        n: int = 10,
        providers: str | Sequence[str] | None = None,
        target: Target = "demand",
        floors: Mapping[str, float] | None = None,
        visits: str = "auto",
        keep_order: bool = False,
        spend: float | None = None,
        max_harm: float | None = None,
        objective: Objective = "fairness",
        repeats: bool = False,
        split: Split | None = None,
        seed: int = 0,
        title: str | None = None,
    ) -> None:
        given, self.title = dict(locals()), title
        self.recommender = None if recommender is None else _resolve(recommender, repeats)
        given["recommender"] = None if recommender is None else _name(self.recommender)
        if isinstance(self.recommender, ListRecommender):
            given["repeats"] = self.recommender.repeats
        self.options = RerankOptions(
            **{each.name: given[each.name] for each in fields(RerankOptions)}
        )

    def fit(
        self, data: Dataset | Source, *, progress: Progress = silent, scheduler: str | None = None
    ) -> Self:
        """Choose the lists on one half of the users and judge them on the other, and then on all.

        Args:
            data: Interactions from `equirec.load`, with any users, items and feedback; or a file
                or frame of them.
            progress: Called with each stage's name and the share done. Raising in it cancels.
            scheduler: The address of a Dask scheduler to train on.

        Returns:
            This model, trained and with its `report`.
        """
        data = data if isinstance(data, Dataset) else load(data, implicit=True)
        if data.history is None:
            raise InputError(
                "These are ratings, and lists are learnt from interactions. To count each rating "
                "as one, read them with ",
                Option("implicit", True),
                ".",
            )
        if data.lists is not None:
            options = replace(self.options, recommender=None)
            trained, groupings, evidence = rerank_candidates(data, options, progress)
        else:
            base = self.recommender or create_ranker(USUAL_BASE, repeats=self.options.repeats)
            options = replace(self.options, recommender=_name(base))
            with connect(scheduler) as workers:
                result = run_on_interactions(base, data, options, workers, progress)
            trained, groupings, evidence = result
        progress("Measuring the lists", 0.88)
        self._report = Report(rerank_document(data, options, evidence, self.title))
        self.options, self.groupings = options, groupings
        self._take(trained)
        is_built_in = isinstance(self.recommender, ListRecommender)
        self._settings = asdict(self.recommender) if is_built_in else {}
        return self

    def recommend(
        self,
        users: Ids | None = None,
        n: int | None = None,
        *,
        tag: str | None = None,
        candidates: Source | Dataset | None = None,
        keep_order: bool = False,
        fair: bool = True,
        scheduler: str | None = None,
    ) -> pl.DataFrame:
        """The fair top-N lists of one user, several or all.

        No list holds an item that its user has had, unless the model was made with `repeats`.

        Args:
            users: One id or several; by default, everyone.
            n: The most items in a list. By default, the number that the prices were solved for.
            tag: Only items with this tag.
            candidates: A frame or file of user, item, and rank or score. Only these are listed,
                and their users and items may be new. After `rerank`, the default is its own.
            keep_order: Keep the ranking of the candidates, so that only prices move it.
            fair: False gives the base's lists.
            scheduler: The address of a Dask scheduler to spread a run's lists over.

        Returns:
            A row for each listed item: user, rank, item, score, source and any name. `source` is
            `fallback` where the user or the item has no history.

        Example:
            >>> offered = {"user": ["u1", "u1"], "item": ["s1", "new"], "rank": [1, 2]}
            >>> model.recommend(candidates=offered)["source"].to_list()
            ['model', 'fallback']
        """
        trained, n = self.trained, self.options.n if n is None else n
        require_whole("n", n, 1)
        catalogue, ranker = trained.catalogue, trained.ranker
        scorer = trained.scorer() if fair else of_base(trained.scorer())
        if keep_order and candidates is None and not isinstance(ranker, Rescored):
            raise InputError(Option("keep_order"), " needs ", Option("candidates"), ".")
        is_usual = tag is None and fair and n == self.options.n and not self._unavailable.size
        if is_usual and candidates is None and isinstance(ranker, Widened) and ranker.solved:
            named, located = catalogue.users_to_list(users, n)
            if (located >= 0).all():
                lists, is_fallback = ranker.solved
                starts, entries = row_entries(lists.starts, located)
                column = pl.Series("score", np.asarray(lists.scores)[entries])
                listed = np.diff(starts), lists.items[entries], column, is_fallback[entries]
                return catalogue.list_table(named, *listed)
        if candidates is None and not isinstance(ranker, Rescored):
            serving = ListServing()
            serving._trained = replace(trained, ranker=scorer.ranker, adjustment=scorer.adjustment)
            serving._unavailable = self._unavailable
            return serving.recommend(users, n, tag=tag, scheduler=scheduler)

        catalogue.require_tag(tag)
        if isinstance(ranker, Rescored) and candidates is None:
            named = catalogue.named_users(users)
            lists = ranker.offers.rows(positions(named, catalogue.user_ids))
            item_ids, types, given = catalogue.item_ids, catalogue.id_types, lists.items
        else:
            data = candidates if isinstance(candidates, Dataset) else _load_candidates(candidates)
            named = data.user_ids if users is None else catalogue.named_users(users)
            lists = Offers.of(_lists_of(data)).rows(positions(named, data.user_ids))
            item_ids, types, given = data.item_ids, data.id_types, lists.items
            lists = replace(lists, items=positions(item_ids, catalogue.item_ids)[given])
        located = positions(named, catalogue.user_ids)
        allowed = Allowed(trained.barred(located), open_items(catalogue, self._unavailable, tag))
        lengths, entries, scores, is_fallback = order_given(
            scorer, located, lists, int(n), allowed, keep_order
        )
        owners = np.arange(len(named)).repeat(lengths)
        table = {
            "user": types.restore(named.to_frame("user"))["user"].gather(owners),
            "rank": np.arange(1, len(owners) + 1) - (lengths.cumsum() - lengths)[owners],
            "item": types.restore(item_ids.to_frame("item"))["item"].gather(given[entries]),
            "score": scores,
            "source": source_column(is_fallback),
        }
        return catalogue.with_names(pl.DataFrame(table), lists.items[entries])

    def for_user(
        self, user: Id, *, interactions: Recent = (), attributes: Mapping[str, Any] | None = None
    ) -> FairListView:
        """Serve one user quickly, without frames, even if they are new since training.

        Args:
            user: Their id.
            interactions: What they have had since training: item ids, oldest first, or a mapping
                from item id to count. It is added to their history, for this view alone.
            attributes: A new user's value of each attribute, which decides their group.

        Returns:
            A view whose `recommend(n, exclude=, tag=, fair=, candidates=)` gives ScoredItems.

        Example:
            >>> new = model.for_user("new", interactions=["s1", "s2"], attributes={"gender": "F"})
            >>> [each.source for each in new.recommend(2)]
            ['model', 'model']
        """
        trained = self.trained
        position, history, code = Visitor.of(
            trained, self.groupings, user, interactions, attributes
        )
        barred = barred_for(trained, position, history)
        scorer: Any = trained.scorer()
        if history is not None:
            before, codes = np.array([[position], [code]], np.int32)
            scorer, position = folded_in(trained, history, before, codes), 0
        scorer = replace(scorer, adjustment=scorer.adjustment.of_one(position, code))
        return FairListView(trained.catalogue, scorer, position, barred, self._unavailable)

    def compare_lists(
        self, users: Sequence[tuple[Id, Recent, Mapping[str, Any] | None]]
    ) -> dict[str, list[list[Id]]]:
        """The fair and the base list that `for_user` would give each of several users, sooner.

        Args:
            users: For each, the arguments of `for_user`: their id, interactions and attributes.

        Returns:
            Under `fair` and `base`, each user's items, best first and at most the model's `n`.

        Example:
            >>> lists = model.compare_lists([("u1", (), None), ("new", ["s1"], {"gender": "F"})])
            >>> [len(each) for each in lists["base"]]
            [10, 10]
        """
        trained = self.trained
        found: dict[str, list[list[Id]]] = {"fair": [[]] * len(users), "base": [[]] * len(users)}
        visitors = [Visitor.of(trained, self.groupings, *each) for each in users]
        query = trained.catalogue, self.options.n, self._unavailable
        for cohort, name in product(cohorts(trained, visitors), found):
            for place, items in cohort.lists(*query, fair=name == "fair"):
                found[name][place] = items
        return found

    def with_interactions(
        self, interactions: Source | Dataset, users: Source | None = None
    ) -> Self:
        """Take in what users have had since training, without training again.

        Args:
            interactions: A frame or file of user, item, and any count and timestamp. New users
                join, in the groups that `for_user` would give them. New items are ignored.
            users: A user column, and the attributes that decide the new users' groups.

        Returns:
            A copy whose lists follow those interactions. Weights, strengths and prices stay.

        Example:
            >>> model.with_interactions({"user": ["new"], "item": ["s1"]}).knows("new")
            True
        """
        if not isinstance(data := interactions, Dataset):
            data = load(data, users, implicit=True)
        elif users is not None:
            raise InputError("A Dataset is already read. Give the users to equirec.load.")
        newer = copy.copy(self)
        newer._trained, newer.groupings = with_newer(self.trained, self.groupings, data)
        return newer

    @classmethod
    def _restore(cls, state: dict[str, Any], recommender: Any) -> Self:
        with refusing_damage("This model"):
            loaded = cls._from_state(state, RerankOptions(**state["options"]))
            built_on, repeats = loaded.options.recommender or "", loaded.options.repeats
            if state["settings"]:
                loaded.recommender = RANKERS[built_on](**state["settings"])
        ranker: Any = loaded.trained.ranker
        if isinstance(ranker.base, OwnRanker):
            loaded.recommender = None if recommender is None else _resolve(recommender, repeats)
            require_own_class(built_on, loaded.recommender, _name)
            ranker = replace(ranker, base=ranker.base.trained_by(loaded.recommender))
            loaded._trained = replace(loaded.trained, ranker=ranker)
        elif isinstance(recommender, str) and recommender != built_on:
            raise InputError(f"This model is not built on {recommender!r}, so leave that out.")
        return loaded


def _resolve(recommender: Any, repeats: bool) -> Any:
    if isinstance(recommender := instance_of(recommender), str):
        recommender = create_ranker(recommender)
    if isinstance(recommender, ListRecommender):
        return replace(recommender, repeats=repeats or recommender.repeats)
    return recommender


def _name(recommender: Any) -> str:
    is_native = isinstance(recommender, ListRecommender)
    return recommender.name if is_native else ranker_reference(recommender)


def _load_candidates(source: Any) -> Dataset:
    return load_lists(source, as_candidates=True)


def _lists_of(data: Dataset) -> RankedLists:
    if data.lists is None:
        raise InputError("Give the candidates as a frame or a file: this Dataset holds none.")
    return data.lists
